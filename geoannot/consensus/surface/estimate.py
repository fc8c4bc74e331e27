"""Estimate the surface of each section and edge, or None where the evidence is insufficient."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geoannot.consensus.rider_votes import RiderVotes
from geoannot.consensus.surface.confidence import VALUE_MEMBERSHIP, VALUES, CrossValidation
from geoannot.consensus.surface.cross_fitting import FoldPrediction, cross_fit_models
from geoannot.consensus.surface.labels import (
    FOLD_COUNT,
    TrainingLabels,
    get_compatible_surfaces,
    get_surface_overrides,
)
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.probability_calibration import HIGHWAY_PRIORS, classify_highways
from geoannot.consensus.surface.segmentation import find_surface_runs
from geoannot.consensus.surface.votes import VoteAggregate, compute_softmax, convert_to_scores
from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.feature_specs import PHOTO_PROBABILITIES, SURFACE_LABEL, FeatureSpec
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import Estimate, Passes
from geoannot.selection.sidewalks import compute_sidewalk_km


class _AuxiliaryEvidence(NamedTuple):
    """Votes from photos or riders' labels, and the factor on their log odds."""

    gain: float
    aggregate: VoteAggregate


def estimate_surface(
    passes: Passes, network: Network, *, surface_overrides: Mapping[str, str] = frozendict()
) -> Estimate:
    """Estimate the columns ``surface`` and ``surface_confidence``.

    Parameters
    ----------
    passes, network
        The passes of all riders, and the network that they were matched to.
    surface_overrides
        OSM values that the operator has verified, by edge id. They are published unchanged, and are training
        labels like the tags.
    """
    if not len(passes):
        empty: Columns = {"surface": np.empty(0, object), "surface_confidence": np.empty(0)}
        return Estimate(sections=empty, edges=dict(empty), summary=_build_summary({}, {}, passes, 0))
    edge, from_m, to_m = network.get_section_spans(passes.sections)
    edge_row = np.searchsorted(passes.edges, edge)
    highway_class = classify_highways(network.get_way_column("highway", passes.edges).to_pylist())[edge_row]
    overrides = get_surface_overrides(passes, network, surface_overrides)
    rider_labels = _aggregate_probabilities(passes, SURFACE_LABEL)
    photos = _aggregate_probabilities(passes, PHOTO_PROBABILITIES)
    labels = TrainingLabels.from_sources(
        passes,
        network,
        rider_labels=rider_labels.scores,
        overrides=get_compatible_surfaces(overrides.tolist()),
    )
    predictions, model_summaries = cross_fit_models(passes, labels, highway_class)

    auxiliary = [
        _AuxiliaryEvidence(gain, replace(aggregate, scores=convert_to_scores(aggregate.scores)))
        for gain, aggregate in ((PARAMETERS.photo_gain, photos), (PARAMETERS.rider_label_gain, rider_labels))
    ]
    probabilities, has_evidence = np.zeros((len(edge), len(SURFACES))), np.zeros(len(edge), bool)
    for prediction in predictions:
        if (mask := prediction.is_in_fold).any():
            probabilities[mask], has_evidence[mask] = _predict_sections(
                prediction, auxiliary, labels.way, highway_class
            )

    prior, evidence_m = HIGHWAY_PRIORS[highway_class], (to_m - from_m) * has_evidence
    validations = _cross_validate(predictions, auxiliary[0], labels, highway_class)
    label_support = rider_labels.scores * np.minimum(rider_labels.vote_weight, 1)[:, None]

    def select_surfaces(group: IntArray) -> Columns:
        mean, mean_prior, mean_support = (
            average_by_group(group, values, evidence_m, empty=0) @ VALUE_MEMBERSHIP
            for values in (probabilities, prior, label_support)
        )
        fold, limits = labels.fold[np.flatnonzero(np.diff(group, prepend=-1))], np.empty(mean.shape)
        for index, validation in enumerate(validations):
            limits[fold == index] = validation.compute_limits(mean[fold == index])
        # A rider's label is an observation, which needs no validation.
        limits += (1 - limits) * mean_support
        return _select_values(mean, mean_prior, limits, sum_by_group(group, evidence_m) > 0)

    sections, edges = select_surfaces(np.arange(len(edge))), select_surfaces(edge_row)
    has_override = overrides.astype(bool)
    for columns, rows in ((edges, np.arange(len(overrides))), (sections, edge_row)):
        columns["surface"] = np.where(has_override[rows], overrides[rows], columns["surface"])
        columns["surface_confidence"][has_override[rows]] = PARAMETERS.max_confidence
    return Estimate(
        sections=sections,
        edges=edges,
        passes=_build_pass_columns(passes, predictions),
        summary=_build_summary(
            model_summaries,
            _count_confusions(labels, probabilities, evidence_m),
            passes,
            int(has_override.sum()),
        ),
    )


def _aggregate_probabilities(passes: Passes, spec: FeatureSpec) -> VoteAggregate:
    """Average the feature `spec`, the probabilities from photos or riders' labels, over each section."""
    count = len(passes.sections)
    if not passes.has_feature(spec):
        return VoteAggregate(np.zeros((count, len(SURFACES))), np.zeros(count), np.zeros(count))
    probabilities = np.nan_to_num(passes.get_feature(spec))
    is_informative = np.ptp(probabilities, axis=1) > PARAMETERS.min_probability_range
    votes = RiderVotes.from_passes(passes, passes.certainty.astype(np.float64) * is_informative)
    return VoteAggregate.from_votes(votes.section, votes.average_passes(probabilities), votes.weight, count)


