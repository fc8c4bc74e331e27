"""A surface classifier that is trained on the fleet's own recordings, with or without labels.

It is a semi-supervised linear discriminant analysis (LDA) of the mean features of each way, fitted by
expectation-maximization. Because it is linear, it can score single passes, which the votes then average.
A region has few labelled ways of its rarer surfaces, and some wrong labels. The class contrasts therefore
have a prior from simulated fleets, and each way contributes to each class by its posterior probability,
given its features and any label.
"""

from functools import cache
from pathlib import Path

import numpy as np

from geoannot.consensus.surface.labels import FOLD_COUNT, TrainingLabels
from geoannot.consensus.surface.normalization import normalize_features
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.probability_calibration import (
    MAX_TRAINING_ROWS,
    compute_label_likelihood,
    estimate_region_priors,
)
from geoannot.consensus.surface.votes import compute_softmax
from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import MODES, Passes
from geoannot.storage.model_file import ModelFile

PRIOR_FILE = Path(__file__).with_name("contrasts.npz")
_FEATURE_SD_FLOOR = np.float32(1e-3)


@cache
def _load_prior() -> ModelFile:
    return ModelFile.load(PRIOR_FILE)


def compute_way_means(
    group: IntArray, features: FloatArray, weight: FloatArray, group_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the mean of `features` by `group`, and each group's sample weight, which saturates at 1."""
    total = sum_by_group(group, weight, group_count)
    means = average_by_group(group, features, weight, group_count, empty=0, dtype=features.dtype)
    return means, total / (total + PARAMETERS.half_weight_passes)


class LocalClassifier:
    """The standardized features of one mode's passes, which can be fitted to different sets of labels.

    Parameters
    ----------
    passes, rows
        All passes, and the rows of those to use.
    weight, built_in_scores
        For each of `rows`, its weight and the scores of the built-in model.

    Attributes
    ----------
    has_prior
        Whether the class contrasts have a simulated prior. Without one, only labels identify the classes.
    """

    def __init__(
        self, passes: Passes, rows: IntArray, weight: FloatArray, built_in_scores: FloatArray
    ) -> None:
        features = normalize_features(passes, rows, weight)
        feature_sd = np.sqrt(np.einsum("ij,ij->j", features, features) / len(rows)) + _FEATURE_SD_FLOOR
        self._features = np.clip(
            features / feature_sd, -PARAMETERS.max_feature_sds, PARAMETERS.max_feature_sds
        )
        self._built_in_scores = built_in_scores
        self._section = passes.section_row[rows]
        self._section_weight = sum_by_group(self._section, weight, len(passes.sections))
        self._section_means, _ = compute_way_means(
            self._section, np.hstack([built_in_scores, self._features]), weight, len(passes.sections)
        )

        arrays, mode = _load_prior().arrays, MODES[passes.mode[rows[0]]].value
        self.has_prior = len(arrays.get(f"{mode}_scatter", ())) == len(feature_sd)
        self._prior_contrasts = self._real_shift = np.zeros((len(SURFACES), len(feature_sd)))
        self._prior_covariance = np.eye(len(feature_sd))
        self._contrast_prior_ways = PARAMETERS.fallback_contrast_prior_ways
        self._covariance_prior_ways = PARAMETERS.fallback_covariance_prior_ways
        if self.has_prior:
            self._prior_contrasts = arrays[f"{mode}_contrasts"] / feature_sd
            self._prior_covariance = arrays[f"{mode}_scatter"] / np.outer(feature_sd, feature_sd)
            self._real_shift = arrays.get(f"{mode}_towards_real", self._real_shift) / feature_sd
            self._contrast_prior_ways = PARAMETERS.contrast_prior_ways
            self._covariance_prior_ways = PARAMETERS.covariance_prior_ways

    def predict_scores(self, labels: TrainingLabels, highway_class: IntArray) -> FloatArray:
        """Return each pass's log odds under uniform priors, from a discriminant fitted to the other folds.

        `labels` and `highway_class` have a row for each section.
        """
        group_means, precision = compute_way_means(
            labels.group, self._section_means, self._section_weight, len(labels.group_starts)
        )
        is_labelled = labels.is_compatible[labels.group_starts].any(axis=1)
        sample_weight = precision * np.where(is_labelled, 1, PARAMETERS.unlabelled_weight)
        # On a large network, the groups with the highest sample weights suffice.
        row_count = min(np.count_nonzero(sample_weight), MAX_TRAINING_ROWS)
        selected = np.argsort(-sample_weight, kind="stable")[:row_count]
        starts = labels.group_starts[selected]
        precision, sample_weight = precision[selected], sample_weight[selected]
        built_in_scores, features = np.hsplit(group_means[selected].astype(np.float64), [len(SURFACES)])
        label_likelihood = compute_label_likelihood(labels.is_compatible[starts])
        group_class = highway_class[starts]

        def compute_responsibilities(scores: FloatArray) -> FloatArray:
            likelihood = compute_softmax(scores * precision[:, None]) * label_likelihood
            joint = (
                likelihood * estimate_region_priors(likelihood, group_class, labels.map_priors)[group_class]
            )
            return joint * (sample_weight / joint.sum(axis=1))[:, None]

        responsibilities = compute_responsibilities(PARAMETERS.initial_built_in_gain * built_in_scores)
        for _ in range(PARAMETERS.em_iterations):
            coefficients, intercepts = self._fit_discriminant(features, responsibilities)
            group_scores = features @ coefficients + intercepts
            responsibilities = compute_responsibilities(PARAMETERS.way_gain * group_scores)
        scores = np.float32(PARAMETERS.final_built_in_gain) * self._built_in_scores
        pass_fold = labels.fold[self._section]
        for fold in range(FOLD_COUNT):
            is_training = (labels.fold[starts] != fold)[:, None]
            coefficients, intercepts = self._fit_discriminant(features, responsibilities * is_training)
            rows = np.flatnonzero(pass_fold == fold)
            pass_scores = self._features[rows] @ coefficients.astype(np.float32) + intercepts
            scores[rows] += PARAMETERS.pass_gain * pass_scores
        return scores

    def _fit_discriminant(
        self, features: FloatArray, responsibilities: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the LDA coefficients and intercepts for the weighted `responsibilities` (the M step)."""
        counts, sums = responsibilities.sum(axis=0)[:, None] + 1e-9, responsibilities.T @ features
        contrasts = self._prior_contrasts + self._estimate_real_fraction(counts, sums) * self._real_shift
        asphalt_mean = (sums - counts * contrasts).sum(axis=0) / counts.sum()
        prior_ways = self._contrast_prior_ways
        class_means = (sums + prior_ways * (asphalt_mean + contrasts)) / (counts + prior_ways)
        scatter = (features.T * responsibilities.sum(axis=1)) @ features - sums.T @ (sums / counts)
        prior_ways = self._covariance_prior_ways
        covariance = (scatter + prior_ways * self._prior_covariance) / (counts.sum() + prior_ways)
        coefficients = _solve_with_ridge(covariance, class_means.T)
        return coefficients, -np.einsum("ij,ji->i", class_means, coefficients) / 2

    def _estimate_real_fraction(self, counts: FloatArray, sums: FloatArray) -> float:
        """Locate the class means between the simulated (0) and the recorded (1) contrasts.

        This is generalized least squares for one parameter, which needs far fewer ways than a class mean.
        """
        direction = self._real_shift - counts.T @ self._real_shift / counts.sum()
        whitened = _solve_with_ridge(self._prior_covariance, direction.T).T
        projection = np.sum(whitened * (sums - counts * self._prior_contrasts))
        prior_precision = PARAMETERS.real_fraction_precision
        precision = np.sum(counts * whitened * direction) + prior_precision
        return float(
            np.clip((projection + prior_precision * PARAMETERS.real_fraction_mean) / precision, 0, 1)
        )


def _solve_with_ridge(covariance: FloatArray, right_hand_side: FloatArray) -> FloatArray:
    return np.linalg.solve(covariance + PARAMETERS.ridge * np.eye(len(covariance)), right_hand_side)
