"""Polylines as flat arrays in normalised Web Mercator coordinates: projection, merging and simplification."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets, expand_ranges

MAX_LATITUDE = 85.0511
_BOUNDS_MARGIN = 1e-7
_MAX_SPAN_POINTS = 64
"""Douglas-Peucker takes quadratic time on a zigzag, so lines are first split into spans of this size."""
_AXIS_OFFSET = 0.1
"""Rotates the discontinuity of the orientation, in half turns, away from the common east-west direction."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Polylines on the unit square, with `y` increasing southward.

    Attributes
    ----------
    x, y, offsets
        Line ``i`` has the points ``offsets[i]:offsets[i + 1]``, of which there are at least two.
    feature_index
        The feature to which each line belongs.
    """

    x: FloatArray
    y: FloatArray
    offsets: IntArray
    feature_index: IntArray

    @classmethod
    def from_lon_lat(cls, lon_lat: FloatArray, offsets: IntArray, feature_index: IntArray) -> Self:
        """Project the rows of `lon_lat`. A line that crosses the antimeridian extends beyond the square."""
        x = lon_lat[:, 0] / 360 + 0.5
        x -= np.rint(x - np.repeat(x[offsets[:-1]], np.diff(offsets)))
        y = 0.5 - np.arctanh(np.sin(np.radians(lon_lat[:, 1].clip(-MAX_LATITUDE, MAX_LATITUDE)))) / math.tau
        return cls(x, y, offsets, feature_index)

    def __len__(self) -> int:
        return len(self.feature_index)

    def compute_bounds(self) -> list[float]:
        """Return west, south, east and north with a small margin; the world if there is no line."""
        if not len(self):
            return [-180, -85, 180, 85]
        x = np.array([self.x.min() - _BOUNDS_MARGIN, self.x.max() + _BOUNDS_MARGIN]).clip(0, 1)
        y = np.array([self.y.max() + _BOUNDS_MARGIN, self.y.min() - _BOUNDS_MARGIN])
        lon, lat = (x - 0.5) * 360, np.degrees(np.arcsin(np.tanh((0.5 - y) * math.tau)))
        return np.column_stack([lon, lat]).ravel().round(5).tolist()

    def take_lines(self, indices: IntArray) -> Lines:
        """Return the lines at `indices`, in that order."""
        point_counts = np.diff(self.offsets)[indices]
        _, points = expand_ranges(self.offsets[indices], point_counts)
        return Lines(
            self.x[points], self.y[points], compute_offsets(point_counts), self.feature_index[indices]
        )

    def select_features(self, feature_mask: BoolArray) -> Lines:
        """Return the lines of the features in `feature_mask`."""
        return self.take_lines(np.flatnonzero(feature_mask[self.feature_index]))

    def merge_groups(self, feature_group: IntArray) -> Lines:
        """Return one feature for each value of `feature_group`, with its lines joined at common endpoints."""
        grouped = Lines(self.x, self.y, self.offsets, feature_group[self.feature_index])
        entry_endpoints, is_chain_start = _traverse_chains(_pair_endpoints(grouped))
        line_index, is_reversed = entry_endpoints >> 1, entry_endpoints & 1
        # Each line but the first of a chain omits the point that it has in common with its predecessor.
        point_counts = np.diff(self.offsets)[line_index] - ~is_chain_start
        point_line, steps = expand_ranges((~is_chain_start).astype(np.int64), point_counts)
        origins = np.where(is_reversed, self.offsets[line_index + 1] - 1, self.offsets[line_index])
        points = origins[point_line] + steps * (1 - 2 * is_reversed)[point_line]
        offsets = compute_offsets(point_counts)[np.append(is_chain_start, True)]
        chains = Lines(
            self.x[points], self.y[points], offsets, grouped.feature_index[line_index[is_chain_start]]
        )
        # Tiles are delta-encoded, so a spatially coherent order minimises their size.
        morton_codes = _compute_morton_codes(chains.x[offsets[:-1]], chains.y[offsets[:-1]])
        return chains.take_lines(np.lexsort((morton_codes, chains.feature_index)))

    @cached_property
    def significance(self) -> FloatArray:
        """The maximum tolerance at which Douglas-Peucker retains each point; valid for every zoom level."""
        significance = np.zeros(len(self.x))
        _, index_in_line = expand_ranges(np.zeros(len(self), np.int64), np.diff(self.offsets))
        significance[index_in_line % _MAX_SPAN_POINTS == 0] = significance[self.offsets[1:] - 1] = np.inf
        anchors = np.flatnonzero(significance)
        starts, ends = anchors[:-1], anchors[1:]
        while (has_interior := ends - starts > 1).any():
            starts, ends = starts[has_interior], ends[has_interior]
            point_span, points = expand_ranges(starts + 1, ends - starts - 1)
            distances = self._compute_squared_distances(points, starts, ends, point_span)
            span_offsets = compute_offsets(ends - starts - 1)[:-1]
            max_distances = np.maximum.reduceat(distances, span_offsets)
            splits = np.maximum.reduceat(
                np.where(distances == max_distances[point_span], points, 0), span_offsets
            )
            parent_significance = np.minimum(significance[starts], significance[ends])
            significance[splits] = np.minimum(np.sqrt(max_distances), parent_significance)
            starts, ends = np.concatenate([starts, splits]), np.concatenate([splits, ends])
        return significance

    def _compute_squared_distances(
        self, points: IntArray, starts: IntArray, ends: IntArray, point_span: IntArray
    ) -> FloatArray:
        """Return the squared distance from each of `points` to its span's chord, `starts` to `ends`."""
        x, y = self.x[points] - self.x[starts][point_span], self.y[points] - self.y[starts][point_span]
        dx, dy = (self.x[ends] - self.x[starts])[point_span], (self.y[ends] - self.y[starts])[point_span]
        fraction = ((x * dx + y * dy) / np.maximum(dx**2 + dy**2, 1e-30)).clip(0, 1)
        return (x - fraction * dx) ** 2 + (y - fraction * dy) ** 2


