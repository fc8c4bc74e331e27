"""Pooling of one ride's windows into passes along its route."""

import numpy as np

from geoannot.core.arrays import Columns, FloatArray, IntArray, expand_ranges
from geoannot.core.feature_specs import FEATURE_SPECS, POCKET_LENGTH, Aggregation
from geoannot.core.jit import njit_cached
from geoannot.core.passes import MODES, WINDOW_STEP_S, Passes, Windows
from geoannot.core.ride import is_in_intervals
from geoannot.core.route import Route

MIN_RIDDEN_FRACTION = 0.4
"""A section yields a pass only if at least this fraction of its length was covered at riding speed."""

_MAX_INTERPOLATED_STEP_S = 5
"""Over a longer step between fixes, the speed at its ends is unreliable, so distance over time is used."""
_BOUNDARY_MARGIN_M = 1e-3
"""Keeps a pass out of a gap between two connected parts of the route, which has duration but no length."""


def pool_passes(route: Route, windows: Windows | None) -> Passes:
    """Split `route` at section boundaries, and pool `windows` over each traversal of a section.

    The `ride` and `rider` of every pass are 0.
    """
    ride, track = route.ride, route.ride.track
    route_row, section, entry_m, exit_m, section_length_m = _split_into_sections(route)
    length_m: FloatArray = exit_m - entry_m
    missing: FloatArray = np.full(len(section), np.nan)
    start_s = end_s = speed_m_s = missing

    if track.timed and len(section):
        is_matched = route.fix_traversal >= 0
        along_m, time_s = route.fix_along_m[is_matched], track.time_s[is_matched]
        start_s = np.interp(entry_m + _BOUNDARY_MARGIN_M, along_m, time_s)
        end_s = np.interp(exit_m - _BOUNDARY_MARGIN_M, along_m, time_s)

        # Count only the distance and the time at riding speed.
        midpoint_s, step_m, step_s = (time_s[1:] + time_s[:-1]) / 2, np.diff(along_m), np.diff(time_s)
        step_m_s = track.interpolate_speed(midpoint_s)
        step_m_s = np.where(step_s > _MAX_INTERPOLATED_STEP_S, step_m / step_s, step_m_s)
        is_riding = (step_m_s >= ride.mode.min_speed_m_s) & ~is_in_intervals(midpoint_s, ride.in_vehicle_s)

        def sum_by_pass(step_values: FloatArray) -> FloatArray:
            cumulative = np.append(0, np.cumsum(np.where(is_riding, step_values, 0)))
            return np.interp(end_s, time_s, cumulative) - np.interp(start_s, time_s, cumulative)

        length_m = sum_by_pass(step_m)
        speed_m_s = sum_by_pass(step_m_s * step_s) / np.maximum(sum_by_pass(step_s), 1e-9)

    is_pass = (length_m >= MIN_RIDDEN_FRACTION * section_length_m) & (length_m > 0)
    route_row, start_s, end_s = route_row[is_pass], start_s[is_pass], end_s[is_pass]
    length_m, speed_m_s = length_m[is_pass], speed_m_s[is_pass]
    pass_count = len(route_row)
    features: Columns = {}
    measured_m: FloatArray = np.zeros(pass_count)
    if windows is not None and track.timed:
        features, measured_m = _pool_windows(windows, start_s, end_s)
    return Passes(
        ride=np.zeros(pass_count, np.int32),
        rider=np.zeros(pass_count, np.int32),
        mode=np.full(pass_count, MODES.index(ride.mode), np.int8),
        section=section[is_pass],
        edge=route.edge[route_row].astype(np.int32),
        forward=(route.to_m >= route.from_m)[route_row],
        start_s=start_s,
        end_s=end_s,
        length_m=length_m.astype(np.float32),
        measured_m=np.minimum(measured_m, length_m).astype(np.float32),
        speed_m_s=speed_m_s.astype(np.float32),
        certainty=route.certainty[route_row].astype(np.float32),
        features=features,
    )


