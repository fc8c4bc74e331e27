"""Train and evaluate the vibration methods on labelled recordings, with one directory for each rider."""

from dataclasses import replace
from pathlib import Path

from geoannot.errors import GeoannotError
from geoannot.surface import registry
from geoannot.surface.registry import BICYCLE, BUILT_IN, LEVEL_MIXTURE
from geoannot.training.request import Scores, TrainingRequest
lazy from geoannot.core.arrays import FloatArray
lazy from geoannot.training.surface.datasets import read_labelled_recordings
lazy from geoannot.training.surface.evaluation import report_scores
lazy from geoannot.training.surface.fitting import fit_calibrated_model, fit_model, predict_held_out_riders
lazy from geoannot.training.surface.neukoelln import is_held_out, read_neukoelln_recordings

METHODS = frozendict({name: spec.description for name, spec in registry.METHODS.items()})

# A wheelchair's casters vibrate nearly as much on outdoor asphalt as on gravel, so concrete is its
# equivalent of asphalt.
_WHEELCHAIR_CLASS_BY_LABEL = frozendict({"concrete": "asphalt", "gravel": "gravel", "grass": "grass"})


def train_model(method: str, request: TrainingRequest, output_path: Path) -> None:
    """Train `method` on all riders of `request`, and write the model to `output_path`."""
    recordings = read_labelled_recordings(method, request.data)
    fit_calibrated_model(method, recordings, seed=request.seed).save(output_path)


def evaluate_method(method: str, request: TrainingRequest, output_directory: Path) -> list[Scores]:
    """Score `method` by leave-one-rider-out cross-validation, and write plots to `output_directory`."""
    recordings = read_labelled_recordings(method, request.data)
    rider_count = len({recording.rider for recording in recordings if any(recording.labels)})
    if rider_count < 2:
        raise GeoannotError(
            f"Evaluation holds out entire riders, so it requires at least 2 with labels, got {rider_count}. "
            "Put each rider's recordings in a separate directory."
        )
    predictions = predict_held_out_riders(method, recordings, seed=request.seed)
    return report_scores(method, predictions, output_directory)


def rebuild_models(labelled_directory: Path) -> None:
    """Retrain the built-in models.

    They use bicycle, wheelchair, scooter and walk in `labelled_directory`, and surveys/neukoelln beside it.
    """
    survey = read_neukoelln_recordings(BICYCLE, labelled_directory.resolve().parent / "surveys" / "neukoelln")
    for mode, name in BUILT_IN.items():
        recordings = read_labelled_recordings(name, [labelled_directory / mode])
        if name == BICYCLE:
            recordings += [recording for recording in survey if not is_held_out(recording)]
        model = fit_calibrated_model(name, recordings, seed=0)
        if name == BICYCLE:
            contrasts = _fit_texture_contrasts(labelled_directory)
            model = replace(model, arrays=model.arrays | {"contrasts": contrasts})
        model.save(registry.BUILT_IN_DIRECTORY / f"{name}.npz")


def _fit_texture_contrasts(labelled_directory: Path) -> FloatArray:
    """Fit the difference of each surface from gravel in `SURFACE_TEXTURE`, for the local classifier."""
    wheelchair_recordings = read_labelled_recordings(
        LEVEL_MIXTURE, [labelled_directory / "wheelchair"], class_by_label=_WHEELCHAIR_CLASS_BY_LABEL
    )
    recordings = read_labelled_recordings(LEVEL_MIXTURE, [labelled_directory / "bicycle"])
    model = fit_model(LEVEL_MIXTURE, recordings, seed=0, auxiliary_recordings=wheelchair_recordings)
    return model.arrays["contrasts"]
