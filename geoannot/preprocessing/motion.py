"""Convert raw accelerometer rows to a `Motion`: drop invalid samples, find gaps and convert units."""

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.ride import Motion, Problem
from geoannot.core.timeseries import estimate_median
from geoannot.errors import RideError
from geoannot.preprocessing.ordering import sort_rows, spread_batches, spread_ties
from geoannot.preprocessing.orientation import find_vertical
from geoannot.preprocessing.units import convert_acceleration, convert_gravity_stream, convert_rotation
from geoannot.readers.raw import RawRecording, SensorSeries
from geoannot.readers.timestamps import MAX_TIME_S, create_time_unit_error

# A step between samples is a gap if it exceeds both this duration and this multiple of the median step.
_MIN_GAP_S = 0.25
_MIN_GAP_STEP_RATIO = 5

# Rows at either end are stale if the step to the others exceeds this duration and multiple of a step.
_STALE_STEP_S = 10.0
_STALE_STEP_RATIO = 20

_MAX_RATE_HZ = 10_000
_MAX_ABS_VALUE = 1e5
_MAX_TIME_RESOLUTION_S = 1.5
_INTERPOLATION_CHUNK_SIZE = 1 << 18


def clean_motion(recording: RawRecording, problems: list[Problem]) -> Motion | None:
    """Return the valid, distinct samples of `recording` in m/s², with gravity where it is available.

    Defects are appended to `problems`. The sensor series of `recording` are set to None, so that a long ride
    is not held in memory twice. Return None if there is no usable acceleration.
    """
    series, recording.accel = recording.accel, None
    if series is None:
        return None
    raw_time_s, accel, unit_source = series
    del series
    rows = _select_sample_rows(raw_time_s, accel, problems)
    if rows is not None:
        accel = accel.take(rows, axis=1)
    if accel.shape[1] < 2:
        problems.append(Problem("no_readings", "The recording's acceleration is empty or constant."))
        return None
    time_s = _make_strictly_increasing(raw_time_s if rows is None else raw_time_s[rows])
    if (spread_s := spread_batches(time_s)) is not None:
        time_s = spread_s
        message = "The recording's samples were timestamped in batches, and were spaced evenly in time."
        problems.append(Problem("shared_times", message))

    def align_series(other: SensorSeries) -> FloatArray | None:
        """Return the values of the sensor `other` at `time_s`."""
        has_same_rows = other.time_s is raw_time_s or np.array_equal(other.time_s, raw_time_s)
        if has_same_rows and -_MAX_ABS_VALUE < other.values.min() <= other.values.max() < _MAX_ABS_VALUE:
            return other.values if rows is None else other.values.take(rows, axis=1)
        return _interpolate_series(other, time_s)

    rate_hz, breaks = _find_rate_and_breaks(time_s, recording.resumed_s)
    try:
        has_gravity = convert_acceleration(accel, rate_hz, unit_source=unit_source, problems=problems)
    except RideError as error:
        problems.append(Problem(error.code, error.message))
        return None
    gyro = align_series(recording.gyro) if recording.gyro else None
    recording.gyro = None
    if gyro is not None:
        convert_rotation(gyro, problems)
    needs_gravity = gyro is None or not has_gravity
    gravity = align_series(recording.gravity) if recording.gravity and needs_gravity else None
    recording.gravity = None
    if gravity is not None:
        gravity = convert_gravity_stream(gravity, rate_hz)
    if gravity is not None and not has_gravity:
        accel += gravity
        has_gravity = True
    return Motion(
        time_s=time_s,
        accel_m_s2=accel,
        vertical_m_s2=find_vertical(accel, rate_hz, has_gravity=has_gravity),
        rate_hz=rate_hz,
        has_gravity=has_gravity,
        gyro_rad_s=gyro,
        gravity_m_s2=gravity if gyro is None else None,
        breaks=breaks,
    )


