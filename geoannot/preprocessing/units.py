"""Determine the units of sensor values from their magnitudes, and convert them to SI."""

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import GRAVITY_M_S2, Motion, Problem, Track
from geoannot.core.timeseries import MEDIAN_SAMPLE_SIZE, estimate_median
from geoannot.errors import RideError
from geoannot.preprocessing.orientation import estimate_static_magnitude
from geoannot.readers.raw import UnitSource
from geoannot.settings import Mode

# Static acceleration in this range is gravity in m/s².
_MIN_GRAVITY_M_S2 = 0.7 * GRAVITY_M_S2
_MAX_GRAVITY_M_S2 = 1.45 * GRAVITY_M_S2
# Static acceleration within this relative tolerance of gravity in another unit identifies that unit.
_GRAVITY_BY_UNIT = frozendict({"g": 1.0, "milli-g": 1000.0})
_UNIT_TOLERANCE = 0.15
_MAX_NORM_TO_STATIC_RATIO = 1.3
# A gravity stream is used if its magnitude is in this range, and is in g if that is below the last value.
_MIN_GRAVITY_STREAM_MAGNITUDE = 0.5
_MAX_GRAVITY_STREAM_MAGNITUDE = 15
_MAX_GRAVITY_STREAM_MAGNITUDE_IN_G = 2

_CERTAIN_VIBRATION_RANGE_M_S2 = (1.0, 10.0)
"""A median norm without gravity that is too large for g and too small for milli-g or sensor counts."""
# Below these median norms without gravity, a moving vehicle's acceleration is not in m/s².
_MIN_VIBRATION_M_S2 = 0.3
_MIN_CAR_VIBRATION_M_S2 = 0.1
_MIN_CAR_SPEED_M_S = 13.0

_MAX_ROTATION_RAD_S = 10.0
"""The 99th percentile of a phone's rotation stays below this even in a runner's pocket."""

_UNIT_ADVICE = "Name the unit in the headers or in the column mapping, as 'ax (m/s2)' or 'ax (g)'."


def convert_acceleration(
    accel: FloatArray, rate_hz: float, *, unit_source: UnitSource, problems: list[Problem]
) -> bool:
    """Convert `accel` to m/s² in place, and return whether it includes gravity.

    Gravity is constant, so its magnitude identifies the unit. Without gravity, `RideError` is raised unless
    `unit_source` or the strength of the vibration determines it.
    """
    static_magnitude = estimate_static_magnitude(accel, rate_hz)
    if _MIN_GRAVITY_M_S2 < static_magnitude < _MAX_GRAVITY_M_S2:
        return True
    # A gravity-free sensor can have a bias of about 1, but then the norms of its samples are far larger.
    median_norm = estimate_median(_sample_norms(accel))
    has_constant_norm = median_norm < _MAX_NORM_TO_STATIC_RATIO * static_magnitude
    for unit, gravity in _GRAVITY_BY_UNIT.items():
        if abs(static_magnitude - gravity) < _UNIT_TOLERANCE * gravity and has_constant_norm:
            accel *= np.float32(GRAVITY_M_S2 / gravity)
            message = (
                f"The recording's acceleration was read in {unit}, "
                f"because gravity has a magnitude of {static_magnitude:.4g} in it."
            )
            problems.append(Problem("unit", message))
            return True
    if unit_source != "none" and static_magnitude < _MIN_GRAVITY_M_S2:
        return False
    low, high = _CERTAIN_VIBRATION_RANGE_M_S2
    if low < median_norm < high and 2 * static_magnitude < median_norm:
        return False
    raise RideError(
        "unit",
        f"The unit of the recording's acceleration is unknown: its mean has a magnitude of "
        f"{static_magnitude:.4g}, where gravity is 9.8 m/s2 or 1 g. {_UNIT_ADVICE} "
        "Raw sensor counts must be converted first.",
    )


def find_unit_contradiction(motion: Motion, track: Track, mode: Mode) -> Problem | None:
    """Return a problem if `motion`, which lacks gravity, is too weak to be in m/s² while `track` moves."""
    norms = _sample_norms(motion.accel_m_s2)
    is_car = mode is Mode.CAR
    if track.timed and len(track) > 1:
        speed_m_s = track.interpolate_speed(motion.time_s[:: _get_sample_stride(len(motion))])
        is_moving = speed_m_s >= mode.min_speed_m_s
        if not is_moving.any():
            return None
        norms = norms[is_moving]
        is_car |= bool(np.quantile(speed_m_s[is_moving], 0.95) > _MIN_CAR_SPEED_M_S)
    else:
        norms = norms[norms >= np.median(norms)]  # the other half may be stops
    median_norm = float(np.median(norms))
    if median_norm >= (_MIN_CAR_VIBRATION_M_S2 if is_car else _MIN_VIBRATION_M_S2):
        return None
    message = (
        f"The recording's acceleration was not used: it has no stated unit, and its typical magnitude of "
        f"{median_norm:.2g} is too small for a ride in m/s2. {_UNIT_ADVICE}"
    )
    return Problem("unit", message)


def convert_rotation(gyro: FloatArray, problems: list[Problem]) -> None:
    """Convert `gyro` to rad/s in place, if its magnitude shows it to be in degrees per second."""
    if (peak := np.quantile(_sample_norms(gyro), 0.99)) > _MAX_ROTATION_RAD_S:
        gyro *= np.float32(np.pi / 180)
        message = (
            f"The recording's gyroscope was read in degrees per second, because it reaches {peak:.0f}, "
            "which is too fast for radians."
        )
        problems.append(Problem("unit", message))


def convert_gravity_stream(gravity: FloatArray, rate_hz: float) -> FloatArray | None:
    """Convert `gravity` to m/s² in place and return it; return None if its magnitude is implausible."""
    magnitude = estimate_static_magnitude(gravity, rate_hz)
    gravity *= np.float32(GRAVITY_M_S2 if magnitude < _MAX_GRAVITY_STREAM_MAGNITUDE_IN_G else 1)
    return gravity if _MIN_GRAVITY_STREAM_MAGNITUDE < magnitude < _MAX_GRAVITY_STREAM_MAGNITUDE else None


def _get_sample_stride(sample_count: int) -> int:
    return sample_count // MEDIAN_SAMPLE_SIZE + 1


def _sample_norms(values: FloatArray) -> FloatArray:
    """Return the norms of evenly spaced samples of the three-axis `values`."""
    norms: FloatArray = np.linalg.norm(values[:, :: _get_sample_stride(values.shape[1])], axis=0)
    return norms
