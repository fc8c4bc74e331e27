"""Clip lines into the straight segments of each tile, and reduce the segments of an oversized tile."""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, expand_ranges
from geoannot.publish.tiles.lines import Lines

EXTENT = 4096
"""The width of a tile in tile units."""
UNITS_PER_PIXEL = 8
_BUFFER_UNITS = 4 * UNITS_PER_PIXEL
_POINT_KEY_BITS = 26


class Segments(NamedTuple):
    """Segments from (`x0`, `y0`) to (`x1`, `y1`) in tile units, sorted by tile and then by feature.

    The `tile_key` of the tile in column ``x`` and row ``y`` is ``x << zoom | y``.
    """

    tile_key: IntArray
    feature_index: IntArray
    x0: IntArray
    y0: IntArray
    x1: IntArray
    y1: IntArray

    def take_rows(self, rows: IntArray | BoolArray) -> Segments:
        return Segments(*(column[rows] for column in self))


def clip_to_tiles(lines: Lines, zoom: int, *, tolerance: float) -> Segments:
    """Simplify `lines` by `tolerance` tile units and clip them to the tiles at `zoom`. No line is dropped."""
    scale = EXTENT << zoom
    is_retained = lines.significance > tolerance / scale
    x, y = np.rint(lines.x[is_retained] * scale), np.rint(lines.y[is_retained] * scale)
    point_line = np.repeat(np.arange(len(lines)), np.diff(lines.offsets))[is_retained]
    is_segment = point_line[1:] == point_line[:-1]
    segment_line = point_line[1:][is_segment]
    endpoints = np.stack([x[:-1][is_segment], y[:-1][is_segment], x[1:][is_segment], y[1:][is_segment]])

    # The specification forbids zero-length segments, so a line collapsed to a point is made one unit long.
    has_length = (endpoints[0] != endpoints[2]) | (endpoints[1] != endpoints[3])
    collapsed_lines = np.flatnonzero(np.bincount(segment_line[has_length], minlength=len(lines)) == 0)
    collapsed_rows = np.searchsorted(segment_line, collapsed_lines)
    endpoints[2, collapsed_rows] += 1
    has_length[collapsed_rows] = True

    column_source, tile_x, endpoints = _clip_along_axis(endpoints[:, has_length], 0)
    row_source, tile_y, endpoints = _clip_along_axis(endpoints, 1)
    source_rows = np.flatnonzero(has_length)[column_source[row_source]]
    x0, y0, x1, y1 = np.rint(endpoints).astype(np.int32)
    tile_key = (tile_x[row_source] % (1 << zoom)) << zoom | tile_y
    valid_rows = np.flatnonzero(((x0 != x1) | (y0 != y1)) & (tile_y >= 0) & (tile_y < 1 << zoom))
    segments = Segments(tile_key, lines.feature_index[segment_line[source_rows]], x0, y0, x1, y1)
    return segments.take_rows(valid_rows[np.argsort(tile_key[valid_rows], kind="stable")])


def _clip_along_axis(endpoints: FloatArray, axis: int) -> tuple[IntArray, IntArray, FloatArray]:
    """Clip segments to the buffered tile columns (`axis` 0) or rows (`axis` 1).

    `endpoints` has the rows x0, y0, x1 and y1. Return, for each clipped segment, the index of its source
    segment, its tile column or row, and its endpoints relative to that column or row.
    """
    low, high = (
        np.minimum(endpoints[axis], endpoints[axis + 2]),
        np.maximum(endpoints[axis], endpoints[axis + 2]),
    )
    first_tile = np.floor((low - _BUFFER_UNITS) / EXTENT).astype(np.int64)
    tile_counts = np.floor((high + _BUFFER_UNITS) / EXTENT).astype(np.int64) - first_tile + 1
    source, tile_position = expand_ranges(first_tile, tile_counts)
    endpoints = endpoints.take(source, axis=1)
    endpoints[axis::2] -= tile_position * EXTENT
    crossing = np.flatnonzero((tile_counts > 1)[source] & (endpoints[axis] != endpoints[axis + 2]))
    along, across = endpoints[axis::2, crossing], endpoints[1 - axis :: 2, crossing]
    clipped = along.clip(-_BUFFER_UNITS, EXTENT + _BUFFER_UNITS)
    shift = (clipped - along) * (across[1] - across[0]) / (along[1] - along[0])
    endpoints[axis::2, crossing], endpoints[1 - axis :: 2, crossing] = clipped, across + shift
    return source, tile_position, endpoints


def snap_to_grid(segments: Segments, step: int) -> Segments:
    """Snap one tile's `segments` to a grid of `step` units, and remove duplicates within each feature."""
    x0, y0, x1, y1 = ((column.astype(np.int64) + step // 2) // step * step for column in segments[2:])
    start, end = _compute_point_keys(x0, y0), _compute_point_keys(x1, y1)
    feature_key = segments.feature_index << _POINT_KEY_BITS
    is_collapsed = start == end
    # A collapsed segment is retained, one unit long, unless another segment of its feature ends there.
    covered_points = np.concatenate(
        [(feature_key | start)[~is_collapsed], (feature_key | end)[~is_collapsed]]
    )
    is_retained = ~is_collapsed
    is_retained[is_collapsed] = ~np.isin((feature_key | start)[is_collapsed], covered_points)
    segment_key = np.minimum(start, end) << _POINT_KEY_BITS | np.maximum(start, end)
    order = np.lexsort((segment_key, segments.feature_index))
    is_duplicate = (np.diff(segment_key[order]) == 0) & (np.diff(segments.feature_index[order]) == 0)
    is_retained[order[1:][is_duplicate]] = False
    snapped = Segments(segments.tile_key, segments.feature_index, x0, y0, x1 + is_collapsed, y1)
    return snapped.take_rows(is_retained)


def rank_segments(segments: Segments) -> IntArray:
    """Return the indices of one tile's `segments` in descending order of priority.

    The last tenth in drawing order, which is the roughest, ranks first. The topmost segment in each cell of
    two by two pixels ranks next, so that no area becomes empty. The rest follow from longest to shortest.
    """
    _, _, x0, y0, x1, y1 = segments
    topmost_first = np.arange(len(x0))[::-1]
    midpoint_cell = _compute_point_keys(
        (x0 + x1) // (4 * UNITS_PER_PIXEL), (y0 + y1) // (4 * UNITS_PER_PIXEL)
    )
    topmost_in_cell = topmost_first[np.unique(midpoint_cell[topmost_first], return_index=True)[1]]
    tier = np.full(len(x0), 2)
    tier[topmost_in_cell] = 1
    tier[topmost_first[: len(x0) // 10]] = 0
    return np.lexsort((np.where(tier == 2, -np.hypot(x1 - x0, y1 - y0), topmost_first), tier))


def _compute_point_keys(x: IntArray, y: IntArray) -> IntArray:
    """Pack the coordinates `x` and `y`, within a tile or its buffer, into `_POINT_KEY_BITS` bits."""
    return (x.astype(np.int64) + EXTENT // 2) << _POINT_KEY_BITS // 2 | (y + EXTENT // 2)
