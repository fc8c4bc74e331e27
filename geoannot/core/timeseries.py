"""Block means, moving averages, sampled medians and time intervals of sampled signals."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import BoolArray, FloatArray, find_runs
from geoannot.core.ride import Intervals

DAY_S = 86_400.0

MEDIAN_SAMPLE_SIZE = 1009
"""Maximum number of values that `estimate_median` sorts."""


def find_intervals(mask: BoolArray, starts_s: FloatArray, ends_s: FloatArray) -> Intervals:
    """Return the time interval of each run of True in `mask`.

    Element ``i`` of `mask` lasts from ``starts_s[i]`` to ``ends_s[i]``.
    """
    run_starts, run_ends = find_runs(mask)
    return tuple(zip(starts_s[run_starts].tolist(), ends_s[run_ends - 1].tolist(), strict=True))


def close_gaps(mask: BoolArray, max_length: int) -> BoolArray:
    """Return `mask` with each gap of up to `max_length` elements between two runs filled (binary closing)."""
    closed = mask.copy()
    for start, end in zip(*find_runs(~mask), strict=True):
        closed[start:end] = start > 0 and end < len(mask) and end - start <= max_length
    return closed


def format_duration(duration_s: float | np.floating) -> str:
    """Format `duration_s` for a message: in seconds below two minutes, else in minutes."""
    return f"{duration_s:.0f} s" if duration_s < 120 else f"{duration_s / 60:.0f} min"


def format_sample_rate(rate_hz: float) -> str:
    """Format `rate_hz` for a message, rounded down so that a rate below a limit never prints as the limit."""
    scale = 10 if rate_hz >= 1 else 1000
    return f"{math.floor(rate_hz * scale + 1e-6) / scale:g} Hz"


def estimate_median(values: FloatArray) -> float:
    """Estimate the median of `values` from an evenly spaced sample, ignoring NaN and positive infinity.

    Return NaN if no value remains.
    """
    sample = np.sort(values[:: len(values) // MEDIAN_SAMPLE_SIZE + 1])
    valid_count = np.searchsorted(sample, np.inf)
    if valid_count:
        return float(sample[valid_count // 2])
    finite_values = values[np.isfinite(values)]
    return estimate_median(finite_values) if len(finite_values) else math.nan


def split_into_blocks(values: NDArray[Any], block_size: int) -> NDArray[Any]:
    """Return a view of `values` with its last axis split into complete blocks of `block_size`."""
    block_count = values.shape[-1] // block_size
    return values[..., : block_count * block_size].reshape(*values.shape[:-1], block_count, block_size)


def compute_block_size(duration_s: float, rate_hz: float, sample_count: int) -> int:
    """Return the number of samples in `duration_s` at `rate_hz`, clipped to between 1 and `sample_count`."""
    return min(max(round(duration_s * rate_hz), 1), sample_count)


def compute_block_means(values: FloatArray, block_size: int) -> FloatArray:
    """Return the mean of each complete block of `block_size` along the last axis of `values`."""
    # Not a matrix product: on a long ride that starts the BLAS threads, which then busy-wait for 0.1 s.
    return np.einsum("...i->...", split_into_blocks(values, block_size)) / np.float32(block_size)


def compute_moving_average(values: FloatArray | BoolArray, half_width: int) -> FloatArray:
    """Return the centred moving average along the last axis of `values`.

    The window extends `half_width` elements to each side, and is truncated at the ends of the axis.
    """
    count = values.shape[-1]
    half_width = min(half_width, count)
    sums = np.zeros((*values.shape[:-1], count + 2 * half_width + 1))
    np.cumsum(values, axis=-1, dtype=float, out=sums[..., half_width + 1 : half_width + 1 + count])
    sums[..., half_width + 1 + count :] = sums[..., half_width + count, None]
    index = np.arange(count)
    window_sizes = np.minimum(index, half_width) + np.minimum(index[::-1], half_width) + 1
    return (sums[..., 2 * half_width + 1 :] - sums[..., :count]) / window_sizes
