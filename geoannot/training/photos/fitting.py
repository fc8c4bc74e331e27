"""Extract the features of a photo set, and fit a photo method to them."""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.osm_tags import SURFACES
from geoannot.errors import GeoannotError
from geoannot.storage.model_file import ModelFile
from geoannot.surface.photos import get_photo_method
from geoannot.surface.photos.base import PhotoExamples
from geoannot.training.photos.datasets import PhotoSet


@dataclass(frozen=True, eq=False, kw_only=True)
class PhotoFeatures:
    """A method's features of `photos`. Extraction is the slowest step, so all folds share the result.

    Attributes
    ----------
    augmented_features
        The features of an image derived from each photo, if the method trains on such images.
    """

    method_name: str
    photos: PhotoSet
    features: FloatArray
    augmented_features: FloatArray | None

    def select_rows(self, rows: IntArray) -> PhotoFeatures:
        return PhotoFeatures(
            method_name=self.method_name,
            photos=self.photos.select_rows(rows),
            features=self.features[rows],
            augmented_features=None if self.augmented_features is None else self.augmented_features[rows],
        )


def extract_photo_features(method_name: str, photos: PhotoSet, *, seed: int) -> PhotoFeatures:
    """Extract the features that `method_name` uses from `photos`. `seed` controls the augmentation."""
    method = get_photo_method(method_name)
    return PhotoFeatures(
        method_name=method_name,
        photos=photos,
        features=method.extract_features(photos.images),
        augmented_features=method.extract_augmented_features(photos.images, seed=seed),
    )


def fit_photo_model(dataset: PhotoFeatures, *, seed: int) -> ModelFile:
    """Fit the method of `dataset` to its photos."""
    has_class = dataset.photos.label_mask.any(axis=0)
    classes = sorted(np.array(SURFACES)[has_class].tolist())
    try:
        folds = dataset.photos.create_folds(seed)
    except GeoannotError:  # too few distinct photos to calibrate on
        folds = []
    examples = PhotoExamples(
        images=dataset.photos.images,
        classes=classes,
        label_mask=dataset.photos.label_mask[:, [SURFACES.index(name) for name in classes]],
        folds=folds,
        sample_weight=dataset.photos.sample_weight,
        features=dataset.features,
        augmented_features=dataset.augmented_features,
    )
    return ModelFile(
        method=dataset.method_name,
        arrays=get_photo_method(dataset.method_name).fit(examples, seed=seed),
        metadata={"classes": classes, "photos": len(dataset.photos)},
    )
