"""Sums, weighted means and distinct counts by group."""

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy import sparse

from geoannot.core.arrays import FloatArray, IntArray


def sum_by_group(group: IntArray, values: FloatArray, size: int = 0) -> FloatArray:
    """Sum the rows of `values`, a vector or a matrix, by `group`. The result has at least `size` rows."""
    if values.ndim == 1:
        return np.asarray(np.bincount(group, values, size), np.float64)
    return np.column_stack([sum_by_group(group, column, size) for column in values.T])


def average_by_group(
    group: IntArray,
    values: FloatArray,
    weights: FloatArray,
    size: int = 0,
    *,
    empty: float = np.nan,
    dtype: DTypeLike = np.float64,
) -> FloatArray:
    """Compute the weighted mean of the rows of `values`, a vector or a matrix, by `group`.

    NaN values are ignored. A group without weight gets `empty`. The result has at least `size` rows and is
    of type `dtype`. With ``dtype=np.float32``, a float32 matrix is averaged without a float64 copy.
    """
    if values.ndim > 1:
        # One sparse product reads the matrix once, where `np.bincount` reads it once for each column.
        total_weight = sum_by_group(group, weights, size)
        fractions = weights / np.where(total_weight > 0, total_weight, 1)[group]
        shape = len(total_weight), len(group)
        means = sparse.csc_array((fractions.astype(dtype), group, np.arange(len(group) + 1)), shape) @ values
        if np.isnan(means).any():  # with missing values, each column has its own total weight
            means = np.column_stack(
                [average_by_group(group, v, weights, size, empty=empty) for v in values.T]
            )
        means[total_weight <= 0] = empty
        return means.astype(dtype, copy=False)
    is_missing = np.isnan(values)
    if is_missing.any():
        values, weights = np.where(is_missing, 0, values), np.where(is_missing, 0, weights)
    total_weight = sum_by_group(group, weights, size)
    totals = sum_by_group(group, values * weights, size)
    return np.divide(totals, total_weight, out=np.full(len(totals), empty, dtype), where=total_weight > 0)


def count_distinct_by_group(group: IntArray, values: IntArray, size: int) -> IntArray:
    """Count the distinct `values`, which are below 2**32, in each of `size` groups."""
    pairs = np.unique(group.astype(np.int64) << 32 | values)
    return np.bincount(pairs >> 32, minlength=size)
