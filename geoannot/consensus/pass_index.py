"""An index of passes for repeated sums by section, by direction, by ride and by rider."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from geoannot.consensus.rider_votes import compute_vote_weights
from geoannot.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets
from geoannot.core.grouping import sum_by_group
from geoannot.core.jit import njit_cached
from geoannot.core.passes import MODES, Passes

_MEDIAN_SMOOTHING = 0.05
"""The residual, in log units, at which the smoothed sign function of the median is 0.5."""
_MEDIAN_TOLERANCE = 0.004
"""The width, in log units, at which the bisection for a median stops."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PassIndex:
    """The passes with a positive weight, sorted by section, by rider and then by direction.

    A side is one direction of a section. Arrays with a value for each side have the shape (sections, 2):
    forward, and then backward.

    Attributes
    ----------
    rows
        For each pass, its row in the `Passes`.
    section, ride
        For each pass, an index from 0 without gaps.
    sections
        For each index in `section`, the section's row in the network.
    rider_mode_index
        For each ride, the index of its (rider, mode) pair, from 0 without gaps. Modes are separate because
        the offset of a rider's bicycle is independent of that of their car.
    is_backward
        For each pass, whether it ran against the node order of the way.
    is_first_of_vote, is_first_of_side_vote
        For each pass, whether it is its rider's first on that section, and on that side.
    weight
        For each pass, the match certainty times the measured fraction of the section; at most 1.
    """

    rows: IntArray
    section: IntArray
    ride: IntArray
    sections: IntArray
    rider_mode_index: IntArray
    is_backward: BoolArray
    is_first_of_vote: BoolArray
    is_first_of_side_vote: BoolArray
    weight: FloatArray

    @classmethod
    def from_passes(cls, passes: Passes, weight: FloatArray) -> Self:
        """Index the `passes` whose `weight` is positive. There must be at least one."""
        rows = np.flatnonzero(weight > 0)
        key = passes.section[rows].astype(np.int64) * (int(passes.rider.max()) + 1) + passes.rider[rows]
        key = 2 * key + ~passes.forward[rows]
        order = np.argsort(key, kind="stable")
        rows, key = rows[order], key[order]
        section = passes.section[rows]
        is_first_of_section = np.diff(section, prepend=-1) > 0
        ride = (np.cumsum(np.bincount(passes.ride[rows]) > 0) - 1)[passes.ride[rows]]
        rider_mode_key = np.empty(ride.max() + 1, np.int64)
        rider_mode_key[ride] = passes.rider[rows].astype(np.int64) * len(MODES) + passes.mode[rows]
        return cls(
            rows=rows.astype(np.int32),
            section=np.cumsum(is_first_of_section, dtype=np.int32) - 1,
            ride=ride,
            sections=section[is_first_of_section],
            rider_mode_index=np.unique(rider_mode_key, return_inverse=True)[1],
            is_backward=~passes.forward[rows],
            is_first_of_vote=np.diff(key // 2, prepend=-1) > 0,
            is_first_of_side_vote=np.diff(key, prepend=-1) > 0,
            weight=weight[rows].astype(np.float32),
        )

    @cached_property
    def section_offsets(self) -> IntArray:
        """The index of each section's first pass, followed by the number of passes."""
        return compute_offsets(np.bincount(self.section))

    @cached_property
    def vote_index(self) -> IntArray:
        """For each pass, the index of its (section, rider) pair."""
        return np.cumsum(self.is_first_of_vote, dtype=np.int32) - 1

    @cached_property
    def side(self) -> IntArray:
        """For each pass, the index of its side in a flattened array of the shape (sections, 2)."""
        return 2 * self.section + self.is_backward

    @cached_property
    def side_vote_index(self) -> IntArray:
        """For each pass, the index of its (side, rider) pair."""
        return np.cumsum(self.is_first_of_side_vote, dtype=np.int32) - 1

    @cached_property
    def rider_counts(self) -> IntArray:
        """The number of riders of each section."""
        return np.add.reduceat(self.is_first_of_vote, self.section_offsets[:-1], dtype=np.int64)

    def sum_by_section(self, pass_values: FloatArray) -> FloatArray:
        """Sum `pass_values` for each section."""
        return np.add.reduceat(pass_values, self.section_offsets[:-1], dtype=np.float64)

    def sum_by_side(self, pass_values: FloatArray | BoolArray) -> FloatArray:
        """Sum `pass_values` for each side."""
        return np.bincount(self.side, pass_values, 2 * len(self.sections)).reshape(-1, 2)

    def sum_by_side_vote(self, pass_values: FloatArray) -> FloatArray:
        """Return, for each pass, the sum of `pass_values` over its rider's passes on its side, as float32."""
        return sum_by_group(self.side_vote_index, pass_values).astype(np.float32)[self.side_vote_index]

    def sum_by_ride(self, pass_values: FloatArray) -> FloatArray:
        """Sum `pass_values` for each ride."""
        return sum_by_group(self.ride, pass_values, len(self.rider_mode_index))

    def sum_by_rider_mode(self, ride_values: FloatArray) -> FloatArray:
        """Sum `ride_values` for each (rider, mode) pair."""
        return sum_by_group(self.rider_mode_index, ride_values)

    def broadcast_sections(self, section_values: FloatArray) -> FloatArray:
        """Return, for each pass, the element of `section_values` for its section, as float32."""
        return section_values.astype(np.float32)[self.section]

    def broadcast_sides(self, side_values: FloatArray) -> FloatArray:
        """Return, for each pass, the element of `side_values` for its side, as float32."""
        return side_values.astype(np.float32).ravel()[self.side]

    def broadcast_rides(self, ride_values: FloatArray) -> FloatArray:
        """Return, for each pass, the element of `ride_values` for its ride, as float32."""
        return ride_values.astype(np.float32)[self.ride]

    def normalize_per_vote(self, weight: FloatArray) -> FloatArray:
        """Scale `weight` so that a rider's passes on a section sum to their maximum."""
        vote_count = int(self.vote_index[-1]) + 1
        return compute_vote_weights(self.vote_index, weight.astype(np.float32, copy=False), vote_count)[1]

    def normalize_per_side_vote(self, weight: FloatArray) -> FloatArray:
        """Scale `weight` so that a rider's passes on a side sum to their maximum."""
        vote_count = int(self.side_vote_index[-1]) + 1
        return compute_vote_weights(self.side_vote_index, weight.astype(np.float32, copy=False), vote_count)[
            1
        ]

    def compute_side_medians(self, values: FloatArray, weight: FloatArray) -> FloatArray:
        """Compute `compute_section_medians` for each side. It is arbitrary for a side without passes."""
        masks = ~self.is_backward, self.is_backward
        return np.column_stack([self.compute_section_medians(values, weight * mask) for mask in masks])

    def compute_section_medians(self, values: FloatArray, weight: FloatArray) -> FloatArray:
        """Compute each section's weighted median of `values`, smoothed so that a tie gives the midpoint."""
        return _compute_smoothed_medians(self.section_offsets, values.astype(np.float32, copy=False), weight)


@njit_cached
def _compute_smoothed_medians(offsets: IntArray, values: FloatArray, weight: FloatArray) -> FloatArray:
    """Find, by bisection, the root of each group's weighted sum of smoothed residual signs."""
    smoothing = np.float32(_MEDIAN_SMOOTHING)
    medians = np.empty(len(offsets) - 1)
    for group in range(len(medians)):
        low = high = values[offsets[group]]
        for row in range(offsets[group], offsets[group + 1]):
            low, high = min(low, values[row]), max(high, values[row])
        while high - low > _MEDIAN_TOLERANCE:
            midpoint, sign_sum = (low + high) * np.float32(0.5), np.float32(0)
            for row in range(offsets[group], offsets[group + 1]):
                residual = values[row] - midpoint
                sign_sum += weight[row] * residual / (abs(residual) + smoothing)
            low, high = (midpoint, high) if sign_sum > 0 else (low, midpoint)
        medians[group] = (low + high) / 2
    return medians
