"""Classification metrics and confusion matrix plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import (
    ConfusionMatrixDisplay,
    confusion_matrix,
    multilabel_confusion_matrix,
    precision_recall_fscore_support,
)
lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure

from geoannot.storage.files import write_atomically

type Labels = Sequence[str] | NDArray[Any]


def compute_scores(true_labels: Labels, predicted_labels: Labels) -> dict[str, float]:
    """Compute balanced accuracy, F1 and false-positive rate, macro-averaged over the true classes.

    A prediction of a class that is absent from `true_labels` counts as an error. With one true class, the
    false-positive rate is 0.

    Examples
    --------
    >>> compute_scores(["road", "road", "sidewalk"], ["road", "sidewalk", "sidewalk"])["balanced_accuracy"]
    0.75
    """
    classes = sorted(set(true_labels))
    _, recall, f1, _ = precision_recall_fscore_support(
        true_labels, predicted_labels, labels=classes, average="macro", zero_division=0
    )
    counts = multilabel_confusion_matrix(true_labels, predicted_labels, labels=classes)
    true_negatives, false_positives = counts[:, 0].T
    return {
        "balanced_accuracy": float(recall),
        "f1": float(f1),
        "false_positive_rate": float(np.mean(false_positives / (true_negatives + false_positives).clip(1))),
    }


def create_confusion_figure(true_labels: Labels, predicted_labels: Labels, *, title: str) -> Figure:
    """Draw the confusion matrix, with a row for each true class. Cells show row fractions and counts."""
    true_classes = sorted(set(true_labels))
    classes = true_classes + sorted(set(predicted_labels) - set(true_classes))
    # scikit-learn warns about a 1 × 1 matrix.
    counts = (
        confusion_matrix(true_labels, predicted_labels, labels=classes)
        if len(classes) > 1
        else np.array([[len(true_labels)]])
    )
    display = ConfusionMatrixDisplay(
        counts / counts.sum(axis=1, keepdims=True).clip(1), display_labels=classes
    )

    # Class names come from the user's data, so a dollar sign must not start mathtext.
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(3 + 0.9 * len(classes), 2 + 0.8 * len(true_classes)), layout="constrained")
        axes = figure.subplots()
        display.plot(
            ax=axes,
            cmap="Blues",
            values_format=".0%",
            xticks_rotation=30,
            colorbar=False,
            im_kw={"vmin": 0, "vmax": 1},
        )
        figure.suptitle(title, wrap=True)
        # The display is square, so remove the empty rows of the classes that are only predicted.
        axes.set_yticks(range(len(true_classes)), true_classes)
        axes.set_ylim(len(true_classes) - 0.5, -0.5)
    for (row, column), text in np.ndenumerate(display.text_):
        text.set(text=f"{text.get_text()}\n{counts[row, column]:,}", visible=row < len(true_classes))
    return figure


def write_confusion_plot(true_labels: Labels, predicted_labels: Labels, path: Path, *, title: str) -> None:
    """Write the figure of `create_confusion_figure` to `path`."""
    figure = create_confusion_figure(true_labels, predicted_labels, title=title)
    with write_atomically(path, durable=False) as temporary_path:
        figure.savefig(temporary_path, dpi=120)
