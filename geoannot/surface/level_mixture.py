"""The method ``bicycle-level-mixture``: a Gaussian mixture over log band energy, marginalising the gain.

It was ``bicycle-surface`` in version 0.1.0, and runs the models that were trained then.

One setup's vibration on asphalt can equal another's on gravel, so the absolute level is weak evidence, and
subtracting a ride's median level would classify a ride entirely on gravel as asphalt. The classifier thus
integrates over a grid of hypotheses about the setup's gain and class spacing. A hypothesis is weighted by the
likelihood of the observed levels, and by the similarity of the setup that it implies to the training setups.
The likelihood dominates on a ride with several surfaces, and the similarity on a ride with one.

Levels are log10 of energy throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import factorial, gamma, prod

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.osm_tags import SURFACES
from geoannot.features.filter_bank import BAND_COUNT, count_resolvable_bands
from geoannot.storage.model_file import ModelFile
from geoannot.surface.base import FitResult, FrameMethod, TrainingSet, WindowFeatures
from geoannot.surface.level_mixture_fitting import fit_level_mixture

_ASPHALT, _SETT, _GRAVEL, _GROUND = map(SURFACES.index, ("asphalt", "sett", "gravel", "ground"))
_CLASS_PRIOR_WEIGHTS = np.array([1, 1, 0.1, 1, 0.02, 0.2])

# A ride's mixture proportions of asphalt, sett, paving stones and gravel, in fifths. Their prior is
# Dirichlet-multinomial, with concentrations that favour rides on one or two surfaces.
_MIXTURE_CLASS_COUNT = 4
_MIXTURE_COUNTS = [counts for counts in product(range(6), repeat=_MIXTURE_CLASS_COUNT) if sum(counts) == 5]
_DIRICHLET_CONCENTRATIONS = (0.7, 0.2, 0.08, 0.55)
_MIN_MIXTURE_PROPORTION = 0.003
_MIXTURE_PROPORTIONS = np.array(_MIXTURE_COUNTS, np.float32) / 5 + _MIN_MIXTURE_PROPORTION
_MIXTURE_PRIOR_WEIGHTS = np.array(
    [
        prod(
            gamma(alpha + n) / factorial(n)
            for alpha, n in zip(_DIRICHLET_CONCENTRATIONS, counts, strict=True)
        )
        for counts in _MIXTURE_COUNTS
    ]
)

# The hypothesis grid: the offset of the mean level from gravel's level, the log of the factor on the class
# spacing, and the log of a further factor for sett.
_LEVEL_OFFSETS = np.linspace(-1.5, 1.5, 31)
_OFFSET_INDEX, _LOG_SPACING, _LOG_SETT_SPACING = (
    grid.ravel() for grid in np.meshgrid(np.arange(31), np.linspace(-0.75, 0.75, 7), np.array([-0.4, 0, 0.4]))
)
_LOG_SPACING_SIGMA, _LOG_SETT_SPACING_SIGMA = 0.4, 0.4
_MAX_PRIOR_HYPOTHESES, _MAX_POSTERIOR_HYPOTHESES = 150, 40

# The Student's t kernel around each training setup. Setups differ in gain, in spectral shape, and in single
# bands: the lowest contain pedalling, and the highest is attenuated by the sensor's filter.
_GAIN_SIGMA, _SHAPE_SIGMA, _SHAPE_CORRELATION_BANDS = 0.18, 0.13, 3
_BAND_VARIANCES = np.array([0.05, 0.01, 0, 0, 0, 0, 0, 0.01])
_KERNEL_DEGREES_OF_FREEDOM = 12

# The level is that of 16 to 31 Hz: above the rider's own movement, and below most sensors' filters.
_LEVEL_BANDS = slice(5, 7)
# Frames this far below the quantile are taken as pushing.
_MAX_LEVEL_RANGE, _TOP_LEVEL_QUANTILE = 2.5, 0.9
_QUANTILE_RANGE, _QUANTILE_COUNT = (0.02, 0.98), 20
_LEVEL_GRID_MARGIN, _LEVEL_GRID_SIZE = 0.1, 32

# Frames of one street are correlated, and the model is misspecified however long the ride is.
_FRAMES_PER_INDEPENDENT_SAMPLE, _MAX_EFFECTIVE_SAMPLE_SIZE = 12, 25
# The factor on the within-class standard deviation, which slow segments inflate.
_CLASS_SIGMA_FACTOR = 0.8
# Worn asphalt is a second component of asphalt, at this fraction of the distance to gravel's level.
_WORN_ASPHALT_WEIGHT, _WORN_ASPHALT_POSITION = 0.12, 0.9
_OUTLIER_DENSITY, _MIN_LIKELIHOOD = 1e-3, 0.01
_MAX_SQUARED_RESIDUAL = 120  # keeps exp() out of the denormal range of float32

# The linear discriminant on spectral shape.
_SHAPE_WEIGHT, _BETWEEN_SETUP_WEIGHT, _DIAGONAL_LOADING = 0.8, 2, 0.1
_MAX_GROUND_LOG_ODDS = 3
# Log-likelihoods are scaled from 0 to 1 between these band counts. 6 bands require 48 Hz.
_UNINFORMATIVE_BAND_COUNT, _SUFFICIENT_BAND_COUNT = 2, 6


@dataclass(frozen=True, kw_only=True)
class LevelMixtureClassifier(FrameMethod):
    """Classify the features of `extract_texture_features`, with the arrays of `fit_level_mixture`."""

    def get_prior(self, classes: Sequence[str]) -> FloatArray:
        return _CLASS_PRIOR_WEIGHTS / _CLASS_PRIOR_WEIGHTS.sum()

    def fit(self, training_set: TrainingSet) -> FitResult:
        return FitResult(classes=list(SURFACES), arrays=fit_level_mixture(training_set))

    def compute_frame_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        contrasts = file.arrays["contrasts"]
        band_count = count_resolvable_bands(windows.rate_hz)
        level_weights = _compute_level_weights(contrasts.shape[1], band_count)
        statistics = _compute_setup_statistics(windows.select_moving_features(), level_weights)
        posterior_table = _compute_class_posterior(file.arrays, statistics, level_weights, band_count)

        def interpolate_posterior(levels: FloatArray) -> FloatArray:
            return np.column_stack([np.interp(levels, statistics.level_grid, p) for p in posterior_table.T])

        class_proportions = interpolate_posterior(statistics.level_quantiles).mean(axis=0)
        gravel_features = statistics.mean_features - class_proportions @ contrasts
        shape_weights = _compute_shape_weights(file.arrays, band_count)
        shape_bias = -gravel_features @ shape_weights - np.diag(contrasts @ shape_weights) / 2
        rate_weight = (band_count - _UNINFORMATIVE_BAND_COUNT) / (
            _SUFFICIENT_BAND_COUNT - _UNINFORMATIVE_BAND_COUNT
        )

        shape_logits = _SHAPE_WEIGHT * (windows.features @ shape_weights + shape_bias)
        posterior = interpolate_posterior(windows.features @ level_weights)
        logits = np.log(posterior / self.get_prior(SURFACES) + _MIN_LIKELIHOOD) + shape_logits
        _split_gravel_and_ground(logits, shape_logits[:, _GROUND])
        return logits * min(1, rate_weight)


@dataclass(frozen=True, eq=False, kw_only=True)
class _SetupStatistics:
    """A summary of one setup's ridden frames. `level_grid` is evenly spaced over their range of levels."""

    frame_count: int
    mean_features: FloatArray
    level_quantiles: FloatArray
    level_grid: FloatArray


