"""Convert evidence into calibrated probabilities, by multinomial logistic regression on noisy labels.

The regression is written by hand because scikit-learn's supports neither partial, noisy labels nor an L2
penalty about non-zero initial weights.
"""

from dataclasses import dataclass

import numpy as np

from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.votes import compute_softmax
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.network import Network
from geoannot.core.osm_tags import SURFACE_OF, SURFACE_PRIOR_GROUPS, SURFACES, get_highway_group

HIGHWAY_PRIORS = np.array([PARAMETERS.highway_priors[name] for name in SURFACE_PRIOR_GROUPS])
"""The prior probability of each surface (column) for each highway class (row)."""
MAX_TRAINING_ROWS = 4000
"""Bounds the cost of each fit on a large network."""
_EM_ITERATIONS = 8
_MAX_SCORING_ITERATIONS = 12
_LOSS_TOLERANCE = 0.05


def classify_highways(highways: list[str | None]) -> IntArray:
    """Return the highway class, a row of `HIGHWAY_PRIORS`, for each of the tag values `highways`."""
    class_of_value = {value: get_highway_group(value, SURFACE_PRIOR_GROUPS) for value in set(highways)}
    return np.array([class_of_value[value] for value in highways])


def compute_label_likelihood(is_compatible: BoolArray) -> FloatArray:
    """Compute the probability of each row's label given each true surface; ones for an unlabelled row."""
    is_labelled = is_compatible.any(axis=1)
    labelled = is_compatible[is_labelled]
    frequency = (labelled / labelled.sum(axis=1, keepdims=True)).sum(axis=0) / max(len(labelled), 1)
    noise = PARAMETERS.label_noise * (is_compatible @ (frequency + PARAMETERS.label_frequency_floor))
    return (1 - PARAMETERS.label_noise) * is_compatible + np.where(is_labelled, noise, 1)[:, None]


def estimate_map_priors(network: Network, excluded_ways: IntArray) -> FloatArray:
    """Adapt `HIGHWAY_PRIORS` to the ``surface`` tags of `network`, except those of `excluded_ways`.

    An extract usually has far more tagged ways than ridden ones, and shows what each highway class is paved
    with in this region.
    """
    is_included = np.ones(len(network.ways), bool)
    is_included[excluded_ways] = False
    tags = network.ways.select(["highway", "surface"]).filter(is_included)
    pairs = tags.group_by(["highway", "surface"], use_threads=False).aggregate([([], "count_all")])
    counts = np.zeros(HIGHWAY_PRIORS.shape)
    for pair in pairs.to_pylist():
        if surface := SURFACE_OF.get(pair["surface"]):
            highway_class = get_highway_group(pair["highway"], SURFACE_PRIOR_GROUPS)
            counts[highway_class, SURFACES.index(surface)] += pair["count_all"]
    counts *= PARAMETERS.ridden_odds
    # Tagged ways are a biased sample of the ridden ones, so their weight saturates.
    counts *= PARAMETERS.max_map_prior_weight / (
        counts.sum(axis=1, keepdims=True) + PARAMETERS.map_prior_ways
    )
    return counts + (1 - counts.sum(axis=1, keepdims=True)) * HIGHWAY_PRIORS


