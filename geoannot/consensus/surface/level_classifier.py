"""A surface classifier for bicycles that uses only the broadband vibration level.

A low sample rate aliases the spectrum and a pocket filters it, but both preserve the order of the levels:
asphalt, then paving stones and unpaved surfaces, then sett. Two unknowns locate all class means: the level
of asphalt, and the scale of the contrasts. Their posterior is evaluated on a grid, from tagged and untagged
ways, so a surface is recognised even if no other way in the region has it.
"""

import numpy as np
lazy from scipy import sparse

from geoannot.consensus.surface.labels import FOLD_COUNT, TrainingLabels
from geoannot.consensus.surface.normalization import estimate_offsets, index_setups
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.probability_calibration import (
    HIGHWAY_PRIORS,
    MAX_TRAINING_ROWS,
    compute_label_likelihood,
)
from geoannot.consensus.surface.votes import compute_softmax
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.feature_specs import SIGNAL_STATISTICS, SURFACE_TEXTURE
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import Passes

_LEVEL_COLUMNS = slice(
    SURFACE_TEXTURE.get_column_index("level_1"), SURFACE_TEXTURE.get_column_index("level_7") + 1
)
"""The bands above pedalling. Their mean is normalised by about the square of the speed."""
_POCKET_RATES_HZ = (25.0, 100.0)
_OUTLIER_DENSITY = 0.005
"""Added to every density, whose peak is 1, so that a way that fits no class has a bounded influence."""

# The grid of hypotheses. The level of asphalt is in standard deviations of its prior.
_LEVEL_Z, _SCALES = (
    axis.ravel() for axis in np.meshgrid(np.linspace(-3.5, 3.5, 29), np.geomspace(0.4, 1.5, 7))
)
_ASPHALT_LEVELS = PARAMETERS.asphalt_level_mean + PARAMETERS.asphalt_level_sd * _LEVEL_Z
_CLASS_MEANS = _ASPHALT_LEVELS[:, None] + np.outer(_SCALES, PARAMETERS.level_contrasts)
# Each is combined with two surface distributions. Without the second, sett would be taken for asphalt in a
# region that has mostly sett.
_SURFACE_PRIORS = (HIGHWAY_PRIORS, 0.3 * HIGHWAY_PRIORS + 0.7 * (np.array(SURFACES) == "sett"))


def estimate_sample_rate_hz(passes: Passes) -> FloatArray:
    """Return the sample rate of each of `passes`, or for a pocket an assumed low or high rate.

    A pocket has no roughness features, which hold the rate. Below 48 Hz its four highest bands repeat one
    band, and so have equal impulsiveness.
    """
    lower, upper = (passes.get_feature(SURFACE_TEXTURE, f"impulsiveness_{index}") for index in (1, 2))
    rate_hz = passes.get_feature(SIGNAL_STATISTICS, "rate_hz")
    return np.where(np.isnan(rate_hz), np.where(lower == upper, *_POCKET_RATES_HZ), rate_hz)


