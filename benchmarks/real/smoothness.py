"""Score the default smoothness limits against Neukölln's labels and tags, on the held-out days.

``python -m benchmarks.real.smoothness`` derives the limits from the development days.
"""

import numpy as np
import pandas as pd

from benchmarks.real import COLUMN_NAMES
from benchmarks.real.surface import MAPS, format_fraction, run_days
from geoannot.analysis.tag_suggestions import SMOOTHNESS_VALUES
from geoannot.settings import Settings

_MIN_SMOOTHNESS_LENGTH_M = 30


def list_smoothness_examples(selection):
    """Return the vibration, length and smoothness level of sections, from the labels and from the tags."""
    drawn, streets = (run_days(MAPS[name], selection) for name in ("untagged map", "OSM"))
    ways = streets.result.network.ways
    tags = dict(zip(ways["osm_way_id"].to_pylist(), ways["tags"].to_pylist(), strict=True))
    sources = {
        "rider's labels": pd.concat([drawn.sections, streets.sections]).rename(
            columns={"smoothness_label": "value"}
        ),
        "OSM tags": streets.sections.assign(
            value=[dict(tags[way]).get("smoothness") for way in streets.sections["osm_way_id"]]
        ),
    }
    examples = pd.concat(sources, names=["source"]).reset_index("source")
    examples["level"] = examples["value"].map({value: level for level, value in enumerate(SMOOTHNESS_VALUES)})
    examples = examples[examples["length_m"] >= _MIN_SMOOTHNESS_LENGTH_M]
    return examples[["source", "level", "vibration_m_s2", "length_m"]].dropna().reset_index(drop=True)


def derive_smoothness_limits(examples):
    """Set each limit to the geometric mean of the median vibration of the two adjacent values.

    The labels and the tags have equal weight.
    No example is worse than ``bad``, so the last limit is the 95th percentile of that value.
    """
    log_vibration = np.log(examples["vibration_m_s2"])
    medians = log_vibration.groupby([examples["level"], examples["source"]]).median().groupby("level").mean()
    medians = medians.loc[:3].to_numpy()
    limits = [*(medians[1:] + medians[:-1]) / 2, log_vibration[examples["level"] == 3].quantile(0.95)]
    return tuple(np.exp(limits).round(1).tolist())


def score_smoothness(examples, limits_m_s2):
    """Return the measure, the figure and the baseline (the most frequent value) for each source."""
    scores = []
    for source, rows in examples.groupby("source"):
        majority_level = rows.groupby("level")["length_m"].sum().idxmax()
        figures = [
            "; ".join(
                format_fraction(abs(predicted - rows["level"]) <= steps, rows["length_m"]) for steps in (0, 1)
            )
            for predicted in (np.searchsorted(limits_m_s2, rows["vibration_m_s2"]), majority_level)
        ]
        scores.append((f"smoothness equal to the {source}; within one step", *figures))
    return scores


def measure_rows():
    scores = score_smoothness(list_smoothness_examples("held-out"), Settings().smoothness_limits_m_s2)
    rows = [("Neukölln, held-out days", *score, None, "days") for score in scores]
    return [dict(zip(COLUMN_NAMES, row, strict=True)) for row in rows]


if __name__ == "__main__":
    development = list_smoothness_examples("development")
    print(development.groupby(["level", "source"])["vibration_m_s2"].describe().round(2))
    print(f"smoothness_limits_m_s2 = {list(derive_smoothness_limits(development))}")
