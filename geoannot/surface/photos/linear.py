"""``photo-surface``: logistic regression on colour and texture, with out-of-distribution detection.

A crop is in distribution if its Mahalanobis distance from the training photos is small, and if a second
logistic regression does not classify it as clutter, which is a view of several objects.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from scipy.special import softmax
lazy from sklearn.linear_model import LogisticRegression

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.osm_tags import SURFACES
from geoannot.core.ride import Pixels
from geoannot.storage.model_file import ModelFile
from geoannot.surface.photos import dinov2
from geoannot.surface.photos.augmentation import augment_image, create_collage
from geoannot.surface.photos.base import PhotoExamples, PhotoMethod, expand_to_all_surfaces
from geoannot.surface.photos.crops import FULL_IMAGE, STREET_REGIONS, Box, crop_square, is_scene
from geoannot.surface.photos.features import SIDE_PX, extract_image_features
from geoannot.surface.photos.softmax import fit_calibrated_softmax

_BATCH_SIZE = 16

# The outlier score at which the inlier probability is halved. The training photos' median score is 1.
_HALF_WEIGHT_OUTLIER_SCORE, _OUTLIER_SCORE_EXPONENT = 3.2, 6
# The full image's weight is interpolated from its inlier probability. It is never 0, so that a photo of
# something else still has a most probable surface.
_INLIER_PROBABILITY_RANGE, _FULL_IMAGE_WEIGHT_RANGE = (0.2, 0.6), (0.01, 1)
# `STREET_REGIONS` is only assumed to show the street.
_STREET_REGION_WEIGHT = 0.8
# A few inlier regions among cluttered ones are more probably a wall, a coat or a bush than a street.
_FULL_WEIGHT_INLIER_FRACTION = 0.85

_L2_PENALTY = 0.01
_MAX_ITERATIONS = 1000
_SCALE_FLOOR, _VARIANCE_FLOOR = np.float32(1e-3), 0.05
# With too many principal axes for the number of photos, every new photo would be an outlier.
_MAX_AXIS_COUNT, _PHOTOS_PER_AXIS = 96, 10
_MAX_COLLAGE_COUNT = 1500
_CLUTTER_PRIOR, _CLUTTER_L2_PENALTY = 0.3, 100


class LinearPhotoMethod(PhotoMethod):
    """Logistic regression on standardised image features. Training adds an augmented copy of each photo."""

    def extract_features(self, images: Sequence[Pixels]) -> FloatArray:
        return _extract_region_features([(_crop_street(pixels), FULL_IMAGE) for pixels in images])

    def extract_augmented_features(self, images: Sequence[Pixels], *, seed: int) -> FloatArray:
        rng = np.random.default_rng(seed)
        return _extract_region_features([(augment_image(_crop_street(p), rng), FULL_IMAGE) for p in images])

    def fit(self, examples: PhotoExamples, *, seed: int) -> Columns:
        copies = [rows for rows in (examples.features, examples.augmented_features) if rows is not None]
        features = np.vstack(copies)
        centre, scale = features.mean(axis=0), features.std(axis=0) + _SCALE_FLOOR
        standardized = (features - centre) / scale
        weights, bias = fit_calibrated_softmax(
            standardized,
            np.tile(examples.label_mask, (len(copies), 1)),
            np.tile(examples.sample_weight, len(copies)),
            [np.tile(fold, len(copies)) for fold in examples.folds],
            l2_penalty=_L2_PENALTY,
            is_similar_class=examples.is_similar_class,
        )
        axis_count = min(_MAX_AXIS_COUNT, len(examples.features) // _PHOTOS_PER_AXIS)
        axes, axis_weights = _fit_outlier_detector(standardized, axis_count)

        streets = list(map(_crop_street, examples.images))
        rng, collage_count = np.random.default_rng(seed), min(_MAX_COLLAGE_COUNT, len(features))
        collages = [(create_collage(streets, rng), FULL_IMAGE) for _ in range(collage_count)]
        clutter_weights, clutter_bias = _fit_clutter_classifier(
            standardized, (_extract_region_features(collages) - centre) / scale
        )
        arrays = {
            "centre": centre,
            "scale": scale,
            "weights": weights,
            "bias": bias,
            "axis_weights": axis_weights,
            "clutter": clutter_weights,
            "clutter_bias": clutter_bias,
        }
        return {name: values.astype(np.float32) for name, values in arrays.items()} | {"axes": axes}

    def predict_probabilities(
        self, model: ModelFile, pixels: Pixels, features: FloatArray | None = None
    ) -> FloatArray:
        return predict_from_regions(model, pixels)


def predict_from_regions(model: ModelFile, pixels: Pixels, *, uses_dinov2: bool = False) -> FloatArray:
    """Classify the full image `pixels` if it shows one surface, and otherwise its `STREET_REGIONS`.

    The probability that neither accounts for is spread uniformly over the surfaces. `uses_dinov2` appends
    DINOv2's features, as the ``photo-dinov2`` models of version 0.1.0 require.
    """
    rows = _extract_region_features([(pixels, FULL_IMAGE)], uses_dinov2=uses_dinov2)
    (image_probabilities,), (image_inlier_probability,) = _predict_crops(model, rows)
    weight = float(np.interp(image_inlier_probability, _INLIER_PROBABILITY_RANGE, _FULL_IMAGE_WEIGHT_RANGE))
    probabilities = weight * image_probabilities
    if weight < 1:
        rows = _extract_region_features([(pixels, box) for box in STREET_REGIONS], uses_dinov2=uses_dinov2)
        region_probabilities, inlier_probability = _predict_crops(model, rows)
        probabilities += (
            (1 - weight)
            * _STREET_REGION_WEIGHT
            * min(float(inlier_probability.mean()) / _FULL_WEIGHT_INLIER_FRACTION, 1) ** 2
            * (inlier_probability @ region_probabilities / (inlier_probability.sum() + 1e-12))
        )
    return probabilities + (1 - probabilities.sum()) / len(SURFACES)


def _crop_street(pixels: Pixels) -> Pixels:
    """Return the lower centre of the training image `pixels` if it is a scene, and otherwise all of it."""
    return crop_square(pixels, STREET_REGIONS[0], 3 * SIDE_PX // 2) if is_scene(pixels) else pixels


def _extract_region_features(
    regions: Sequence[tuple[Pixels, Box]], *, uses_dinov2: bool = False
) -> FloatArray:
    """Return a row of features for each of `regions`, which are pairs of an image and a box."""
    extractors = [(extract_image_features, SIDE_PX)]
    if uses_dinov2:
        extractors.append((dinov2.extract_dinov2_features, dinov2.SIDE_PX))
    rows = []
    for batch in batched(regions, _BATCH_SIZE, strict=False):
        parts = [
            extract(np.array([crop_square(pixels, box, side_px) for pixels, box in batch]))
            for extract, side_px in extractors
        ]
        rows.append(np.hstack(parts))
    return np.vstack(rows)


def _predict_crops(model: ModelFile, features: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the probabilities of `SURFACES` for each row of `features`, and its inlier probability."""
    arrays = model.arrays
    standardized = (features - arrays["centre"]) / arrays["scale"]
    probabilities = softmax(standardized @ arrays["weights"] + arrays["bias"], axis=1)
    outlier_score = _compute_outlier_score(standardized, arrays["axes"], arrays["axis_weights"])
    outlier_odds = (outlier_score.astype(np.float64) / _HALF_WEIGHT_OUTLIER_SCORE) ** _OUTLIER_SCORE_EXPONENT
    clutter_logit = standardized[:, : len(arrays["clutter"])] @ arrays["clutter"] + arrays["clutter_bias"]
    inlier_probability = 1 / (1 + outlier_odds) * (1 - np.tanh(clutter_logit / 2)) / 2
    return expand_to_all_surfaces(probabilities, model.metadata["classes"]), inlier_probability


