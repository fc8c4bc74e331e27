"""Score the surface that a run publishes in Neukölln against the rider's labels.

The labels are kept out of the rides, and no way's own tag is evidence about it. Each selection of days is a
separate run. ``python -m benchmarks.real.surface`` prints the confusions.
"""

from dataclasses import dataclass, replace
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from benchmarks.harness import print_table
from benchmarks.real import COLUMN_NAMES
from benchmarks.real.datasets import (
    NEUKOELLN,
    group_rides_by_day,
    load_neukoelln_labels,
    load_rides,
    load_survey_network,
)
from geoannot.analysis.tag_suggestions import SuggestionType, find_tag_suggestions
from geoannot.analysis.way_statistics import MIN_CONFIDENCE
from geoannot.consensus.tables import build_result
from geoannot.core.feature_specs import SIGNAL_STATISTICS
from geoannot.core.osm_tags import SURFACE_OF, are_surfaces_incompatible
from geoannot.core.passes import Passes
from geoannot.core.schemas import Result
from geoannot.pipeline.ride_stages import compute_ride_passes

MAPS = {"OSM": NEUKOELLN, "untagged map": replace(NEUKOELLN, extract_name="drawn.osm.pbf")}
DAY_SELECTIONS = {"development": slice(1, None, 2), "held-out": slice(0, None, 2), "all": slice(None)}
"""Alternate days, in order. Only the development days influenced the consensus and the smoothness limits."""
UNSEEN_DAYS = (date(2021, 7, 27), date(2021, 9, 20), date(2021, 9, 28), date(2021, 10, 17))
"""The held-out days that did not train ``bicycle-surface`` either."""
_HELD_OUT_NOTES = {
    "unseen": "days, way's tag",
    "held-out": "days (consensus only), way's tag",
    "all": "way's tag",
}


@dataclass(frozen=True)
class LabelledRun:
    """The `result` of a run, and its `sections` with the columns of `summarize_labels`."""

    result: Result
    sections: pd.DataFrame


@cache
def compute_passes_by_ride(survey):
    """Compute the passes of each ride on the map of `survey`, by ride name."""
    network = load_survey_network(survey)
    return {
        name: compute_ride_passes(ride, network, survey.settings)
        for name, ride in load_rides(NEUKOELLN).items()
    }


def select_ride_names(selection):
    """Return the names of the rides of `selection`: ``"unseen"`` or a key of `DAY_SELECTIONS`."""
    days = group_rides_by_day(load_rides(NEUKOELLN))
    selected = UNSEEN_DAYS if selection == "unseen" else list(days)[DAY_SELECTIONS[selection]]
    return [name for day in selected for name in days[day]]


def summarize_labels(passes, ride_names):
    """Return for each section the majority labels, the ridden length, and the mean log of RMS over speed."""
    fixes = load_neukoelln_labels().sort_values("time")
    table = pd.DataFrame(
        {
            "ride": np.array(ride_names)[passes.ride],
            "time": (passes.start_s + passes.end_s) / 2,
            "section": passes.section_row,
            "ridden_m": passes.length_m,
            "log_rms": np.log(passes.get_feature(SIGNAL_STATISTICS, "rms_m_s2") / passes.speed_m_s),
        }
    )
    table = pd.merge_asof(table.sort_values("time"), fixes, on="time", by="ride", direction="nearest")
    sections = table.groupby("section").agg(ridden_m=("ridden_m", "sum"), log_rms=("log_rms", "mean"))
    for column in ("surface", "smoothness"):
        length_m = table.pivot_table("ridden_m", "section", column, aggfunc="sum")
        sections[f"{column}_label"] = length_m.idxmax(axis=1)
    return sections


@cache
def run_days(survey, selection):
    """Run the consensus on the rides of `selection`, matched to the map of `survey`."""
    names = select_ride_names(selection)
    passes = Passes.from_rides([("rider", compute_passes_by_ride(survey)[name]) for name in names])
    result = build_result(passes, load_survey_network(survey), survey.settings)
    sections = result.sections.to_pandas().join(summarize_labels(passes, names))
    return LabelledRun(result, sections.assign(baseline=predict_baseline(sections)))


