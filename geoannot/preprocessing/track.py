"""Convert raw GPS fixes to a `Track`: drop invalid, duplicate and stale fixes, and find pauses."""

import numpy as np

from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.ride import Problem, Track
from geoannot.core.timeseries import DAY_S, estimate_median
from geoannot.preprocessing.ordering import sort_rows, spread_ties
from geoannot.readers.raw import FIX_COLUMNS, RawRecording
from geoannot.readers.timestamps import MAX_TIME_S

_MAX_SPEED_M_S = 100.0
"""No train is faster, so a fix that can be reached only at a higher speed is an outlier."""
_MIN_JUMP_M = 200.0

# A fix at the start is stale if the step after it exceeds this duration and this multiple of the median.
_STALE_STEP_S = 60.0
_STALE_STEP_RATIO = 20
# Lower limits for a fix that also precedes the first acceleration sample by `_EARLY_MARGIN_S`.
_EARLY_MARGIN_S = 2
_EARLY_STALE_STEP_S = 5
_EARLY_STALE_STEP_RATIO = 3
_MAX_MISDATED_FIXES = 60

# A step is a pause if it exceeds this duration, this multiple of the median step and this distance.
_MIN_PAUSE_S = 30.0
_MIN_PAUSE_STEP_RATIO = 5
_MIN_PAUSE_M = 100.0
# Some apps start a segment at every fix. A segment's start is a pause only after a step longer than this
# multiple of the median step or, without times, if segments typically have this many fixes.
_MIN_SEGMENT_STEP_RATIO = 2.5
_MIN_SEGMENT_FIXES = 4

# The reported speed is used if its median ratio to the speed derived from positions is in this range.
_MIN_SPEED_RATIO = 0.5
_MAX_SPEED_RATIO = 1.7
_DERIVED_SPEED_LAG_S = 8
"""Long enough that GPS error adds little to the distance."""
_MIN_MOVING_SPEED_M_S = 1.0


def clean_track(recording: RawRecording, fix_mask: BoolArray | None, problems: list[Problem]) -> Track:
    """Return the plausible fixes of `recording` among those in `fix_mask`, or among all if that is None.

    Defects are appended to `problems`.
    """
    fix_count = len(recording.fixes.get("lat", ()))
    fixes: Columns = {name: recording.fixes.get(name, np.full(fix_count, np.nan)) for name in FIX_COLUMNS}
    lon, lat, raw_time_s = fixes["lon"], fixes["lat"], fixes["time"]
    is_in_range = (np.abs(lat) <= 90) & (np.abs(lon) <= 180)
    if (invalid_count := fix_count - np.count_nonzero(is_in_range)) > 0:
        message = (
            f"{invalid_count} of the recording's {fix_count} positions are not degrees of latitude "
            "and longitude."
        )
        problems.append(Problem("bad_positions", message))
    is_valid = is_in_range & ((lat != 0) | (lon != 0)) & (2 * invalid_count <= fix_count)
    rows = np.flatnonzero(is_valid if fix_mask is None else is_valid & fix_mask)

    duplicates = np.empty((2, 0), np.int64)
    timed_rows = rows[np.abs(raw_time_s[rows]) < MAX_TIME_S]
    time_s = np.full(len(rows), np.nan)
    dropped_counts = {"at 0° N 0° E, which means no fix": np.count_nonzero((lat == 0) & (lon == 0))}
    if len(timed_rows) and 2 * len(timed_rows) >= len(rows):
        untimed_count = np.intp(len(rows) - len(timed_rows))
        is_early = raw_time_s[timed_rows] < recording.started_s
        timed_rows = timed_rows[~is_early]
        timed_rows, duplicates = _order_and_deduplicate(timed_rows, fixes, problems)
        spread_s = spread_ties(raw_time_s[timed_rows])
        steps_m = _compute_steps_m(lon[timed_rows], lat[timed_rows])
        if _are_times_plausible(np.diff(spread_s), steps_m):
            is_inlier = _find_inliers(spread_s, steps_m, recording)
            rows, time_s = timed_rows[is_inlier], spread_s[is_inlier]
            dropped_counts["without a valid time"] = untimed_count
            dropped_counts["from before the recording started"] = np.count_nonzero(is_early)
            dropped_counts["far from the others in position or time"] = np.count_nonzero(~is_inlier)
            tie_count = np.count_nonzero(spread_s != raw_time_s[timed_rows])
            if 10 * tie_count > len(timed_rows):
                message = (
                    f"{tie_count} of the recording's positions have the same timestamp as the previous one, "
                    "and were spaced evenly in time."
                )
                problems.append(Problem("shared_times", message))
        else:
            message = (
                "The recording's timestamps were ignored: either many different positions share one, or "
                "they are not in seconds, as when a spreadsheet saves dates as day numbers."
            )
            problems.append(Problem("bad_times", message))
            duplicates = duplicates[:, :0]
    if reasons := [f"{count:,} {reason}" for reason, count in dropped_counts.items() if count]:
        message = f"Of the recording's {fix_count:,} positions, these were dropped: {'; '.join(reasons)}."
        problems.append(Problem("dropped_rows", message))

    input_fix = np.full(fix_count, -1)
    input_fix[rows] = np.arange(len(rows))
    input_fix[duplicates[0]] = input_fix[duplicates[1]]
    lon, lat = lon[rows], lat[rows]
    height_m, accuracy_m = fixes["height"][rows], fixes["accuracy"][rows]
    return Track(
        time_s=time_s,
        lon=lon,
        lat=lat,
        speed_m_s=_validate_speed(fixes["speed"][rows], time_s, lon, lat),
        accuracy_m=np.where((accuracy_m > 0) & np.isfinite(accuracy_m), accuracy_m, np.nan),
        height_m=np.where(np.isfinite(height_m), height_m, np.nan) if np.isfinite(height_m).any() else None,
        breaks=_find_breaks(recording, rows, time_s, lon, lat),
        input_fix=None if np.array_equal(input_fix, np.arange(fix_count)) else input_fix,
    )


