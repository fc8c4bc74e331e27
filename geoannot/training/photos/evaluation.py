"""Cross-validate a photo method on whole sources or groups of near-duplicates, and score its predictions."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.osm_tags import PAVED, SURFACES
from geoannot.surface.photos import get_photo_method
from geoannot.training.metrics import compute_scores, write_confusion_plot
from geoannot.training.photos.datasets import parse_label
from geoannot.training.photos.fitting import PhotoFeatures, fit_photo_model
from geoannot.training.request import Scores

_MIN_CONFIDENCE = 0.9
_ABSTAINED = "no street"
_IS_PAVED = np.isin(SURFACES, list(PAVED))


class Comparison(NamedTuple):
    """The true and the predicted label of each case, and the confidence. An abstention is an error."""

    true_labels: NDArray[np.str_]
    predicted_labels: NDArray[np.str_]
    confidence: FloatArray

    def select_rows(self, mask: BoolArray) -> Comparison:
        return Comparison(self.true_labels[mask], self.predicted_labels[mask], self.confidence[mask])

    def compute_scores(self) -> Scores:
        """Return the usual scores, and the number and accuracy of cases with a confidence of 0.9 or more."""
        is_correct = (self.true_labels == self.predicted_labels)[self.confidence >= _MIN_CONFIDENCE]
        return {
            "cases": len(self.true_labels),
            **compute_scores(self.true_labels, self.predicted_labels),
            "confident_cases": len(is_correct),
            "confident_accuracy": float(is_correct.mean()) if len(is_correct) else None,
        }


def predict_out_of_fold(dataset: PhotoFeatures, *, seed: int) -> FloatArray:
    """Predict each photo of `dataset` as ``classify`` does, with a model trained without its fold."""
    method, photos = get_photo_method(dataset.method_name), dataset.photos
    probabilities = np.empty((len(photos), len(SURFACES)))
    for is_held_out in photos.create_folds(seed):
        model = fit_photo_model(dataset.select_rows(np.flatnonzero(~is_held_out)), seed=seed)
        for row in np.flatnonzero(is_held_out).tolist():
            probabilities[row] = method.predict_probabilities(
                model, photos.images[row], dataset.features[row]
            )
    return probabilities


def compare_surfaces(true_labels: NDArray[np.str_], probabilities: FloatArray) -> Comparison:
    """Compare the most probable surface with `true_labels`. Any surface that a label allows is correct."""
    label_mask = np.array([parse_label(label) for label in true_labels])
    class_index = probabilities.argmax(axis=1)
    is_correct = label_mask[np.arange(len(label_mask)), class_index]
    predicted_labels = np.where(is_correct, true_labels, np.array(SURFACES)[class_index])
    predicted_labels = np.where(np.ptp(probabilities, axis=1) > 0, predicted_labels, _ABSTAINED)
    return Comparison(true_labels, predicted_labels, probabilities.max(axis=1))


def compare_families(true_labels: NDArray[np.str_], probabilities: FloatArray) -> Comparison:
    """Compare paved or unpaved, for those of `true_labels` that allow only one of the two."""
    label_mask = np.array([parse_label(label) for label in true_labels])
    allows_paved, allows_unpaved = label_mask @ _IS_PAVED, label_mask @ ~_IS_PAVED
    paved_probability = probabilities @ _IS_PAVED
    true, predicted = np.where([allows_paved, paved_probability > 0.5], "on-road", "off-road")
    predicted = np.where(np.ptp(probabilities, axis=1) > 0, predicted, _ABSTAINED)
    confidence = np.maximum(paved_probability, 1 - paved_probability)
    return Comparison(true, predicted, confidence).select_rows(allows_paved != allows_unpaved)


def report_scores(
    true_labels: NDArray[np.str_],
    probabilities: FloatArray,
    plot_path: Path,
    *,
    has_exact_label: BoolArray | None = None,
) -> list[Scores]:
    """Score `probabilities` of `SURFACES` against `true_labels`, and write a confusion plot to `plot_path`.

    `has_exact_label` selects the cases whose OSM value is itself one of `SURFACES`, for an additional row.
    """
    surfaces = compare_surfaces(true_labels, probabilities)
    title = f"{plot_path.stem}, on held-out cases"
    write_confusion_plot(true_labels, surfaces.predicted_labels, plot_path, title=title)
    comparisons = {"surfaces": surfaces}
    if has_exact_label is not None and has_exact_label.any() and not has_exact_label.all():
        comparisons["surfaces, without look-alike values"] = surfaces.select_rows(has_exact_label)
    comparisons["on-road or off-road"] = compare_families(true_labels, probabilities)
    return [
        {"classes": name, **comparison.compute_scores()}
        for name, comparison in comparisons.items()
        if len(comparison.true_labels)
    ]
