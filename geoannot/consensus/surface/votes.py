"""Convert the riders' surface votes into log-odds evidence, weighted by the reliability of each rider."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import softmax

from geoannot.consensus.rider_votes import RiderVotes
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import SECTION_LENGTH_M
from geoannot.core.passes import Passes

_RELIABILITY_ITERATIONS = 2


def compute_softmax(log_odds: FloatArray) -> FloatArray:
    """Convert each row of `log_odds` to probabilities."""
    # NumPy reduces many short rows slowly: without the transposition, the estimator takes 15% longer.
    return np.ascontiguousarray(softmax(np.ascontiguousarray(log_odds.T), axis=0).T)


def convert_to_scores(probabilities: FloatArray) -> FloatArray:
    """Convert `probabilities` to bounded log odds, and a row of NaN to zeros.

    The scores are linear in the probability. On an unfamiliar setup, an uncertain model often gives the
    correct surface a probability near 0, which a logarithm would weight heavily.
    """
    return PARAMETERS.max_pass_log_odds * np.fmax(probabilities, 0)


def compute_pass_weight(passes: Passes) -> FloatArray:
    """Multiply the match certainty of each of `passes` by the fraction of a full section that it measured."""
    return passes.certainty * np.minimum(passes.surface_measured_m / SECTION_LENGTH_M, 1, dtype=np.float64)


def estimate_reliability(votes: RiderVotes, scores: FloatArray, section_labels: FloatArray) -> FloatArray:
    """Estimate the reliability of each vote's rider: 1 for an average rider, near 0 for random predictions.

    It is the squared regression slope of the rider's probabilities on those of the other riders and the
    labels on the same sections. Both are centred on the fleet's mean, so a constant prediction scores 0.

    Parameters
    ----------
    votes, scores
        The votes, and a row of scores for each.
    section_labels
        A one-hot row for each section; zeros for an unlabelled one.
    """
    centred = compute_softmax(scores)
    fleet_mean = votes.weight @ centred / votes.weight.sum()
    centred -= fleet_mean
    label_weight = section_labels.sum(axis=1)
    centred_labels = (section_labels - label_weight[:, None] * fleet_mean)[votes.section]
    reliability = np.ones(len(centred))
    prior_weight = PARAMETERS.reliability_prior_weight
    for _ in range(_RELIABILITY_ITERATIONS):
        weight = votes.weight * reliability
        weighted = weight[:, None] * centred
        others_weight = (sum_by_group(votes.section, weight) + label_weight)[votes.section] - weight
        section_sums = sum_by_group(votes.section, weighted, len(section_labels))
        others = section_sums[votes.section] - weighted + centred_labels
        scale = votes.weight / np.maximum(others_weight, 1)
        covariance = sum_by_group(votes.rider, scale * np.einsum("ij,ij->i", centred, others))
        variance = sum_by_group(
            votes.rider, scale * np.einsum("ij,ij->i", others, others) / np.maximum(others_weight, 1e-9)
        )
        if covariance.sum() <= 1e-9:
            break
        slope = (covariance * variance.sum() / covariance.sum() + prior_weight) / (variance + prior_weight)
        reliability = (slope.clip(*PARAMETERS.reliability_slope_limits) ** 2)[votes.rider]
    return reliability


@dataclass(frozen=True, eq=False)
class VoteAggregate:
    """The votes on each section, or on each group of sections.

    Attributes
    ----------
    scores
        The weighted mean of the votes' scores.
    rider_weight
        The effective number of riders.
    vote_weight
        The total weight of the votes.
    """

    scores: FloatArray
    rider_weight: FloatArray
    vote_weight: FloatArray

    @classmethod
    def from_votes(
        cls, section: IntArray, scores: FloatArray, weight: FloatArray, section_count: int
    ) -> Self:
        """Aggregate votes, each with a `section`, a row of `scores` and a `weight`."""
        total = sum_by_group(section, weight, section_count)
        return cls(average_by_group(section, scores, weight, section_count, empty=0), total, total)

    def take_rows(self, mask: BoolArray) -> VoteAggregate:
        """Return the rows that `mask` selects."""
        return VoteAggregate(self.scores[mask], self.rider_weight[mask], self.vote_weight[mask])

    def merge_rows(self, group: IntArray) -> VoteAggregate:
        """Merge the rows by `group`, assuming that the sections of a group have the same riders."""
        rider_weight = np.zeros(group.max() + 1)
        np.maximum.at(rider_weight, group, self.rider_weight)
        scores = average_by_group(group, self.scores, self.vote_weight, empty=0)
        return VoteAggregate(scores, rider_weight, sum_by_group(group, self.vote_weight))

    def compute_evidence(self) -> FloatArray:
        """Compute centred log odds, which saturate as the riders and the length of the street increase."""
        error_variance = (
            PARAMETERS.street_error_variance
            + PARAMETERS.rider_error_variance / (self.rider_weight + 1e-12)
            + PARAMETERS.pass_error_variance / (self.vote_weight + 1e-12)
        )
        log_odds = np.log(
            compute_softmax(self.scores / error_variance[:, None]) + PARAMETERS.probability_floor
        )
        return log_odds - log_odds.mean(axis=1, keepdims=True)
