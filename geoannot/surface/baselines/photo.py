"""The visual method of Verstockt et al. 2013: eight features, a random forest, and a vote over blocks.

The paper names its features but specifies no thresholds or block size, so those are this module's choice.

scikit-learn fits the forest, but model files store it as flat arrays, which `predict_forest` evaluates.
scikit-learn has no public API that builds a tree from arrays: loading existing files into an estimator would
depend on the private node format of ``sklearn.tree._tree.Tree``. Arrays are also independent of the
scikit-learn version, which matters for the built-in model.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
lazy from sklearn.ensemble import RandomForestClassifier

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Pixels
from geoannot.storage.model_file import ModelFile
from geoannot.surface.photos.base import PhotoExamples, PhotoMethod, expand_to_all_surfaces
from geoannot.surface.photos.crops import FULL_IMAGE, crop_square
from geoannot.surface.photos.features import (
    BINARY_PATTERN_COUNT,
    compute_binary_patterns,
    compute_gradients,
    compute_histograms,
    compute_power_spectrum,
    convert_to_grey,
)

FEATURE_NAMES = ("blue", "green", "mud", "gray", "energy", "hough", "eoh", "glcm")
_BLOCKS_PER_SIDE, _BLOCK_SIDE_PX = 3, 48
_TREE_COUNT, _BOOTSTRAP_FRACTION = 32, 0.6  # the paper's best forest for images
_MAX_LEAF_COUNT = 256

_MIN_GREEN_SATURATION, _MUD_SATURATION_RANGE = 0.15, (0.1, 0.7)
_MAX_GREY_CHROMA = 16
_HOUGH_ANGLE_COUNT = 12
_MIN_EDGE_TO_MEAN_RATIO, _MIN_EDGE_GRADIENT = 1.5, 2
# The threshold, in grey levels, and the filters of the MPEG-7 edge histogram descriptor.
_EDGE_THRESHOLD = 11
_SQRT_2 = np.sqrt(2)
_EDGE_FILTERS = np.array(
    [(1, -1, 1, -1), (1, 1, -1, -1), (_SQRT_2, 0, 0, -_SQRT_2), (0, _SQRT_2, -_SQRT_2, 0), (2, -2, -2, 2)]
)


class ForestPhotoMethod(PhotoMethod):
    """Classify each block of a photo with a random forest, and count the blocks' votes."""

    def extract_features(self, images: Sequence[Pixels]) -> FloatArray:
        return np.array([extract_block_features(pixels) for pixels in images])

    def fit(self, examples: PhotoExamples, *, seed: int) -> Columns:
        block_count = examples.features.shape[1]
        forest = RandomForestClassifier(
            _TREE_COUNT, max_samples=_BOOTSTRAP_FRACTION, max_leaf_nodes=_MAX_LEAF_COUNT, random_state=seed
        )
        # A photo whose label allows several classes is an example of each, with a fraction of its weight.
        rows, class_index = np.nonzero(examples.label_mask)
        sample_weight = examples.sample_weight / examples.label_mask.sum(axis=1)
        forest.fit(
            examples.features[rows].reshape(-1, len(FEATURE_NAMES)),
            class_index.repeat(block_count),
            sample_weight=sample_weight[rows].repeat(block_count),
        )
        return _flatten_forest(forest)

    def predict_probabilities(
        self, model: ModelFile, pixels: Pixels, features: FloatArray | None = None
    ) -> FloatArray:
        if features is None:
            features = extract_block_features(pixels)
        probabilities = predict_forest(model.arrays, features)
        votes = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1])
        # The mean probability has the weight of half a vote, so it only breaks ties.
        scores = votes + probabilities.mean(axis=0) / 2
        return expand_to_all_surfaces(scores / scores.sum(), model.metadata["classes"])


