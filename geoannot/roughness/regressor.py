"""The IRI and vibration of each pass: a broadband estimate, refined by wavelength bands where they resolve.

The broadband law is the same at every sample rate, and repeats well on real rides, but confuses texture with
longer waves. The band network separates them, but fails on aliased recordings, and was trained only on
simulated vehicles. So one ride alone follows the law, with a small refinement. The network's weight grows
with the ride's overlap with other riders, who average out and expose its errors on a particular vehicle.
"""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.feature_specs import (
    BROADBAND_LEVEL,
    IRI_BAND_ESTIMATE,
    IRI_ESTIMATE,
    SIGNAL_STATISTICS,
    VIBRATION_BAND_ESTIMATE,
    VIBRATION_ESTIMATE,
    FeatureSpec,
)
from geoannot.core.grouping import average_by_group, count_distinct_by_group, sum_by_group
from geoannot.core.passes import Passes
from geoannot.roughness.band_network import has_regressor_features, predict_bands
from geoannot.roughness.broadband import predict_broadband

_BAND_SPECS = frozendict({IRI_ESTIMATE: IRI_BAND_ESTIMATE, VIBRATION_ESTIMATE: VIBRATION_BAND_ESTIMATE})
_MIN_FILTERED_RATE_HZ, _MIN_UNFILTERED_RATE_HZ = 40.0, 80.0
"""The sample rates from which bands are resolved, with and without an anti-alias filter."""
_MAX_FILTERED_HIGH_FREQUENCY_FRACTION = 0.4
_SINGLE_RIDE_CONTRAST_WEIGHT = 0.1
"""The network's weight in the differences between the passes of one ride. It has none in the ride's mean."""
_OVERLAP_CONTRAST_WEIGHTS = frozendict({IRI_ESTIMATE: 1.0, VIBRATION_ESTIMATE: 0.25})
"""Its further weight in those differences at full overlap. On real rides, its vibration repeats worse than
that of the broadband law."""
_FULL_OVERLAP_M = 300.0
"""A ride has full overlap if it shares this distance with two other riders who resolved the bands."""
_UNRESOLVED_SETUP_FACTOR = 3.0
"""The setup variance of the law is this much larger on the domain-randomised vehicles that set that of the
network. Where both occur in a fleet, the factor lets the rides with bands set the scale."""
_MAX_BORROWED_LOG_CORRECTION = 0.7
_PLAUSIBLE_IRI_M_PER_KM = (0.8, 14.0)
"""A ride whose mean is outside this range more likely has a fault than such a road."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PassEstimates:
    """The logarithm of one quantity for each pass, and three variance components of that logarithm.

    Attributes
    ----------
    log_value
        NaN for a pass without an estimate.
    noise_variance
        The variance of the error that is independent between passes, and averages out over riders.
    systematic_variance
        The variance of the systematic error common to all riders, since no vehicle has the frequency
        response that defines the quantity.
    setup_variance
        The variance of the offset common to all passes of the ride, before overlapping rides calibrate it.
    """

    log_value: FloatArray
    noise_variance: FloatArray
    systematic_variance: FloatArray
    setup_variance: FloatArray


def attach_pass_estimates(passes: Passes) -> Passes:
    """Add the estimates that need only one ride to `passes`, which are complete rides."""
    is_usable = has_regressor_features(passes)
    if not is_usable.any():
        return passes
    weight_m = np.where(is_usable, passes.measured_m, 0)
    # The axes are quantity (IRI, vibration), field of `PassEstimates`, and pass.
    estimates = np.where(is_usable, predict_broadband(passes), np.nan)
    band_estimates = np.where(_find_resolved_passes(passes, weight_m), predict_bands(passes), np.nan)
    for quantity in (estimates, band_estimates):
        ride_log_iri = _broadcast_means(passes.ride, quantity[0, 0], weight_m)
        quantity[:, 3] += (ride_log_iri - ride_log_iri.clip(*np.log(_PLAUSIBLE_IRI_M_PER_KM))) ** 2

    for specs, single_ride, bands in zip(_BAND_SPECS.items(), estimates, band_estimates, strict=True):
        difference = bands[:3] - single_ride[:3]
        difference[0] -= _broadcast_means(passes.ride, difference[0], weight_m)
        single_ride[:3] += _SINGLE_RIDE_CONTRAST_WEIGHT * np.nan_to_num(difference)
        for spec, values in zip(specs, (single_ride, bands), strict=True):
            passes = passes.replace_feature(spec, np.ascontiguousarray(values.T, np.float32))
    return passes


def get_pass_estimates(passes: Passes, spec: FeatureSpec) -> PassEstimates:
    """Return the estimates `spec` of `passes`, refined by the bands for rides that overlap other riders.

    A pass that did not resolve them borrows the mean refinement of its section, so that all passes of a
    section measure the same quantity. `spec` is `IRI_ESTIMATE` or `VIBRATION_ESTIMATE`.
    """
    single_ride = passes.get_feature(spec).T
    difference = passes.get_feature(_BAND_SPECS[spec]).T - single_ride
    is_resolved = np.isfinite(difference[0])
    overlap = _compute_overlap(passes, is_resolved)
    # The mean difference of a ride describes its setup, and the remainder describes the sections.
    offset = _broadcast_means(passes.ride, difference[0], passes.measured_m)
    difference[0] -= offset
    difference[:3] *= _OVERLAP_CONTRAST_WEIGHTS[spec]
    difference *= overlap
    contrast = difference[0].clip(-_MAX_BORROWED_LOG_CORRECTION, _MAX_BORROWED_LOG_CORRECTION)
    difference[0] += overlap * offset
    for field, values in ((0, contrast), (2, difference[2])):
        borrowed = _broadcast_means(passes.section_row, values, passes.measured_m)
        np.copyto(difference[field], borrowed, where=~is_resolved)
    np.copyto(difference[3], overlap * (_UNRESOLVED_SETUP_FACTOR - 1) * single_ride[3], where=~is_resolved)
    estimates = single_ride + np.nan_to_num(difference)
    return PassEstimates(**dict(zip(spec.columns, estimates, strict=True)))


def _compute_overlap(passes: Passes, is_resolved: BoolArray) -> FloatArray:
    """Compute the overlap of the ride of each pass: 0 alone, up to 0.5 with one other rider, 1 with two."""
    section_row = passes.section_row
    rider_count = count_distinct_by_group(
        section_row[is_resolved], passes.rider[is_resolved], len(passes.sections)
    )
    shared_m = [
        sum_by_group(passes.ride, passes.measured_m * (rider_count > count)[section_row]) for count in (1, 2)
    ]
    return np.minimum(np.array(shared_m) / _FULL_OVERLAP_M, 1).mean(axis=0, dtype=np.float32)[passes.ride]


def _find_resolved_passes(passes: Passes, weight_m: FloatArray) -> BoolArray:
    """Return the mask of the `passes` whose ride has a sample rate and filter that resolve the bands."""
    rate_hz = passes.get_feature(SIGNAL_STATISTICS, "rate_hz")
    fraction = passes.get_feature(BROADBAND_LEVEL, "high_frequency_fraction")
    is_filtered = _broadcast_means(passes.ride, fraction, weight_m) < _MAX_FILTERED_HIGH_FREQUENCY_FRACTION
    return rate_hz >= np.where(is_filtered, _MIN_FILTERED_RATE_HZ, _MIN_UNFILTERED_RATE_HZ)


def _broadcast_means(group: IntArray, values: FloatArray, weight: FloatArray) -> FloatArray:
    """Return for each row the weighted mean of the finite `values` of its `group`; NaN if there is none."""
    return average_by_group(group, values, weight, dtype=np.float32)[group]
