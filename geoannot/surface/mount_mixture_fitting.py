"""Fit the bicycle classifier: effects of setup, mount type and surface, by weighted ridge regression."""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import Columns, FloatArray, IntArray
from geoannot.core.grouping import average_by_group
from geoannot.core.osm_tags import SURFACES
from geoannot.features.level_and_slope import SLOPE
from geoannot.surface.base import TrainingSet
from geoannot.surface.setup_statistics import compute_surface_statistics

CLASS_PRIOR = np.array([0.33, 0.19, 0.26, 0.16, 0.01, 0.05])
"""The prior probability of each of `SURFACES`."""

# A setup with a lower mean slope is carried on the body, which damps high frequencies.
_MAX_BODY_SLOPE = -0.3


class _MountType(NamedTuple):
    """The prior of a group of setups.

    Attributes
    ----------
    weight
        Proportional to the prior probability that a new setup belongs to the group.
    min_offset_sigmas
        Lower bounds on the standard deviations of the level and the slope between setups, which a few
        training setups would underestimate.
    ridge
        The weight, in riders, with which the group's surface contrasts shrink to those of all groups.
    asphalt_factor
        The factor on the prior proportion of asphalt.
    error_floor
        The probability that a prediction is uninformative if the evidence is conclusive. On a body, rough
        unpaved surfaces and sett have the same slope, and their levels depend on the unknown damping.
    """

    weight: float
    min_offset_sigmas: tuple[float, float]
    ridge: float
    asphalt_factor: float
    error_floor: float


# Recorded on the body and on the bicycle, then simulated likewise. Simulated setups have their own groups,
# because they are more varied than the recorded ones, and their surfaces have other slopes. They
# therefore also explain unfamiliar real setups, whose rides are presumed to be on asphalt more often.
_MOUNT_TYPES = (
    _MountType(weight=0.4, min_offset_sigmas=(0.5, 0.12), ridge=0.5, asphalt_factor=1.0, error_floor=0.35),
    _MountType(weight=1.0, min_offset_sigmas=(0.25, 0.15), ridge=0.5, asphalt_factor=1.0, error_floor=0.0),
    _MountType(weight=0.1, min_offset_sigmas=(0.5, 0.12), ridge=0.01, asphalt_factor=1.6, error_floor=0.35),
    _MountType(weight=0.4, min_offset_sigmas=(0.25, 0.15), ridge=0.01, asphalt_factor=1.6, error_floor=0.0),
)
# The Dirichlet concentration of a ride's surface proportions. A low value favours one or two surfaces.
_TOTAL_CONCENTRATION = 0.8
# The factor on the concentration of a surface that no setup of a mount type has recorded.
_UNRECORDED_SURFACE_FACTOR = 0.3
# The ridge of a setup's offset, relative to its weight. The other two only make the solution unique.
_OFFSET_RIDGE, _MOUNT_RIDGE, _SURFACE_RIDGE = 0.05, 1e-3, 1e-6
# The variance between the setups of a mount type whose sample rates do not resolve the slope.
_UNKNOWN_OFFSET_VARIANCE = 0.25


