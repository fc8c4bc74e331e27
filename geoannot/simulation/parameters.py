"""Parameter ranges of vehicles, mounts, phones and roads, and their named variations.

The bounds are engineering estimates, adjusted until the simulated spectra resembled real recordings
(``python -m benchmarks.realism``).
"""

from collections.abc import Mapping
from typing import NamedTuple

from geoannot.settings import Mode

type Bounds = Mapping[str, tuple[float, float]]
"""Minimum and maximum of a log-uniform distribution, by parameter name."""

VEHICLES: Mapping[Mode, Bounds] = frozendict(
    {
        Mode.BICYCLE: frozendict(
            cruise_m_s=(3.8, 7.0),
            wheelbase_m=(0.98, 1.2),
            wheel_radius_m=(0.31, 0.37),
            runout_m=(1e-4, 6e-4),
            patch_m=(0.08, 0.14),
            tyre_n_m=(28e3, 100e3),
            tyre_n_s_m=(30, 90),
            unsprung_kg=(7, 13),
            sprung_kg=(55, 100),
            front_share=(0.22, 0.38),
            spring_hz=(3.2, 5.0),
            damping=(0.22, 0.45),
            cadence_hz=(0.95, 1.5),
            pedalling_m_s2=(0.12, 0.45),
            sway_m_s2=(0.06, 0.22),
        ),
        Mode.SCOOTER: frozendict(
            cruise_m_s=(3.8, 6.5),
            wheelbase_m=(0.8, 0.95),
            wheel_radius_m=(0.1, 0.13),
            runout_m=(2e-4, 6e-4),
            patch_m=(0.05, 0.09),
            tyre_n_m=(45e3, 160e3),
            tyre_n_s_m=(60, 160),
            unsprung_kg=(6, 11),
            sprung_kg=(55, 100),
            front_share=(0.35, 0.5),
            spring_hz=(2.5, 4.5),
            damping=(0.35, 0.65),
            cadence_hz=(1, 1),
            pedalling_m_s2=(0, 0),
            sway_m_s2=(0.12, 0.32),
        ),
        # The masses are those of one side of the car.
        Mode.CAR: frozendict(
            cruise_m_s=(9, 15),
            wheelbase_m=(2.4, 3.1),
            wheel_radius_m=(0.29, 0.36),
            runout_m=(1e-4, 4e-4),
            patch_m=(0.16, 0.24),
            tyre_n_m=(170e3, 290e3),
            tyre_n_s_m=(100, 300),
            unsprung_kg=(32, 55),
            sprung_kg=(480, 950),
            front_share=(0.5, 0.6),
            spring_hz=(1.05, 1.6),
            damping=(0.2, 0.4),
            cadence_hz=(1, 1),
            pedalling_m_s2=(0, 0),
            sway_m_s2=(0.02, 0.06),
        ),
    }
)
"""Bounds of the fields of `setups.Vehicle`, by mode."""

VEHICLE_RANGES: Mapping[str, Mapping[str, float]] = frozendict(
    training=frozendict(),
    heavy=frozendict(
        tyre_n_m=0.7,
        patch_m=1.15,
        unsprung_kg=1.3,
        sprung_kg=1.25,
        wheelbase_m=1.12,
        spring_hz=0.88,
        cruise_m_s=0.9,
        cadence_hz=0.88,
        sway_m_s2=1.2,
    ),
    light=frozendict(
        tyre_n_m=1.35,
        patch_m=0.85,
        unsprung_kg=0.8,
        sprung_kg=0.85,
        wheelbase_m=0.92,
        spring_hz=1.12,
        cruise_m_s=1.2,
        cadence_hz=1.12,
        pedalling_m_s2=1.3,
    ),
)
"""Factors on both bounds of `VEHICLES`. Built-in models may use only ``training``; the rest are held out."""


class MountLocation(NamedTuple):
    """The probability of a mount location, and the bounds of the fields of its `setups.Mount`."""

    probability: float
    bounds: Bounds


