"""The default estimator of IRI, its 90% interval and vibration, for each section and edge."""

from dataclasses import replace
from typing import Any

import numpy as np

from geoannot.consensus.pass_index import PassIndex
from geoannot.consensus.roughness.direction_columns import DIRECTION_COLUMN_NAMES, build_direction_columns
from geoannot.consensus.roughness.neighbours import shrink_towards_neighbours
from geoannot.consensus.roughness.robust_fit import RobustFit, fit_robust_model
from geoannot.consensus.roughness.segments import SegmentEstimates
from geoannot.consensus.roughness.survey_calibration import (
    SurveyComparison,
    cross_validate_calibration,
    fit_survey_calibration,
)
from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.feature_specs import IRI_ESTIMATE, PITCH_CURVATURE, VIBRATION_ESTIMATE
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import MODES, Estimate, Passes
from geoannot.osm.access_costs import compute_cost_factors
from geoannot.reference.survey import Reference
from geoannot.roughness.regressor import PassEstimates, get_pass_estimates
from geoannot.settings import Mode

SCALE_SD = 0.18
"""The standard deviation of the log scale that comes from simulation: about its error on other simulators."""
DIRECT_SCALE_SD = 0.105
"""`SCALE_SD` for a car or a gyroscope, which measure the long wavelengths that two wheels must infer."""
PRIOR_IRI_M_PER_KM, PRIOR_VIBRATION_M_S2 = 3.5, 1.7
"""The medians over all streets."""
_UNMEASURED_SD = 0.3
"""The standard deviation of the log IRI of an edge's unmeasured part about that of the measured part."""
_MIN_MEASURED_FRACTION = 0.2
"""A pass that measured less of its section is not used."""
_MIN_PASS_WEIGHT = 1e-3
_MIN_SECTION_LENGTH_M = 0.1

_COLUMN_NAMES = ("iri_m_per_km", "iri_low", "iri_high", "vibration_m_s2")
_SIMULATION_NOTE = "The IRI scale comes from simulation and has not been checked against a survey."


def estimate_roughness(
    passes: Passes, network: Network, *, reference: Reference | None = None, min_riders: int = 1
) -> Estimate:
    """Combine the per-ride estimates that `passes` carry with `combine_pass_estimates`."""
    iri, vibration = (get_pass_estimates(passes, spec) for spec in (IRI_ESTIMATE, VIBRATION_ESTIMATE))
    return combine_pass_estimates(passes, network, iri, vibration, reference=reference, min_riders=min_riders)


