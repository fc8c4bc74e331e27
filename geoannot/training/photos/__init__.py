"""Train and evaluate the photo methods, and the fusion of photos with vibration."""

import logging
from pathlib import Path

lazy import numpy as np

from geoannot.core.osm_tags import SURFACES
from geoannot.errors import UsageError
from geoannot.surface import photos
from geoannot.training import surface
from geoannot.training.request import Scores, TrainingRequest
lazy from geoannot.training.photos.datasets import PhotoSet, read_photo_set
lazy from geoannot.training.photos.evaluation import predict_out_of_fold, report_scores
lazy from geoannot.training.photos.fitting import PhotoFeatures, extract_photo_features, fit_photo_model
lazy from geoannot.training.photos.fusion import evaluate_fusion

FUSION, _FUSION_VIBRATION_METHOD = "bicycle-fusion", "bicycle-forest"
METHODS = frozendict(
    {name: spec.description for name, spec in photos.METHODS.items()}
    | {FUSION: f"Bicycle paper: the more confident of {_FUSION_VIBRATION_METHOD} and {photos.FOREST}"}
)

# Crops are several times as numerous as scenes, and many come from one original.
_MAX_BUILT_IN_PHOTOS_PER_DIRECTORY = 120

_logger = logging.getLogger(__name__)


def train_model(method: str, request: TrainingRequest, output_path: Path) -> None:
    """Train `method` on directories named after surfaces, and write the model to `output_path`.

    `FUSION` writes its vibration model to `output_path`, and its photo model to a sibling file.
    """
    model = fit_photo_model(_load_features(method, request), seed=request.seed)
    if method == FUSION:
        surface.train_model(_FUSION_VIBRATION_METHOD, request, output_path)
        output_path = output_path.with_stem(f"{output_path.stem}-photos")
        _logger.warning("The photo model is %s", output_path)
    model.save(output_path)


def evaluate_method(method: str, request: TrainingRequest, output_directory: Path) -> list[Scores]:
    """Score `method` by grouped cross-validation, and write plots to `output_directory`."""
    features = _load_features(method, request)
    if method == FUSION:
        return evaluate_fusion(method, _FUSION_VIBRATION_METHOD, features, request, output_directory)
    return report_scores(
        features.photos.surface,
        predict_out_of_fold(features, seed=request.seed),
        output_directory / f"{method}.png",
        has_exact_label=np.isin(features.photos.osm_value, SURFACES),
    )


def rebuild_models(labelled_directory: Path) -> None:
    """Retrain the built-in photo models from `labelled_directory`, except those that lack a dependency."""
    for method in photos.METHODS:
        try:
            photos.get_photo_method(method).require_dependencies()
        except UsageError as error:
            _logger.warning("Did not rebuild %s. %s", method, error)
            continue
        features = extract_photo_features(method, read_built_in_photos(method, labelled_directory), seed=0)
        fit_photo_model(features, seed=0).save(photos.BUILT_IN_DIRECTORY / f"{method}.npz")


def read_built_in_photos(method: str, labelled_directory: Path) -> PhotoSet:
    """Read the training set of the built-in model of `method` from `labelled_directory`."""
    if method == photos.FOREST:  # the paper's method assumes a downward camera
        return read_photo_set([labelled_directory / "photos"])
    return read_photo_set(
        [labelled_directory / "photos", labelled_directory / "scenes"],
        max_photos_per_directory=_MAX_BUILT_IN_PHOTOS_PER_DIRECTORY,
    )


def _load_features(method: str, request: TrainingRequest) -> PhotoFeatures:
    photo_method = photos.FOREST if method == FUSION else method
    return extract_photo_features(photo_method, read_photo_set(request.data), seed=request.seed)
