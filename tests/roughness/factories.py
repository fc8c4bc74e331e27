"""Rides at constant speed with a specified vertical acceleration."""

from dataclasses import replace

import numpy as np

from geoannot.core.passes import Passes
from geoannot.core.ride import Clock, Motion, Ride, Track, Usable
from geoannot.settings import Mode
from geoannot.training.roughness.synthetic import generate_synthetic_batch


def create_ride(vertical_m_s2, *, rate_hz=100.0, speed_m_s=5.0, range_m_s2=100.0):
    """Create a bicycle ride whose accelerometer saturates at `range_m_s2`."""
    accel_m_s2 = np.zeros((3, len(vertical_m_s2)), np.float32)
    accel_m_s2[2] = np.clip(vertical_m_s2 + 9.81, -range_m_s2, range_m_s2)
    fix_s = np.arange(len(vertical_m_s2) / rate_hz + 1)
    zeros = np.zeros_like(fix_s)
    return Ride(
        file="",
        format="",
        mode=Mode.BICYCLE,
        clock=Clock.ELAPSED,
        track=Track(time_s=fix_s, lon=zeros, lat=zeros, speed_m_s=zeros + speed_m_s, accuracy_m=zeros),
        motion=Motion(
            time_s=np.arange(len(vertical_m_s2)) / rate_hz,
            accel_m_s2=accel_m_s2,
            vertical_m_s2=accel_m_s2[2] - 9.81,
            rate_hz=rate_hz,
            has_gravity=True,
        ),
        usable=Usable.ROUGHNESS,
    )


def generate_road_vibration(duration_s=120):
    """Generate differentiated white noise at 100 Hz. Every call uses the same seed."""
    return np.diff(np.random.default_rng(0).normal(0, 1.5, 100 * duration_s + 1))


def generate_mixed_passes():
    """Generate the passes of six synthetic riders in each mode. Those of one mode share a street."""
    rng = np.random.default_rng(0)
    parts = [generate_synthetic_batch(mode, rng).passes for mode in (Mode.BICYCLE, Mode.CAR, Mode.SCOOTER)]
    return Passes.concatenate(
        [
            replace(p, ride=p.ride + 6 * n, rider=p.rider + 6 * n, section=p.section + 1000 * n)
            for n, p in enumerate(parts)
        ]
    )