def _compute_level_weights(feature_count: int, band_count: int) -> FloatArray:
    """Return the weights that average `_LEVEL_BANDS`, or that select the highest of `band_count` bands."""
    weights = np.zeros(feature_count)
    if band_count >= _LEVEL_BANDS.stop:
        weights[_LEVEL_BANDS] = 1 / (_LEVEL_BANDS.stop - _LEVEL_BANDS.start)
    else:
        weights[band_count - 1] = 1
    return weights


def _compute_setup_statistics(features: FloatArray, level_weights: FloatArray) -> _SetupStatistics:
    levels = features @ level_weights
    sorted_levels = np.sort(levels)
    is_ridden = levels > sorted_levels[int(_TOP_LEVEL_QUANTILE * len(levels))] - _MAX_LEVEL_RANGE
    sorted_levels = sorted_levels[-is_ridden.sum() :]
    first_rank, last_rank = (quantile * len(sorted_levels) for quantile in _QUANTILE_RANGE)
    return _SetupStatistics(
        frame_count=len(sorted_levels),
        mean_features=features[is_ridden].mean(axis=0),
        level_quantiles=sorted_levels[np.linspace(first_rank, last_rank, _QUANTILE_COUNT).astype(np.int64)],
        level_grid=np.linspace(
            sorted_levels[0] - _LEVEL_GRID_MARGIN, sorted_levels[-1] + _LEVEL_GRID_MARGIN, _LEVEL_GRID_SIZE
        ),
    )


