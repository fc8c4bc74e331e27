"""One real ride against its own result after its recording is degraded: a lower rate, or no gravity.

Each copy is assessed, matched and published alone, as a run would. The rank is the Spearman correlation over
the sections of `MIN_SECTION_M` or more, and the level is the ratio of their geometric means. Each row has the
mean rank and the largest change of level among the rides of a set.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.real import datasets
from benchmarks.real.datasets import GUWAHATI, PEMALANG, VERMONT
from benchmarks.real.repeatability import estimate_sections, measure_rides
from geoannot.preprocessing.quality import assess_quality
from geoannot.simulation.degradation import Degradation

FULL_RATE_HZ = 100
DEGRADATIONS = frozendict(
    {
        "25 Hz, samples dropped": Degradation(sample_step=4),
        "gravity removed": Degradation(gravity_window_s=4),
        "50 Hz, samples dropped": Degradation(sample_step=2),
        "50 Hz, filtered first": Degradation(sample_step=2, is_filtered=True),
        "20 Hz, samples dropped": Degradation(sample_step=5),
        "17 Hz, samples dropped, gravity removed": Degradation(sample_step=6, gravity_window_s=4),
    }
)
"""The degradations of a recording at `FULL_RATE_HZ`. The first two have a goal."""
RIDE_SETS = (
    (GUWAHATI, ("rp2", "rp6"), "these rides"),
    (VERMONT, ("drive",), "no"),
    (PEMALANG, ("2026-04-16_15-12-48", "2026-04-16_15-40-03"), "this set"),
)
"""The survey, the ride names and the "held out" text. Guwahati's rp3 and rp5 chose settings."""


def degrade_ride(ride, degradation):
    """Apply `degradation` to `ride`, and assess its quality again."""
    motion = degradation.degrade_motion(ride.motion)
    return assess_quality(replace(ride, motion=motion, problems=(), in_vehicle_s=(), unsteady_s=()))


def estimate_log_sections(survey, ride):
    """Return the log of the IRI, the vibration and the baseline of each section, from `ride` alone."""
    table = estimate_sections(survey, list(measure_rides(survey, {ride.file: ride}).values()))
    return np.log(table[["iri_m_per_km", "vibration_m_s2", "baseline"]])


def format_scores(references, copies, column):
    """Format the mean rank and the largest change of level of `column`, between paired tables."""
    pairs = [
        pd.concat([a[column], b[column]], axis=1).dropna() for a, b in zip(references, copies, strict=True)
    ]
    rank = np.mean([pair.corr("spearman").iloc[0, 1] for pair in pairs])
    level = max((np.expm1(pair.mean().diff().iloc[1]) for pair in pairs), key=abs)
    return f"{rank:.2f}; {level:+z.0%}"


def build_rows(survey, ride_names, held_out):
    """Build the rows of each of `DEGRADATIONS` that applies to the rides `ride_names` of `survey`."""
    rides = [datasets.load_rides(survey)[name] for name in ride_names]
    rides = [degrade_ride(r, Degradation(sample_step=round(r.motion.rate_hz / FULL_RATE_HZ))) for r in rides]
    references, rows = [estimate_log_sections(survey, ride) for ride in rides], []
    for index, (description, degradation) in enumerate(DEGRADATIONS.items()):
        if degradation.sample_step == 1 and not rides[0].motion.has_gravity:
            continue
        copies = [estimate_log_sections(survey, degrade_ride(ride, degradation)) for ride in rides]
        rows += [
            {
                "data": f"{survey.title}, {description}",
                "measure": f"{quantity} against {FULL_RATE_HZ} Hz: rank; level",
                "geoannot": format_scores(references, copies, column),
                "baseline": format_scores(references, copies, "baseline"),
                "goal": "0.95; within 8%" if index < 2 else None,
                "held out": held_out,
            }
            for quantity, column in (("IRI", "iri_m_per_km"), ("vibration", "vibration_m_s2"))
        ]
    return rows


def measure_rows():
    return [row for ride_set in RIDE_SETS for row in build_rows(*ride_set)]