def extract_line_coordinates(geometries: NDArray[Any]) -> tuple[FloatArray, IntArray, IntArray]:
    """Return the arguments of `Lines.from_lon_lat` for `geometries`, which are lines, multi-lines or None.

    Empty lines are omitted. The feature index of a line is its index in `geometries`.
    """
    rows, part_index = expand_ranges(
        np.zeros(len(geometries), np.int64), shapely.get_num_geometries(geometries)
    )
    lines = geometries[rows]
    is_multi_line = shapely.get_type_id(lines) == shapely.GeometryType.MULTILINESTRING
    lines[is_multi_line] = shapely.get_geometry(lines[is_multi_line], part_index[is_multi_line])
    point_counts = shapely.get_num_coordinates(lines)
    return (
        shapely.get_coordinates(lines),
        compute_offsets(point_counts[point_counts > 0]),
        rows[point_counts > 0],
    )


def _pair_endpoints(lines: Lines) -> IntArray:
    """Return the endpoint that each endpoint joins, or -1. Line ``i`` has endpoints 2i and 2i + 1."""
    points = np.column_stack([lines.offsets[:-1], lines.offsets[1:] - 1]).ravel()
    neighbours = points + np.tile([1, -1], len(lines))
    x, y, feature_index = lines.x[points], lines.y[points], np.repeat(lines.feature_index, 2)
    node_key = (np.rint(x * 2**31).astype(np.int64) << 31) + np.rint(y * 2**31).astype(np.int64)
    # Sorting by undirected orientation makes the opposite arms of an intersection adjacent.
    orientation = (np.arctan2(lines.y[neighbours] - y, lines.x[neighbours] - x) / np.pi + _AXIS_OFFSET) % 1
    order = np.lexsort((feature_index << 8 | (orientation * 255).astype(np.int64), node_key))
    can_join_next = (np.diff(node_key[order]) == 0) & (np.diff(feature_index[order]) == 0)
    positions = np.arange(len(can_join_next))
    arm_index = positions - np.maximum.accumulate(np.where(can_join_next, 0, positions + 1))
    pairs = np.flatnonzero(can_join_next & (arm_index % 2 == 0))
    partners = np.full(len(points), -1)
    partners[order[pairs]], partners[order[pairs + 1]] = order[pairs + 1], order[pairs]
    return partners


def _traverse_chains(partners: IntArray) -> tuple[IntArray, BoolArray]:
    """Return, in traversal order, the entry endpoint of each line and whether it starts a chain."""
    successors = partners[np.arange(len(partners)) ^ 1].tolist()
    is_visited = bytearray(len(partners) // 2)
    entry_endpoints: list[int] = []
    chain_offsets = []
    # Open chains are traversed first. The remaining lines form cycles, which may start at any line.
    for endpoint in (*np.flatnonzero(partners < 0).tolist(), *range(0, len(partners), 2)):
        if not is_visited[endpoint >> 1]:
            chain_offsets.append(len(entry_endpoints))
            while endpoint >= 0 and not is_visited[endpoint >> 1]:
                is_visited[endpoint >> 1] = True
                entry_endpoints.append(endpoint)
                endpoint = successors[endpoint]
    is_chain_start = np.zeros(len(entry_endpoints), bool)
    is_chain_start[chain_offsets] = True
    return np.array(entry_endpoints, np.int64), is_chain_start


def _compute_morton_codes(x: FloatArray, y: FloatArray) -> IntArray:
    """Return the index of each point (`x`, `y`) on a Z-order curve over the unit square."""
    bits = (np.stack([x, y]).clip(0, 1) * (2**24 - 1)).astype(np.int64)
    for shift in (16, 8, 4, 2, 1):
        bits = (bits | bits << shift) & (2**64 - 1) // (2**shift + 1)
    return bits[0] | bits[1] << 1
