"""Estimate each ride's multiplicative bias from the sections that rides have in common.

This is a linear mixed model in log units: a measurement is the section's value (a fixed effect), plus the
effect of its direction on that section, plus the rider's offset, plus the ride's deviation from that offset
(random effects), plus noise. Common sections identify only differences between offsets. The scale is fixed by
the zero-mean prior on the riders' offsets, in which each rider counts once. "Rider" in this module means a
(rider, mode) pair.
"""

from functools import cached_property

import numpy as np
lazy from scipy import sparse

from geoannot.consensus.offset_model import solve_ride_offsets
from geoannot.consensus.pass_index import PassIndex
from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import sum_by_group

_PRIOR_RIDE_SD = 0.05
"""The standard deviation between one rider's rides, from tyre pressure, load and the mount, on real rides.
The differences between each rider's overlapping rides rescale it."""
_PRIOR_RIDE_COUNT = 2.0
"""The weight of `_PRIOR_RIDE_SD`, in degrees of freedom."""
_MAX_RIDE_VARIANCE_FRACTION = 0.3
"""At most this fraction of the setup variance is between one rider's rides a priori."""
_OUTLIER_OFFSET_SDS = 2.5
"""A larger offset is probably a fault or another vehicle, and loses its influence on the scale."""
_MAX_OUTLIER_RATIO = 100
"""Bounds the robust weight below at about 1e-6, so that no group of passes has zero weight."""


def compute_robust_weight(outlier_ratio: FloatArray) -> FloatArray:
    """Compute the weight of a redescending M-estimator.

    `outlier_ratio` is a squared residual divided by its outlier threshold. The weight is near 1 for a ratio
    below 1, is 0.5 at 1, and decays with the cube of the ratio.
    """
    return 1 / (1 + np.minimum(outlier_ratio, _MAX_OUTLIER_RATIO) ** 3)


