"""Limit the published confidence to what the run's own cross-validation supports, for each value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.osm_tags import PAVED, SURFACES

VALUES = (*SURFACES, "paved", "unpaved")
"""The values that a run can publish: the surfaces, then their families."""
VALUE_MEMBERSHIP = np.column_stack(
    [np.eye(len(SURFACES)), [(surface in PAVED, surface not in PAVED) for surface in SURFACES]]
)
"""Whether each surface (row) belongs to each of `VALUES` (column)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidation:
    """Predictions for labelled ways, each made without that way's label.

    Attributes
    ----------
    probabilities
        Shape (ways, values).
    is_correct
        Shape (ways, values): whether the label confirms the value.
    weight
        Shape (ways, values): at most 1, and 0 where the label neither confirms nor contradicts the value.
    """

    probabilities: FloatArray
    is_correct: BoolArray
    weight: FloatArray

    @classmethod
    def from_predictions(
        cls, probabilities: FloatArray, is_compatible: BoolArray, weight: FloatArray
    ) -> Self:
        """Compare `probabilities` with the labels `is_compatible`; both have a column for each surface."""
        overlap, label_size = is_compatible @ VALUE_MEMBERSHIP, is_compatible.sum(axis=1, keepdims=True)
        is_correct = (overlap == label_size) & (label_size > 0)
        is_decisive = is_correct | ((overlap == 0) & (label_size > 0))
        return cls(
            probabilities=probabilities @ VALUE_MEMBERSHIP,
            is_correct=is_correct,
            weight=np.minimum(weight, 1)[:, None] * is_decisive,
        )

    def compute_limits(self, probabilities: FloatArray) -> FloatArray:
        """Return the supported confidence for each of `probabilities`, of shape (rows, values).

        It is the precision on the ways that got the same value with at least the same probability: the
        posterior mean under a beta prior, corrected for wrong labels.
        """
        limits = np.empty(probabilities.shape)
        prior_ways = PARAMETERS.precision_prior_ways
        for value in range(len(VALUES)):
            order = np.argsort(-self.probabilities[:, value], kind="stable")
            weight = self.weight[order, value]
            total = np.append(0, np.cumsum(weight))
            correct = np.append(0, np.cumsum(weight * self.is_correct[order, value]))
            correct = np.minimum(correct / (1 - PARAMETERS.label_noise), total)
            precision = (correct + prior_ways * PARAMETERS.unvalidated_confidence) / (total + prior_ways)
            threshold = np.minimum(probabilities[:, value], PARAMETERS.top_probability_bin)
            limits[:, value] = precision[
                np.searchsorted(-self.probabilities[order, value], -threshold, "right")
            ]
        return np.minimum(limits, PARAMETERS.max_measured_confidence)
