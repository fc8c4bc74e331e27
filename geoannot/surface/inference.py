"""The per-frame surface features of one ride, for a run."""

from contextlib import suppress

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.feature_specs import (
    SIDEWALK_PROBABILITY,
    SURFACE_LABEL,
    SURFACE_PROBABILITIES,
    SURFACE_TEXTURE,
)
from geoannot.core.osm_tags import FAMILY_OF, PAVED, SURFACE_OF, SURFACES
from geoannot.core.ride import Ride
from geoannot.errors import RideError
from geoannot.features.frames import Frames
from geoannot.features.texture import SLOPE_COLUMNS, extract_texture_features
from geoannot.settings import Mode
from geoannot.surface.base import FrameMethod, Model, get_labels_at, require_motion
from geoannot.surface.registry import BUILT_IN, SCOOTER, load_model

_IS_PAVED = np.array([surface in PAVED for surface in SURFACES])
_ONE_HOT_BY_LABEL = frozendict(
    {value: np.array(SURFACES) == surface for value, surface in SURFACE_OF.items()}
)
# Gait separates only grass from firm ground. Gravel and bare ground may resemble either.
_FIRM_GROUND_LIKELIHOODS = np.array([1, 1, 1, 0.7, 0, 0.5])
_SURFACE_LIKELIHOODS_BY_CLASS = frozendict(
    {
        **_ONE_HOT_BY_LABEL,
        **{family: (family == "paved") == _IS_PAVED for family in FAMILY_OF.values()},
        **dict.fromkeys(("hard", "steps"), _FIRM_GROUND_LIKELIHOODS),
    }
)
_MIN_LIKELIHOOD = 0.005


def infer_surface_features(ride: Ride, frames: Frames, *, model: str | None) -> Columns:
    """Compute the surface features that apply to `ride`, with a row for each of `frames`.

    `SURFACE_TEXTURE` is always present, and `SURFACE_LABEL` if `ride` has labels. The classifier adds
    `SURFACE_PROBABILITIES` or `SIDEWALK_PROBABILITY`, depending on its classes. `model` replaces the
    built-in classifier if it was trained for the mode of `ride`.
    """
    motion = require_motion(ride)
    texture, is_moving = extract_texture_features(motion, frames)
    columns = {SURFACE_TEXTURE.name: texture}
    if ride.labels:
        columns[SURFACE_LABEL.name] = _encode_labels(ride, frames.time_s)

    classifier = _select_model(ride.mode, model)
    if classifier is not None:
        # A ride that the classifier rejects still contributes to roughness.
        with suppress(RideError):
            method = classifier.method
            if isinstance(method, FrameMethod) and method.feature_extractor is extract_texture_features:
                windows = method.smooth_features(frames, texture, is_moving)
            elif isinstance(method, FrameMethod) and ride.mode is Mode.BICYCLE:
                windows = method.smooth_features(frames, *method.feature_extractor(motion, frames))
            else:
                windows = method.extract_features(ride)
            classifier.validate_recording(windows)
            if classifier.file.method == SCOOTER and not model:
                # The slopes partly identify the only training scooter, and in a run a false positive for
                # the sidewalk discards measurements.
                windows.features[:, SLOPE_COLUMNS] = np.nan
            probabilities = classifier.predict_probabilities(windows, equal_priors=True)
            nearest_window = np.searchsorted((windows.time_s[1:] + windows.time_s[:-1]) / 2, frames.time_s)
            columns |= _convert_to_columns(classifier.classes, probabilities[nearest_window])
    return {name: column.astype(np.float32, copy=False) for name, column in columns.items()}


def _encode_labels(ride: Ride, time_s: FloatArray) -> FloatArray:
    """One-hot encode the label of `ride` at each of `time_s`, with NaN if it is not one of `SURFACE_OF`."""
    missing = np.full(len(SURFACES), np.nan)
    labels, label_index = np.unique(get_labels_at(ride, time_s), return_inverse=True)
    return np.array([_ONE_HOT_BY_LABEL.get(label, missing) for label in labels])[label_index]


def _select_model(mode: Mode, model: str | None) -> Model | None:
    """Load `model` if it was trained for `mode`, and otherwise the built-in model of `mode`, if any."""
    if model and (requested := load_model(model)).method.mode is mode:
        return requested
    return load_model(BUILT_IN[mode]) if mode in BUILT_IN else None


def _convert_to_columns(classes: list[str], probabilities: FloatArray) -> Columns:
    """Convert `probabilities` of `classes` to a feature. Classes unrelated to `SURFACES` give none."""
    if "sidewalk" in classes:
        return {SIDEWALK_PROBABILITY.name: probabilities[:, classes.index("sidewalk")]}
    if not all(name in _SURFACE_LIKELIHOODS_BY_CLASS for name in classes):
        return {}
    class_likelihoods = np.array([_SURFACE_LIKELIHOODS_BY_CLASS[name] for name in classes])
    likelihood = probabilities @ class_likelihoods + _MIN_LIKELIHOOD
    return {SURFACE_PROBABILITIES.name: likelihood / likelihood.sum(axis=1, keepdims=True)}
