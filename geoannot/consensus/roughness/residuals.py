"""Compare each pass with the other passes of its section, to find outliers and the actual noise level."""

from typing import NamedTuple

import numpy as np

from geoannot.consensus.pass_index import PassIndex
from geoannot.core.arrays import FloatArray

_PRIOR_PASS_COUNT = 6.0
"""The pseudo-count of well-fitting passes that shrinks each variance ratio."""
_MIN_RIDERS_FOR_OUTLIER_TEST = 3
"""With fewer riders, the outlier cannot be identified."""
_MAX_SQUARED_RESIDUAL = 25
"""Standardized residuals are winsorized at 5 standard deviations, so one pass cannot reject a ride."""
_MIN_VARIANCE_RATIO = 0.7
"""Residuals from a median that includes the pass understate its noise, so the ratio has a lower bound."""
_PRIOR_REPEAT_RATIO = 0.1
"""The variance between one rider's passes on a side, over the expected noise variance, on real rides."""
_MAX_REPEAT_FRACTION = 0.8
"""The rest of the noise variance is common to a rider's passes on a side: their line and their vehicle."""


class VarianceRatios(NamedTuple):
    """Observed over expected noise variances.

    Attributes
    ----------
    by_ride, median
        The ratio of each ride, and the median over riders.
    repeat_fraction
        The fraction of the noise variance that is independent between one rider's passes on a side.
    """

    by_ride: FloatArray
    median: float
    repeat_fraction: float


def compute_squared_residuals(
    index: PassIndex,
    value: FloatArray,
    noise_variance: FloatArray,
    vote_weight: FloatArray,
    direction_variance: float,
) -> FloatArray:
    """Compute the squared standardized residual of each pass's `value` from a median by `vote_weight`.

    The median is that of the pass's side if the side has enough riders. Otherwise it is that of the section,
    with `direction_variance` added in proportion to the votes from the opposite side. Two riders who agree on
    a side are no outliers either.
    """
    side_weight = index.sum_by_side(vote_weight)
    opposite_weight = index.broadcast_sides(side_weight[:, ::-1])
    others_weight = (index.broadcast_sides(side_weight) - index.sum_by_side_vote(vote_weight)).clip(0)
    opposite_fraction = opposite_weight / (opposite_weight + others_weight + np.float32(1e-12))
    section_residual = value - index.broadcast_sections(index.compute_section_medians(value, vote_weight))
    from_section = section_residual**2 / (noise_variance + direction_variance * opposite_fraction**2)

    from_side = (value - index.broadcast_sides(index.compute_side_medians(value, vote_weight))) ** 2
    from_side /= noise_variance
    rider_count = index.broadcast_sides(index.sum_by_side(index.is_first_of_side_vote))
    # The residual from the midpoint of two riders has half the noise variance.
    from_section = np.where(rider_count == 2, np.minimum(from_section, 2 * from_side), from_section)
    return np.where(rider_count >= _MIN_RIDERS_FOR_OUTLIER_TEST, from_side, from_section)


def estimate_variance_ratios(
    index: PassIndex,
    value: FloatArray,
    noise_variance: FloatArray,
    squared_residual: FloatArray,
    *,
    previous_median: float,
) -> VarianceRatios:
    """Average the standardized `squared_residual` of the passes, for each ride and for the median rider.

    Real riders may all be noisier than `noise_variance`. Comparing each ride with the median then widens the
    intervals and rejects no ride. Repeated passes show that in `value` even where there is only one rider.
    The winsorization limit grows with `previous_median`, the median ratio of the previous iteration.
    """
    limit = _MAX_SQUARED_RESIDUAL * max(previous_median, 1)
    weight = index.weight * (index.rider_counts >= _MIN_RIDERS_FOR_OUTLIER_TEST)[index.section]
    ride_sum = index.sum_by_ride(weight * np.minimum(squared_residual, limit))
    ride_pass_count = index.sum_by_ride(weight)
    repeat_ratio = _estimate_repeat_ratio(index, value, noise_variance, limit)
    median = max(
        _compute_median_ratio(index, ride_sum, ride_pass_count, prior_ratio=1.0),
        repeat_ratio / _MAX_REPEAT_FRACTION,
        _MIN_VARIANCE_RATIO,
    )
    by_ride = (ride_sum + median * _PRIOR_PASS_COUNT) / (ride_pass_count + _PRIOR_PASS_COUNT)
    return VarianceRatios(np.maximum(by_ride, _MIN_VARIANCE_RATIO), median, repeat_ratio / median)


def _estimate_repeat_ratio(
    index: PassIndex, value: FloatArray, noise_variance: FloatArray, limit: float
) -> float:
    """Estimate the variance of `value` between one rider's passes on a side, relative to `noise_variance`."""
    leverage = 1 / (noise_variance * index.sum_by_side_vote(1 / noise_variance))
    squared_residual = (value - index.sum_by_side_vote(leverage * value)) ** 2 / noise_variance
    degrees_of_freedom = np.where(leverage < 0.999, 1 - leverage, 0)
    squared_residual = np.minimum(squared_residual, limit * degrees_of_freedom)
    ride_sum, ride_count = index.sum_by_ride(squared_residual), index.sum_by_ride(degrees_of_freedom)
    return _compute_median_ratio(index, ride_sum, ride_count, prior_ratio=_PRIOR_REPEAT_RATIO)


def _compute_median_ratio(
    index: PassIndex, ride_sum: FloatArray, ride_count: FloatArray, *, prior_ratio: float
) -> float:
    """Compute the median over riders of `ride_sum` over `ride_count`, each shrunk towards `prior_ratio`."""
    count = index.sum_by_rider_mode(ride_count)
    ratio = (index.sum_by_rider_mode(ride_sum) + prior_ratio * _PRIOR_PASS_COUNT) / (
        count + _PRIOR_PASS_COUNT
    )
    return float(np.median(ratio[count > 0])) if count.any() else prior_ratio
