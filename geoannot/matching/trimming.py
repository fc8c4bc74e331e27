"""Trim each segment of a path to the interval between its first and its last fix."""

import math
from typing import Any

import numpy as np

from geoannot.core.arrays import Columns, FloatArray, IntArray
from geoannot.core.jit import njit_cached
from geoannot.matching.backtracking import BestPath
from geoannot.matching.noise import GpsNoise

# A ride that leaves or joins the network at a junction can match an adjacent edge for up to this distance.
_OFF_NETWORK_TOLERANCE_M = 22.0
_MIN_CERTAINTY = 0.01


def trim_path(path: BestPath, route_m: FloatArray, noise: GpsNoise) -> Columns:
    """Return the array fields of a `Route`. `route_m`, the distance of each fix along `path`, is overwritten.

    An end that extends into an edge by less than ``noise.end_tolerance_m`` is attributed to GPS error.
    """
    edge, segment = np.empty((2, len(path.traversals)), np.int64)
    from_m, to_m, certainty = np.empty((3, len(path.traversals)))
    fix_traversal = np.full(len(route_m), -1)
    count = _trim_segments(
        *path, noise.end_tolerance_m, edge, segment, from_m, to_m, certainty, fix_traversal, route_m
    )
    return {
        "edge": edge[:count],
        "segment": segment[:count],
        "from_m": from_m[:count],
        "to_m": to_m[:count],
        "certainty": certainty[:count],
        "fix_traversal": fix_traversal,
        "fix_along_m": route_m,
    }


@njit_cached
def _trim_segments(
    traversals: Any, anchors: Any, segment_anchors: IntArray, tolerance_m: float, edge: IntArray,
    segment: IntArray, from_m: FloatArray, to_m: FloatArray, certainty: FloatArray, fix_traversal: IntArray,
    route_m: FloatArray,
) -> int:  # fmt: skip
    """Fill the output arrays from `edge` to `route_m`, and return the number of remaining traversals."""
    count, segment_count, total_m = 0, 0, 0.0
    for index in range(len(segment_anchors)):
        first, last = segment_anchors[index, 0], segment_anchors[index, 1]
        fix, end_fix = anchors[first].fix, anchors[last].fix + 1
        if not route_m[end_fix - 1] - route_m[fix] > 2 * tolerance_m:  # consistent with a stationary receiver
            route_m[fix:end_fix] = math.nan
            continue
        segment_traversals = traversals[anchors[first].traversal : anchors[last].traversal + 1]
        joins_network = first > 0 and anchors[first - 1].traversal < 0
        leaves_network = last + 1 < len(anchors) and anchors[last + 1].traversal < 0
        min_m, max_m = _snap_ends_to_junctions(
            segment_traversals,
            route_m[fix],
            route_m[end_fix - 1],
            max(tolerance_m, _OFF_NETWORK_TOLERANCE_M * joins_network),
            max(tolerance_m, _OFF_NETWORK_TOLERANCE_M * leaves_network),
        )
        while joins_network and route_m[fix + 1] < min_m:
            route_m[fix], fix = math.nan, fix + 1
        while leaves_network and route_m[end_fix - 2] > max_m:
            route_m[end_fix - 1], end_fix = math.nan, end_fix - 1
        previous_arc = -1
        for traversal in segment_traversals:
            direction = 1 - 2 * (traversal.arc & 1)
            untrimmed_end_m = traversal.start_m + abs(traversal.to_m - traversal.from_m)
            start_m, end_m = max(traversal.start_m, min_m), min(untrimmed_end_m, max_m)
            if end_m - start_m < 1e-6:
                continue
            if traversal.arc == previous_arc and traversal.from_m == to_m[count - 1]:
                count -= 1  # merge two traversals that only a zero-length U-turn separates
            else:
                from_m[count] = traversal.from_m + direction * (start_m - traversal.start_m)
            edge[count], segment[count], previous_arc = traversal.arc >> 1, segment_count, traversal.arc
            to_m[count] = traversal.to_m
            if untrimmed_end_m > max_m + 1e-6:
                to_m[count] = traversal.from_m + direction * (max_m - traversal.start_m)
            certainty[count] = max(1 - traversal.mismatch_m / (traversal.ridden_m + 1e-9), _MIN_CERTAINTY)
            while fix < end_fix and (route_m[fix] <= end_m or end_m > max_m - 1e-5):
                fix_traversal[fix] = count
                route_m[fix] = total_m + (min(max(route_m[fix], start_m), end_m) - start_m)
                fix += 1
            count, total_m = count + 1, total_m + (end_m - start_m)
        segment_count += 1
    return count


@njit_cached
def _snap_ends_to_junctions(
    traversals: Any, start_m: float, end_m: float, start_tolerance_m: float, end_tolerance_m: float
) -> tuple[float, float]:
    """Move `start_m` and `end_m` inward, each to the innermost junction within its tolerance."""
    min_m, max_m, midpoint_m = start_m, end_m, (start_m + end_m) / 2
    for traversal in traversals:
        junction_m = traversal.start_m
        if start_m < junction_m < min(start_m + start_tolerance_m, midpoint_m):
            min_m = junction_m
        if max(end_m - end_tolerance_m, midpoint_m) < junction_m < max_m:
            max_m = junction_m
    return min_m, max_m
