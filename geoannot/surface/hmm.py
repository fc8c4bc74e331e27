"""Temporal smoothing of window features and log-likelihoods that preserves changes of surface."""

import numpy as np
from scipy.special import softmax

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.jit import njit_cached

# A gap with a higher transition probability than this ends a segment, even if the class is unchanged.
_MAX_TRANSITION_PROBABILITY = 0.5


def compute_local_mean(
    values: FloatArray, time_s: FloatArray, is_valid: BoolArray, *, half_width_s: float
) -> FloatArray:
    """Average the rows of `values` that are within `half_width_s` of each row and have `is_valid` set.

    A row with no such neighbour is returned unchanged. `time_s` must be sorted.
    """
    start = np.searchsorted(time_s, time_s - half_width_s)
    end = np.searchsorted(time_s, time_s + half_width_s, "right")
    sums = np.zeros((len(values) + 1, values.shape[1] + 1))
    sums[1:, :-1], sums[1:, -1] = values * is_valid[:, None], is_valid
    sums = sums.cumsum(axis=0)
    sums = sums[end] - sums[start]
    return np.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:].clip(1), values).astype(np.float32)


def smooth_log_likelihoods(
    log_likelihoods: FloatArray,
    time_s: FloatArray,
    prior: FloatArray,
    *,
    mean_duration_s: float,
    window_weight: float,
    posterior_weight: float,
) -> FloatArray:
    """Replace each row of `log_likelihoods` by the mean over its segment of constant class.

    A hidden Markov model, decoded by the forward-backward algorithm, finds the segments. They last
    `mean_duration_s` on average, and their classes are drawn from `prior`. Windows overlap, so each has the
    weight `window_weight` in the model. Within a segment the log-likelihoods are averaged, not summed: its
    windows share one street and one setup, so their errors are correlated. The model's log posterior ratio is
    added with `posterior_weight`, which lowers the confidence near a change of class.
    """
    transition_probability = -np.expm1(-np.diff(time_s, prepend=-np.inf) / mean_duration_s)
    likelihood = softmax(window_weight * log_likelihoods.astype(np.float64), axis=1) + 1e-12
    posterior = np.empty_like(likelihood)
    _run_forward_backward(likelihood, transition_probability, prior, posterior, np.ones(len(prior)))

    is_class_change = np.diff(posterior.argmax(axis=1), prepend=-1) != 0
    starts = np.flatnonzero(is_class_change | (transition_probability > _MAX_TRANSITION_PROBABILITY))
    lengths = np.diff(starts, append=len(time_s))
    means = np.add.reduceat(log_likelihoods, starts) / lengths[:, None]
    return np.repeat(means, lengths, axis=0) + posterior_weight * np.log(posterior / prior)


@njit_cached
def _run_forward_backward(
    likelihood: FloatArray,
    transition_probability: FloatArray,
    prior: FloatArray,
    posterior: FloatArray,
    backward: FloatArray,
) -> None:
    """Write each window's unnormalised class posterior into `posterior`. `backward` must start as ones."""
    window_count, class_count = likelihood.shape
    for i in range(window_count):
        total = 0.0
        for c in range(class_count):
            unchanged = (1 - transition_probability[i]) * posterior[i - 1, c] if i else 0.0
            posterior[i, c] = (unchanged + transition_probability[i] * prior[c]) * likelihood[i, c]
            total += posterior[i, c]
        for c in range(class_count):
            posterior[i, c] /= total
    for i in range(window_count - 1, -1, -1):
        total = 0.0
        for c in range(class_count):
            posterior[i, c] *= backward[c]
            backward[c] *= likelihood[i, c]
            total += prior[c] * backward[c]
        for c in range(class_count):
            backward[c] = (1 - transition_probability[i]) * backward[c] / total + transition_probability[i]