def fit_mount_mixture(training_set: TrainingSet) -> Columns:
    """Fit the arrays of a `MountMixtureClassifier` to the recorded and the simulated riders.

    Each recorded rider is one setup. All simulated riders together have the weight of one recorded rider.

    Returns
    -------
    Columns
        A row for each mount type that has a setup. ``means`` holds the features of each of `SURFACES`,
        ``offset_variances`` their variances between setups, and ``covariances`` their covariance between the
        windows of one setup on one surface. ``concentrations`` is the Dirichlet prior of the surface
        proportions. ``mount_weights`` and ``error_floors`` are those of `_MountType`.
    """
    recorded = compute_surface_statistics(training_set.recordings)
    simulated = compute_surface_statistics(training_set.simulate_recordings())
    setups = [*recorded, *simulated]
    setup = np.repeat(np.arange(len(setups)), [len(cells) for cells in setups])
    surface, reliability, means, covariances = map(np.array, zip(*[*cells for cells in setups], strict=True))
    is_simulated = np.arange(len(setups)) >= len(recorded)
    setup_weights = np.where(is_simulated, 1 / len(simulated), 1)
    is_on_body = average_by_group(setup, means[:, SLOPE], reliability) < _MAX_BODY_SLOPE
    mount = 2 * is_simulated + ~is_on_body
    weights = reliability * setup_weights[setup]

    effects = [_fit_effects(column, weights, setup, surface, mount, setup_weights) for column in means.T]
    class_means, offset_variances, residual_variances = (
        np.stack(part, axis=-1) for part in zip(*effects, strict=True)
    )
    covariance_weights = weights * np.isfinite(means).all(axis=1)
    origin_covariances = np.array(
        [
            # If no recorded rider has a slope, the simulated riders determine both covariances.
            np.average(np.nan_to_num(covariances), axis=0, weights=covariance_weights * (mask + 1e-6))
            for mask in (~is_simulated[setup], is_simulated[setup])
        ]
    )
    mount_weights, min_sigmas, _, asphalt_factors, error_floors = map(
        np.array, zip(*_MOUNT_TYPES, strict=True)
    )
    concentrations = np.full((len(_MOUNT_TYPES), len(SURFACES)), _UNRECORDED_SURFACE_FACTOR)
    concentrations[mount[setup], surface] = 1
    concentrations[:, SURFACES.index("asphalt")] = asphalt_factors
    has_setup = np.unique(mount)
    return {
        "covariances": origin_covariances[has_setup // 2] + np.diag(residual_variances),
        "means": class_means[has_setup],
        "offset_variances": np.maximum(offset_variances, min_sigmas**2)[has_setup],
        "concentrations": _TOTAL_CONCENTRATION * CLASS_PRIOR * concentrations[has_setup],
        "error_floors": error_floors[has_setup],
        "mount_weights": mount_weights[has_setup],
    }


def _fit_effects(
    values: FloatArray,
    weights: FloatArray,
    setup: IntArray,
    surface: IntArray,
    setup_mount: IntArray,
    setup_weights: FloatArray,
) -> tuple[FloatArray, FloatArray, float]:
    """Fit one feature, whose `values` are the means of each `setup` on each `surface`, or NaN.

    Returns
    -------
    class_means, offset_variances, residual_variance
        The mean of each mount type on each surface, the variance between the setups of each mount type, and
        the variance that the effects do not explain.
    """
    mount_count, surface_count, mount = len(_MOUNT_TYPES), len(SURFACES), setup_mount[setup]
    weights, values = weights * np.isfinite(values), np.nan_to_num(values)
    factors = (
        (setup, _OFFSET_RIDGE * setup_weights),
        (mount, np.full(mount_count, _MOUNT_RIDGE)),
        (surface, np.full(surface_count, _SURFACE_RIDGE)),
        (mount * surface_count + surface, np.repeat([m.ridge for m in _MOUNT_TYPES], surface_count)),
    )
    design = np.hstack([np.eye(len(ridge))[index] for index, ridge in factors])
    penalty = np.diag(np.concatenate([ridge for _, ridge in factors]))
    coefficients = np.linalg.solve(design.T * weights @ design + penalty, design.T * weights @ values)
    offsets, mount_effects, surface_effects, interactions = np.split(
        coefficients, np.cumsum([len(ridge) for _, ridge in factors[:-1]])
    )
    return (
        mount_effects[:, None] + surface_effects + interactions.reshape(mount_count, surface_count),
        average_by_group(mount, offsets[setup] ** 2, weights, mount_count, empty=_UNKNOWN_OFFSET_VARIANCE),
        float(np.average((values - design @ coefficients) ** 2, weights=weights)),
    )
