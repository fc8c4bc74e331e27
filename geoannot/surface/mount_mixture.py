"""The bicycle classifier: a mixture over mount types, which marginalises the offset of each setup.

A window's level and slope are the mean of its surface for the mount type, plus an offset of the setup that is
constant within a recording, plus Gaussian noise. On a frame or a handlebar, the level differs little between
setups, and is the main evidence. A body damps the vibration by an unknown amount, so in a pocket the slope is
the main evidence.

A hypothesis is a mount type, a scale of the contrasts between surfaces, and a composition: the proportions of
the surfaces in the recording. With the recording's mean features, it determines the offset. It is weighted by
the prior density of that offset and by the likelihood of the windows. The likelihood dominates on a ride with
several surfaces, and the prior on a ride with one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, binom, gammaln, softmax

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.osm_tags import SURFACES
from geoannot.features.level_and_slope import LEVEL
from geoannot.storage.model_file import ModelFile
from geoannot.surface.base import FitResult, FrameMethod, TrainingSet, WindowFeatures
from geoannot.surface.mount_mixture_fitting import CLASS_PRIOR, fit_mount_mixture

_ARRAY_NAMES = ("means", "offset_variances", "covariances", "concentrations", "mount_weights")

# The mixture components are `SURFACES`, then worn asphalt, which vibrates about as much as paving stones.
_ASPHALT, _WORN_ASPHALT = SURFACES.index("asphalt"), len(SURFACES)
_COMPONENT_SURFACE = np.eye(len(SURFACES))[[*range(len(SURFACES)), _ASPHALT]]
_WORN_ASPHALT_CONTRAST = np.array([0.5, 0.0])
# The beta distribution of the worn fraction of a recording's asphalt.
_WORN_BETA_PARAMETERS = (1.0, 4.0)

# A composition divides a recording into this many equal parts, each with one component.
_PART_COUNT = 5
_COMPONENT_COUNTS = np.array(
    [
        np.bincount(components, minlength=len(_COMPONENT_SURFACE))
        for components in combinations_with_replacement(range(len(_COMPONENT_SURFACE)), _PART_COUNT)
    ]
)
_PROPORTIONS = _COMPONENT_COUNTS / _PART_COUNT
# A composition omits short streets, so `_COMPONENT_PRIOR` is added to it with a weight. In classifying the
# windows, that weight grows with their number, because each part of a longer ride contains more streets.
_COMPONENT_PRIOR = _COMPONENT_SURFACE @ (CLASS_PRIOR / _COMPONENT_SURFACE.sum(axis=0))
_MIN_UNMODELLED_WEIGHT, _LONG_RIDE_WINDOW_COUNT = 0.12, 600

# Offsets have a Student's t distribution, because few setups are known.
_OFFSET_DEGREES_OF_FREEDOM = 8
# Setups differ in how far apart the surfaces are. These factors apply to every surface's contrast with the
# mean surface, and each contrast also varies by itself with this relative standard deviation.
_CONTRAST_SCALES, _CONTRAST_SCALE_PRIOR = np.array([0.7, 1, 1.45]), np.array([0.25, 0.5, 0.25])
_CONTRAST_SIGMA = 0.1
# Windows of one street are correlated, and the model is misspecified however long the ride is.
_WINDOWS_PER_INDEPENDENT_SAMPLE, _MAX_EFFECTIVE_SAMPLE_SIZE = 12, 15
_MIN_LIKELIHOOD = 0.04
_MIN_LOGIT = -60  # keeps exp() out of the denormal range of float32

# These bound the cost: the hypotheses that are weighted, the windows that weight them, and those retained.
_MAX_PRIOR_HYPOTHESES, _SAMPLED_WINDOW_COUNT, _MAX_POSTERIOR_HYPOTHESES = 1536, 24, 64


class _Hypotheses(NamedTuple):
    """The terms of each hypothesis (first axis) that do not depend on the recording.

    Attributes
    ----------
    mount, composition
        The indices of the mount type and of the row of `_PROPORTIONS`.
    log_prior
        The log prior probability, plus the log normalising constant of the offset's density.
    expected_means, offset_variances
        The mean and the variance of the recording's mean features.
    weights, biases
        The linear discriminant of the components, for equal priors and centred features.
    """

    mount: IntArray
    composition: IntArray
    log_prior: FloatArray
    expected_means: FloatArray
    offset_variances: FloatArray
    weights: FloatArray
    biases: FloatArray


@dataclass(frozen=True, kw_only=True)
class MountMixtureClassifier(FrameMethod):
    """Classify the features of `extract_level_and_slope`, with the arrays of `fit_mount_mixture`."""

    # The temperature is fitted to recordings that mostly have one surface, where the model is more accurate
    # than on a ride with several, so calibration may only lower the confidence.
    max_inverse_temperature: ClassVar[float] = 1.0

    def get_prior(self, classes: Sequence[str]) -> FloatArray:
        return CLASS_PRIOR

    def fit(self, training_set: TrainingSet) -> FitResult:
        return FitResult(classes=list(SURFACES), arrays=fit_mount_mixture(training_set))

    def compute_frame_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        # The slope is the last feature, and is marginalised if the sample rate does not resolve it.
        feature_count = int(np.isfinite(windows.features[0]).sum())
        hypotheses = _enumerate_hypotheses(file, feature_count)
        moving_features = windows.select_moving_features()[:, :feature_count]
        mean_features = moving_features.mean(axis=0)
        covariances = file.arrays["covariances"][:, :feature_count, :feature_count]
        best, weights = _weight_hypotheses(hypotheses, covariances, moving_features, mean_features)
        unmodelled_weight = np.clip(len(moving_features) / _LONG_RIDE_WINDOW_COUNT, _MIN_UNMODELLED_WEIGHT, 1)
        centred_features = windows.features[:, :feature_count] - mean_features
        probabilities, _ = _apply_discriminants(hypotheses, best, centred_features, unmodelled_weight)
        posterior = np.tensordot(weights.astype(np.float32), probabilities, 1).T @ _COMPONENT_SURFACE
        error_floor = weights @ file.arrays["error_floors"][hypotheses.mount[best]]
        excess_confidence = (posterior.max(axis=1, keepdims=True) - (1 - error_floor)).clip(0)
        posterior += excess_confidence * (CLASS_PRIOR - posterior)
        return np.log(posterior / CLASS_PRIOR + _MIN_LIKELIHOOD)


def _weight_hypotheses(
    hypotheses: _Hypotheses, covariances: FloatArray, features: FloatArray, mean_features: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the indices of the most probable `hypotheses` given `features`, and their probabilities."""
    squared_distance = ((mean_features - hypotheses.expected_means) ** 2 / hypotheses.offset_variances).sum(1)
    exponent = (_OFFSET_DEGREES_OF_FREEDOM + len(mean_features)) / 2
    log_prior = hypotheses.log_prior - exponent * np.log1p(squared_distance / _OFFSET_DEGREES_OF_FREEDOM)
    candidates = np.argsort(-log_prior, kind="stable")[:_MAX_PRIOR_HYPOTHESES]

    ranks = ((np.arange(_SAMPLED_WINDOW_COUNT) + 0.5) * len(features) / _SAMPLED_WINDOW_COUNT).astype(int)
    sample = features[np.argsort(features[:, LEVEL], kind="stable")[ranks]] - mean_features
    # The terms of the Gaussian log density that the components share, and that the discriminants omit.
    quadratic_term = (sample @ np.linalg.inv(covariances) * sample).sum(axis=2).mean(axis=1)
    shared_log_density = -(quadratic_term + np.linalg.slogdet(covariances).logabsdet) / 2
    _, log_density = _apply_discriminants(hypotheses, candidates, sample, _MIN_UNMODELLED_WEIGHT)
    mean_log_density = log_density.mean(axis=1) + shared_log_density[hypotheses.mount[candidates]]

    sample_size = 1 / (_WINDOWS_PER_INDEPENDENT_SAMPLE / len(features) + 1 / _MAX_EFFECTIVE_SAMPLE_SIZE)
    log_posterior = log_prior[candidates] + sample_size * mean_log_density
    best = np.argsort(-log_posterior, kind="stable")[:_MAX_POSTERIOR_HYPOTHESES]
    return candidates[best], softmax(log_posterior[best])


