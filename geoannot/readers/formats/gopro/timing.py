"""Space the samples of a GoPro sensor evenly, although they are timestamped in batches."""

from itertools import pairwise

import numpy as np

from geoannot.core.arrays import FloatArray

NOMINAL_PAYLOAD_S = 1.001

_MAX_JITTER_S = 0.4
"""A batch that is further than this from the end of the previous one follows a gap."""
_SMOOTHING_BATCH_COUNT = 31
_MAX_RATE_HZ = 10_000


def spread_sample_times(starts_s: FloatArray, counts: np.ndarray) -> FloatArray:
    """Return evenly spaced times for batches of `counts` samples that start at about `starts_s`.

    A sensor samples at a steady rate, but its batches are delivered with a jitter of up to 0.1 s. Between
    gaps, the times follow a line through `starts_s`, plus a moving average of the residuals for drift.
    """
    steps_s = np.diff(starts_s) / counts[:-1]
    step_s = np.median(steps_s[steps_s > 0]) if (steps_s > 0).any() else NOMINAL_PAYLOAD_S / counts[0]
    gaps = np.flatnonzero(np.abs(steps_s - step_s) * counts[:-1] > _MAX_JITTER_S) + 1
    runs = []
    for start, end in pairwise([0, *gaps, len(counts)]):
        run_s, first_rows = starts_s[start:end], np.cumsum(counts[start:end]) - counts[start:end]
        run_step_s = np.polyfit(first_rows, run_s - run_s[0], 1)[0] if end - start > 2 else step_s
        sums_s = np.append(0, np.cumsum(run_s - run_step_s * first_rows))
        width = min(_SMOOTHING_BATCH_COUNT, end - start)
        intercepts_s = (sums_s[width:] - sums_s[:-width]) / width
        rows = np.arange(counts[start:end].sum())
        runs.append(
            run_step_s * rows + np.interp(rows, first_rows[width // 2 :][: len(intercepts_s)], intercepts_s)
        )
    return np.concatenate(runs)


def smooth_exported_times(time_s: FloatArray) -> FloatArray:
    """Remove the steps and overlaps that an exporter leaves between payloads.

    `time_s` is returned unchanged if it deviates from even spacing by more than that, as unsorted rows do.
    """
    steps_s = np.diff(time_s)
    if len(steps_s) < 2 or not (step_s := np.median(steps_s)) > 1 / _MAX_RATE_HZ:
        return time_s
    regular_rows = np.arange(0, len(time_s), max(round(NOMINAL_PAYLOAD_S / step_s), 1))
    first_rows = np.union1d(regular_rows, np.flatnonzero(steps_s > _MAX_JITTER_S) + 1)
    even_s = spread_sample_times(time_s[first_rows], np.diff(first_rows, append=len(time_s)))
    return even_s if np.abs(even_s - time_s).max() < _MAX_JITTER_S else time_s
