"""Normalise a track from any device: planar coordinates, timestamps, and a relative error for each fix."""

import math
from typing import Any

import numpy as np

from geoannot.core import geodesy
from geoannot.core.arrays import RecordArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.jit import njit_cached
from geoannot.core.ride import Ride, is_in_intervals

_NOMINAL_SPEED_M_S = 5.0  # generates timestamps for a track without times
MAX_ACCURACY_M = 75.0  # a fix that reports a larger error is rejected
_MIN_ERROR_SCALE = 0.7
_RESCALE_LAT_DEGREES = 0.002  # the change of latitude after which `m_per_lon` is recomputed
_MAX_CONSECUTIVE_OUTLIERS = 3
# After a step of this duration, a jump at less than this speed may be a detour that was ridden.
_MIN_SPARSE_STEP_S = 8.0
_MAX_DETOUR_SPEED_M_S = 15.0

FIX_DTYPE = np.dtype(
    [
        ("time_s", float),
        ("lon", float),
        ("lat", float),
        ("east_m", float),  # from the first fix; a cumulative sum of steps, so it is valid at any latitude
        ("north_m", float),
        ("m_per_lon", float),
        ("speed_m_s", float),
        ("error_scale", float),  # the error relative to the ride's mean; infinite for a rejected fix
    ]
)

# Compiled versions, which the matcher's kernels can call.
wrap_longitude = njit_cached(geodesy.wrap_longitude)
encode_cell_key = njit_cached(geodesy.encode_cell_key)
_compute_metres_per_degree_lon = njit_cached(geodesy.compute_metres_per_degree_lon)


def project_fixes(ride: Ride) -> tuple[RecordArray, float]:
    """Return the fixes of `ride` in `FIX_DTYPE`, and their mean reported accuracy in metres (0 if absent)."""
    track = ride.track
    fixes = np.empty(len(track), FIX_DTYPE)
    fixes["time_s"], fixes["lon"], fixes["lat"] = track.time_s, track.lon, track.lat
    fixes["speed_m_s"], fixes["error_scale"] = track.speed_m_s, track.accuracy_m
    if ride.in_vehicle_s:
        fixes["error_scale"][is_in_intervals(track.time_s, ride.in_vehicle_s)] = np.inf
    return fixes, _normalize_fixes(fixes)


@njit_cached
def _normalize_fixes(fixes: Any) -> float:
    """Fill in planar coordinates and missing times, and convert `error_scale` from metres to a ratio.

    Return the harmonic mean of the reported accuracies, which is robust to periods of poor reception, or 0.
    """
    has_times = not math.isnan(fixes[0].time_s)
    reference_lat = m_per_lon = math.inf
    accuracy_count, inverse_sum = 0, 0.0
    for i in range(len(fixes)):
        fix, previous = fixes[i], fixes[max(i - 1, 0)]
        if abs(fix.lat - reference_lat) > _RESCALE_LAT_DEGREES:
            reference_lat, m_per_lon = fix.lat, _compute_metres_per_degree_lon(fix.lat)
        fix.m_per_lon = m_per_lon
        east_m = wrap_longitude(fix.lon - previous.lon) * (m_per_lon + previous.m_per_lon) / 2
        north_m = (fix.lat - previous.lat) * METRES_PER_DEGREE
        fix.east_m = previous.east_m + east_m if i else 0.0
        fix.north_m = previous.north_m + north_m if i else 0.0
        if not has_times:
            step_s = math.sqrt(east_m**2 + north_m**2) / _NOMINAL_SPEED_M_S + 1e-3
            fix.time_s, fix.speed_m_s = previous.time_s + step_s if i else 0.0, math.nan
        if 0 < fix.error_scale <= MAX_ACCURACY_M:
            accuracy_count += 1
            inverse_sum += 1 / max(fix.error_scale, 1.0)
    mean_accuracy_m = accuracy_count / inverse_sum if accuracy_count else 0.0
    for fix in fixes:
        if fix.error_scale > MAX_ACCURACY_M:
            fix.error_scale = math.inf
        elif fix.error_scale > 0:
            fix.error_scale = max(fix.error_scale / mean_accuracy_m, _MIN_ERROR_SCALE)
        else:
            fix.error_scale = 1.0
    return mean_accuracy_m


@njit_cached
def reject_outliers(fixes: Any, threshold_m: float, has_times: bool) -> None:
    """Reject short runs of `fixes` that jump over `threshold_m` from a track that then resumes its course."""
    for i in range(1, len(fixes) - 1):
        previous = fixes[i - 1]
        jump_m = compute_fix_distance_m(previous, fixes[i])
        if jump_m < threshold_m or math.isinf(previous.error_scale):
            continue
        step_s = fixes[i].time_s - previous.time_s
        if has_times and step_s >= _MIN_SPARSE_STEP_S and jump_m < _MAX_DETOUR_SPEED_M_S * step_s:
            continue
        step_before_m = compute_fix_distance_m(fixes[max(i - 2, 0)], previous)
        for end in range(i + 1, min(i + 1 + _MAX_CONSECUTIVE_OUTLIERS, len(fixes))):
            step_after_m = compute_fix_distance_m(fixes[end], fixes[min(end + 1, len(fixes) - 1)])
            adjacent_step_m = max(step_before_m, step_after_m)
            min_jump_m = min(jump_m, compute_fix_distance_m(fixes[end - 1], fixes[end]))
            interpolated_step_m = compute_fix_distance_m(previous, fixes[end]) / (end - i + 1)
            is_jump = min_jump_m > max(threshold_m, 3 * adjacent_step_m, 1.5 * interpolated_step_m)
            if is_jump and interpolated_step_m < 2 * adjacent_step_m + threshold_m:
                for outlier in range(i, end):
                    fixes[outlier].error_scale = math.inf
                break


@njit_cached
def compute_fix_distance_m(a: Any, b: Any) -> float:
    """Return the planar distance between the fixes `a` and `b`."""
    return math.sqrt((a.east_m - b.east_m) ** 2 + (a.north_m - b.north_m) ** 2)
