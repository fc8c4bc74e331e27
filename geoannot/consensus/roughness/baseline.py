"""Estimate IRI with a paper's method: predict each pass, then average over riders and over distance."""

from pathlib import Path
from typing import Any

import numpy as np

from geoannot.consensus.rider_votes import RiderVotes
from geoannot.consensus.roughness.direction_columns import build_direction_columns
from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, count_distinct_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import MODES, Estimate, Passes
from geoannot.errors import UsageError
from geoannot.reference.survey import Reference
from geoannot.roughness.baselines import fitting
from geoannot.roughness.baselines.features import compute_pass_features
from geoannot.roughness.baselines.registry import METHODS
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile


def estimate_with_baseline(
    passes: Passes, network: Network, *, model: str, reference: Reference | None, min_riders: int = 1
) -> Estimate:
    """Estimate IRI and its interval for each section and edge; NaN where nothing was measured.

    `model` is the path of a file from ``geoannot train``, or the name of a method. A named method is fitted
    to `reference` or, if that is None or too small, to simulated passes. The IRI of one direction needs
    `min_riders` measuring riders.
    """
    features = compute_pass_features(passes, network)
    is_measured = get_measured_mask(passes, features)
    if model not in METHODS:
        model_file = load_baseline_model(model)
    elif is_measured.any():
        model_file = _fit_method(model, passes, network, features, reference)
    else:
        metadata = {"scale": "simulation", "modes": [], "interval_factors": [1, 1]}
        model_file = ModelFile(method=model, metadata=metadata)
    is_measured &= np.isin(passes.mode, [MODES.index(Mode(mode)) for mode in model_file.metadata["modes"]])

    pass_iri = np.full(len(passes), np.nan)
    if is_measured.any():
        measured_features = {name: column[is_measured] for name, column in features.items()}
        pass_iri[is_measured] = fitting.predict_iri(
            model_file.method, model_file.estimator, measured_features
        )
    section_iri, weight = compute_section_means(passes, pass_iri)
    edge, from_m, to_m = network.get_section_spans(passes.sections)
    edge_row = np.searchsorted(passes.edges, edge)
    edge_iri = average_by_group(edge_row, section_iri, to_m - from_m, len(passes.edges))
    low_factor, high_factor = model_file.metadata["interval_factors"]
    side_masks = is_measured & passes.forward, is_measured & ~passes.forward
    side_iri = [compute_section_means(passes, np.where(mask, pass_iri, np.nan))[0] for mask in side_masks]
    side_rider_count = [
        count_distinct_by_group(passes.section_row[mask], passes.rider[mask], len(edge))
        for mask in side_masks
    ]
    by_section, by_edge = build_direction_columns(
        passes, network, np.column_stack(side_iri), np.column_stack(side_rider_count), min_riders
    )

    def build_columns(iri: FloatArray) -> Columns:
        return {"iri_m_per_km": iri, "iri_low": low_factor * iri, "iri_high": high_factor * iri}

    return Estimate(
        sections=build_columns(section_iri) | by_section,
        edges=build_columns(edge_iri) | by_edge,
        passes={
            "iri_own_m_per_km": pass_iri,
            "iri_calibrated_m_per_km": pass_iri,
            "iri_weight": weight,
            "is_rejected": np.zeros(len(passes), bool),
        },
        summary=_build_summary(
            model_file, has_reference=reference is not None, is_pretrained=model not in METHODS
        ),
    )


def load_baseline_model(model: str) -> ModelFile:
    """Load the file from ``geoannot train`` at the path `model`.

    Raises
    ------
    UsageError
        If the file does not exist, or does not contain a roughness model.
    """
    if not Path(model).is_file():
        raise UsageError(f"The roughness model {model!r} is neither a file nor one of {', '.join(METHODS)}.")
    model_file = ModelFile.load(Path(model))
    if model_file.method not in METHODS:
        raise UsageError(
            f"The file {model} is a {model_file.method} model, which does not estimate roughness."
        )
    return model_file


def get_measured_mask(passes: Passes, features: Columns) -> BoolArray:
    """Select the `passes` that have `features`, except walks, to which no method applies."""
    return np.isfinite(features["rms_z"]) & (passes.mode != MODES.index(Mode.WALK))


def build_surveyed_examples(
    passes: Passes, network: Network, features: Columns, reference: Reference
) -> tuple[fitting.Examples, IntArray]:
    """Return the measured passes over sections in `reference` as examples, and their rows in `passes`."""
    rows = np.flatnonzero(get_measured_mask(passes, features) & np.isin(passes.section, reference.section))
    iri_m_per_km = reference.iri_m_per_km[np.searchsorted(reference.section, passes.section[rows])]
    selected = {name: column[rows] for name, column in features.items()}
    return fitting.Examples(selected, iri_m_per_km, network.edge_way[passes.edge[rows]]), rows


def get_mode_names(passes: Passes, rows: IntArray | BoolArray) -> list[str]:
    """List the distinct mode names in `rows` of `passes`."""
    return [str(MODES[mode]) for mode in np.unique(passes.mode[rows])]


def compute_section_means(passes: Passes, iri_m_per_km: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Average `iri_m_per_km` by section, ignoring NaN and counting each rider once.

    Return the mean of each section, and each pass's fraction of its section's weight.
    """
    weight = RiderVotes.from_passes(passes, np.isfinite(iri_m_per_km).astype(np.float64)).pass_weight
    weight /= np.maximum(sum_by_group(passes.section_row, weight), 1)[passes.section_row]
    return average_by_group(passes.section_row, iri_m_per_km, weight, len(passes.sections)), weight


def _fit_method(
    method: str, passes: Passes, network: Network, features: Columns, reference: Reference | None
) -> ModelFile:
    """Fit `method` to `reference` if it gives enough examples, and otherwise to simulated passes."""
    if reference is not None:
        examples, rows = build_surveyed_examples(passes, network, features, reference)
        if examples.is_sufficient:
            return fitting.fit_model(method, examples, scale="reference", modes=get_mode_names(passes, rows))
    modes = get_mode_names(passes, get_measured_mask(passes, features))
    return fitting.fit_model(method, fitting.load_simulated_examples(modes), scale="simulation", modes=modes)


def _build_summary(model_file: ModelFile, *, has_reference: bool, is_pretrained: bool) -> dict[str, Any]:
    """Build the manifest entry: the model's metadata, and a note on the source of its scale."""
    metadata = model_file.metadata
    if metadata["scale"] == "reference":
        note = (
            f"The IRI scale comes from a reference survey of {metadata['ways']:,} ways, "
            f"with a cross-validated error of {metadata['cross_validated_rmse_m_per_km']:.2f} m/km (RMSE) "
            "for one pass"
        )
    else:
        note = "The IRI scale comes from simulation and has not been checked against a survey"
    if has_reference and is_pretrained:
        note += "; the model was trained beforehand, so this run's reference is not used"
    elif has_reference and metadata["scale"] != "reference":
        note += f"; a fit needs {fitting.MIN_PASSES} measured passes on {fitting.MIN_WAYS} surveyed ways"
    return {"method": model_file.method, **metadata, "scale_note": f"{note}."}
