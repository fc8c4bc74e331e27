"""Score the surface consensus on the labelled bicycle recordings, which have no positions.

Each rider's recordings are laid end to end along a straight cycleway at a constant speed, and are one run.
The ways are 100 m long, and are either untagged or tagged with the rider's label. Adjacent ways come from one
recording, and these riders trained ``bicycle-surface``, so the figures are optimistic.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.harness import SHARED_DATA
from benchmarks.real import COLUMN_NAMES
from benchmarks.real.surface import format_fraction
from geoannot.analysis.way_statistics import MIN_CONFIDENCE
from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.osm_tags import SURFACE_OF, are_surfaces_incompatible
from geoannot.core.passes import Passes
from geoannot.core.route import Route
from geoannot.pipeline.ride_stages import estimate_passes, extract_windows
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode, Settings
from tests.consensus.factories import START_S, create_network

_SPEED_M_S = 4.5
_WAY_COUNT, _WAY_LENGTH_M = 1000, 100


def compute_straight_passes(table, network, first_way):
    """Compute the passes of the recording `table` along `network` from `first_way`, and their labels."""
    time_s = table["time"].to_numpy() - table["time"].iloc[0]
    fix = np.where(np.diff(np.floor(time_s), prepend=-1) > 0, 1, np.nan)
    columns = {name: table[name].to_numpy(float) for name in table.columns.drop("label")}
    columns |= {"time": START_S + time_s, "lat": 1e-5 * fix, "speed": _SPEED_M_S * fix}
    columns["lon"] = (first_way * _WAY_LENGTH_M + 1 + _SPEED_M_S * time_s) / METRES_PER_DEGREE * fix
    ride = create_ride_from_columns(columns, file="ride.csv", mode=Mode.BICYCLE)
    along_m = ride.track.lon * METRES_PER_DEGREE
    way = (along_m // _WAY_LENGTH_M).astype(int)
    edge = np.arange(way[0], way[-1] + 1)
    from_m, to_m = ((end_m - edge * _WAY_LENGTH_M).clip(0, _WAY_LENGTH_M) for end_m in along_m[[0, -1]])
    route = replace(
        Route.empty(ride, network),
        edge=edge,
        from_m=from_m,
        to_m=to_m,
        certainty=np.ones(len(edge)),
        segment=np.zeros_like(edge),
        fix_traversal=way - way[0],
        fix_along_m=along_m - along_m[0],
    )
    passes = estimate_passes(route, extract_windows(ride, Settings()))
    midpoint = np.searchsorted(time_s, (passes.start_s + passes.end_s) / 2 - START_S).clip(max=len(table) - 1)
    return passes, [SURFACE_OF.get(label) for label in table["label"].iloc[midpoint]]


def compute_rider_passes(directory):
    """Compute the passes of the labelled recordings in `directory`, and their labels."""
    network, rides, labels, first_way = create_network([None] * _WAY_COUNT), [], [], 10
    for path in sorted(directory.glob("*.csv.gz")):
        table = pd.read_csv(path)
        if "label" in table and table["label"].notna().any():
            passes, ride_labels = compute_straight_passes(table, network, first_way)
            first_way = passes.edge.max(initial=first_way) + 1
            rides.append(("rider", passes))
            labels += ride_labels
    return Passes.from_rides(rides), np.array(labels, object)


def measure_rows():
    rows = []
    for directory in sorted((SHARED_DATA / "labelled" / "bicycle").glob("*/")):
        passes, labels = compute_rider_passes(directory)
        tags = np.full(_WAY_COUNT, None)
        tags[passes.edge] = labels
        weight = passes.length_m * labels.astype(bool)
        figures = []
        for way_tags in (tags.tolist(), [None] * _WAY_COUNT):
            sections = estimate_surface(
                passes, create_network(way_tags, tags={"highway": "cycleway"})
            ).sections
            surface, confidence = (
                sections[name][passes.section_row] for name in ("surface", "surface_confidence")
            )
            is_correct = ~np.vectorize(are_surfaces_incompatible)(labels, surface)
            figures.append(
                (
                    format_fraction(surface == labels, weight),
                    format_fraction(is_correct, weight * (confidence >= MIN_CONFIDENCE)),
                )
            )
        exact, confident = ("; ".join(pair) for pair in zip(*figures, strict=True))
        data, baseline = (
            f"{directory.name}, tagged; untagged",
            f"asphalt {format_fraction(labels == 'asphalt', weight)}",
        )
        rows.append((data, "surface named exactly", exact, baseline, None, "way's tag"))
        rows.append((data, "surface correct at confidence ≥ 0.9", confident, None, "90%", "way's tag"))
    return [dict(zip(COLUMN_NAMES, row, strict=True)) for row in rows]
