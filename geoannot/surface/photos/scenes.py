"""The default photo model: logistic regression on DINOv2's features of the street in a whole scene.

A photo shows a street if its features are similar to a cluster of the training photos, and if a second
logistic regression does not classify them as background: buildings, trees, sky or a blank surface.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from scipy.special import softmax
lazy from sklearn.cluster import KMeans

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.osm_tags import SURFACES
from geoannot.core.ride import Pixels
from geoannot.storage.model_file import ModelFile
from geoannot.surface.photos import dinov2
from geoannot.surface.photos.augmentation import create_blank_image
from geoannot.surface.photos.base import PhotoExamples, PhotoMethod, expand_to_all_surfaces
from geoannot.surface.photos.crops import Box, crop_square, is_scene, resize_to_square
from geoannot.surface.photos.linear import predict_from_regions
from geoannot.surface.photos.softmax import fit_calibrated_softmax, fit_softmax

_BATCH_SIZE = 8
_STREET_BOX: Box = (0.25, 0.5, 0.75, 1)
_STREET_PATCH_ROWS, _STREET_PATCH_COLUMNS = slice(5, 8), slice(2, 6)  # of the full image's 8 × 8 patches

_L2_PENALTY = 0.1
_SCALE_FLOOR = 1e-3
_MAX_CENTROID_COUNT, _PHOTOS_PER_CENTROID = 64, 10

_BACKGROUND_SAMPLE_FRACTION, _BACKGROUND_HEIGHT_FRACTION = 1 / 3, 0.4
# In a photo that points down, the upper corners show the street too.
_MAX_BACKGROUND_SIMILARITY = 0.55
_BLANK_IMAGE_COUNT = 48

# Over each range, the weight of a prediction rises from 0 to 1. The weights are multiplied.
_SIMILARITY_RANGE, _STREET_PROBABILITY_RANGE = (0.45, 0.6), (0.1, 0.5)
_MIN_WEIGHT = 0.4


class ScenePhotoMethod(PhotoMethod):
    """Classify the lower centre of a photo, seen both enlarged and in the context of the full image."""

    def __init__(self) -> None:
        self._blank_features: FloatArray | None = None

    def require_dependencies(self) -> None:
        dinov2.load_weights()

    def extract_features(self, images: Sequence[Pixels]) -> FloatArray:
        rows = []
        for batch in batched(images, _BATCH_SIZE, strict=False):
            views = [resize_to_square(pixels, dinov2.SIDE_PX) for pixels in batch]
            views += [crop_square(pixels, _STREET_BOX, dinov2.SIDE_PX) for pixels in batch]
            full, enlarged = np.split(dinov2.extract_patch_tokens(np.array(views)), 2)
            in_context = full[:, _STREET_PATCH_ROWS, _STREET_PATCH_COLUMNS]
            rows.append((in_context.mean(axis=(1, 2)) + enlarged.mean(axis=(1, 2))) / 2)
        return np.vstack(rows)

    def extract_augmented_features(self, images: Sequence[Pixels], *, seed: int) -> FloatArray:
        """Return the features of an upper corner for a sample of the scenes in `images`, and else NaN."""
        rng = np.random.default_rng(seed)
        features = np.full((len(images), dinov2.EMBEDDING_SIZE), np.nan, np.float32)
        for row, pixels in enumerate(images):
            if is_scene(pixels) and rng.random() < _BACKGROUND_SAMPLE_FRACTION:
                top = pixels[: int(_BACKGROUND_HEIGHT_FRACTION * len(pixels)) + 1]
                features[row] = self.extract_features([np.array_split(top, 2, axis=1)[rng.integers(2)]])[0]
        return features

    def fit(self, examples: PhotoExamples, *, seed: int) -> Columns:
        features = examples.features
        centre, scale = features.mean(axis=0), features.std(axis=0) + _SCALE_FLOOR
        weights, bias = fit_calibrated_softmax(
            (features - centre) / scale,
            examples.label_mask,
            examples.sample_weight,
            examples.folds,
            l2_penalty=_L2_PENALTY,
            is_similar_class=examples.is_similar_class,
        )
        arrays = {
            "weights": weights / scale[:, None],
            "bias": bias - centre / scale @ weights,
            **_fit_street_classifier(features, examples.sample_weight, self._select_backgrounds(examples)),
        }
        return {name: values.astype(np.float32) for name, values in arrays.items()} | {
            "centroids": _fit_centroids(features, seed=seed).astype(np.float16)
        }

    def predict_probabilities(
        self, model: ModelFile, pixels: Pixels, features: FloatArray | None = None
    ) -> FloatArray:
        """Predict the probabilities, which are exactly uniform if `pixels` shows no street."""
        arrays = model.arrays
        if "centroids" not in arrays:  # the arrays of a model that version 0.1.0 trained
            return predict_from_regions(model, pixels, uses_dinov2=True)
        if features is None:
            features = self.extract_features([pixels])[0]
        features = features.astype(np.float64)
        similarity = (arrays["centroids"] @ _normalize_rows(features)).max()
        street_probability = softmax(features @ arrays["street_weights"] + arrays["street_bias"])[0]
        weight = np.interp(similarity, _SIMILARITY_RANGE, (0, 1))
        weight *= np.interp(street_probability, _STREET_PROBABILITY_RANGE, (0, 1))
        weight *= weight >= _MIN_WEIGHT
        probabilities = softmax(features @ arrays["weights"] + arrays["bias"])
        probabilities = expand_to_all_surfaces(probabilities, model.metadata["classes"])
        return weight * probabilities + (1 - weight) / len(SURFACES)

    def _select_backgrounds(self, examples: PhotoExamples) -> FloatArray:
        """Return the features of the corners that differ from their photo's street, and of blank images."""
        if self._blank_features is None:
            rng = np.random.default_rng(0)
            images = [create_blank_image(rng) for _ in range(_BLANK_IMAGE_COUNT)]
            self._blank_features = self.extract_features(images)
        corners = examples.augmented_features
        assert corners is not None
        similarity = np.vecdot(_normalize_rows(corners), _normalize_rows(examples.features))
        return np.vstack([corners[similarity < _MAX_BACKGROUND_SIMILARITY], self._blank_features])


def _normalize_rows(features: FloatArray) -> FloatArray:
    return features / np.linalg.norm(features, axis=-1, keepdims=True)


def _fit_centroids(features: FloatArray, *, seed: int) -> FloatArray:
    """Return the unit vectors of the k-means clusters of `features`, by cosine similarity."""
    directions = np.unique(_normalize_rows(features), axis=0)
    count = min(_MAX_CENTROID_COUNT, len(directions), len(directions) // _PHOTOS_PER_CENTROID + len(SURFACES))
    return _normalize_rows(KMeans(count, n_init=1, random_state=seed).fit(directions).cluster_centers_)


def _fit_street_classifier(
    streets: FloatArray, street_weight: FloatArray, backgrounds: FloatArray
) -> Columns:
    """Fit a softmax whose columns are street and background, with equal total weights for the two."""
    features = np.vstack([streets, backgrounds])
    centre, scale = features.mean(axis=0), features.std(axis=0) + _SCALE_FLOOR
    is_street = np.arange(len(features)) < len(streets)
    weights, bias = fit_softmax(
        (features - centre) / scale,
        np.column_stack([is_street, ~is_street]),
        np.append(street_weight / street_weight.sum(), np.full(len(backgrounds), 1 / len(backgrounds))),
        l2_penalty=_L2_PENALTY,
    )
    return {"street_weights": weights / scale[:, None], "street_bias": bias - centre / scale @ weights}
