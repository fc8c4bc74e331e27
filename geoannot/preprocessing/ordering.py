"""Make timestamps increase evenly: sort the rows, and spread timestamps that are equal or in batches."""

from collections.abc import Callable
from functools import cache

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.timeseries import estimate_median
lazy from geoannot.core.jit import njit_cached

_MAX_JITTER_S = 0.05
"""Cameras timestamp their samples in batches, which overlap by up to this duration."""

_GAP_STEP_RATIO = 3
"""A step longer than this multiple of the median step is a gap."""

_MIN_VACANCY_STEP_RATIO = 1.5
"""A step longer than this multiple of the median step has room for another row."""

_MAX_OVERLAP_S = 5.0

_MAX_ARRIVAL_STEP_S = 0.0025
"""The samples of a batch are delivered at shorter intervals than this, and few sensors sample as fast."""
_MIN_BATCH_STEP_RATIO = 2.5
"""In batches, the sampling interval exceeds the interval of delivery by at least this factor."""


def sort_rows(time_s: FloatArray) -> IntArray | None:
    """Return the indices that sort `time_s`, without the rows whose time is wrong; None if it is sorted.

    A row that is out of order has a wrong time if it is in a long run of rows whose times are already
    occupied, as after a clock is set back, or if it leaves a vacancy between its neighbours in the
    file that no other row fills.
    """
    ordered = _find_monotonic_rows(time_s)
    if ordered is None or len(ordered) == len(time_s):
        return ordered
    step_s = estimate_median(np.diff(np.unique(time_s)))
    # Where two runs overlap, the sorted steps are half as long as the true ones.
    if (file_step_s := estimate_median(np.abs(np.diff(time_s)))) < _GAP_STEP_RATIO * step_s:
        step_s = max(step_s, file_step_s)
    ordered_s = time_s[ordered]
    displaced = np.setdiff1d(np.arange(len(time_s)), ordered, assume_unique=True)
    # Interval i lies between the ordered rows i - 1 and i.
    spans_s = np.diff(ordered_s, prepend=-np.inf, append=np.inf)
    target = np.searchsorted(ordered_s, time_s[displaced])
    is_valid = spans_s[target] > _MIN_VACANCY_STEP_RATIO * step_s
    is_valid &= ordered_s[target.clip(max=len(ordered) - 1)] != time_s[displaced]
    # Some apps write blocks of rows whose times overlap briefly.
    occupied = np.flatnonzero(~is_valid)
    run_starts = np.flatnonzero(np.diff(displaced[occupied], prepend=-2) > 1)
    run_lengths = np.diff(run_starts, append=len(occupied))
    is_valid[occupied] = np.repeat(run_lengths * step_s <= _MAX_OVERLAP_S, run_lengths)
    is_reversed = ordered[0] > ordered[-1]
    origin = np.searchsorted(-ordered, -displaced) if is_reversed else np.searchsorted(ordered, displaced)
    row_counts = np.bincount(origin, minlength=len(spans_s))
    is_vacancy = np.abs(spans_s / step_s - (row_counts + 1)) < 0.5
    is_vacancy[target] = False
    rows = np.concatenate([ordered, displaced[is_valid & ~is_vacancy[origin]]])
    return rows[np.argsort(time_s[rows], kind="stable")]


def spread_batches(time_s: FloatArray) -> FloatArray | None:
    """Space the increasing `time_s` evenly if it was stamped on the arrival of batches; else return None."""
    arrival_step_s = estimate_median(np.diff(time_s[:10_000]))
    if not arrival_step_s < _MAX_ARRIVAL_STEP_S:
        return None
    is_last = np.append(np.diff(time_s) > _GAP_STEP_RATIO * _MIN_BATCH_STEP_RATIO * arrival_step_s, True)
    last_rows = np.flatnonzero(is_last)
    if len(last_rows) < 10:
        return None
    sampling_step_s = estimate_median(np.diff(time_s[last_rows]) / np.diff(last_rows))
    if sampling_step_s < _MIN_BATCH_STEP_RATIO * arrival_step_s:
        return None
    # The last sample of a batch is the only one that was not delayed, so the others are spread backwards.
    arrival_s = np.repeat(time_s[last_rows], np.diff(last_rows, prepend=-1))
    return -spread_ties(-arrival_s[::-1])[::-1]


def _find_monotonic_rows(time_s: FloatArray) -> IntArray | None:
    """Return the indices of the most rows along which `time_s` never decreases; None if it is sorted.

    If `time_s` mostly decreases, the file lists the newest row first, and the indices are in reverse order.
    """
    decreasing = np.flatnonzero(time_s[1:] < time_s[:-1])
    if not len(decreasing):
        return None
    max_decrease_s = (time_s[decreasing] - time_s[decreasing + 1]).max()
    if 10 * len(decreasing) < len(time_s) and max_decrease_s < _MAX_JITTER_S:
        return np.flatnonzero(time_s >= np.maximum.accumulate(time_s))

    find_subsequence = _compile_subsequence_kernel()
    if len(decreasing) > np.count_nonzero(time_s[1:] > time_s[:-1]):
        return len(time_s) - 1 - find_subsequence(time_s[::-1].copy())
    return find_subsequence(np.array(time_s))


def spread_ties(time_s: FloatArray) -> FloatArray:
    """Make the sorted `time_s` strictly increasing, by spacing equal values evenly up to the next value.

    If all values are equal, `time_s` is returned unchanged.
    """
    is_run_start = np.append(True, time_s[1:] != time_s[:-1])
    if is_run_start.all() or not is_run_start[1:].any():
        return time_s
    run_starts = np.flatnonzero(is_run_start)
    run_lengths = np.diff(run_starts, append=len(time_s))
    steps_s = np.diff(time_s[run_starts]) / run_lengths[:-1]
    median_step_s = estimate_median(steps_s)
    # The rows before a gap must not be spread across it.
    is_gap = steps_s > _GAP_STEP_RATIO * median_step_s
    steps_s = np.append(np.where(is_gap, median_step_s, steps_s), median_step_s)
    spread_s = np.arange(len(time_s), dtype=float)
    spread_s -= np.repeat(run_starts, run_lengths)
    spread_s *= np.repeat(steps_s, run_lengths)
    spread_s += time_s
    return spread_s


@cache
def _compile_subsequence_kernel() -> Callable[[FloatArray], IntArray]:
    """Compile the kernel on first use, so that reading a file with ordered times does not import Numba."""
    return njit_cached(_find_longest_nondecreasing)


def _find_longest_nondecreasing(values: FloatArray) -> IntArray:
    """Return the indices of a longest non-decreasing subsequence of `values`, preferring earlier rows.

    This is the O(n log n) binary search algorithm, run from the last row to the first. Unlike dropping
    every row below the running maximum, it loses only one row to a single outlier.
    """
    count = len(values)
    successors = np.empty(count, np.int32)
    heads = np.empty(count, np.int32)  # for each length, the best first row of a subsequence of that length
    max_length = 0
    for row in range(count - 1, -1, -1):
        low, high = 0, max_length
        if max_length and values[heads[max_length - 1]] >= values[row]:
            low = max_length
        while low < high:
            midpoint = (low + high) // 2
            if values[heads[midpoint]] >= values[row]:
                low = midpoint + 1
            else:
                high = midpoint
        successors[row] = heads[low - 1] if low else -1
        heads[low] = row
        max_length = max(max_length, low + 1)
    subsequence = np.empty(max_length, np.int64)
    row = heads[max_length - 1]
    for index in range(max_length):
        subsequence[index] = row
        row = successors[row]
    return subsequence