def _compute_steps_m(lon: FloatArray, lat: FloatArray, lag: int = 1) -> FloatArray:
    """Return the distance from each fix to the one `lag` rows later."""
    return compute_distance_m(lon[:-lag], lat[:-lag], lon[lag:], lat[lag:])


def _order_and_deduplicate(
    rows: IntArray, fixes: Columns, problems: list[Problem]
) -> tuple[IntArray, IntArray]:
    """Return the distinct `rows` of `fixes` in time order, and the duplicates.

    The duplicates have shape (2, count): the dropped rows, and the retained row that each one equals.
    """
    order = sort_rows(fixes["time"][rows])
    if order is not None:
        if len(order) < len(rows):
            message = f"Time runs backwards at {len(rows) - len(order)} positions, which were dropped."
            problems.append(Problem("time_backwards", message))
        rows = rows[order]
    is_duplicate = np.zeros(len(rows), bool)
    is_duplicate[1:] = np.diff(fixes["time"][rows]) == 0
    if not is_duplicate.any():
        return rows, np.empty((2, 0), np.int64)
    is_duplicate[1:] &= (np.diff(fixes["lon"][rows]) == 0) & (np.diff(fixes["lat"][rows]) == 0)
    distinct_rows = rows[~is_duplicate]
    original_rows = distinct_rows[np.cumsum(~is_duplicate)[is_duplicate] - 1]
    return distinct_rows, np.stack([rows[is_duplicate], original_rows])


def _are_times_plausible(steps_s: FloatArray, steps_m: FloatArray) -> bool:
    return not len(steps_s) or bool(steps_s.all() and estimate_median(steps_m / steps_s) < _MAX_SPEED_M_S)