def _compute_class_posterior(
    arrays: Columns, statistics: _SetupStatistics, level_weights: FloatArray, band_count: int
) -> FloatArray:
    """Return the probability of each surface at each level of the grid, marginalised over the hypotheses."""
    # Each offset implies the setup's band levels on gravel, and so a prior density.
    contrast_levels = arrays["contrasts"] @ level_weights
    extreme_class = np.where(_LEVEL_OFFSETS > 0, _SETT, _ASPHALT)
    features_per_level = arrays["contrasts"][extreme_class] / contrast_levels[extreme_class, None]
    gravel_features = statistics.mean_features - _LEVEL_OFFSETS[:, None] * features_per_level
    spacing_penalty = (_LOG_SPACING / _LOG_SPACING_SIGMA) ** 2
    spacing_penalty += (_LOG_SETT_SPACING / _LOG_SETT_SPACING_SIGMA) ** 2
    setup_log_density = _compute_setup_log_density(arrays, gravel_features[:, :band_count])
    log_prior = setup_log_density[_OFFSET_INDEX] - spacing_penalty / 2

    # The class levels under the hypotheses with the highest prior.
    candidates = np.argsort(-log_prior, kind="stable")[:_MAX_PRIOR_HYPOTHESES]
    spacing = np.exp(_LOG_SPACING[candidates, None])
    class_levels = spacing * contrast_levels
    class_levels[:, _SETT] *= np.exp(_LOG_SETT_SPACING[candidates])
    class_levels += statistics.mean_features @ level_weights - _LEVEL_OFFSETS[_OFFSET_INDEX[candidates], None]
    class_sigma = _CLASS_SIGMA_FACTOR * np.sqrt(level_weights @ arrays["within"] @ level_weights * spacing)

    # Their posterior weights, marginalised over the mixture proportions.
    class_density = _compute_class_density(
        statistics.level_quantiles, class_levels[:, :_MIXTURE_CLASS_COUNT], class_sigma
    )
    mixture_density = _MIXTURE_PROPORTIONS @ (class_density + _OUTLIER_DENSITY)
    sample_size = 1 / (
        _FRAMES_PER_INDEPENDENT_SAMPLE / statistics.frame_count + 1 / _MAX_EFFECTIVE_SAMPLE_SIZE
    )
    quantile_weights = np.full(_QUANTILE_COUNT, sample_size / _QUANTILE_COUNT, np.float32)
    log_posterior = np.log(mixture_density) @ quantile_weights + log_prior[candidates, None]
    weights = np.exp(log_posterior - log_posterior.max()) @ _MIXTURE_PRIOR_WEIGHTS

    # A level below asphalt's or above sett's is classified as if it were equal to that class's level.
    best = np.argsort(-weights, kind="stable")[:_MAX_POSTERIOR_HYPOTHESES]
    levels = statistics.level_grid.clip(class_levels[best, _ASPHALT, None], class_levels[best, _SETT, None])
    density = _compute_class_density(levels[:, None], class_levels[best], class_sigma[best])
    joint = (density + 1e-30) * _CLASS_PRIOR_WEIGHTS[:, None]
    return np.tensordot(weights[best] / weights[best].sum(), joint / joint.sum(axis=1, keepdims=True), 1).T