_CLAMPED: frozendict[str, tuple[float, float]] = frozendict(
    sprung_share=(0, 0),
    front_share=(0.75, 0.95),
    lever=(0.45, 0.9),
    resonance_hz=(20, 60),
    damping=(0.12, 0.35),
    rattle=(0.1, 0.6),
    jostle_m_s2=(0.1, 0.5),
    body_motion=(1, 1),
    swing_rad=(0, 0),
    pitch_rad=(0.02, 0.9),
)
_RACK = _CLAMPED | frozendict(front_share=(0.02, 0.25), lever=(0.4, 0.8), resonance_hz=(12, 35))
_BACKPACK = _CLAMPED | frozendict(
    sprung_share=(0.8, 1),
    front_share=(0.05, 0.3),
    lever=(0.3, 0.7),
    resonance_hz=(8, 14),
    damping=(0.25, 0.5),
    rattle=(0.01, 0.06),
    jostle_m_s2=(0.7, 3),
    body_motion=(1.3, 2.4),
    pitch_rad=(0.9, 1.5),
)
_POCKET = _BACKPACK | frozendict(
    sprung_share=(0.08, 0.5),  # the leg couples the pocket to the frame through the pedal
    damping=(0.3, 0.6),
    jostle_m_s2=(3, 14),
    body_motion=(2, 4.5),
    swing_rad=(0.08, 0.35),
)
_STEM = _CLAMPED | frozendict(resonance_hz=(45, 80), damping=(0.2, 0.45), rattle=(0.3, 0.9))
_WINDSCREEN = _CLAMPED | frozendict(
    sprung_share=(1, 1),
    front_share=(0.6, 0.8),
    lever=(0.15, 0.3),
    resonance_hz=(14, 35),
    damping=(0.08, 0.25),
    rattle=(0.05, 0.3),
    pitch_rad=(1.0, 1.5),
)
_CONSOLE = _WINDSCREEN | frozendict(
    front_share=(0.45, 0.65),
    lever=(0.05, 0.15),
    resonance_hz=(30, 60),
    damping=(0.2, 0.4),
    pitch_rad=(0.02, 0.9),
)
MOUNT_LOCATIONS: Mapping[Mode, Mapping[str, MountLocation]] = frozendict(
    {
        Mode.BICYCLE: frozendict(
            handlebar=MountLocation(0.55, _CLAMPED),
            rack=MountLocation(0.25, _RACK),
            backpack=MountLocation(0.12, _BACKPACK),
            pocket=MountLocation(0.08, _POCKET),
        ),
        Mode.SCOOTER: frozendict(handlebar=MountLocation(1, _STEM)),
        Mode.CAR: frozendict(
            windscreen=MountLocation(0.6, _WINDSCREEN), console=MountLocation(0.4, _CONSOLE)
        ),
    }
)


class Sampling(NamedTuple):
    """How a recording app samples the accelerometer.

    Attributes
    ----------
    rate_hz
        Bounds of the uniformly distributed rate of the recording.
    min_sensor_rate_hz
        The sensor and its anti-alias filter run at least at this rate. The app reaches a lower `rate_hz` by
        dropping samples without filtering.
    """

    probability: float
    rate_hz: tuple[float, float]
    min_sensor_rate_hz: float


SAMPLINGS = (
    Sampling(0.08, (15.5, 25), 100),
    Sampling(0.04, (49, 52.5), 100),
    Sampling(0.08, (49, 52.5), 0),
    Sampling(0.6, (98, 105), 100),
    Sampling(0.2, (196, 210), 0),
)

PHONE_BOUNDS: Bounds = frozendict(
    jitter=(0.005, 0.2),
    gain=(0.98, 1.02),
    noise_m_s2=(0.01, 0.05),
    gps_error_m=(1.8, 5.5),
    gps_memory_s=(15, 60),
    gps_lag_s=(0.1, 0.8),
)


class SurfaceParameters(NamedTuple):
    """Statistics of the road profile of one surface class.

    Attributes
    ----------
    iri_m_per_km, log_iri_std
        Median IRI of the ISO 8608 component alone, and standard deviation of its logarithm between ways.
    waviness
        Mean exponent of that component's power spectral density.
    stone_length_m, texture_m
        Bounds of the length of a stone or clod, and median standard deviation of their heights.
    has_joints
        Whether the stones have a nearly constant length and are separated by joints.
    speed_factor
        Fraction of the cruising speed that riders maintain on the surface.
    """

    iri_m_per_km: float
    log_iri_std: float
    waviness: float
    stone_length_m: tuple[float, float]
    texture_m: float
    has_joints: bool
    potholes_per_km: float
    speed_factor: float


SURFACE_PARAMETERS = frozendict(
    asphalt=SurfaceParameters(2.6, 0.42, 2.55, (0.03, 0.06), 2.5e-4, False, 2, 1.0),
    sett=SurfaceParameters(5.5, 0.28, 2.2, (0.11, 0.2), 2.9e-3, True, 3, 0.78),
    paving_stones=SurfaceParameters(3.8, 0.32, 2.3, (0.15, 0.45), 8e-4, True, 2, 0.93),
    gravel=SurfaceParameters(4.6, 0.32, 2.45, (0.04, 0.09), 8.5e-4, False, 8, 0.87),
    grass=SurfaceParameters(7.5, 0.25, 2.4, (0.2, 0.4), 1.6e-3, False, 5, 0.68),
    ground=SurfaceParameters(6.5, 0.32, 2.3, (0.1, 0.25), 1.5e-3, False, 12, 0.78),
)


class RoadRange(NamedTuple):
    """The deviation of a region's roads from `SURFACE_PARAMETERS`.

    `side_log_std` is the standard deviation of the log roughness of one side of a street relative to its
    centre, which varies along the street. The opposite side has the opposite deviation.
    """

    iri_factor: float = 1.0
    waviness_shift: float = 0.0
    texture_factor: float = 1.0
    stone_length_factor: float = 1.0
    defect_factor: float = 1.0
    side_log_std: float = 0.0


ROAD_RANGES = frozendict(
    training=RoadRange(),
    worn=RoadRange(
        iri_factor=1.2, waviness_shift=-0.15, texture_factor=1.25, stone_length_factor=1.15, defect_factor=2.0
    ),
    wavy=RoadRange(
        iri_factor=0.9, waviness_shift=0.15, texture_factor=0.8, stone_length_factor=0.85, defect_factor=0.5
    ),
    asymmetric=RoadRange(side_log_std=0.22),
)
