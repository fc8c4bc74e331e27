"""Random setups: a vehicle, a mount and a phone.

The dataclasses' field names are keys of the fleet file, so renaming one changes a stored format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.settings import Mode
from geoannot.simulation.parameters import (
    MOUNT_LOCATIONS,
    PHONE_BOUNDS,
    SAMPLINGS,
    VEHICLE_RANGES,
    VEHICLES,
    Bounds,
)


@dataclass(frozen=True, kw_only=True)
class Vehicle:
    """A half-car model: two wheels in line, each with a tyre, an unsprung mass and a sprung mass.

    On a bicycle or scooter, the frame is the unsprung mass and the rider's limbs are the suspension.

    Attributes
    ----------
    runout_m
        Radial runout of the wheels.
    patch_m
        Length of the contact patch, over which a tyre averages the profile.
    tyre_n_m, tyre_n_s_m
        Stiffness and damping coefficient of a tyre.
    unsprung_kg, sprung_kg
        Unsprung mass per wheel, and total sprung mass.
    front_share
        Fraction of the sprung mass on the front wheel.
    spring_hz, damping
        Natural frequency and damping ratio of the suspension.
    pedalling_m_s2, sway_m_s2
        Amplitude of the frame's acceleration from pedalling, and from other body motion.
    """

    cruise_m_s: float
    wheelbase_m: float
    wheel_radius_m: float
    runout_m: float
    patch_m: float
    tyre_n_m: float
    tyre_n_s_m: float
    unsprung_kg: float
    sprung_kg: float
    front_share: float
    spring_hz: float
    damping: float
    cadence_hz: float
    pedalling_m_s2: float
    sway_m_s2: float


@dataclass(frozen=True, kw_only=True)
class Mount:
    """The attachment of the phone to the vehicle or the rider.

    Attributes
    ----------
    place
        Mount location, a key of ``MOUNT_LOCATIONS[mode]``.
    sprung_share, front_share
        Fraction of the phone's motion that comes from the sprung mass, and from the front wheel.
    lever
        Ratio of the phone's height to the wheelbase, which converts pitch to longitudinal acceleration.
    resonance_hz, damping
        Natural frequency on the vertical axis, and damping ratio.
    rattle
        Standard deviation of the multiplicative noise from backlash.
    jostle_m_s2
        Broadband noise from clothing, hands, chain or engine, independent of the road.
    body_motion
        Gain of pedalling and sway at the phone, relative to the frame.
    swing_rad
        Amplitude of the phone's rotation with the thigh.
    """

    place: str
    sprung_share: float
    front_share: float
    lever: float
    resonance_hz: float
    damping: float
    rattle: float
    jostle_m_s2: float
    body_motion: float
    swing_rad: float
    pitch_rad: float
    roll_rad: float
    yaw_rad: float


@dataclass(frozen=True, kw_only=True)
class Phone:
    """The sensors and the recording app.

    Attributes
    ----------
    jitter
        Mean timestamp error, as a fraction of the sampling interval.
    bandwidth_hz
        Cutoff of the sensor's low-pass filter. Content above the Nyquist frequency is aliased. An app that
        drops samples has the bandwidth of the sensor's own, higher rate.
    gps_error_m, gps_memory_s, gps_lag_s
        Standard deviation of the position error per axis, its correlation time, and the latency of a fix.
    """

    rate_hz: float
    jitter: float
    bandwidth_hz: float
    range_m_s2: float
    gain: float
    noise_m_s2: float
    keeps_gravity: bool
    has_gyroscope: bool
    reports_speed: bool
    gps_error_m: float
    gps_memory_s: float
    gps_lag_s: float


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The measurement chain from the road profile to the recording."""

    mode: Mode
    vehicle: Vehicle
    mount: Mount
    phone: Phone

    def draw_daily_variation(self, rng: np.random.Generator) -> Setup:
        """Return a copy with perturbed tyre pressure, load, cruising speed, mount resonance and pitch."""
        factors = np.exp(rng.normal(0, [0.08, 0.03, 0.06, 0.06])).tolist()
        tyre_factor, load_factor, speed_factor, resonance_factor = factors
        vehicle, mount = self.vehicle, self.mount
        vehicle = replace(
            vehicle,
            tyre_n_m=vehicle.tyre_n_m * tyre_factor,
            sprung_kg=vehicle.sprung_kg * load_factor,
            cruise_m_s=vehicle.cruise_m_s * speed_factor,
        )
        pitch_rad = mount.pitch_rad + rng.normal(0, 0.06)
        mount = replace(mount, resonance_hz=mount.resonance_hz * resonance_factor, pitch_rad=pitch_rad)
        return replace(self, vehicle=vehicle, mount=mount)


def draw_setup(
    mode: Mode,
    rng: np.random.Generator,
    *,
    vehicles: str = "training",
    mount_location: str | None = None,
    rate_hz: float | None = None,
) -> Setup:
    """Draw a setup from the range `vehicles`, a key of `VEHICLE_RANGES`.

    `mount_location` and `rate_hz` override their random values without affecting the other draws.
    """
    vehicle = Vehicle(**_draw_log_uniform(VEHICLES[mode], rng, VEHICLE_RANGES[vehicles]))
    locations = MOUNT_LOCATIONS[mode]
    random_location = rng.choice(list(locations), p=[location.probability for location in locations.values()])
    mount_location = mount_location or str(random_location)
    mount = Mount(
        place=mount_location,
        roll_rad=rng.normal(0, 0.12),
        yaw_rad=rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1),
        **_draw_log_uniform(locations[mount_location].bounds, rng),
    )
    sampling = SAMPLINGS[rng.choice(len(SAMPLINGS), p=[sampling.probability for sampling in SAMPLINGS])]
    random_rate_hz = rng.uniform(*sampling.rate_hz)
    rate_hz = rate_hz or random_rate_hz
    phone = Phone(
        rate_hz=rate_hz,
        bandwidth_hz=max(rate_hz, sampling.min_sensor_rate_hz) * rng.uniform(0.3, 0.9),
        range_m_s2=GRAVITY_M_S2 * rng.choice([2, 4, 8, 16], p=[0.06, 0.24, 0.5, 0.2]),
        keeps_gravity=rng.random() < 0.85,
        has_gyroscope=rng.random() < 0.6,
        reports_speed=rng.random() < 0.85,
        **_draw_log_uniform(PHONE_BOUNDS, rng),
    )
    return Setup(mode=mode, vehicle=vehicle, mount=mount, phone=phone)


def _draw_log_uniform(
    bounds: Bounds, rng: np.random.Generator, factors: Mapping[str, float] = frozendict()
) -> dict[str, float]:
    """Draw each parameter log-uniformly within `bounds`, and scale it by its entry in `factors`."""
    quantiles = rng.random(len(bounds)).tolist()
    return {
        name: factors.get(name, 1) * low ** (1 - quantile) * high**quantile
        for (name, (low, high)), quantile in zip(bounds.items(), quantiles, strict=True)
    }