def estimate_region_priors(
    likelihood: FloatArray, highway_class: IntArray, map_priors: FloatArray
) -> FloatArray:
    """Adapt `map_priors` to the region by expectation-maximization (EM).

    `likelihood` and `highway_class` have a row for each way.
    """
    if len(highway_class) < PARAMETERS.min_region_ways:
        return map_priors
    step = -(-len(highway_class) // MAX_TRAINING_ROWS)
    likelihood, membership = likelihood[::step], np.eye(len(map_priors))[:, highway_class[::step]]
    priors, way_counts = map_priors, membership.sum(axis=1, keepdims=True)
    pseudo_count, class_weight = (
        PARAMETERS.region_prior_ways / len(SURFACES),
        PARAMETERS.highway_class_prior_ways,
    )
    for _ in range(_EM_ITERATIONS):
        counts = priors * (membership / (priors @ likelihood.T) @ likelihood)
        expected_counts = way_counts.T @ map_priors
        region = map_priors * (counts.sum(axis=0) + pseudo_count) / (expected_counts + pseudo_count)
        pseudo_counts = class_weight * region / region.sum(axis=1, keepdims=True)
        priors = (counts + pseudo_counts) / (way_counts + class_weight)
    return priors


@dataclass(frozen=True, eq=False)
class ProbabilityCalibration:
    """A multinomial logistic model, mixed with the prior.

    Attributes
    ----------
    weights
        A row for each highway class, then a row for each column of the evidence; a column for each surface.
    error_floor
        For each predicted surface, the probability that the true one is drawn from `HIGHWAY_PRIORS` instead.
    """

    weights: FloatArray
    error_floor: FloatArray

    def get_log_prior(self, highway_class: IntArray) -> FloatArray:
        """Return the unnormalized log prior for each element of `highway_class`."""
        return self.weights[highway_class]

    def compute_log_likelihood(self, evidence: FloatArray) -> FloatArray:
        """Compute the unnormalized log likelihood for each row of `evidence`."""
        return evidence @ self.weights[len(HIGHWAY_PRIORS) :]

    def predict_probabilities(self, evidence: FloatArray, highway_class: IntArray) -> FloatArray:
        """Compute the posterior probabilities for each row of `evidence` and `highway_class`."""
        posterior = compute_softmax(self.get_log_prior(highway_class) + self.compute_log_likelihood(evidence))
        prior_fraction = (posterior @ self.error_floor)[:, None]
        return (1 - self.error_floor) * posterior + prior_fraction * HIGHWAY_PRIORS[highway_class]


def fit_probability_calibration(
    evidence: FloatArray,
    highway_class: IntArray,
    is_compatible: BoolArray,
    map_priors: FloatArray,
    *,
    is_local: bool,
) -> ProbabilityCalibration:
    """Fit the calibration to the labelled ways, allowing for label noise.

    Parameters
    ----------
    evidence, highway_class, is_compatible
        A row for each label group, labelled or not.
    map_priors
        The result of `estimate_map_priors`.
    is_local
        Whether `evidence` comes from a model fitted to this fleet. If so, its initial weights are the
        identity, and it adapts the priors to the region. Otherwise they are ``default_evidence_weights``.
    """
    label_likelihood = compute_label_likelihood(is_compatible)
    if is_local:
        priors = estimate_region_priors(
            compute_softmax(evidence) * label_likelihood, highway_class, map_priors
        )
        initial = np.vstack([np.log(priors), np.eye(len(SURFACES))])
    else:
        initial = np.vstack([np.log(map_priors), PARAMETERS.default_evidence_weights])
    rows = np.flatnonzero(is_compatible.any(axis=1))
    if not len(rows):
        return ProbabilityCalibration(initial, np.array(PARAMETERS.unlabelled_error_floor))
    rows = rows[:: -(-len(rows) // MAX_TRAINING_ROWS)]
    design = np.column_stack([np.eye(len(HIGHWAY_PRIORS))[highway_class[rows]], evidence[rows]])
    weights = _fit_weights(design, label_likelihood[rows], initial)
    return ProbabilityCalibration(weights, np.full(len(SURFACES), PARAMETERS.labelled_error_floor))


def _fit_weights(design: FloatArray, label_likelihood: FloatArray, initial: FloatArray) -> FloatArray:
    """Maximize the likelihood, with an L2 penalty about `initial`, by Fisher scoring with step halving."""
    l2_penalty = np.full(initial.shape, PARAMETERS.evidence_penalty_ways)
    l2_penalty[: len(HIGHWAY_PRIORS)] = PARAMETERS.prior_penalty_ways

    def compute_loss(weights: FloatArray) -> float:
        likelihood = np.einsum("ij,ij->i", compute_softmax(design @ weights), label_likelihood)
        return float(np.sum(l2_penalty * (weights - initial) ** 2) / 2 - np.log(likelihood).sum())

    weights, loss = initial, compute_loss(initial)
    for _ in range(_MAX_SCORING_ITERATIONS):
        predicted = compute_softmax(design @ weights)
        posterior = predicted * label_likelihood
        posterior /= posterior.sum(axis=1, keepdims=True)
        gradient = design.T @ (posterior - predicted) - l2_penalty * (weights - initial)
        products = (design[:, :, None] * predicted[:, None, :]).reshape(len(design), -1)
        same_class_term = (products.T @ design).repeat(len(SURFACES), axis=1)
        same_class_term *= np.tile(np.eye(len(SURFACES)), (design.shape[1],) * 2)
        information = same_class_term - products.T @ products + np.diag(l2_penalty.ravel())
        step = np.linalg.solve(information, gradient.ravel()).reshape(weights.shape)
        while (new_loss := compute_loss(weights + step)) > loss + 1e-6:
            step /= 2
        weights, improvement, loss = weights + step, loss - new_loss, new_loss
        if improvement < _LOSS_TOLERANCE:
            break
    return weights