class RideOffsetSolver:
    """An iterative solver whose `offset`, one for each ride, is refined by each call of `update_offsets`.

    Parameters
    ----------
    index
        The passes.
    prior_variance
        The prior variance of each ride's offset.
    """

    def __init__(self, index: PassIndex, prior_variance: FloatArray) -> None:
        self.offset: FloatArray = np.zeros(len(prior_variance))
        self._index = index
        self._measured_fraction: FloatArray = np.zeros(len(prior_variance))
        self._ride_variance_ratio = 1.0
        self._ride_prior_variance = np.minimum(
            _PRIOR_RIDE_SD**2, _MAX_RIDE_VARIANCE_FRACTION * prior_variance
        )
        self._rider_prior_variance: FloatArray = index.sum_by_rider_mode(
            prior_variance - self._ride_prior_variance
        ) / np.bincount(index.rider_mode_index)
        self._ride_variance: FloatArray = self._ride_prior_variance
        self._rider_variance: FloatArray = self._rider_prior_variance

    @cached_property
    def component(self) -> IntArray:
        """For each ride, its connected component in the graph that links riders with a common section."""
        index = self._index
        rider = index.rider_mode_index.astype(np.int32)[index.ride]
        first_rider = rider[index.section_offsets[:-1]][index.section]
        shape = (rider.max() + 1,) * 2
        adjacency = sparse.coo_array((np.ones(len(rider), bool), (rider, first_rider)), shape=shape)
        return sparse.csgraph.connected_components(adjacency, directed=False)[1][index.rider_mode_index]

    def update_offsets(
        self,
        value: FloatArray,
        weight: FloatArray,
        ride_weight: FloatArray,
        *,
        direction_variance: float,
        max_iterations: int,
    ) -> None:
        """Update the prior variances, and solve for `offset` starting from its current value.

        Parameters
        ----------
        value, weight
            For each pass, the measurement and its precision.
        ride_weight
            For each ride, a robust weight that divides its prior variance.
        direction_variance
            The variance of the difference between the two sides of a section.
        max_iterations
            The iteration limit of `solve_ride_offsets`.
        """
        index, rider = self._index, self._index.rider_mode_index
        rider_offset = self._estimate_rider_offsets(self.offset)
        self._rider_variance = _inflate_variance(self._rider_prior_variance, rider_offset)
        ride_deviation = self.offset - rider_offset[rider]
        self._ride_variance_ratio = self._estimate_ride_variance_ratio(ride_deviation)
        ride_variance = self._ride_variance_ratio * self._ride_prior_variance
        self._ride_variance = _inflate_variance(ride_variance, ride_deviation) / ride_weight

        ride_total, section_total = index.sum_by_ride(weight), index.sum_by_section(weight)
        diagonal = index.sum_by_ride(weight * (1 - weight / index.broadcast_sections(section_total)).clip(0))
        self._measured_fraction = ride_weight * diagonal / (diagonal + 1 / self._ride_variance)
        diagonal += 1 / self._ride_variance
        overlap, row_precision, row_mean = _build_overlap(index, weight, value, direction_variance)
        right_hand_side = index.sum_by_ride(weight * value) - overlap.T @ row_mean

        def apply_ride_precision(offset: FloatArray) -> FloatArray:
            return (ride_total * offset[:, 0] + self._apply_prior_precision(offset[:, 0]))[:, None]

        self.offset = solve_ride_offsets(
            overlap,
            right_hand_side[:, None],
            section_precision=row_precision,
            apply_ride_precision=apply_ride_precision,
            diagonal=diagonal,
            initial=self.offset[:, None],
            max_iterations=max_iterations,
        )[:, 0]
        # The common offset of a component converges slowest, and has a closed form.
        precision = sum_by_group(self.component, self._apply_prior_precision(np.ones(len(rider))))
        gradient = sum_by_group(self.component, self._apply_prior_precision(self.offset))
        self.offset -= (gradient / precision)[self.component]

    def estimate_variances(self, weight: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Approximate the posterior variance of each ride's rider offset, and of its deviation from that.

        `weight` is the precision of each pass. A ride that overlaps no other keeps its prior variances.
        """
        index, rider = self._index, self._index.rider_mode_index
        normalized = index.normalize_per_vote(weight)
        vote_weight = sum_by_group(index.vote_index, normalized).astype(np.float32)[index.vote_index]
        others_weight = (index.broadcast_sections(index.sum_by_section(normalized)) - vote_weight).clip(0)
        ride_overlap = index.sum_by_ride(_add_in_series(weight, others_weight))
        rider_overlap = index.sum_by_rider_mode(index.sum_by_ride(_add_in_series(normalized, others_weight)))

        # The other riders' scale has the sum of their prior precisions, and reaches this rider through the
        # overlap. The scale of a rider's other rides reaches each ride in the same way.
        prior_precision = self._apply_prior_precision(np.ones(len(rider)))
        component_precision = sum_by_group(self.component, prior_precision)[self.component]
        others_precision = (component_precision - index.sum_by_rider_mode(prior_precision)[rider]).clip(0)
        rider_precision = 1 / self._rider_variance[rider] + _add_in_series(
            others_precision, rider_overlap[rider]
        )
        repeat_weight = (index.sum_by_side_vote(weight) - weight).clip(0)
        repeat_overlap = index.sum_by_ride(_add_in_series(weight, repeat_weight))
        ride_precision = 1 / self._ride_variance
        sibling_precision = (index.sum_by_rider_mode(ride_precision)[rider] - ride_precision).clip(0)
        ride_precision += ride_overlap + _add_in_series(sibling_precision, repeat_overlap)
        return 1 / rider_precision, 1 / ride_precision

    def _estimate_ride_variance_ratio(self, deviation: FloatArray) -> float:
        """Estimate the variance between a rider's rides over its prior, from each ride's `deviation`.

        This is MacKay's fixed point. A ride has degrees of freedom as far as overlap, and not the prior,
        determined its offset, less those of its rider's mean.
        """
        index, fraction = self._index, self._measured_fraction
        rider_total = index.sum_by_rider_mode(fraction)[index.rider_mode_index] + 1e-12
        rider_mean = index.sum_by_rider_mode(deviation)[index.rider_mode_index] / rider_total
        degrees_of_freedom = fraction * (1 - fraction / rider_total)
        squared_deviation = (deviation - fraction * rider_mean) ** 2 / self._ride_prior_variance
        limit = _OUTLIER_OFFSET_SDS**2 * self._ride_variance_ratio * degrees_of_freedom
        total = np.minimum(squared_deviation, limit).sum()
        return float((total + _PRIOR_RIDE_COUNT) / (degrees_of_freedom.sum() + _PRIOR_RIDE_COUNT))

    def _estimate_rider_offsets(self, offset: FloatArray) -> FloatArray:
        """Compute each rider's posterior mean offset, given the `offset` of each ride."""
        precision = 1 / self._rider_variance + self._index.sum_by_rider_mode(1 / self._ride_variance)
        return self._index.sum_by_rider_mode(offset / self._ride_variance) / precision

    def _apply_prior_precision(self, offset: FloatArray) -> FloatArray:
        """Multiply `offset` by the precision matrix of the prior."""
        rider_offset = self._estimate_rider_offsets(offset)[self._index.rider_mode_index]
        return (offset - rider_offset) / self._ride_variance


def _build_overlap(
    index: PassIndex, weight: FloatArray, value: FloatArray, direction_variance: float
) -> tuple[sparse.csr_array, FloatArray, FloatArray]:
    """Factor the 2 by 2 normal matrix of each section's sides (LDL) into two independent rows.

    Returns
    -------
    overlap
        Shape (2 * sections, rides): the forward passes of each section, and then all its passes, with the
        forward weights reduced by `direction_variance`.
    precision, mean
        For each row, its pivot, and its weighted sum of `value` over that pivot.
    """
    forward_weight = weight * ~index.is_backward
    forward_total = index.sum_by_section(forward_weight)
    reduction = index.broadcast_sections(1 / (1 + direction_variance * forward_total))
    reduced_weight = np.where(index.is_backward, weight, weight * reduction)
    precision = np.concatenate([forward_total + 1 / direction_variance, index.sum_by_section(reduced_weight)])
    blocks = forward_weight, reduced_weight
    total = np.concatenate([index.sum_by_section(block * value) for block in blocks])
    offsets = np.concatenate([index.section_offsets[:-1], index.section_offsets + len(weight)])
    overlap = sparse.csr_array((np.concatenate(blocks, dtype=np.float64), np.tile(index.ride, 2), offsets))
    overlap.eliminate_zeros()
    return overlap, precision, total / precision


def _add_in_series(first_precision: FloatArray, second_precision: FloatArray) -> FloatArray:
    """Compute the precision of the sum of two independent errors."""
    return first_precision * second_precision / (first_precision + second_precision + 1e-9)


def _inflate_variance(variance: FloatArray, offset: FloatArray) -> FloatArray:
    """Add up to ``offset**2`` to a prior `variance` under which `offset` is an outlier."""
    return variance + offset**2 * (1 - compute_robust_weight(offset**2 / (_OUTLIER_OFFSET_SDS**2 * variance)))