def extract_block_features(pixels: Pixels) -> FloatArray:
    """Return a row of `FEATURE_NAMES` for each block of the image `pixels`."""
    image = crop_square(pixels, FULL_IMAGE, _BLOCKS_PER_SIDE * _BLOCK_SIDE_PX)
    rgb, hsv = (
        _split_into_blocks(image),
        _split_into_blocks(np.asarray(Image.fromarray(image).convert("HSV"))),
    )
    hue_degrees, saturation, grey = hsv[..., 0] * (360 / 255), hsv[..., 1] / 255, convert_to_grey(rgb)
    is_blue = (hue_degrees >= 180) & (hue_degrees < 270)
    is_green = (hue_degrees >= 60) & (hue_degrees < 180) & (saturation > _MIN_GREEN_SATURATION)
    is_mud = (hue_degrees < 45) | (hue_degrees > 345)
    is_mud &= (saturation > _MUD_SATURATION_RANGE[0]) & (saturation < _MUD_SATURATION_RANGE[1])
    is_grey = rgb.max(axis=3) - rgb.min(axis=3) <= _MAX_GREY_CHROMA
    green_histograms = compute_histograms(np.where(is_green, hsv[..., 2] // 8, 32), 33)[:, :32]
    power, frequency = compute_power_spectrum(grey)
    return np.column_stack(
        [
            is_blue.mean(axis=(1, 2)),
            _compute_entropy(green_histograms),
            is_mud.mean(axis=(1, 2)),
            is_grey.mean(axis=(1, 2)),
            np.sqrt(power @ frequency**2),
            _count_line_directions(grey),
            _compute_edge_entropy(grey),
            _compute_co_occurrence_score(grey),
        ]
    ).astype(np.float32)


def _split_into_blocks(image: Pixels) -> Pixels:
    grid = image.reshape(_BLOCKS_PER_SIDE, _BLOCK_SIDE_PX, _BLOCKS_PER_SIDE, _BLOCK_SIDE_PX, 3)
    return grid.swapaxes(1, 2).reshape(-1, _BLOCK_SIDE_PX, _BLOCK_SIDE_PX, 3)


def _compute_entropy(histograms: FloatArray) -> FloatArray:
    return -(histograms * np.log(histograms + 1e-12)).sum(axis=1)


def _count_line_directions(grey: FloatArray) -> FloatArray:
    """Count the directions in which a Hough transform finds a line across half of each block of `grey`."""
    magnitude, orientation = compute_gradients(grey)
    mean_magnitude = magnitude.mean(axis=(1, 2), keepdims=True)
    is_edge = magnitude > np.maximum(_MIN_EDGE_TO_MEAN_RATIO * mean_magnitude, _MIN_EDGE_GRADIENT)
    angle_bin = np.rint(orientation * _HOUGH_ANGLE_COUNT).astype(np.int64) % _HOUGH_ANGLE_COUNT
    y, x = np.indices(magnitude.shape[1:]) - _BLOCK_SIDE_PX / 2
    angles = np.arange(_HOUGH_ANGLE_COUNT) * np.pi / _HOUGH_ANGLE_COUNT
    distance_px = x * np.cos(angles)[angle_bin] + y * np.sin(angles)[angle_bin]
    distance_bin = (distance_px / 2 + _BLOCK_SIDE_PX / 2).astype(np.int64)
    cell_count = _HOUGH_ANGLE_COUNT * _BLOCK_SIDE_PX
    cell = np.where(is_edge, angle_bin * _BLOCK_SIDE_PX + distance_bin, cell_count)
    accumulator = compute_histograms(cell, cell_count + 1)[:, :-1] * is_edge[0].size
    max_votes = accumulator.reshape(-1, _HOUGH_ANGLE_COUNT, _BLOCK_SIDE_PX).max(axis=2)
    return (max_votes >= _BLOCK_SIDE_PX / 2).sum(axis=1).astype(float)


def _compute_edge_entropy(grey: FloatArray) -> FloatArray:
    """Compute the entropy of the MPEG-7 histogram of five edge types in each block of `grey`."""
    type_count = len(_EDGE_FILTERS)
    patches = np.stack([grey[:, y::2, x::2] for y in (0, 1) for x in (0, 1)], axis=-1)
    response = np.abs(patches @ _EDGE_FILTERS.T)
    edge_type = np.where(response.max(axis=-1) > _EDGE_THRESHOLD, response.argmax(axis=-1), type_count)
    return _compute_entropy(compute_histograms(edge_type, type_count + 1)[:, :type_count])


def _compute_co_occurrence_score(grey: FloatArray) -> FloatArray:
    """Multiply the contrast, entropy and homogeneity of the co-occurrence of local binary patterns."""
    patterns, count = compute_binary_patterns(grey), BINARY_PATTERN_COUNT
    co_occurrence = compute_histograms(count * patterns[:, :, 1:] + patterns[:, :, :-1], count**2)
    difference = np.abs(np.subtract(*np.divmod(np.arange(count**2), count)))
    contrast, homogeneity = co_occurrence @ difference**2, co_occurrence @ (1 / (1 + difference))
    return contrast * _compute_entropy(co_occurrence) * homogeneity


def _flatten_forest(forest: RandomForestClassifier) -> Columns:
    """Convert a fitted `forest` to the arrays of `predict_forest`."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum(node_counts) - node_counts
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    is_leaf = children[:, :1] < 0
    node = np.arange(len(children))[:, None]
    children = np.where(is_leaf, node, children + np.repeat(roots, node_counts)[:, None])
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int8),
        "threshold": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        "shares": (np.vstack([tree.value[:, 0] for tree in trees]) * is_leaf).astype(np.float16),
    }


def predict_forest(arrays: Columns, features: FloatArray) -> FloatArray:
    """Average over the trees the class fractions of the leaf that each row of `features` reaches.

    In `arrays`, ``roots`` holds the first node of each tree. A row moves to the second of a node's
    ``children`` if its ``feature`` exceeds the ``threshold``, and otherwise to the first. A leaf is its own
    child, and ``shares`` holds its class fractions.
    """
    class_fractions = arrays["shares"]
    rows = np.arange(len(features))[:, None]
    node = np.tile(arrays["roots"], (len(features), 1))
    while True:
        is_right = features[rows, arrays["feature"][node]] > arrays["threshold"][node]
        child = arrays["children"][node, is_right.astype(int)]
        if (child == node).all():
            return class_fractions[node].mean(axis=1, dtype=np.float64)
        node = child