def combine_pass_estimates(
    passes: Passes,
    network: Network,
    iri: PassEstimates,
    vibration: PassEstimates,
    *,
    reference: Reference | None = None,
    min_riders: int = 1,
) -> Estimate:
    """Combine the estimates of single passes into estimates for sections and edges.

    Parameters
    ----------
    passes, network
        The passes of all riders, and the network that they were matched to.
    iri, vibration
        A row for each of `passes`.
    reference
        Surveyed IRI that sets the scale. Without it, the scale comes from simulation.
    min_riders
        The number of measuring riders that the IRI of one direction needs.

    Returns
    -------
    Estimate
        IRI, its interval, the IRI of each direction and standardized vibration; NaN where nothing was
        measured. `Estimate.passes` has each pass's uncalibrated IRI (``iri_own_m_per_km``), that IRI on the
        published scale (``iri_calibrated_m_per_km``), its fraction of its section's weight (``iri_weight``),
        and whether it is a measurement of a ride that was rejected as an outlier (``is_rejected``).
    """
    _, from_m, to_m = network.get_section_spans(passes.sections)
    section_m = np.maximum(to_m - from_m, _MIN_SECTION_LENGTH_M)
    weight = _compute_pass_weights(passes, section_m, iri)
    summary: dict[str, Any] = {"method": "crowd", "scale": "simulation", "scale_note": _SIMULATION_NOTE}
    if not weight.any():
        return _create_empty_estimate(passes, iri, summary)

    index = PassIndex.from_passes(passes, weight)
    vibration_m_s2 = np.exp(_fit_sections(index, network, vibration, PRIOR_VIBRATION_M_S2).value)
    fit = _fit_sections(index, network, iri, PRIOR_IRI_M_PER_KM)
    rejected_rows = index.rows[fit.is_rejected]
    summary["discredited_rides"] = len(np.unique(passes.ride[rejected_rows]))
    section_rows = np.searchsorted(passes.sections, index.sections)
    imbalance_variance = np.where(_find_one_way_sections(passes, index, network), 0, fit.imbalance_variance)
    sections = SegmentEstimates(
        value=fit.value,
        length_m=section_m[section_rows],
        noise_variance=fit.noise_variance,
        systematic_variance=fit.systematic_variance + imbalance_variance,
        setup_variance=fit.setup_variance,
        scale_variance=_compute_simulation_variance(passes, index, fit),
    )
    if reference is not None:
        sections, metadata = _calibrate_to_survey(sections, fit, index.sections, network, reference)
        summary.update(metadata)
        # However well the surveyed sections agree, an unmeasured side remains unknown.
        sections = replace(
            sections, systematic_variance=np.maximum(sections.systematic_variance, imbalance_variance)
        )
    summary["interval"] = _summarize_intervals(sections, fit)
    estimate = _create_empty_estimate(passes, iri, summary)  # after the fits, to lower the peak memory
    survey_correction = sections.value - fit.value
    correction = index.broadcast_sections(survey_correction) - fit.pass_offset
    estimate.passes["iri_calibrated_m_per_km"][index.rows] = np.exp(iri.log_value[index.rows] + correction)
    estimate.passes["iri_weight"][index.rows] = fit.pass_weight
    estimate.passes["is_rejected"][rejected_rows] = True
    side_iri, side_rider_count = np.full((len(section_m), 2), np.nan), np.zeros((len(section_m), 2))
    side_iri[section_rows] = np.exp(fit.side_value + survey_correction[:, None])
    side_rider_count[section_rows] = fit.side_rider_count
    by_section, by_edge = build_direction_columns(passes, network, side_iri, side_rider_count, min_riders)
    estimate.sections.update(by_section)
    estimate.edges.update(by_edge)
    valid = np.flatnonzero(np.isfinite(fit.value))
    sections, section_rows = sections.take_rows(valid), section_rows[valid]
    vibration_m_s2 = vibration_m_s2[valid]
    _fill_columns(estimate.sections, section_rows, sections, vibration_m_s2)

    edge_row = np.searchsorted(passes.edges, network.get_section_edges(passes.sections))
    edge_rows, group = np.unique(edge_row[section_rows], return_inverse=True)
    edges = sections.aggregate_by_group(group)
    unmeasured_fraction = 1 - edges.length_m / sum_by_group(edge_row, section_m)[edge_rows]
    unmeasured_variance = (unmeasured_fraction * _UNMEASURED_SD) ** 2
    edges = replace(edges, systematic_variance=edges.systematic_variance + unmeasured_variance)
    edge_vibration_m_s2 = np.sqrt(average_by_group(group, vibration_m_s2**2, sections.length_m))
    _fill_columns(estimate.edges, edge_rows, edges, edge_vibration_m_s2)
    return estimate


def _fit_sections(
    index: PassIndex, network: Network, estimates: PassEstimates, prior_median: float
) -> RobustFit:
    fit = fit_robust_model(index, estimates, prior_median=prior_median)
    return shrink_towards_neighbours(fit, index.sections, network)


def _compute_pass_weights(passes: Passes, section_m: FloatArray, iri: PassEstimates) -> FloatArray:
    """Multiply the measured fraction of `section_m` by the match certainty; 0 for an unusable pass."""
    measured_fraction = np.minimum(passes.measured_m / section_m.astype(np.float32)[passes.section_row], 1)
    is_usable = np.isfinite(iri.log_value) & (measured_fraction >= _MIN_MEASURED_FRACTION)
    return np.where(is_usable, np.maximum(measured_fraction * passes.certainty, _MIN_PASS_WEIGHT), 0)


def _create_empty_estimate(passes: Passes, iri: PassEstimates, summary: dict[str, Any]) -> Estimate:
    """Create an estimate in which every pass has weight 0 and every published value is NaN."""
    names = (*_COLUMN_NAMES, *DIRECTION_COLUMN_NAMES)
    return Estimate(
        sections={name: np.full(len(passes.sections), np.nan) for name in names},
        edges={name: np.full(len(passes.edges), np.nan) for name in names},
        passes={
            "iri_own_m_per_km": np.exp(iri.log_value, dtype=np.float32),
            "iri_calibrated_m_per_km": np.full(len(passes), np.nan, np.float32),
            "iri_weight": np.zeros(len(passes), np.float32),
            "is_rejected": np.zeros(len(passes), bool),
        },
        summary=summary,
    )


def _find_one_way_sections(passes: Passes, index: PassIndex, network: Network) -> BoolArray:
    """Select the sections whose passes all follow a one-way restriction, so that no side is unmeasured."""
    ways, way_index = np.unique(
        network.edge_way[network.get_section_edges(index.sections)], return_inverse=True
    )
    cost_factors = compute_cost_factors(network.ways.take(ways))
    is_only_direction = cost_factors < cost_factors[:, :, ::-1]
    direction = index.is_backward.astype(np.int8)
    follows_restriction = is_only_direction[passes.mode[index.rows], way_index[index.section], direction]
    return np.logical_and.reduceat(follows_restriction, index.section_offsets[:-1])


