"""The score table and the plots of ``geoannot evaluate`` for a vibration method."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from geoannot.core.arrays import FloatArray
from geoannot.core.osm_tags import FAMILY_OF, SURFACES
from geoannot.surface.registry import get_method
from geoannot.training.metrics import compute_scores, write_confusion_plot
from geoannot.training.request import Scores
from geoannot.training.surface.fitting import HeldOutPrediction, fit_inverse_temperature

RIDER_MEAN_ROW, ALL_WINDOWS_ROW = "mean of riders", "all windows"


class _ClassScheme(NamedTuple):
    """A grouping of classes to score.

    Attributes
    ----------
    merged_classes
        The group of each class that is renamed.
    excluded_classes
        Windows with these labels are not scored, and predicting one of them is an error.
    """

    name: str
    merged_classes: Mapping[str, str] = frozendict()
    excluded_classes: tuple[str, ...] = ()


_SURFACE_SCHEMES = (
    _ClassScheme(
        "asphalt, sett, unpaved",
        frozendict({name: "unpaved" for name in SURFACES if FAMILY_OF[name] == "unpaved"}),
        ("paving_stones",),
    ),
    _ClassScheme("six surfaces"),
    _ClassScheme("paved, unpaved", FAMILY_OF),
)


class _WindowLabels(NamedTuple):
    """The true and predicted classes of a recording's scored windows, and the confidence of each."""

    true: NDArray[Any]
    predicted: NDArray[Any]
    confidence: FloatArray


def report_scores(
    method_name: str, predictions: Sequence[HeldOutPrediction], output_directory: Path
) -> list[Scores]:
    """Score `predictions`, and write a confusion plot for each class scheme to `output_directory`.

    Each scheme has a row for the mean over riders and one for all windows. The first also has a row for
    each rider.
    """
    method = get_method(method_name)
    # Each rider's confidence is calibrated on the other riders.
    inverse_temperatures = {
        rider: fit_inverse_temperature(method, [p for p in predictions if p.recording.rider != rider])
        for rider in {prediction.recording.rider for prediction in predictions}
    }
    classes = sorted({*prediction.classes for prediction in predictions})
    schemes = _SURFACE_SCHEMES if {*classes} <= {*SURFACES} else (_ClassScheme(", ".join(classes)),)

    rows: list[Scores] = []
    for scheme in schemes:
        labels_by_rider: dict[str, list[_WindowLabels]] = defaultdict(list)
        for prediction in predictions:
            rider, log_prior = prediction.recording.rider, np.log(method.get_prior(prediction.classes))
            labels = _predict_labels(prediction, scheme, log_prior, inverse_temperatures[rider])
            if len(labels.true):
                labels_by_rider[rider].append(labels)
        if not labels_by_rider:
            continue

        is_primary = scheme is schemes[0]
        all_labels = [*rider_labels for rider_labels in labels_by_rider.values()]
        rider_rows = [(Path(r).name, _score_recordings(labels_by_rider[r])) for r in sorted(labels_by_rider)]
        mean = {key: float(np.mean([scores[key] for _, scores in rider_rows])) for key in rider_rows[0][1]}
        summary_rows = [(RIDER_MEAN_ROW, mean), (ALL_WINDOWS_ROW, _score_recordings(all_labels))]
        rows += [
            {"classes": scheme.name, "left_out": name, **scores}
            for name, scores in (rider_rows + summary_rows if is_primary else summary_rows)
        ]

        merged = _concatenate_labels(all_labels)
        suffix = "" if is_primary else f"-{scheme.name.replace(', ', '-').replace(' ', '-')}"
        path = output_directory / f"{method_name}{suffix}.png"
        write_confusion_plot(merged.true, merged.predicted, path, title=f"{method_name}, on held-out riders")
    return rows


def _predict_labels(
    prediction: HeldOutPrediction, scheme: _ClassScheme, log_prior: FloatArray, inverse_temperature: float
) -> _WindowLabels:
    labels = prediction.recording.labels
    is_scored = ~np.isin(labels, ("", *scheme.excluded_classes))
    classes = np.array([scheme.merged_classes.get(name, name) for name in prediction.classes])
    log_odds = inverse_temperature * prediction.isolated_log_likelihoods[is_scored] + log_prior
    probabilities = softmax(log_odds, axis=1)
    predicted = classes[probabilities.argmax(axis=1)]
    return _WindowLabels(
        true=np.array([scheme.merged_classes.get(label, label) for label in labels[is_scored]], str),
        predicted=predicted,
        confidence=(probabilities * (predicted[:, None] == classes)).sum(axis=1),
    )


def _concatenate_labels(recordings: Sequence[_WindowLabels]) -> _WindowLabels:
    return _WindowLabels(*map(np.concatenate, zip(*recordings, strict=True)))


def _score_recordings(recordings: Sequence[_WindowLabels]) -> dict[str, float]:
    """Score the windows of `recordings`, and each recording's majority vote for each of its true classes."""
    true, predicted, confidence = _concatenate_labels(recordings)
    votes = [
        (name, Counter(r.predicted[r.true == name]).most_common(1)[0][0])
        for r in recordings
        for name in np.unique(r.true)
    ]
    scores = compute_scores(true, predicted)
    per_recording = compute_scores(*zip(*votes, strict=True))["balanced_accuracy"]
    return {
        **scores,
        "per_recording": per_recording,
        # Every file is classified alone, so these two documented columns repeat the ones above.
        "alone": scores["balanced_accuracy"],
        "alone_per_recording": per_recording,
        "confidence": float(np.mean([confidence[true == name].mean() for name in np.unique(true)])),
    }
