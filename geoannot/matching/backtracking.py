"""Extract the best path from the lattice (Viterbi backtracking), with its posterior probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray, RecordArray
from geoannot.core.jit import njit_without_refcounts
from geoannot.core.network import Network
from geoannot.matching.lattice import OFF_NETWORK, Lattice
from geoannot.matching.noise import GpsNoise

TRAVERSAL_DTYPE = np.dtype(
    [
        ("arc", np.int64),
        ("segment", np.int64),
        ("from_m", float),
        ("to_m", float),
        ("start_m", float),  # along the concatenated traversals
        ("ridden_m", float),
        ("mismatch_m", float),  # the expected part of `ridden_m` that was on another way
    ]
)
ANCHOR_DTYPE = np.dtype(  # the position of a sample on the best path
    [
        ("state", np.int64),
        ("fix", np.int64),
        ("traversal", np.int64),  # -1 off the network
        ("route_m", float),  # along the concatenated traversals
        ("offset_m", float),  # the signed lateral distance from the sample; NaN off the network
    ]
)

_MIN_PROBABILITY = 2e-3  # less probable states and paths are ignored
_TEMPERATURE = 1.2  # corrects the model's overconfidence; benchmarks.matching measures the calibration
_SAME_ROUTE_RADIUS = 4  # in traversals; see `_accumulate_mismatch`


class BestPath(NamedTuple):
    """The most probable path through a lattice, before trimming.

    Attributes
    ----------
    traversals
        Records of `TRAVERSAL_DTYPE`. The first and last of each segment extend to the end of their edge.
    anchors
        One record of `ANCHOR_DTYPE` for each sample.
    segment_anchors
        Shape (segments, 2): the indices of the first and the last anchor of each segment.
    """

    traversals: RecordArray
    anchors: RecordArray
    segment_anchors: IntArray


def find_best_states(lattice: Lattice) -> tuple[RecordArray, int]:
    """Return anchors in which only `state` and `offset_m` are set, and the label count of the best path."""
    anchors = np.empty(len(lattice.state_offsets) - 1, ANCHOR_DTYPE)
    return anchors, _backtrack_states(lattice.states, lattice.labels, lattice.state_offsets, anchors)


def extract_path(samples: RecordArray, lattice: Lattice, network: Network, noise: GpsNoise) -> BestPath:
    """Extract the best path. This overwrites the label costs of `lattice` with probabilities."""
    anchors, label_count = find_best_states(lattice)
    traversals, arc_buffer = np.empty(label_count, TRAVERSAL_DTYPE), np.empty(label_count, np.int64)
    segment_anchors = np.empty((len(anchors), 2), np.int64)
    traversal_count, segment_count = _build_traversals(
        samples, lattice.states, lattice.labels, network.index.arcs, network.along_m, noise.end_tolerance_m,
        anchors, arc_buffer, traversals, segment_anchors,
    )  # fmt: skip
    path = BestPath(traversals[:traversal_count], anchors, segment_anchors[:segment_count])
    _compute_posteriors(*lattice, anchors[-1]["state"], *np.zeros((2, lattice.state_offsets[-1])))
    _accumulate_mismatch(lattice.labels, lattice.label_offsets, anchors, path.traversals)
    return path


@njit_without_refcounts
def _backtrack_states(states: Any, labels: Any, state_offsets: IntArray, anchors: Any) -> int:
    """Set `state` and `offset_m` of `anchors` from the best path, and return that path's label count."""
    state_index, label_count = state_offsets[-2], 0
    for candidate in range(state_offsets[-2], state_offsets[-1]):
        if states[candidate].cost < states[state_index].cost:
            state_index = candidate
    for k in range(len(anchors) - 1, -1, -1):
        state = states[state_index]
        anchors[k].state = state_index
        anchors[k].offset_m = (
            math.nan if state.arc == OFF_NETWORK else state.x * state.uy - state.y * state.ux
        )
        label_index = state.label
        state_index = labels[label_index].source
        while label_index >= 0:
            label_index, label_count = labels[label_index].parent, label_count + 1
    return label_count


@njit_without_refcounts
def _compute_posteriors(
    states: Any, labels: Any, state_offsets: IntArray, label_offsets: IntArray, best_state: int,
    posteriors: FloatArray, likelihood_sums: FloatArray,
) -> None:  # fmt: skip
    """Replace `end_cost` of each path in `labels` with its posterior probability, in a backward pass.

    The probability of a state is divided among its incoming paths in proportion to their likelihoods.
    `posteriors` and `likelihood_sums` are zeroed buffers with one element for each state.
    """
    total = 0.0
    for state in range(state_offsets[-2], state_offsets[-1]):
        posteriors[state] = math.exp((states[best_state].cost - states[state].cost) / _TEMPERATURE)
        total += posteriors[state]
    for state in range(state_offsets[-2], state_offsets[-1]):
        posteriors[state] /= total
    for k in range(len(label_offsets) - 2, -1, -1):
        for index in range(label_offsets[k], label_offsets[k + 1]):
            label = labels[index]
            if label.target >= 0 and posteriors[label.target] > _MIN_PROBABILITY:
                excess_cost = label.end_cost - states[label.target].cost
                label.end_cost = math.exp(-excess_cost / _TEMPERATURE) if excess_cost else 1.0
                likelihood_sums[label.target] += label.end_cost
            else:
                label.target = -1
        for index in range(label_offsets[k], label_offsets[k + 1]):
            label = labels[index]
            if label.target >= 0:
                label.end_cost *= posteriors[label.target] / likelihood_sums[label.target]
                posteriors[label.source] += label.end_cost


