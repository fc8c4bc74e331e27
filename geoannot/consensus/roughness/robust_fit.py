"""Estimate section values and ride offsets robustly, by iteratively reweighted least squares (IRLS)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoannot.consensus.pass_index import PassIndex
from geoannot.consensus.roughness.residuals import (
    VarianceRatios,
    compute_squared_residuals,
    estimate_variance_ratios,
)
from geoannot.consensus.roughness.ride_offsets import RideOffsetSolver, compute_robust_weight
from geoannot.consensus.roughness.sides import PRIOR_DIRECTION_SD, Sides
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.roughness.regressor import PassEstimates

_SOLVER_ITERATIONS = (15, 15, 15, 15, 100)
"""The iteration limit of each solve. Weights are updated between solves; only the last must converge."""
_OUTLIER_SDS = 3.0
"""A measurement this many standard deviations from its section's median has weight 0.5."""
_OUTLIER_VARIANCE_RATIO = 3.0
"""A ride whose variance ratio is this multiple of the median rider's has weight 0.5."""
_MIN_RIDE_WEIGHT = 0.1
"""A ride with this weight or less is rejected, even on sections that no other ride measured."""
_SAFE_OUTLIER_FRACTION = 0.34
"""Up to this fraction of a section's votes, just over one in three, can be outliers without ambiguity."""
_AMBIGUITY_RAMP_WIDTH = 0.1
"""Over this further fraction, the variance between the votes is phased into the section's variance."""
_PLAUSIBLE_LOG_RANGE = 1.1
"""The prior of a component's mean is flat within a factor of 3 of the prior median. Shrinkage there would
make a street's value depend on which other streets were ridden."""
_REGION_SD, _STREET_SD = 0.5, 0.5
"""The standard deviation of the log value between regions beyond that range, and between their streets."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustFit:
    """The result of `fit_robust_model`, in log units.

    Attributes
    ----------
    value
        For each section, the mean of its two sides; NaN where only rejected rides measured it.
    side_value, side_rider_count
        Shape (sections, 2), forward and then backward: the value from that direction's passes alone, which
        is NaN without any, and the number of riders whose passes it uses.
    noise_variance, systematic_variance, setup_variance
        For each section, the posterior counterparts of the variances of `PassEstimates`.
    repeat_variance, ride_variance
        For each section, the parts of `noise_variance` and of `setup_variance` that change when the same
        riders ride again.
    imbalance_variance
        For each section, the variance from measuring one side less well than the other, or not at all.
    direction_variance
        The variance of the true difference between the two sides of a section.
    component
        For each section, the connected component of the riders who measured it.
    component_variance
        For each component, the part of `setup_variance` that is common to all its sections.
    pass_offset, pass_weight
        For each pass, the offset subtracted from its measurement, and its fraction of its section's weight.
    is_rejected
        For each pass, whether its ride contradicts the others so often that none of its passes is used.
    """

    value: FloatArray
    side_value: FloatArray
    side_rider_count: FloatArray
    noise_variance: FloatArray
    systematic_variance: FloatArray
    setup_variance: FloatArray
    repeat_variance: FloatArray
    ride_variance: FloatArray
    imbalance_variance: FloatArray
    direction_variance: float
    component: IntArray
    component_variance: FloatArray
    pass_offset: FloatArray
    pass_weight: FloatArray
    is_rejected: BoolArray


class _Weights(NamedTuple):
    """The state of the last IRLS iteration.

    Attributes
    ----------
    precision, robust, vote
        For each pass: its inverse variance after all reweighting, its robust weight alone, and its weight in
        the medians.
    ride
        For each ride, its robust weight.
    """

    precision: FloatArray
    robust: FloatArray
    vote: FloatArray
    ride: FloatArray
    ratios: VarianceRatios
    direction_variance: float


def fit_robust_model(index: PassIndex, estimates: PassEstimates, *, prior_median: float) -> RobustFit:
    """Estimate ride offsets and section values by iteratively reweighted least squares.

    The offsets use every pass, because a rider's repeated passes link their rides. Each rider counts once in
    the medians that detect outliers, and once in the mean of each side.

    Parameters
    ----------
    index
        The passes to use.
    estimates
        The measurement and its variances, for each row of the indexed `Passes`.
    prior_median
        The median of the quantity over all streets, not in log units. A component with an implausible mean
        shrinks towards it, in proportion to the variance of its common offset.
    """
    value = estimates.log_value[index.rows]
    noise_variance = estimates.noise_variance[index.rows] / index.weight
    prior_variance = average_by_group(index.ride, estimates.setup_variance[index.rows], index.weight)
    solver = RideOffsetSolver(index, prior_variance)
    weights = _reweight_passes(index, solver, value, noise_variance)
    offset, repeat_fraction = index.broadcast_rides(solver.offset), weights.ratios.repeat_fraction
    value = value - offset

    # A rejected ride has no weight, except on sections that are not published because it alone measured them.
    is_rejected = (weights.ride <= _MIN_RIDE_WEIGHT)[index.ride]
    is_accepted = ~np.logical_and.reduceat(is_rejected, index.section_offsets[:-1])
    precision = np.where(is_rejected & is_accepted[index.section], 0, weights.precision)
    sides, pass_weight = _average_sides(index, value, precision, repeat_fraction)
    side_weight = sides.compute_weights(weights.direction_variance)
    pass_weight *= index.broadcast_sides(side_weight)
    section_value = (side_weight * sides.mean).sum(axis=1)
    side_rider_count = index.sum_by_side(
        index.is_first_of_side_vote & (index.sum_by_side_vote(precision) > 0)
    )

    noise_sd = pass_weight * np.sqrt(noise_variance * index.broadcast_rides(weights.ratios.by_ride))
    repeat_variance = repeat_fraction * index.sum_by_section(noise_sd**2)
    persistent_variance = (1 - repeat_fraction) * index.sum_by_section(
        noise_sd * index.sum_by_side_vote(noise_sd)
    )
    rider_variance, ride_variance = (
        index.sum_by_section(pass_weight * index.broadcast_rides(np.sqrt(variance))) ** 2
        for variance in solver.estimate_variances(weights.precision)
    )
    setup_variance = rider_variance + ride_variance

    # The minimum setup variance in a component is the variance of the component's common offset.
    component = np.unique(solver.component[index.ride[index.section_offsets[:-1]]], return_inverse=True)[1]
    component_variance = np.full(component.max() + 1, np.inf)
    np.minimum.at(component_variance, component, setup_variance)
    excess = section_value - np.log(prior_median)
    shrinkage = _compute_shrinkage(excess, is_accepted, component, component_variance)[component]
    has_side_value = (side_rider_count > 0) & is_accepted[:, None]
    return RobustFit(
        value=np.where(is_accepted, section_value - shrinkage, np.nan),
        side_value=np.where(has_side_value, sides.mean - shrinkage[:, None], np.nan),
        side_rider_count=side_rider_count * has_side_value,
        noise_variance=repeat_variance + persistent_variance,
        systematic_variance=index.sum_by_section(pass_weight * estimates.systematic_variance[index.rows])
        + _compute_ambiguity_variance(index, value - index.broadcast_sections(section_value), weights),
        setup_variance=setup_variance,
        repeat_variance=repeat_variance,
        ride_variance=ride_variance,
        imbalance_variance=(side_weight[:, 0] - 0.5) ** 2 * weights.direction_variance,
        direction_variance=weights.direction_variance,
        component=component,
        component_variance=component_variance,
        pass_offset=offset + index.broadcast_sections(shrinkage),
        pass_weight=pass_weight * is_accepted[index.section],
        is_rejected=is_rejected,
    )


def _reweight_passes(
    index: PassIndex, solver: RideOffsetSolver, value: FloatArray, noise_variance: FloatArray
) -> _Weights:
    """Alternate between solving for ``solver.offset`` and updating the weights and variances."""
    ride_weight: FloatArray = np.ones(len(solver.offset))
    precision, median_ratio, repeat_fraction = 1 / noise_variance, 1.0, 0.0
    solver.update_offsets(
        value,
        precision,
        ride_weight,
        direction_variance=PRIOR_DIRECTION_SD**2,
        max_iterations=_SOLVER_ITERATIONS[0],
    )
    for max_iterations in _SOLVER_ITERATIONS[1:]:
        corrected = value - index.broadcast_rides(solver.offset)
        # This precedes the outlier test, which would otherwise reject a real difference between the sides.
        sides, _ = _average_sides(index, corrected, precision, repeat_fraction)
        direction_variance = sides.estimate_direction_variance()
        vote_weight = index.normalize_per_vote(index.weight * index.broadcast_rides(ride_weight))
        squared_residual = compute_squared_residuals(
            index, corrected, noise_variance, vote_weight, direction_variance
        )
        ratios = estimate_variance_ratios(
            index, corrected, noise_variance, squared_residual, previous_median=median_ratio
        )
        median_ratio, repeat_fraction = ratios.median, ratios.repeat_fraction
        ride_weight = compute_robust_weight(ratios.by_ride / (_OUTLIER_VARIANCE_RATIO * ratios.median))
        robust_weight = compute_robust_weight(squared_residual / (_OUTLIER_SDS**2 * ratios.median))
        precision = robust_weight * index.broadcast_rides(ride_weight / ratios.by_ride) / noise_variance
        solver.update_offsets(
            value,
            precision,
            ride_weight,
            direction_variance=direction_variance,
            max_iterations=max_iterations,
        )
    return _Weights(precision, robust_weight, vote_weight, ride_weight, ratios, direction_variance)


def _average_sides(
    index: PassIndex, value: FloatArray, precision: FloatArray, repeat_fraction: float
) -> tuple[Sides, FloatArray]:
    """Average `value` on each side, counting each rider once. Also return each pass's weight in that."""
    weight = index.normalize_per_side_vote(precision)
    side_total = index.sum_by_side(weight)
    weight /= index.broadcast_sides(np.where(side_total > 0, side_total, 1))
    noise_sd = weight / np.sqrt(np.where(precision > 0, precision, 1))
    variance = index.sum_by_side(
        noise_sd * (repeat_fraction * noise_sd + (1 - repeat_fraction) * index.sum_by_side_vote(noise_sd))
    )
    sides = Sides(mean=index.sum_by_side(weight * value), variance=np.where(side_total > 0, variance, np.inf))
    return sides, weight


