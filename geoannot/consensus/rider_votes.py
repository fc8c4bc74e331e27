"""The rule that a rider has one vote on a section, however many passes they have there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import average_by_group
from geoannot.core.jit import njit_cached
from geoannot.core.passes import Passes


@njit_cached
def compute_vote_weights(
    vote_index: IntArray, weight: FloatArray, vote_count: int
) -> tuple[FloatArray, FloatArray]:
    """Give each vote the maximum `weight` of its passes, and divide that among them in proportion.

    Parameters
    ----------
    vote_index
        For each pass, the index of its (section, rider) pair, below `vote_count`.
    weight
        For each pass, a non-negative weight.
    vote_count
        The number of votes.

    Returns
    -------
    vote_weight, pass_weight
        A weight for each vote and for each pass, with the dtype of `weight`.
    """
    vote_weight, total = np.zeros(vote_count, weight.dtype), np.zeros(vote_count)
    for row, vote in enumerate(vote_index):
        vote_weight[vote] = max(vote_weight[vote], weight[row])
        total[vote] += weight[row]
    pass_weight = np.zeros_like(weight)
    for row, vote in enumerate(vote_index):
        if total[vote] > 0:
            pass_weight[row] = weight[row] / total[vote] * vote_weight[vote]
    return vote_weight, pass_weight


@dataclass(frozen=True, eq=False, kw_only=True)
class RiderVotes:
    """One vote for each (section, rider) pair, sorted by section and then by rider.

    Attributes
    ----------
    section, rider, weight
        For each vote: its index in `Passes.sections`, its rider, and the maximum weight of its passes.
    vote_index, pass_weight
        For each pass: the index of its vote, and its part of that vote's weight.
    """

    section: IntArray
    rider: IntArray
    weight: FloatArray
    vote_index: IntArray
    pass_weight: FloatArray

    @classmethod
    def from_passes(cls, passes: Passes, weight: FloatArray) -> Self:
        """Group `passes`, each with a non-negative `weight`, into votes."""
        keys, vote_index = np.unique(
            passes.section_row.astype(np.int64) << 32 | passes.rider, return_inverse=True
        )
        vote_weight, pass_weight = compute_vote_weights(vote_index, weight, len(keys))
        return cls(
            section=keys >> 32,
            rider=keys & 0xFFFFFFFF,
            weight=vote_weight,
            vote_index=vote_index,
            pass_weight=pass_weight,
        )

    def average_passes(self, values: FloatArray) -> FloatArray:
        """Compute each vote's weighted mean of `values`, which has a row per pass; 0 without weight."""
        return average_by_group(self.vote_index, values, self.pass_weight, len(self.section), empty=0)