def _split_into_sections(route: Route) -> tuple[IntArray, IntArray, FloatArray, FloatArray, FloatArray]:
    """Split the edge traversals of `route` at section boundaries.

    Returns
    -------
    route_row, section, entry_m, exit_m, section_length_m
        One row for each section traversal. `entry_m` and `exit_m` are distances along the route.
    """
    first_section = route.network.edge_sections[route.edge]
    section_count = route.network.edge_sections[route.edge + 1] - first_section
    step_m = np.maximum(route.network.length_m[route.edge] / section_count, 1e-9)
    low_m, high_m = np.minimum(route.from_m, route.to_m), np.maximum(route.from_m, route.to_m)
    low, high = (np.clip(m // step_m, 0, section_count - 1).astype(np.int64) for m in (low_m, high_m))

    row, index = expand_ranges(low, high - low + 1)
    index = np.where((route.to_m >= route.from_m)[row], index, (low + high)[row] - index)
    ends_m = np.clip((index + np.array([[0], [1]])) * step_m[row], low_m[row], high_m[row])
    traversal_start_m = np.cumsum(high_m - low_m) - (high_m - low_m)
    ends_m = traversal_start_m[row] + np.abs(ends_m - route.from_m[row])
    return row, first_section[row] + index, ends_m.min(axis=0), ends_m.max(axis=0), step_m[row]


def _pool_windows(windows: Windows, start_s: FloatArray, end_s: FloatArray) -> tuple[Columns, FloatArray]:
    """Return the pooled features and the measured distance from each `start_s` to its `end_s`."""
    features: Columns = {}
    time_s, speed_m_s = windows.time_s, windows.speed_m_s.astype(np.float64)
    for name, column in windows.features.items():
        use_maximum = FEATURE_SPECS[name].aggregation is Aggregation.MAX
        subwindow_count = column.shape[1] if column.ndim == 3 else 1
        values = np.ascontiguousarray(column, np.float32).reshape(len(time_s), subwindow_count, -1)
        pooled = _pool_values(time_s, speed_m_s, values, use_maximum, start_s, end_s)[0]
        features[name] = pooled if column.ndim > 1 else pooled[:, 0]

    def sum_distance_m(window_m_s: FloatArray) -> FloatArray:
        no_values = np.empty((len(time_s), 1, 0), np.float32)
        return _pool_values(time_s, window_m_s, no_values, False, start_s, end_s)[1]

    if (pocket_m := windows.features.get(POCKET_LENGTH.name)) is None:
        return features, sum_distance_m(speed_m_s)
    features[POCKET_LENGTH.name] = sum_distance_m(speed_m_s * (pocket_m > 0)).astype(np.float32)
    return features, sum_distance_m(speed_m_s * (pocket_m == 0))


@njit_cached
def _pool_values(
    time_s: FloatArray,
    speed_m_s: FloatArray,
    values: FloatArray,
    use_maximum: bool,
    start_s: FloatArray,
    end_s: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Pool `values`, of shape (windows, subwindows, columns), by maximum or by distance-weighted mean."""
    _, subwindow_count, column_count = values.shape
    pooled = np.zeros((len(start_s), column_count), np.float32)
    measured_m = np.zeros(len(start_s))
    total_weight_m = np.empty(column_count)
    half_step_s, subwindow_s = WINDOW_STEP_S / 2, WINDOW_STEP_S / subwindow_count
    first_window = 0
    for row in range(len(start_s)):
        while first_window < len(time_s) and time_s[first_window] + half_step_s <= start_s[row]:
            first_window += 1
        total_weight_m[:] = 0
        window = first_window
        while window < len(time_s) and time_s[window] - half_step_s < end_s[row]:
            for subwindow in range(subwindow_count):
                from_s = time_s[window] - half_step_s + subwindow * subwindow_s
                overlap_s = min(from_s + subwindow_s, end_s[row]) - max(from_s, start_s[row])
                if overlap_s < 0:
                    continue
                weight_m = overlap_s * speed_m_s[window]
                measured_m[row] += weight_m
                for column in range(column_count):
                    value = values[window, subwindow, column]
                    if not np.isnan(value):
                        if not use_maximum:
                            pooled[row, column] += weight_m * value
                        elif total_weight_m[column] == 0 or value > pooled[row, column]:
                            pooled[row, column] = value
                        total_weight_m[column] += weight_m
            window += 1
        _normalize_row(pooled[row], total_weight_m, use_maximum)
    return pooled, measured_m


@njit_cached
def _normalize_row(pooled: FloatArray, total_weight_m: FloatArray, use_maximum: bool) -> None:
    """Convert the weighted sums in `pooled` to means in place, and set columns without weight to NaN."""
    for column in range(len(pooled)):
        if total_weight_m[column] <= 0:
            pooled[column] = np.nan
        elif not use_maximum:
            pooled[column] /= total_weight_m[column]
