"""Fit a vibration method, cross-validate it by rider, and calibrate it by temperature scaling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from geoannot.core.arrays import FloatArray
from geoannot.errors import GeoannotError
from geoannot.operations.surface_windows import WindowedRecording
from geoannot.storage.model_file import ModelFile
from geoannot.surface.base import LabelledWindows, Method, TrainingSet
from geoannot.surface.registry import get_method
lazy from geoannot.training.surface.synthetic import simulate_recordings

_MAX_FOLD_COUNT = 10
_INVERSE_TEMPERATURE_GRID = np.geomspace(0.1, 2, 27)


class HeldOutPrediction(NamedTuple):
    """The log-likelihoods of a recording alone, from a model that was not trained on its rider."""

    recording: WindowedRecording
    classes: list[str]
    isolated_log_likelihoods: FloatArray


def fit_model(
    method_name: str,
    recordings: Sequence[WindowedRecording],
    *,
    seed: int,
    auxiliary_recordings: Sequence[WindowedRecording] = (),
) -> ModelFile:
    """Fit `method_name` to `recordings`, without calibrating its probabilities."""
    result = get_method(method_name).fit(
        TrainingSet(
            recordings=_get_labelled_windows(recordings),
            auxiliary_recordings=_get_labelled_windows(auxiliary_recordings),
            simulate_recordings=lambda: _get_labelled_windows(simulate_recordings(method_name, seed)),
            seed=seed,
        )
    )
    metadata = {
        "classes": result.classes,
        "sharpness": 1.0,  # the inverse temperature
        "sensors": [*recordings[0].sensors] if recordings else [],
        "on_shin": result.requires_shin_sensor,
    }
    return ModelFile(method=method_name, arrays=result.arrays, metadata=metadata, estimator=result.estimator)


def _get_labelled_windows(recordings: Sequence[WindowedRecording]) -> list[LabelledWindows]:
    return [LabelledWindows(r.rider, r.windows, r.labels) for r in recordings]


def predict_held_out_riders(
    method_name: str, recordings: Sequence[WindowedRecording], *, seed: int
) -> list[HeldOutPrediction]:
    """Predict `recordings` by leave-one-rider-out, or in `_MAX_FOLD_COUNT` folds if there are more riders."""
    method = get_method(method_name)
    riders = sorted({recording.rider for recording in recordings if any(recording.labels)})
    predictions = []
    for fold in range(min(len(riders), _MAX_FOLD_COUNT)):
        held_out_riders = riders[fold::_MAX_FOLD_COUNT]
        training_recordings = [r for r in recordings if r.rider not in held_out_riders]
        file = fit_model(method_name, training_recordings, seed=seed)
        predictions += [
            HeldOutPrediction(r, file.metadata["classes"], method.compute_log_likelihoods(file, r.windows))
            for r in recordings
            if r.rider in held_out_riders
        ]
    return predictions


def fit_inverse_temperature(method: Method, predictions: Sequence[HeldOutPrediction]) -> float:
    """Find the factor on the log-likelihoods of `predictions` that minimises the cross-entropy.

    The loss is averaged within each pair of rider and class, and weighted by the class prior of `method`.
    """
    losses: dict[tuple[str, str], list[FloatArray]] = defaultdict(list)
    for recording, classes, recording_log_likelihoods in predictions:
        log_prior = np.log(method.get_prior(classes))
        for column, name in enumerate(classes):
            is_class = recording.labels == name
            if is_class.any():
                log_likelihoods = recording_log_likelihoods[is_class]
                true_class_probability = np.array(
                    [
                        softmax(factor * log_likelihoods + log_prior, axis=1)[:, column]
                        for factor in _INVERSE_TEMPERATURE_GRID
                    ]
                )
                weight = np.exp(log_prior[column])
                losses[recording.rider, name].append(-weight * np.log(true_class_probability + 1e-9))
    if not losses:
        return 1.0
    total_loss = sum(np.hstack(parts).mean(axis=1) for parts in losses.values())
    return min(float(_INVERSE_TEMPERATURE_GRID[np.argmin(total_loss)]), method.max_inverse_temperature)


def fit_calibrated_model(
    method_name: str, recordings: Sequence[WindowedRecording], *, seed: int
) -> ModelFile:
    """Fit `method_name`, and calibrate it if it uses temperature scaling and riders can be held out."""
    method = get_method(method_name)
    file = fit_model(method_name, recordings, seed=seed)
    if not method.uses_temperature_scaling:
        return file
    try:
        predictions = predict_held_out_riders(method_name, recordings, seed=seed)
    except GeoannotError:  # a fold has fewer than 2 classes
        return file
    inverse_temperature = fit_inverse_temperature(method, predictions)
    return replace(file, metadata=file.metadata | {"sharpness": inverse_temperature})