class LevelClassifier:
    """The levels of bicycle passes, which can be fitted to different sets of labels.

    Offsets are known only between setups that share sections. Each connected component of setups therefore
    has its own posterior, and pockets are never connected to mounts.

    Parameters
    ----------
    passes, rows
        All passes, and the rows of those to use.
    weight
        The weight of each of `rows`.
    """

    def __init__(self, passes: Passes, rows: IntArray, weight: FloatArray) -> None:
        rate_hz = estimate_sample_rate_hz(passes)[rows]
        is_pocket = passes.measured_m[rows] == 0
        # Aliasing concentrates the energy in the bands that remain.
        aliasing_gain = np.log10(np.fmax(PARAMETERS.alias_free_rate_hz / rate_hz, 1))
        level = passes.get_feature(SURFACE_TEXTURE)[rows, _LEVEL_COLUMNS].mean(axis=1) - aliasing_gain
        self._section, self._weight = passes.section_row[rows], weight
        setup, node = index_setups(passes, rows), 2 * self._section + is_pocket
        offset = estimate_offsets(
            level[:, None], node, setup, passes.ride[rows], weight, section_prior_passes=0
        )
        self._level = level - offset[:, 0]

        setup_count = setup.max() + 1
        size = setup_count + node.max() + 1
        graph = sparse.coo_array((weight, (setup, setup_count + node)), shape=(size, size))
        component = sparse.csgraph.connected_components(graph, directed=False)[1][setup]
        self._component = np.unique(component, return_inverse=True)[1]
        self._log_prior = _compute_log_prior(average_by_group(self._component, 1.0 * is_pocket, weight) > 0.5)

    def predict_scores(self, labels: TrainingLabels, highway_class: IntArray) -> FloatArray:
        """Return each pass's log odds under uniform priors, using the labels of the other folds only.

        `labels` and `highway_class` have a row for each section.
        """
        section, component, level, weight = self._average_ways(labels)
        is_compatible, component_count = labels.is_compatible[section], len(self._log_prior)
        unlabelled, labelled = _compute_log_likelihoods(level, weight, highway_class[section], is_compatible)
        weight = np.minimum(weight, 1)
        # The distribution of levels is only roughly a Gaussian mixture, so its total weight is limited.
        max_ways = PARAMETERS.unlabelled_level_ways
        unlabelled *= (weight * max_ways / (sum_by_group(component, weight) + max_ways)[component])[:, None]
        base = self._log_prior + sum_by_group(component, unlabelled, component_count)
        label_term = labelled * weight[:, None] - unlabelled

        scores = np.empty((len(self._level), len(SURFACES)))
        for fold in range(FOLD_COUNT):
            is_training = is_compatible.any(axis=1) & (labels.fold[section] != fold)
            evidence = sum_by_group(component[is_training], label_term[is_training], component_count)
            posterior = sum(np.hsplit(compute_softmax(base + evidence), len(_SURFACE_PRIORS)), np.zeros(1))
            means = posterior @ _CLASS_MEANS
            # The uncertainty of the class means weakens the evidence of a setup with few ways.
            variance = (posterior @ _CLASS_MEANS**2 - means**2).mean(axis=1, keepdims=True)
            variance += PARAMETERS.way_level_sd**2 + PARAMETERS.pass_level_sd**2
            surface = np.where(is_training, labels.surface[section], -1)
            means += _estimate_class_shifts(level - means[component, surface], surface, weight)

            rows = np.flatnonzero(labels.fold[self._section] == fold)
            residual = self._level[rows, None] - means[self._component[rows]]
            scores[rows] = -(residual**2) / (2 * variance[self._component[rows]])
        return scores - scores.max(axis=1, keepdims=True)

    def _average_ways(self, labels: TrainingLabels) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
        """Return the first section, component, mean level and weight of each label group in a component."""
        component_count = len(self._log_prior)
        keys, key_index = np.unique(
            labels.group[self._section] * component_count + self._component, return_inverse=True
        )
        group, component = np.divmod(keys, component_count)
        level, weight = (
            average_by_group(key_index, self._level, self._weight),
            sum_by_group(key_index, self._weight),
        )
        # On a large network, the groups with the highest weights in each component suffice.
        order = np.lexsort((-weight, component))
        rank = np.arange(len(order)) - np.searchsorted(component[order], component[order])
        rows = order[np.argsort(rank, kind="stable")[: max(MAX_TRAINING_ROWS, component_count)]]
        return labels.group_starts[group[rows]], component[rows], level[rows], weight[rows]


def _compute_log_prior(is_pocket: BoolArray) -> FloatArray:
    """Return the unnormalized log prior of each hypothesis (column) for each element of `is_pocket`."""
    median_scale = np.where(is_pocket, PARAMETERS.pocket_scale_median, PARAMETERS.mount_scale_median)
    scale_z = np.log(_SCALES / median_scale[:, None]) / PARAMETERS.contrast_scale_log_sd
    log_density, probability = -(_LEVEL_Z**2 + scale_z**2) / 2, PARAMETERS.sett_region_probability
    return np.hstack([log_density + np.log(1 - probability), log_density + np.log(probability)])


def _compute_log_likelihoods(
    level: FloatArray, weight: FloatArray, highway_class: IntArray, is_compatible: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log likelihood of each way (row) under each hypothesis, without and with its label.

    A term that is constant within a row is omitted.
    """
    variance = PARAMETERS.way_level_sd**2 + PARAMETERS.pass_level_sd**2 / weight
    squared_residual = (level.astype(np.float32)[:, None, None] - _CLASS_MEANS.astype(np.float32)) ** 2
    density = np.exp(squared_residual / (-2 * variance).astype(np.float32)[:, None, None]) + _OUTLIER_DENSITY
    priors = np.stack([prior[highway_class] for prior in _SURFACE_PRIORS], axis=1)
    unlabelled, labelled = (
        np.log(surface_weight.astype(np.float32) @ density.mT, dtype=np.float64).reshape(len(level), -1)
        for surface_weight in (priors, priors * compute_label_likelihood(is_compatible)[:, None])
    )
    return unlabelled, labelled


def _estimate_class_shifts(residual: FloatArray, surface: IntArray, weight: FloatArray) -> FloatArray:
    """Estimate each surface's mean `residual`, shrunk towards 0. A `surface` of -1 is unlabelled."""
    # A larger residual indicates a wrong label.
    is_used = (surface >= 0) & (np.abs(residual) < 2.5 * PARAMETERS.way_level_sd)
    total = sum_by_group(surface[is_used], (weight * residual)[is_used], len(SURFACES))
    return total / (
        sum_by_group(surface[is_used], weight[is_used], len(SURFACES)) + PARAMETERS.contrast_prior_ways
    )