def _summarize_intervals(sections: SegmentEstimates, fit: RobustFit) -> dict[str, float]:
    """Build the manifest entry that states how much of the intervals' variance another survey would share."""
    is_valid = np.isfinite(sections.value)

    def compute_shared_fraction(unshared_variance: FloatArray) -> float:
        unshared_fraction = (unshared_variance / sections.total_variance)[is_valid]
        return round(1 - float(unshared_fraction.mean()), 4) if is_valid.any() else 1.0

    # A survey calibration rescales the variances of `fit`.
    repeat_variance = sections.noise_variance * fit.repeat_variance / fit.noise_variance
    ride_variance = sections.setup_variance * fit.ride_variance / fit.setup_variance
    return {
        "shared_fraction_same_riders": compute_shared_fraction(repeat_variance + ride_variance),
        "shared_fraction_other_riders": compute_shared_fraction(
            sections.noise_variance + sections.setup_variance
        ),
        "direction_log_sd": round(fit.direction_variance**0.5, 3),
    }


def _compute_simulation_variance(passes: Passes, index: PassIndex, fit: RobustFit) -> FloatArray:
    """Compute each section's variance of the simulated scale.

    The precisions of `DIRECT_SCALE_SD` and `SCALE_SD` are mixed by the fraction of the component's weight
    that comes from measuring long wavelengths directly.
    """
    is_direct = passes.mode == MODES.index(Mode.CAR)
    if passes.has_feature(PITCH_CURVATURE):
        is_direct |= np.isfinite(passes.get_feature(PITCH_CURVATURE, "band_0"))
    direct_weight = index.sum_by_section(fit.pass_weight * is_direct[index.rows])
    direct_fraction = sum_by_group(fit.component, direct_weight) / np.bincount(fit.component)
    return 1 / (direct_fraction / DIRECT_SCALE_SD**2 + (1 - direct_fraction) / SCALE_SD**2)[fit.component]


def _fill_columns(
    columns: Columns, rows: IntArray, segments: SegmentEstimates, vibration_m_s2: FloatArray
) -> None:
    for name, values in zip(_COLUMN_NAMES, (*segments.compute_interval(), vibration_m_s2), strict=True):
        columns[name][rows] = values


def _calibrate_to_survey(
    sections: SegmentEstimates,
    fit: RobustFit,
    network_rows: IntArray,
    network: Network,
    reference: Reference,
) -> tuple[SegmentEstimates, dict[str, Any]]:
    """Return `sections`, which are `network_rows` of `network`, on the survey's scale, and metadata."""
    valid = np.flatnonzero(np.isfinite(sections.value))
    _, rows, reference_rows = np.intersect1d(network_rows[valid], reference.section, return_indices=True)
    if not len(rows):
        note = "The IRI scale comes from simulation: no surveyed street was measured."
        return sections, {"scale_note": note}
    rows = valid[rows]
    _, first, record = np.unique(reference.record[reference_rows], return_index=True, return_inverse=True)
    overlap = sections.take_rows(rows)
    estimated = overlap.aggregate_by_group(record)
    surveyed = replace(overlap, value=np.log(reference.iri_m_per_km[reference_rows])).aggregate_by_group(
        record
    )
    comparison = SurveyComparison(
        estimated=estimated.value,
        surveyed=surveyed.value,
        length_m=estimated.length_m,
        variance=estimated.noise_variance + estimated.systematic_variance,
        component=fit.component[rows[first]],
        way=network.edge_way[network.get_section_edges(network_rows[rows[first]])],
    )
    calibration = fit_survey_calibration(comparison, fit.component_variance)
    scores = cross_validate_calibration(comparison, fit.component_variance)
    explained_variance = (fit.component_variance * (1 - calibration.remaining_variance_fraction))[
        fit.component
    ]
    calibration_variance = calibration.compute_scale_variance(sections.value, fit.component)
    calibrated = replace(
        sections,
        value=calibration.calibrate_values(sections.value, fit.component),
        noise_variance=sections.noise_variance * calibration.variance_ratio,
        systematic_variance=sections.systematic_variance * calibration.variance_ratio,
        setup_variance=(fit.setup_variance - explained_variance).clip(0),
        scale_variance=calibration_variance,
    )
    rmse_m_per_km = scores["cross_validated_rmse_m_per_km"]
    note = (
        "The IRI scale comes from a reference survey of one way, too little to tell its error."
        if rmse_m_per_km is None
        else f"The IRI scale comes from a reference survey of {scores['ways']:,} ways, "
        f"with a cross-validated error of {rmse_m_per_km:.2f} m/km (RMSE)."
    )
    scores["scale_factor"] = round(float(np.exp(np.mean((calibrated.value - sections.value)[valid]))), 3)
    scores["unused_records"] = max(reference.record_count - len(first), 0)
    return calibrated, {"scale": "reference", "scale_note": note, "reference": scores}
