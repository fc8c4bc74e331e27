"""The error of a roughness method against the reference, its feature importance and its learning curve."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from geoannot.consensus.roughness.baseline import compute_section_means
from geoannot.consensus.roughness.estimate import estimate_roughness
from geoannot.core.arrays import FloatArray
from geoannot.core.grouping import average_by_group, count_distinct_by_group
from geoannot.roughness.baselines import fitting
from geoannot.roughness.baselines.registry import METHODS
from geoannot.training.request import Scores
from geoannot.training.roughness.datasets import RoughnessDataset

_LEARNING_CURVE_FRACTIONS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
_MIN_LEARNING_CURVE_EXAMPLES = 4
_MAX_SENSITIVITY_EXAMPLES = 2500


class Comparison(NamedTuple):
    """The true and the predicted IRI of the same road segments, in m/km."""

    truth: FloatArray
    prediction: FloatArray

    def compute_scores(self) -> Scores:
        """Compute the papers' metrics. One that is undefined for constant values is None."""
        mean_squared_error = float(np.mean((self.prediction - self.truth) ** 2))
        truth_varies = np.ptp(self.truth) > 1e-9
        both_vary = truth_varies and np.ptp(self.prediction) > 1e-9
        return {
            "count": len(self.truth),
            "rmse_m_per_km": mean_squared_error**0.5,
            "r2": 1 - mean_squared_error / float(self.truth.var()) if truth_varies else None,
            "relative_error_percent": 100 * float(np.mean(np.abs(self.prediction / self.truth - 1))),
            "rank_correlation": float(spearmanr(self.truth, self.prediction).statistic)
            if both_vary
            else None,
        }


def compare_default(dataset: RoughnessDataset) -> dict[str, Comparison]:
    """Compare the default method, which does not receive the reference, with the reference of `dataset`."""
    estimate = estimate_roughness(dataset.passes, dataset.network)
    return _compare_by_scope(dataset, estimate.sections["iri_m_per_km"])


def compare_baseline(method: str, dataset: RoughnessDataset, seed: int) -> dict[str, Comparison]:
    """Compare the baseline `method` with the reference, by nested five-fold cross-validation over ways."""
    pass_iri = np.full(len(dataset.passes), np.nan)
    pass_iri[dataset.rows] = fitting.predict_out_of_fold(method, dataset.examples, seed)
    return _compare_by_scope(dataset, compute_section_means(dataset.passes, pass_iri)[0])


def _compare_by_scope(dataset: RoughnessDataset, section_iri: FloatArray) -> dict[str, Comparison]:
    """Average `section_iri` by length over the sections with an example, the same set for all methods."""
    passes, network, reference = dataset.passes, dataset.network, dataset.reference
    rows = np.unique(passes.section_row[dataset.rows])
    rows = rows[np.isfinite(section_iri[rows])]
    reference_rows = np.searchsorted(reference.section, passes.sections[rows])
    edge, from_m, to_m = network.get_section_spans(passes.sections[rows])
    way, length_m = network.edge_way[edge], to_m - from_m
    way_riders = count_distinct_by_group(dataset.examples.way, passes.rider[dataset.rows], len(network.ways))
    rider_count = way_riders[way]
    truth, prediction = reference.iri_m_per_km[reference_rows], section_iri[rows]

    comparisons = {}
    for scope, group, mask in (
        ("survey rows", reference.record[reference_rows], rider_count > 0),
        ("ways", way, rider_count > 0),
        ("ways with 3 riders", way, rider_count >= 3),
    ):
        if mask.any():
            group_index = np.unique(group[mask], return_inverse=True)[1]
            means = (average_by_group(group_index, iri[mask], length_m[mask]) for iri in (truth, prediction))
            comparisons[scope] = Comparison(*means)
    return comparisons


def analyze_sensitivity(
    method: str, examples: fitting.Examples, seed: int
) -> tuple[dict[str, float], dict[int, float]]:
    """Run the two analyses of the trail paper, on single passes, with a third of the ways held out.

    Returns
    -------
    importance
        Drop-column importance: the percentage by which the mean squared error grows without each feature.
    learning_curve
        The RMSE for each number of training passes.
    """
    training, test = (examples.take(rows) for rows in next(examples.split_folds(seed, 3)))
    training = training.sample_systematically(_MAX_SENSITIVITY_EXAMPLES)
    estimator = fitting.tune_estimator(method, training, seed)

    def compute_test_mse(training: fitting.Examples, test: fitting.Examples) -> float:
        fitted = fitting.fit_estimator(method, estimator, training)
        return float(np.mean((fitting.predict_iri(method, fitted, test.features) - test.iri_m_per_km) ** 2))

    def ablate_feature(name: str, subset: fitting.Examples) -> fitting.Examples:
        """Replace the feature `name` with a constant, which preserves the input shape and any NaN."""
        return replace(subset, features=subset.features | {name: subset.features[name] * 0 + 1})

    full_mse = max(compute_test_mse(training, test), 1e-12)
    importance = {
        name: 100
        * (compute_test_mse(ablate_feature(name, training), ablate_feature(name, test)) / full_mse - 1)
        for name in METHODS[method].features
    }
    # Grow the training set by ways, not by additional passes over the same ways.
    ways = np.random.default_rng(seed).permutation(np.unique(training.way))
    subsets = [
        training.take(np.isin(training.way, ways[: int(np.ceil(fraction * len(ways)))]))
        for fraction in _LEARNING_CURVE_FRACTIONS
    ]
    learning_curve = {
        len(subset): compute_test_mse(subset, test) ** 0.5
        for subset in subsets
        if len(subset) >= _MIN_LEARNING_CURVE_EXAMPLES
    }
    return importance, learning_curve