def _select_sample_rows(time_s: FloatArray, values: FloatArray, problems: list[Problem]) -> IntArray | None:
    """Return the rows that are complete, in time order and distinct from their predecessor; None for all."""
    l1_norm = np.abs(values[0])
    with np.errstate(over="ignore"):
        l1_norm += np.abs(values[1])
        l1_norm += np.abs(values[2])
    # Apps write zeros before the sensor's first sample, and in rows that contain only a fix.
    mask = (l1_norm > 0) & (l1_norm < _MAX_ABS_VALUE) & (time_s > -MAX_TIME_S) & (time_s < MAX_TIME_S)
    rows = None if mask.all() else np.flatnonzero(mask)
    invalid_count = 0 if rows is None else np.count_nonzero(l1_norm > 0) - len(rows)
    del l1_norm

    def take_rows(column: FloatArray) -> FloatArray:
        return column if rows is None else column[rows]

    def get_input_rows(indices: IntArray) -> IntArray:
        return indices if rows is None else rows[indices]

    order = sort_rows(take_rows(time_s))
    if order is not None:
        if dropped_count := np.count_nonzero(mask) - len(order):
            message = f"Time runs backwards at {dropped_count:,} acceleration samples, which were dropped."
            problems.append(Problem("time_backwards", message))
        rows = get_input_rows(order)

    mask = np.ones(len(time_s) if rows is None else len(rows), bool)
    equal_x = np.flatnonzero(np.diff(take_rows(values[0])) == 0)
    before, after = get_input_rows(equal_x), get_input_rows(equal_x + 1)
    mask[equal_x + 1] = (values[1, before] != values[1, after]) | (values[2, before] != values[2, after])
    if len(mask) > 8:
        # Up to three rows at either end that are far from the others are stale samples or a row of totals.
        for end, mask_from_end in ((slice(4), mask), (slice(None, -5, -1), mask[::-1])):
            steps_s = np.abs(np.diff(time_s[end] if rows is None else time_s[rows[end]]))
            if steps_s.max() > max(_STALE_STEP_S, _STALE_STEP_RATIO * steps_s.min()):
                invalid_count += int(steps_s.argmax()) + 1
                mask_from_end[: steps_s.argmax() + 1] = False
    if invalid_count:
        message = (
            f"{invalid_count:,} acceleration samples were dropped, because their time is missing or far from "
            "the others, or their value is out of range."
        )
        problems.append(Problem("dropped_rows", message))
    return rows if mask.all() else get_input_rows(np.flatnonzero(mask))


def _make_strictly_increasing(time_s: FloatArray) -> FloatArray:
    """Spread the equal values of the sorted `time_s`, or raise `RideError` if it is rounded too coarsely."""
    change_count = np.count_nonzero(time_s[1:] != time_s[:-1])
    if change_count == len(time_s) - 1:
        return time_s
    if not change_count or (
        2 * change_count < len(time_s)
        and estimate_median(np.diff(np.unique(time_s[:100_000]))) > _MAX_TIME_RESOLUTION_S
    ):
        raise RideError(
            "rounded_times",
            f"The recording's timestamps are rounded to more than {_MAX_TIME_RESOLUTION_S} s "
            f"({change_count + 1:,} distinct in {len(time_s):,} samples). Saving from a spreadsheet "
            "does that: send the file as the app wrote it.",
        )
    return spread_ties(time_s)


def _find_rate_and_breaks(time_s: FloatArray, resumed_s: list[float]) -> tuple[float, IntArray]:
    """Return the sample rate between gaps, and the samples that follow a gap or a time in `resumed_s`."""
    steps_s = np.diff(time_s)
    is_gap = steps_s > max(_MIN_GAP_S, _MIN_GAP_STEP_RATIO * estimate_median(steps_s))
    resumed_rows = np.searchsorted(time_s, resumed_s)
    is_gap[resumed_rows[(resumed_rows > 0) & (resumed_rows < len(time_s))] - 1] = True
    gaps = np.flatnonzero(is_gap)
    covered_s = time_s[-1] - time_s[0] - steps_s[gaps].sum()
    if len(gaps) == len(steps_s) or covered_s <= 0:
        return 1 / estimate_median(steps_s), gaps + 1
    rate_hz = float((len(steps_s) - len(gaps)) / covered_s)
    if rate_hz > _MAX_RATE_HZ:
        raise create_time_unit_error()
    return rate_hz, gaps + 1


def _interpolate_series(series: SensorSeries, time_s: FloatArray) -> FloatArray | None:
    """Interpolate `series` linearly at `time_s`; return None if it has fewer than two valid samples."""
    rows = _select_sample_rows(series.time_s, series.values, [])
    source_time_s = series.time_s if rows is None else series.time_s[rows]
    if len(source_time_s) < 2:
        return None
    values = np.empty((3, len(time_s)), np.float32)
    # In chunks, because np.interp copies its inputs to float64.
    for start in range(0, len(time_s), _INTERPOLATION_CHUNK_SIZE):
        chunk = slice(start, start + _INTERPOLATION_CHUNK_SIZE)
        first, last = np.searchsorted(source_time_s, time_s[chunk][[0, -1]])
        source = slice(max(first - 1, 0), last + 1)
        for axis, source_values in enumerate(series.values[:, source if rows is None else rows[source]]):
            values[axis, chunk] = np.interp(time_s[chunk], source_time_s[source], source_values)
    return values