def _compute_ambiguity_variance(index: PassIndex, residual: FloatArray, weights: _Weights) -> FloatArray:
    """Compute the variance of `residual` on sections where half the votes are outliers, and 0 elsewhere.

    Either half may be correct there, so the interval must cover both.
    """
    total_weight = index.sum_by_section(weights.vote)
    outlier_fraction = 1 - index.sum_by_section(weights.vote * weights.robust) / total_weight
    ambiguity = np.clip((outlier_fraction - _SAFE_OUTLIER_FRACTION) / _AMBIGUITY_RAMP_WIDTH, 0, 1)
    return ambiguity * index.sum_by_section(weights.vote * residual**2) / total_weight


def _compute_shrinkage(
    excess: FloatArray, is_accepted: BoolArray, component: IntArray, component_variance: FloatArray
) -> FloatArray:
    """Estimate each component's common offset from its sections' `excess` over the prior median."""
    section_count = np.bincount(component, is_accepted) + 1e-9
    mean_excess = sum_by_group(component, is_accepted * excess) / section_count
    mean_excess -= mean_excess.clip(-_PLAUSIBLE_LOG_RANGE, _PLAUSIBLE_LOG_RANGE)
    total_variance = component_variance + _REGION_SD**2 + _STREET_SD**2 / section_count
    return mean_excess * component_variance / total_variance