def _apply_discriminants(
    hypotheses: _Hypotheses, indices: IntArray, features: FloatArray, unmodelled_weight: float
) -> tuple[FloatArray, FloatArray]:
    """Apply the discriminants of the `hypotheses` at `indices` to each row of the centred `features`.

    Returns
    -------
    probabilities, log_density
        Of shapes (hypotheses, components, rows) and (hypotheses, rows).
    """
    logits = np.tensordot(hypotheses.weights[indices], features.T.astype(np.float32), 1)
    log_prior = np.log(_PROPORTIONS[hypotheses.composition[indices]] + unmodelled_weight * _COMPONENT_PRIOR)
    logits += (hypotheses.biases[indices] + log_prior).astype(np.float32)[..., None]
    max_logits = logits.max(axis=1, keepdims=True)
    densities = np.exp((logits - max_logits).clip(_MIN_LOGIT))
    totals = densities.sum(axis=1, keepdims=True)
    return densities / totals, (np.log(totals) + max_logits)[:, 0]


@lru_cache(maxsize=4)
def _enumerate_hypotheses(file: ModelFile, feature_count: int) -> _Hypotheses:
    """Combine the mount types of `file`, the scales and the compositions, for `feature_count` features."""
    mount, scale = np.indices((len(file.arrays["means"]), len(_CONTRAST_SCALES))).reshape(2, -1)
    arrays, used = {name: file.arrays[name][mount] for name in _ARRAY_NAMES}, slice(feature_count)
    mean_surface = (CLASS_PRIOR @ arrays["means"][..., used])[:, None]
    contrasts = _COMPONENT_SURFACE @ arrays["means"][..., used] - mean_surface
    contrasts[:, _WORN_ASPHALT] += _WORN_ASPHALT_CONTRAST[used]
    means = mean_surface + _CONTRAST_SCALES[scale, None, None] * contrasts
    expected_means = _PROPORTIONS @ means
    contrast_variances = (_CONTRAST_SIGMA * (expected_means - mean_surface)) ** 2
    offset_variances = arrays["offset_variances"][:, None, used] + contrast_variances
    log_prior = _compute_composition_log_prior(arrays["concentrations"])
    log_prior += np.log(arrays["mount_weights"] * _CONTRAST_SCALE_PRIOR[scale])[:, None]
    log_prior -= np.log(offset_variances).sum(axis=2) / 2

    centred_means = means[:, None] - expected_means[:, :, None]
    weights = centred_means @ np.linalg.inv(arrays["covariances"][:, None, used, used])
    biases = -(weights * centred_means).sum(axis=3) / 2
    terms = log_prior, expected_means, offset_variances, weights.astype(np.float32), biases
    row, composition = np.indices(log_prior.shape)
    return _Hypotheses._make(map(np.concatenate, (mount[row], composition, *terms)))


def _compute_composition_log_prior(concentrations: FloatArray) -> FloatArray:
    """Return the log probability of each composition (column) under each row of `concentrations`.

    The counts of the surfaces are Dirichlet-multinomial, and the worn parts of asphalt are beta-binomial.
    Terms that are the same for all rows and compositions are omitted.
    """
    counts, concentrations = _COMPONENT_COUNTS @ _COMPONENT_SURFACE, concentrations[:, None]
    total = concentrations.sum(axis=2)
    log_prior = (gammaln(concentrations + counts) - gammaln(concentrations) - gammaln(counts + 1)).sum(axis=2)
    log_prior += gammaln(total) - gammaln(total + _PART_COUNT)
    worn, smooth = _COMPONENT_COUNTS[:, [_WORN_ASPHALT, _ASPHALT]].T
    alpha, beta = _WORN_BETA_PARAMETERS
    return log_prior + np.log(binom(worn + smooth, worn)) + betaln(worn + alpha, smooth + beta)
