"""A rider's speed along a route: cruising, slowing for corners and rough surfaces, stopping and coasting."""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import GRAVITY_M_S2
from geoannot.settings import Mode
from geoannot.simulation.setups import Setup

TICK_S = 0.1
"""Sampling interval of a `SpeedProfile`."""

GRID_STEP_M = 1.0
"""Sampling interval of the route from which a `SpeedProfile` is computed."""

_MEAN_STOP_INTERVAL_M = 700.0
_MAX_ACCELERATION_M_S2 = frozendict({Mode.BICYCLE: 0.6, Mode.SCOOTER: 0.9, Mode.CAR: 1.3})
_MAX_DECELERATION_M_S2 = 1.4
_MAX_CENTRIPETAL_M_S2 = 0.2 * GRAVITY_M_S2


class SpeedProfile(NamedTuple):
    """The rider's state at each `TICK_S`. `effort` is 0 when coasting, and about 1 when pedalling."""

    along_m: FloatArray
    speed_m_s: FloatArray
    yaw_rad_s: FloatArray
    effort: FloatArray

    @property
    def time_s(self) -> FloatArray:
        return np.arange(len(self.along_m)) * TICK_S


def simulate_speed_profile(
    setup: Setup,
    heading_rad: FloatArray,
    speed_factor: FloatArray,
    junctions_m: FloatArray,
    rng: np.random.Generator,
) -> SpeedProfile:
    """Simulate the speed along a route, with random stops before some of `junctions_m`.

    `heading_rad` and `speed_factor`, the fraction of the cruising speed that the surface allows, are
    sampled at each `GRID_STEP_M`.
    """
    step_count = len(speed_factor)
    grid_m = np.arange(step_count) * GRID_STEP_M
    curvature_1_m = _smooth_hann(np.gradient(heading_rad, GRID_STEP_M), 15 if setup.mode is Mode.CAR else 9)
    target_m_s = setup.vehicle.cruise_m_s * _smooth_hann(speed_factor, 15)
    target_m_s *= np.exp(0.13 * generate_smooth_noise(step_count, 120, rng))  # hills, wind and traffic
    limit_m2_s2 = np.minimum(target_m_s**2, _MAX_CENTRIPETAL_M_S2 / (np.abs(curvature_1_m) + 1e-9))

    stop_count = min(rng.poisson(grid_m[-1] / _MEAN_STOP_INTERVAL_M), len(junctions_m))
    stops = ((rng.choice(junctions_m, stop_count, replace=False) - 4) / GRID_STEP_M).astype(np.int64)
    stops = np.unique(np.concatenate([[0, step_count - 1], stops.clip(0, step_count - 1)]))
    limit_m2_s2[stops] = 0

    # A forward and a backward pass bound d(v²)/dx by twice the maximum acceleration and deceleration.
    gain_m2_s2 = 2 * _MAX_ACCELERATION_M_S2[setup.mode] * grid_m
    loss_m2_s2 = 2 * _MAX_DECELERATION_M_S2 * grid_m
    limit_m2_s2 = np.minimum.accumulate(limit_m2_s2 - gain_m2_s2) + gain_m2_s2
    limit_m2_s2 = np.minimum.accumulate((limit_m2_s2 + loss_m2_s2)[::-1])[::-1] - loss_m2_s2
    speed_m_s = np.sqrt(limit_m2_s2.clip(0))

    # Each stop becomes two knots at the same distance, separated by `wait_s`.
    wait_s = rng.uniform(2, 25, len(stops))
    wait_s[[0, -1]] = rng.uniform(2, 5, 2)
    step_s = np.append(0, 2 * GRID_STEP_M / np.maximum(speed_m_s[1:] + speed_m_s[:-1], 0.5))
    knot_s = np.cumsum(np.insert(step_s, stops + 1, wait_s))
    knot_m = np.insert(grid_m, stops + 1, grid_m[stops])
    along_m = _smooth_hann(np.interp(np.arange(0, knot_s[-1], TICK_S), knot_s, knot_m), 15)
    speed_m_s = np.gradient(along_m, TICK_S)

    acceleration_m_s2 = np.gradient(speed_m_s, TICK_S)
    is_pedalling = (speed_m_s > 0.5) & (acceleration_m_s2 > -0.15)
    is_pedalling &= generate_smooth_noise(len(along_m), 70, rng) > -0.8
    effort = is_pedalling * (1 + acceleration_m_s2.clip(0, 0.6))
    effort *= np.exp(0.25 * generate_smooth_noise(len(along_m), 100, rng))
    yaw_rad_s = np.interp(along_m, grid_m, curvature_1_m) * speed_m_s
    return SpeedProfile(along_m, speed_m_s, yaw_rad_s, _smooth_hann(effort, 9))


def generate_smooth_noise(count: int, period: float, rng: np.random.Generator) -> FloatArray:
    """Generate `count` samples of unit-variance value noise, with a Gaussian knot every `period` samples."""
    # Linear interpolation reduces the variance to 2/3, which the factor √(3/2) compensates.
    knots = 1.22 * rng.standard_normal(int(count / period) + 2)
    return np.interp(np.arange(count) / period, np.arange(len(knots)), knots)


def _smooth_hann(values: FloatArray, width: int) -> FloatArray:
    """Convolve `values` with a normalised Hann window of `width` samples, which must be odd."""
    window = np.hanning(width + 2)[1:-1]
    return np.convolve(np.pad(values, width // 2, "edge"), window / window.sum(), "valid")
