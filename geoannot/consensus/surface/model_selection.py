"""Select the surface model of one mode for each fold, by balanced accuracy on the other folds' labels."""

from typing import Any

import numpy as np

from geoannot.consensus.surface.labels import FOLD_COUNT, TrainingLabels
from geoannot.consensus.surface.level_classifier import LevelClassifier, estimate_sample_rate_hz
from geoannot.consensus.surface.local_classifier import LocalClassifier
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.passes import MODES, Passes
from geoannot.settings import Mode


class ModelSelector:
    """Selects, for one mode and each fold, between the built-in model and the local classifiers.

    Parameters
    ----------
    passes
        All passes.
    labels, highway_class
        A row for each section.
    weight, built_in_scores, has_features
        A row for each pass. `weight` is 0 for the passes of other modes.

    Attributes
    ----------
    rows
        The passes of the mode that have texture features.
    default_scores
        The scores of `rows` without labels.
    is_adapted
        For each of `rows`, whether its default scores have been refitted to the fleet.
    local_scores
        For each fold, the better local classifier's scores of `rows`. Empty if the labels are insufficient.
    uses_local
        For each fold, whether `local_scores` are selected.
    min_surfaces
        How many surfaces the labels must include. One suffices if the mode has no built-in model.
    """

    def __init__(
        self,
        passes: Passes,
        labels: TrainingLabels,
        highway_class: IntArray,
        *,
        weight: FloatArray,
        built_in_scores: FloatArray,
        has_features: BoolArray,
    ) -> None:
        self.rows = rows = np.flatnonzero((weight > 0) & has_features)
        self._labels, self._highway_class = labels, highway_class
        self._weight, self._built_in_scores = weight, built_in_scores
        self._group = labels.group[passes.section_row]
        is_group_measured = sum_by_group(self._group, weight, len(labels.group_starts)) > 0
        self._group_label = np.where(is_group_measured, labels.surface[labels.group_starts], -1)
        self._group_fold = labels.fold[labels.group_starts]
        self._has_built_in = bool(built_in_scores[weight > 0].any())
        self.min_surfaces = 2 if self._has_built_in else 1
        section_weight = sum_by_group(passes.section_row[rows], weight[rows], len(highway_class))
        self._is_measured = section_weight > 0
        has_labels = labels.is_sufficient(self._is_measured, min_surfaces=self.min_surfaces)
        overlap_way_count = len(np.unique(labels.way[section_weight > 1]))
        can_adapt = self._has_built_in and overlap_way_count >= PARAMETERS.min_region_ways

        is_bicycle = passes.mode[rows] == MODES.index(Mode.BICYCLE)
        self._needs_level = is_bicycle & (
            estimate_sample_rate_hz(passes)[rows] < PARAMETERS.min_spectrum_rate_hz
        )
        self._level_classifier = self._discriminant = None
        if self._needs_level.any() or (has_labels and is_bicycle.any()):
            self._level_classifier = LevelClassifier(passes, rows, weight[rows])
        if (can_adapt or has_labels) and len(others := rows[~self._needs_level]):
            self._discriminant = LocalClassifier(passes, others, weight[others], built_in_scores[others])

        self.default_scores, self.is_adapted = built_in_scores[rows], self._needs_level.copy()
        if self._needs_level.any():
            self.default_scores[self._needs_level] = self._score_levels(labels.mask_all())[self._needs_level]
        if can_adapt and self._discriminant and self._discriminant.has_prior:
            scores = self._discriminant.predict_scores(labels.mask_all(), highway_class)
            self.default_scores[~self._needs_level], self.is_adapted[:] = scores, True
        self._default_predictions = self._predict_groups(self.default_scores)

        selections = [self._select_local_scores(fold) for fold in range(FOLD_COUNT)] if has_labels else []
        self.local_scores = [scores for scores, _ in selections]
        self.uses_local = [is_selected for _, is_selected in selections] or [False] * FOLD_COUNT

    def _score_levels(self, training: TrainingLabels) -> FloatArray:
        """Combine the level classifier, if the mode has one, with the built-in scores of `rows`."""
        scores = np.float32(PARAMETERS.level_built_in_gain) * self._built_in_scores[self.rows]
        if self._level_classifier:
            scores += self._level_classifier.predict_scores(training, self._highway_class)
        return scores

    def _predict_groups(self, scores: FloatArray) -> IntArray:
        """Return each label group's surface with the highest mean of `scores`, or -1 without scores."""
        all_scores = self._built_in_scores.copy()
        all_scores[self.rows] = scores
        means = average_by_group(self._group, all_scores, self._weight, len(self._group_label), empty=0)
        return np.where(means.any(axis=1), means.argmax(axis=1), -1)

    def _select_local_scores(self, fold: int) -> tuple[FloatArray, bool]:
        """Fit the local classifiers without the labels of `fold`.

        Returns
        -------
        scores, is_selected
            The better classifier's scores of `rows`, and whether they replace `default_scores`.
        """
        training = self._labels.mask_fold(fold)
        is_sufficient = training.is_sufficient(self._is_measured, min_surfaces=self.min_surfaces)
        level_scores = self._score_levels(training)
        if self._discriminant is None:
            return level_scores, is_sufficient
        scores = level_scores.copy()
        scores[~self._needs_level] = self._discriminant.predict_scores(training, self._highway_class)
        if not is_sufficient:
            return scores, False

        expected = np.where(self._group_fold == fold, -1, self._group_label)
        predicted = self._predict_groups(scores)
        accuracy = _compute_balanced_accuracy(expected, predicted)
        if self._level_classifier:
            level_accuracy = _compute_balanced_accuracy(expected, self._predict_groups(level_scores))
            if level_accuracy > accuracy + PARAMETERS.min_level_advantage:
                scores, accuracy = level_scores, level_accuracy
        chance_accuracy = _compute_balanced_accuracy(expected, np.zeros_like(expected))
        if accuracy > max(_compute_balanced_accuracy(expected, self._default_predictions), chance_accuracy):
            return scores, True
        # If nearly every way is asphalt, most other labels are wrong, and no model exceeds chance on them.
        agreement = np.mean((predicted == expected)[expected >= 0])
        return scores, not self._has_built_in and bool(agreement >= PARAMETERS.min_label_agreement)

    def build_summary(self) -> dict[str, Any]:
        """Build the manifest entry: the selected model, and the out-of-fold accuracies."""
        is_labelled = self._group_label >= 0
        built_in_accuracy = local_accuracy = None
        if self._has_built_in and is_labelled.any():
            accuracy = _compute_balanced_accuracy(self._group_label, self._default_predictions)
            built_in_accuracy = round(accuracy, 3)
        if self.local_scores:
            predictions = np.array([self._predict_groups(scores) for scores in self.local_scores])
            out_of_fold = predictions[self._group_fold, np.arange(len(is_labelled))]
            local_accuracy = round(_compute_balanced_accuracy(self._group_label, out_of_fold), 3)
        fallback = "built-in" if self._has_built_in or self.is_adapted.any() else "none"
        return {
            "model": "local" if all(self.uses_local) else "mixed" if any(self.uses_local) else fallback,
            "known_ways": len(np.unique(self._labels.way[self._labels.group_starts][is_labelled])),
            "built_in_accuracy": built_in_accuracy,
            "local_accuracy": local_accuracy,
        }


def _compute_balanced_accuracy(expected: IntArray, predicted: IntArray) -> float:
    """Average the recall over the classes that have enough rows in `expected`, where -1 is unlabelled."""
    expected, predicted = expected[expected >= 0], predicted[expected >= 0]
    support = np.bincount(expected)
    is_scored = support >= min(PARAMETERS.min_ways_per_surface, int(support.max()))
    return float(np.mean(np.bincount(expected, predicted == expected)[is_scored] / support[is_scored]))
