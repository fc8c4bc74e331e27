import pytest
from PIL import Image

from geoannot.training.metrics import compute_scores, create_confusion_figure, write_confusion_plot


def test_scores_are_macro_averaged_over_the_true_classes():
    # Class a has recall 2/4, F1 4/7 and false-positive rate 1/2. Class b has 1/2, 2/4 and 1/4. Class c is
    # only predicted, so it is an error of class a and has no score.
    assert compute_scores([*"aaaabb"], [*"aabcab"]) == pytest.approx(
        {"balanced_accuracy": 0.5, "f1": (4 / 7 + 2 / 4) / 2, "false_positive_rate": (1 / 2 + 1 / 4) / 2}
    )


def test_prediction_of_an_absent_class_is_an_error():
    assert compute_scores([*"aabb"], [*"acbb"])["balanced_accuracy"] == 0.75


def test_single_class_has_no_false_positives():
    assert compute_scores([*"aa"], [*"aa"]) == {"balanced_accuracy": 1, "f1": 1, "false_positive_rate": 0}


@pytest.mark.parametrize(
    ("true", "predicted", "rows", "columns", "cells"),
    [
        ("bbbbc", "bbbac", "bc", "bca", ["75%\n3", "0%\n0", "25%\n1", "0%\n0", "100%\n1", "0%\n0"]),
        ("aa", "aa", "a", "a", ["100%\n2"]),
    ],
)
def test_confusion_figure_shows_row_fractions_and_counts(true, predicted, rows, columns, cells):
    (axes,) = create_confusion_figure([*true], [*predicted], title="").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [*rows]
    assert [label.get_text() for label in axes.get_xticklabels()] == [*columns]
    assert [text.get_text() for text in axes.texts if text.get_visible()] == cells


def test_dollar_signs_are_not_parsed_as_mathtext(tmp_path):
    # Each of these strings is invalid mathtext, so parsing one would raise an error.
    arguments, title = ([r"$\frac$", "b"], ["b", r"$\sqrt$"]), r"$\invalid$"
    write_confusion_plot(*arguments, tmp_path / "plot.png", title=title)
    with Image.open(tmp_path / "plot.png") as image:
        darkest, brightest = image.convert("L").getextrema()
    assert brightest - darkest > 200
    figure = create_confusion_figure(*arguments, title=title)
    assert figure.get_suptitle() == title
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == [r"$\frac$", "b", r"$\sqrt$"]