def _find_inliers(time_s: FloatArray, steps_m: FloatArray, recording: RawRecording) -> BoolArray:
    """Return the mask of the fixes that are neither stale nor an isolated jump away and back."""
    is_inlier = np.ones(len(time_s), bool)
    if len(time_s) < 4:
        return is_inlier
    steps_s = np.diff(time_s)
    is_jump = (steps_m > _MIN_JUMP_M) & (steps_m > _MAX_SPEED_M_S * steps_s)
    is_inlier[1:-1] = ~(is_jump[:-1] & is_jump[1:])
    max_last_step_s = max(DAY_S, _STALE_STEP_RATIO * steps_s[-2])
    is_inlier[-1] = (is_jump[-2] or not is_jump[-1]) and steps_s[-1] < max_last_step_s

    # A phone first reports its cached position, with that position's old timestamp.
    median_step_s = estimate_median(steps_s[2:])
    is_stale = is_jump[:3] | (steps_s[:3] > max(_STALE_STEP_S, _STALE_STEP_RATIO * median_step_s))
    is_stale &= is_inlier[1:4] & is_inlier[:3] & (len(time_s) > 8)
    if recording.accel:
        is_early = time_s[:3] < estimate_median(recording.accel.time_s[:9]) - _EARLY_MARGIN_S
        max_step_s = max(_EARLY_STALE_STEP_S, _EARLY_STALE_STEP_RATIO * median_step_s)
        is_stale |= is_early & (steps_s[:3] > max_step_s)
    if is_stale.any():
        is_inlier[: np.flatnonzero(is_stale)[-1] + 1] = False

    # A receiver that has not yet decoded the date timestamps its first fixes with a default one.
    for index in np.flatnonzero(steps_s[:_MAX_MISDATED_FIXES] > DAY_S):
        if 5 * index < len(time_s) and steps_m[index] < _MIN_PAUSE_M:
            is_inlier[: index + 1] = False
    return is_inlier


def _validate_speed(
    speed_m_s: FloatArray, time_s: FloatArray, lon: FloatArray, lat: FloatArray
) -> FloatArray:
    """Return the reported `speed_m_s`, or NaN if the positions show it to be stuck or in another unit."""
    speed_m_s = np.where((speed_m_s >= 0) & (speed_m_s < 4 * _MAX_SPEED_M_S), speed_m_s, np.nan)
    if len(time_s) < 10 or np.isnan(time_s[0]) or np.isnan(speed_m_s).all():
        return speed_m_s
    lag = int(np.clip(round(_DERIVED_SPEED_LAG_S / estimate_median(np.diff(time_s))), 2, len(time_s) // 3))
    derived_m_s = _compute_steps_m(lon, lat, lag) / (time_s[lag:] - time_s[:-lag])
    is_moving = derived_m_s > _MIN_MOVING_SPEED_M_S
    if np.count_nonzero(is_moving) > max(5, len(is_moving) / 5):
        reported_m_s = speed_m_s[lag // 2 :][: len(is_moving)]
        ratio = estimate_median(reported_m_s[is_moving] / derived_m_s[is_moving])
        if not _MIN_SPEED_RATIO < ratio < _MAX_SPEED_RATIO:
            return np.full(len(time_s), np.nan)
    return speed_m_s


def _find_breaks(
    recording: RawRecording, rows: IntArray, time_s: FloatArray, lon: FloatArray, lat: FloatArray
) -> IntArray:
    """Return the indices into `rows` of the fixes that follow a detected or declared pause."""
    if len(rows) < 2:
        return np.empty(0, np.int64)
    steps_s = np.diff(time_s)
    median_step_s = np.nan_to_num(estimate_median(steps_s))
    is_pause = steps_s > max(_MIN_PAUSE_S, _MIN_PAUSE_STEP_RATIO * median_step_s)
    if is_pause.any():
        is_pause &= _compute_steps_m(lon, lat) > _MIN_PAUSE_M
    if recording.segment_starts:
        is_start = np.diff(np.searchsorted(recording.segment_starts, rows, "right")) != 0
        if median_step_s:
            is_jump = _compute_steps_m(lon, lat) > np.maximum(_MIN_PAUSE_M, _MAX_SPEED_M_S / 4 * steps_s)
            is_pause |= is_start & (is_jump | (steps_s > _MIN_SEGMENT_STEP_RATIO * median_step_s))
        elif _MIN_SEGMENT_FIXES * np.count_nonzero(is_start) <= len(rows):
            is_pause |= is_start
    if recording.resumed_s:
        is_pause |= np.diff(np.searchsorted(recording.resumed_s, time_s, "right")) != 0
    return np.flatnonzero(is_pause) + 1
