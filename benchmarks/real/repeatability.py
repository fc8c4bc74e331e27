"""The repeatability of IRI and vibration on real recordings, and the coverage of the IRI's intervals.

Two groups of rides over the same streets are processed separately, as two runs would. Repeatability is the
Spearman correlation between their results, over the sections of `MIN_SECTION_M` or more that both measured.
The baseline is each pass's RMS vertical acceleration over its speed, with the geometric mean over passes.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, spearmanr

from benchmarks.real import datasets
from benchmarks.real.datasets import GUWAHATI, NEUKOELLN, PEMALANG, VERMONT
from geoannot.consensus.roughness import estimate_iri
from geoannot.consensus.roughness.direction_columns import DIRECTION_COLUMN_NAMES
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.grouping import average_by_group
from geoannot.core.passes import Passes
from geoannot.pipeline.ride_stages import compute_ride_passes
from geoannot.preprocessing import create_ride_from_columns

MIN_SECTION_M = 30
DEVELOPMENT_DAY_COUNT = 7
"""The first days in Neukölln chose the settings of the consensus, together with Guwahati."""

_Z_90 = norm.ppf(0.95)
_MIN_SECTION_COUNT = 10


class MeasuredRide(NamedTuple):
    """The passes of one ride, and the logarithm of the baseline for each pass."""

    passes: Passes
    log_baseline: np.ndarray


class Comparison(NamedTuple):
    """Pairs of groups of `MeasuredRide` on `survey`. The figures are means over `pairs`."""

    survey: datasets.Survey
    description: str
    pairs: list
    held_out: str


def measure_rides(survey, rides):
    """Match and measure `rides`, a mapping from name to ride, on the network of `survey`."""
    network, measured = datasets.load_survey_network(survey), {}
    for name, ride in rides.items():
        passes = compute_ride_passes(ride, network, survey.settings)
        measured[name] = MeasuredRide(passes, compute_log_baseline(ride, passes))
    return measured


def compute_log_baseline(ride, passes):
    """Compute log(RMS vertical acceleration / speed) of each of `passes`, from samples at riding speed."""
    is_moving = ride.track.interpolate_speed(ride.motion.time_s) >= ride.mode.min_speed_m_s
    time_s, vertical_m_s2 = ride.motion.time_s[is_moving], ride.motion.vertical_m_s2[is_moving]
    bounds = np.searchsorted(time_s, [passes.start_s, passes.end_s]).T
    rms_m_s2 = np.array([vertical_m_s2[a:b].std() if b - a > 1 else np.nan for a, b in bounds])
    return np.log(rms_m_s2 / passes.speed_m_s)


def split_at_turnaround(survey):
    """Read the one ride of `survey` as two rides: up to its farthest fix from the start, and the rest."""
    (path,) = datasets.list_ride_paths(survey).values()
    table = pd.read_csv(path)
    fixes = table.dropna(subset="lat")
    lon, lat = fixes["lon"].to_numpy(), fixes["lat"].to_numpy()
    row = fixes.index[compute_distance_m(lon, lat, lon[0], lat[0]).argmax()]
    return {
        name: create_ride_from_columns({c: part[c].to_numpy() for c in part}, file=name, mode=survey.mode)
        for name, part in (("out", table[:row]), ("back", table[row:]))
    }


def list_comparisons():
    """Measure every real set, and list the groups of rides to compare."""
    rides = datasets.load_rides(NEUKOELLN)
    days = [
        list(measure_rides(NEUKOELLN, day).values()) for day in datasets.group_rides_by_day(rides).values()
    ]
    rp2, rp3, _, rp5, rp6 = measure_rides(
        GUWAHATI, datasets.load_rides(GUWAHATI)
    ).values()  # rp4 is at 0.5 Hz
    out, back = measure_rides(VERMONT, split_at_turnaround(VERMONT)).values()
    first, second = measure_rides(PEMALANG, datasets.load_rides(PEMALANG)).values()

    def alternate_days(days):
        return [([*day for day in days[0::2]], [*day for day in days[1::2]])]

    later_days = days[DEVELOPMENT_DAY_COUNT:]
    return [
        Comparison(NEUKOELLN, f"alternate days of all {len(days)}", alternate_days(days), "no"),
        Comparison(
            NEUKOELLN,
            f"alternate days of the last {len(later_days)}",
            alternate_days(later_days),
            "these days",
        ),
        Comparison(
            GUWAHATI, "two rides against two", [([rp2, rp3], [rp5, rp6]), ([rp2, rp5], [rp3, rp6])], "no"
        ),
        Comparison(GUWAHATI, "single rides, same direction", [([rp3], [rp5]), ([rp2], [rp6])], "no"),
        Comparison(
            GUWAHATI,
            "single rides, opposite directions",
            [([a], [b]) for a, b in product((rp3, rp5), (rp2, rp6))],
            "no",
        ),
        Comparison(VERMONT, "out against back", [([out], [back])], "half of the sections"),
        Comparison(PEMALANG, "two rides, same direction", [([first], [second])], "this set"),
    ]


def estimate_sections(survey, rides):
    """Run the consensus on `rides` alone, and return a row for each measured section of `MIN_SECTION_M`."""
    network = datasets.load_survey_network(survey)
    passes = Passes.from_rides([("rider", ride.passes) for ride in rides])
    estimate = estimate_iri(passes, network, survey.settings, None)
    table = pd.DataFrame(estimate.sections, index=passes.sections)
    log_baseline = np.concatenate([ride.log_baseline for ride in rides])
    table["baseline"] = np.exp(average_by_group(passes.section_row, log_baseline, passes.measured_m > 0))
    table = table.assign(**estimate.summary.get("interval", {}))
    _, from_m, to_m = network.get_section_spans(passes.sections)
    return table[to_m - from_m >= MIN_SECTION_M].dropna(subset=["iri_m_per_km", "baseline"])


def compute_coverage(first, second):
    """Compute the fraction of sections on which two tables agree within their unshared 90% interval.

    This uses only published values, by the formula in docs/outputs.md.
    """
    variance, forward_fractions = 0, []
    for table in (first, second):
        total_variance = (np.log(table["iri_high"] / table["iri_low"]) / (2 * _Z_90)) ** 2
        variance += (1 - table["shared_fraction_same_riders"]) * total_variance
        has_forward, has_backward = table[list(DIRECTION_COLUMN_NAMES)].notna().to_numpy(float).T
        forward_fractions.append(has_forward / (has_forward + has_backward))
    direction_variance = (first["direction_log_sd"] ** 2 + second["direction_log_sd"] ** 2) / 2
    variance += np.subtract(*forward_fractions) ** 2 * direction_variance
    difference = np.log(first["iri_m_per_km"] / second["iri_m_per_km"])
    return np.mean(np.abs(difference) <= _Z_90 * np.sqrt(variance))


def score_pair(survey, groups):
    """Return the section count, each repeatability and the interval coverage of two `groups` of rides."""
    first, second = (estimate_sections(survey, rides) for rides in groups)
    first, second = first.align(second, join="inner", axis=0)
    if len(first) < _MIN_SECTION_COUNT:
        return {"sections": len(first)}
    scores = {
        name: spearmanr(first[name], second[name], nan_policy="omit").statistic
        for name in ("iri_m_per_km", "vibration_m_s2", "baseline")
    }
    return {"sections": len(first), "coverage": compute_coverage(first, second), **scores}


def build_rows(comparison):
    """Build the rows of `comparison`, with the mean of each score over its pairs."""
    scores = pd.DataFrame(score_pair(comparison.survey, groups) for groups in comparison.pairs).mean()
    common = {
        "data": f"{comparison.survey.title}, {comparison.description} ({scores['sections']:.0f} sections)",
        "held out": comparison.held_out,
    }
    if "coverage" not in scores:
        return [
            common | {"measure": "repeatability", "geoannot": "not measured", "baseline": None, "goal": None}
        ]
    rank = {"baseline": f"{scores['baseline']:.2f}", "goal": "the baseline; aim for 0.94"}
    rows = [
        rank | {"measure": "repeatability of IRI", "geoannot": f"{scores['iri_m_per_km']:.2f}"},
        rank | {"measure": "repeatability of vibration", "geoannot": f"{scores['vibration_m_s2']:.2f}"},
        {
            "measure": "differences within the unshared 90% interval",
            "geoannot": f"{scores['coverage']:.0%}",
            "baseline": None,
            "goal": "85 to 95%",
        },
    ]
    return [common | row for row in rows]


def measure_rows():
    return [row for comparison in list_comparisons() for row in build_rows(comparison)]