def _predict_sections(
    prediction: FoldPrediction, auxiliary: list[_AuxiliaryEvidence], way: IntArray, highway_class: IntArray
) -> tuple[FloatArray, BoolArray]:
    """Return the probabilities of one fold's sections, pooled over surface runs, and a validity mask."""
    mask, calibration = prediction.is_in_fold, prediction.calibration
    vibration, highway_class = prediction.aggregate.take_rows(mask), highway_class[mask]
    auxiliary = [_AuxiliaryEvidence(gain, aggregate.take_rows(mask)) for gain, aggregate in auxiliary]
    log_likelihood = calibration.compute_log_likelihood(vibration.compute_evidence())
    log_likelihood += sum(gain * aggregate.compute_evidence() for gain, aggregate in auxiliary)
    prior = compute_softmax(calibration.get_log_prior(highway_class))
    run = find_surface_runs(way[mask], log_likelihood, prior)

    merged = vibration.merge_rows(run)
    log_odds = np.log(calibration.predict_probabilities(merged.compute_evidence()[run], highway_class))
    section_weight, run_weight = vibration.vote_weight, merged.vote_weight
    for gain, aggregate in auxiliary:
        merged = aggregate.merge_rows(run)
        log_odds += gain * merged.compute_evidence()[run]
        section_weight, run_weight = section_weight + aggregate.vote_weight, run_weight + merged.vote_weight
    return compute_softmax(log_odds), (section_weight > 0) & (run_weight >= PARAMETERS.min_run_weight)[run]


def _cross_validate(
    predictions: list[FoldPrediction],
    photos: _AuxiliaryEvidence,
    labels: TrainingLabels,
    highway_class: IntArray,
) -> list[CrossValidation]:
    """Compare, for each fold, the predictions from vibration and photos with the other folds' labels."""
    starts, photo_groups = labels.group_starts, photos.aggregate.merge_rows(labels.group)
    photo_log_odds = photos.gain * photo_groups.compute_evidence()
    validations = []
    for fold in range(FOLD_COUNT):
        # With insufficient labels, one prediction serves every fold.
        prediction = predictions[fold % len(predictions)]
        groups = prediction.aggregate.merge_rows(labels.group)
        vibration = prediction.calibration.predict_probabilities(
            groups.compute_evidence(), highway_class[starts]
        )
        validations.append(
            CrossValidation.from_predictions(
                compute_softmax(np.log(vibration) + photo_log_odds),
                labels.mask_fold(fold).is_compatible[starts],
                groups.vote_weight + photo_groups.vote_weight,
            )
        )
    return validations


def _select_values(
    probabilities: FloatArray, prior: FloatArray, limits: FloatArray, has_evidence: BoolArray
) -> Columns:
    """Select for each row the surface that meets its thresholds, else the family that does, else None.

    `probabilities`, `prior` and the confidence `limits` have a column for each of `VALUES`.
    """
    surface, confidence = np.full(len(has_evidence), None), np.full(len(has_evidence), np.nan)
    for columns, min_probability, max_error_ratio in (
        (slice(len(SURFACES)), PARAMETERS.min_fallback_probability, PARAMETERS.max_value_error_ratio),
        (slice(len(SURFACES), None), PARAMETERS.min_family_probability, PARAMETERS.max_family_error_ratio),
        (slice(len(SURFACES)), PARAMETERS.min_value_probability, PARAMETERS.max_value_error_ratio),
    ):
        is_supported = 1 - probabilities < max_error_ratio * (1 - prior)
        candidates = (np.minimum(probabilities, limits) * is_supported)[:, columns]
        max_probability = candidates.max(axis=1)
        is_confident = has_evidence & (max_probability >= min_probability)
        surface[is_confident] = np.array(VALUES, object)[columns][candidates[is_confident].argmax(axis=1)]
        confidence[is_confident] = np.minimum(max_probability[is_confident], PARAMETERS.max_confidence)
    return {"surface": surface, "surface_confidence": confidence}


def _count_confusions(
    labels: TrainingLabels, probabilities: FloatArray, evidence_m: FloatArray
) -> dict[str, dict[str, int]]:
    """Count the measured label groups by their label, and then by their most probable surface."""
    mean = average_by_group(labels.group, probabilities, evidence_m, empty=0)
    expected = np.where(mean.any(axis=1), labels.surface[labels.group_starts], -1)
    counts = np.zeros((len(SURFACES), len(SURFACES)), np.int64)
    np.add.at(counts, (expected[expected >= 0], mean.argmax(axis=1)[expected >= 0]), 1)
    return {
        label: {surface: count for surface, count in zip(SURFACES, row, strict=True) if count}
        for label, row in zip(SURFACES, counts.tolist(), strict=True)
        if any(row)
    }


def _build_pass_columns(passes: Passes, predictions: list[FoldPrediction]) -> Columns:
    """Build the private columns: each pass's out-of-fold surface, its probability and its weight."""
    probabilities, weight = np.zeros((len(passes), len(SURFACES))), np.zeros(len(passes))
    for prediction in predictions:
        mask = prediction.is_in_fold[passes.section_row]
        probabilities[mask] = compute_softmax(prediction.pass_scores[mask])
        weight[mask] = prediction.pass_weight[mask]
    surface = np.array(SURFACES, object)[probabilities.argmax(axis=1)]
    return {
        "surface": np.where(weight > 0, surface, np.array(None)),
        "surface_probability": np.where(weight > 0, probabilities.max(axis=1), np.nan),
        "surface_weight": weight,
    }


def _build_summary(
    models: dict[str, Any], confusions: dict[str, dict[str, int]], passes: Passes, override_count: int
) -> dict[str, Any]:
    sidewalk_km = round(compute_sidewalk_km(passes), 2)
    return {
        "models": models,
        "cross_validation": confusions,
        "marked_edges": override_count,
        "sidewalk_km": sidewalk_km,
    }
