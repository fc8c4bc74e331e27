"""Multinomial logistic regression on set-valued labels, calibrated on held-out folds.

A label is a mask of the classes that it allows, and its likelihood is the sum of their probabilities.
scikit-learn has no estimator for such labels.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, logsumexp
lazy from scipy.optimize import minimize

from geoannot.core.arrays import BoolArray, FloatArray

_MAX_ITERATIONS = 300
# The upper limit applies if every held-out photo is classified correctly.
_INVERSE_TEMPERATURE_RANGE = (0.1, 2.0)
_CONTRAST_FACTOR_RANGE = (0.1, 1.0)


def fit_softmax(
    features: FloatArray, label_mask: BoolArray, sample_weight: FloatArray, *, l2_penalty: float
) -> tuple[FloatArray, FloatArray]:
    """Return the weights and the bias, with a column for each column of `label_mask`.

    The loss is the weighted mean negative log likelihood, plus `l2_penalty` / 2 times the squared weights.
    """
    features, sample_weight = features.astype(np.float32), sample_weight / sample_weight.sum()
    shape = features.shape[1] + 1, label_mask.shape[1]

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        weights, bias = parameters.reshape(shape)[:-1], parameters.reshape(shape)[-1]
        log_probabilities = log_softmax(features @ weights.astype(np.float32) + bias, axis=1)
        allowed = np.where(label_mask, log_probabilities, -np.inf)
        log_likelihood = logsumexp(allowed, axis=1, keepdims=True)
        residuals = (np.exp(log_probabilities) - np.exp(allowed - log_likelihood)) * sample_weight[:, None]
        gradient = [features.T @ residuals.astype(np.float32) + l2_penalty * weights, residuals.sum(axis=0)]
        loss = l2_penalty / 2 * (weights**2).sum() - sample_weight @ log_likelihood[:, 0]
        return loss, np.vstack(gradient).ravel()

    result = minimize(
        compute_loss_and_gradient,
        np.zeros(shape).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-7},
    )
    parameters = result.x.reshape(shape)
    return parameters[:-1], parameters[-1]


def fit_calibrated_softmax(
    features: FloatArray,
    label_mask: BoolArray,
    sample_weight: FloatArray,
    folds: Sequence[BoolArray],
    *,
    l2_penalty: float,
    is_similar_class: BoolArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the result of `fit_softmax`, scaled by the inverse temperature that fits held-out rows best.

    Each of `folds` is a mask of rows that are held out together. Without folds, the result is not scaled.
    The differences between the columns in `is_similar_class` are scaled by a second, fitted factor.
    """
    weights, bias = fit_softmax(features, label_mask, sample_weight, l2_penalty=l2_penalty)
    logits, is_scored = np.zeros(label_mask.shape), np.zeros(len(features), bool)
    for is_held_out in folds:
        rows = ~is_held_out
        fold_weights, fold_bias = fit_softmax(
            features[rows], label_mask[rows], sample_weight[rows], l2_penalty=l2_penalty
        )
        logits[is_held_out] = features[is_held_out] @ fold_weights + fold_bias
        # A class that only this fold contains cannot be predicted, which is no error of calibration.
        is_scored |= is_held_out & (label_mask & label_mask[rows].any(axis=0)).any(axis=1)
    if not is_scored.any():
        return weights, bias

    indicator = is_similar_class.astype(float)
    contrast = np.diag(indicator) - np.outer(indicator, indicator) / max(int(indicator.sum()), 1)

    def create_transform(parameters: FloatArray) -> FloatArray:
        inverse_temperature, contrast_factor = parameters
        return inverse_temperature * (np.eye(len(contrast)) - (1 - contrast_factor) * contrast)

    def compute_loss(parameters: FloatArray) -> float:
        log_probabilities = log_softmax(logits[is_scored] @ create_transform(parameters), axis=1)
        allowed = np.where(label_mask[is_scored], log_probabilities, -np.inf)
        return -float(np.average(logsumexp(allowed, axis=1), weights=sample_weight[is_scored]))

    result = minimize(compute_loss, np.ones(2), bounds=(_INVERSE_TEMPERATURE_RANGE, _CONTRAST_FACTOR_RANGE))
    transform = create_transform(result.x)
    return weights @ transform, bias @ transform