@njit_without_refcounts
def _build_traversals(
    samples: Any, states: Any, labels: Any, arcs: Any, along_m: FloatArray, end_tolerance_m: float,
    anchors: Any, arc_buffer: IntArray, traversals: Any, segment_anchors: IntArray,
) -> tuple[int, int]:  # fmt: skip
    """Merge the labels of the best path into `traversals`, and complete `anchors` and `segment_anchors`.

    Return the traversal count and the segment count.
    """
    count, segment, route_m = 0, -1, 0.0
    for k in range(len(anchors)):
        anchor, state = anchors[k], states[anchors[k].state]
        anchor.fix, anchor.traversal = samples[k].fix, -1
        if state.arc == OFF_NETWORK:
            continue
        source = states[labels[state.label].source]
        starts_segment = samples[k].is_after_gap or source.arc == OFF_NETWORK
        if starts_segment:
            segment += 1
            segment_anchors[segment, 0] = k
        segment_anchors[segment, 1] = k
        arc_count, label_index = 0, state.label
        while label_index >= 0:
            arc_buffer[arc_count] = labels[label_index].arc
            arc_count, label_index = arc_count + 1, labels[label_index].parent
        for index in range(arc_count - 1, -1, -1):
            is_on_source_edge = index == arc_count - 1 and not starts_segment
            if is_on_source_edge and arc_buffer[index] == source.arc:
                continue
            traversal, arc = traversals[count], arcs[arc_buffer[index]]
            traversal.arc, traversal.segment = arc_buffer[index], segment
            traversal.ridden_m = traversal.mismatch_m = 0.0
            traversal.from_m, traversal.to_m = along_m[arc.first_point], along_m[arc.last_point]
            if is_on_source_edge:
                # A U-turn. One within `end_tolerance_m` of the start of its traversal is moved to that start.
                outbound = traversals[count - 1]
                outbound_m = (1 - 2 * (source.arc & 1)) * (source.along_m - outbound.from_m)
                turn_m = outbound.from_m if outbound_m < end_tolerance_m else source.along_m
                traversal.from_m = outbound.to_m = turn_m
            if count:
                route_m += abs(traversals[count - 1].to_m - traversals[count - 1].from_m)
            traversal.start_m = route_m
            count += 1
        anchor.traversal = count - 1
        anchor.route_m = route_m + (1 - 2 * (state.arc & 1)) * (state.along_m - traversals[count - 1].from_m)
    return count, segment + 1


@njit_without_refcounts
def _accumulate_mismatch(labels: Any, label_offsets: IntArray, anchors: Any, traversals: Any) -> None:
    """Sum `ridden_m` and `mismatch_m` of `traversals` over the steps between `anchors`.

    The mismatch of a step is its length times the probability of the paths that avoid the traversal's edge
    and leave the route. A path that is only ahead or behind on the same route does not count.
    """
    for k in range(1, len(anchors)):
        first, last = anchors[k - 1].traversal, anchors[k].traversal
        if first < 0 or last < 0 or traversals[first].segment != traversals[last].segment:
            continue
        window_start = max(first - _SAME_ROUTE_RADIUS, 0)
        window_end = min(last + _SAME_ROUTE_RADIUS + 1, len(traversals))
        for row in range(first, last + 1):
            traversal = traversals[row]
            end_m = min(anchors[k].route_m, traversal.start_m + abs(traversal.to_m - traversal.from_m))
            ridden_m = max(end_m - max(anchors[k - 1].route_m, traversal.start_m), 1e-3)
            traversal.ridden_m += ridden_m
            for index in range(label_offsets[k], label_offsets[k + 1]):
                if labels[index].target < 0 or labels[index].end_cost < _MIN_PROBABILITY:
                    continue
                ancestor = index
                while ancestor >= 0 and labels[ancestor].arc >> 1 != traversal.arc >> 1:
                    ancestor = labels[ancestor].parent
                ancestor, is_on_route = index if ancestor < 0 else -1, True  # skip a path that uses the edge
                while ancestor >= 0 and is_on_route:
                    is_on_route = False
                    for neighbour in range(window_start, window_end):
                        is_on_route |= traversals[neighbour].arc == labels[ancestor].arc
                    ancestor = labels[ancestor].parent
                if not is_on_route:
                    traversal.mismatch_m += ridden_m * labels[index].end_cost