def predict_baseline(sections):
    """Predict by logistic regression on log RMS over speed, fitted to other ways' tags; else asphalt."""
    predicted = np.full(len(sections), "asphalt", object)
    tag, level = sections["osm_surface"].map(SURFACE_OF.get), sections[["log_rms"]]
    is_measured = level["log_rms"].notna().to_numpy()
    for training, test in GroupKFold(5).split(sections, groups=sections["osm_way_id"]):
        training = training[(is_measured & tag.notna().to_numpy())[training]]
        rows = test[is_measured[test]]
        if tag.iloc[training].nunique() > 1 and len(rows):
            predicted[rows] = (
                LogisticRegression().fit(level.iloc[training], tag.iloc[training]).predict(level.iloc[rows])
            )
    return predicted


def format_fraction(mask, weight):
    return f"{np.average(mask, weights=weight):.0%}" if weight.sum() else "none"


def score_surfaces(run):
    """Return the measure, the figure, the baseline and the goal of each surface score of `run`."""
    labelled = run.sections[run.sections["surface_label"].notna()]
    # Concrete plates are not a value that a run can publish, so they count only towards the confidence.
    expected = labelled["surface_label"].map(SURFACE_OF.get)
    scores = []
    for measure, column in (("street length", "length_m"), ("ridden length", "ridden_m")):
        weight = labelled[column] * expected.notna()
        published, baseline, asphalt = (
            format_fraction(predicted == expected, weight)
            for predicted in (labelled["surface"], labelled["baseline"], "asphalt")
        )
        scores.append(
            (f"surface named exactly, {measure}", published, f"{baseline}; asphalt {asphalt}", "80%")
        )
    is_correct = ~np.vectorize(are_surfaces_incompatible)(labelled["surface_label"], labelled["surface"])
    is_confident = labelled["surface_confidence"] >= MIN_CONFIDENCE
    precision = format_fraction(is_correct, labelled["length_m"] * is_confident)
    coverage = format_fraction(is_confident, labelled["length_m"])
    return [
        *scores,
        ("surface correct at confidence ≥ 0.9", f"{precision}, on {coverage} of length", None, "90%"),
    ]


def count_false_disputes(run):
    """Return how many disputes claim a surface that the rider's labels contradict, and how many there are."""
    outcomes = []
    for task in find_tag_suggestions(run.result):
        if task.suggestion_type is SuggestionType.DISAGREES:
            sections = run.sections.iloc[task.way.section_rows].dropna(subset="surface_label")
            is_wrong = [are_surfaces_incompatible(label, task.value) for label in sections["surface_label"]]
            outcomes.append(2 * sum(is_wrong) > len(is_wrong))
    return sum(outcomes), len(outcomes)


def measure_rows():
    rows = []
    for map_name, survey in MAPS.items():
        for selection, note in _HELD_OUT_NOTES.items():
            run = run_days(survey, selection)
            scores = score_surfaces(run)
            if survey is NEUKOELLN:
                scores.append(
                    (
                        "disputes that the labels contradict",
                        "{} of {}".format(*count_false_disputes(run)),
                        None,
                        "0",
                    )
                )
            rows += [(f"Neukölln, {map_name}, {selection} days", *score, note) for score in scores]
    return [dict(zip(COLUMN_NAMES, row, strict=True)) for row in rows]


def main():
    for map_name, survey in MAPS.items():
        sections = run_days(survey, "all").sections.fillna({"surface": "null"})
        length_m = sections.pivot_table("length_m", "surface_label", "surface", aggfunc="sum", fill_value=0)
        print_table(
            f"Metres by label and published surface: {map_name}",
            length_m.astype(int).reset_index().to_dict("records"),
        )


if __name__ == "__main__":
    main()
