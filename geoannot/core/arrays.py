"""Array type aliases, and operations on offsets, ranges and runs that several stages use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.signedinteger[Any]]
type BoolArray = NDArray[np.bool_]
type RecordArray = NDArray[Any]
"""An array with a structured dtype."""
type Columns = dict[str, NDArray[Any]]
"""Named arrays with the same row count. A missing float is NaN, and a missing string is None."""


def compute_offsets(counts: IntArray) -> IntArray:
    """Return the start offset of each consecutive group of `counts` items, followed by the total."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def expand_ranges(starts: IntArray, counts: IntArray) -> tuple[IntArray, IntArray]:
    """Concatenate ``range(start, start + count)`` over `starts` and `counts`.

    Return the index of the range that each value belongs to, and the values.
    """
    range_index = np.repeat(np.arange(len(counts)), counts)
    return range_index, (starts - compute_offsets(counts)[:-1])[range_index] + np.arange(len(range_index))


def find_runs(mask: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the start and the exclusive end of each run of true values in `mask`."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return changes[::2], changes[1::2]