def _compute_class_density(levels: FloatArray, class_levels: FloatArray, sigma: FloatArray) -> FloatArray:
    """Return the unnormalised Gaussian density of `levels`, of shape (hypotheses, classes, levels)."""
    asphalt_level, gravel_level = class_levels[:, _ASPHALT], class_levels[:, _GRAVEL]
    worn_asphalt_level = asphalt_level + _WORN_ASPHALT_POSITION * (gravel_level - asphalt_level)
    means = np.column_stack([class_levels, worn_asphalt_level])
    residuals = ((levels - means[..., None]) / sigma[..., None]).astype(np.float32)
    density = np.exp(-0.5 * (residuals**2).clip(max=_MAX_SQUARED_RESIDUAL))
    density /= sigma[..., None].astype(np.float32)
    density[:, _ASPHALT] += _WORN_ASPHALT_WEIGHT * (density[:, -1] - density[:, _ASPHALT])
    return density[:, :-1]


def _compute_setup_log_density(arrays: Columns, gravel_levels: FloatArray) -> FloatArray:
    """Return the log kernel density estimate of each row of `gravel_levels` among the training setups."""
    band_count = gravel_levels.shape[1]
    band = np.arange(band_count)
    shape_correlation = np.exp(-np.abs(band[:, None] - band) / _SHAPE_CORRELATION_BANDS)
    covariance = _GAIN_SIGMA**2 + _SHAPE_SIGMA**2 * shape_correlation
    precision = np.linalg.inv(covariance + np.diag(_BAND_VARIANCES[:band_count]))
    difference = gravel_levels[:, None] - arrays["setups"][:, :band_count]
    squared_distance = (difference @ precision * difference).sum(axis=2)
    exponent = -(_KERNEL_DEGREES_OF_FREEDOM + band_count) / 2
    return np.log((1 + squared_distance / _KERNEL_DEGREES_OF_FREEDOM) ** exponent @ arrays["setup_weights"])


def _compute_shape_weights(arrays: Columns, band_count: int) -> FloatArray:
    """Return linear discriminant weights with the level, which the mixture already uses, projected out."""
    contrasts = arrays["contrasts"]
    columns = np.r_[:band_count, BAND_COUNT : contrasts.shape[1]]
    covariance = (arrays["within"] + _BETWEEN_SETUP_WEIGHT * arrays["between"])[np.ix_(columns, columns)]
    covariance += _DIAGONAL_LOADING * np.diag(np.diag(covariance))
    weights = np.zeros(contrasts.T.shape)
    weights[columns] = np.linalg.solve(covariance, contrasts.T[columns])
    level_axis = weights[:, _ASPHALT]
    return weights - np.outer(level_axis, contrasts @ level_axis) / (contrasts[_ASPHALT] @ level_axis)


def _split_gravel_and_ground(logits: FloatArray, ground_log_odds: FloatArray) -> None:
    """Divide gravel's probability in `logits` between gravel and ground, in place.

    The training data has ground from only two setups, both in pockets, so ground adds no probability.
    """
    log_odds = ground_log_odds.clip(-_MAX_GROUND_LOG_ODDS, _MAX_GROUND_LOG_ODDS)
    total_prior = _CLASS_PRIOR_WEIGHTS[[_GRAVEL, _GROUND]].sum()
    logits[:, _GRAVEL] -= np.log1p(_CLASS_PRIOR_WEIGHTS[_GROUND] * np.expm1(log_odds) / total_prior)
    logits[:, _GROUND] = logits[:, _GRAVEL] + log_odds