def _compute_outlier_score(
    standardized: FloatArray, axes: FloatArray, axis_weights: FloatArray
) -> FloatArray:
    """Compute the squared Mahalanobis distance, with one variance for the complement of `axes`."""
    squared_components = (standardized @ axes.astype(np.float32)) ** 2
    squared_residual = np.maximum((standardized**2).sum(axis=1) - squared_components.sum(axis=1), 0)
    return np.column_stack([squared_components, squared_residual]) @ axis_weights


def _fit_outlier_detector(standardized: FloatArray, axis_count: int) -> tuple[FloatArray, FloatArray]:
    """Return `axis_count` principal axes, and weights for which the median outlier score is 1."""
    variances, axes = np.linalg.eigh(standardized.T.astype(np.float64) @ standardized / len(standardized))
    variances, axes = variances[::-1], axes[:, ::-1][:, :axis_count].astype(np.float16)
    axis_weights = 1 / (np.append(variances[:axis_count], variances[axis_count:].mean()) + _VARIANCE_FLOOR)
    return axes, axis_weights / np.median(_compute_outlier_score(standardized, axes, axis_weights))


def _fit_clutter_classifier(
    surface_features: FloatArray, collage_features: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weights and the bias of a logistic regression of `collage_features` against the others."""
    features = np.vstack([surface_features, collage_features])
    is_clutter = np.arange(len(features)) >= len(surface_features)
    sample_weight = np.where(is_clutter, _CLUTTER_PRIOR / is_clutter.mean(), 1 - _CLUTTER_PRIOR)
    classifier = LogisticRegression(alpha=_CLUTTER_L2_PENALTY, max_iter=_MAX_ITERATIONS)
    classifier.fit(features, is_clutter, sample_weight=sample_weight)
    return classifier.coef_[0], classifier.intercept_
