"""What a reader of the public map can infer: ``python -m benchmarks.privacy``. All rides are simulated.

The attacks know the zone radius and the rough location of their target, and read only the published sections.
"""

from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks.harness import SHARED_DATA, print_table
from geoannot import load_network
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.grouping import count_distinct_by_group, sum_by_group
from geoannot.pipeline.ride_stages import compute_ride_passes
from geoannot.preprocessing import create_ride_from_columns
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.readers.discovery import Source
from geoannot.selection.households import find_households
from geoannot.selection.privacy import compute_privacy_zones, find_private_locations
from geoannot.selection.records import RideMeasurement, RideResult, SourceResult, SourceTask
from geoannot.selection.rides import select_passes
from geoannot.settings import Settings
from geoannot.simulation import plan_fleet
from geoannot.storage.source_history import SourceHistory

SECRET = bytes(32)
RIDER_COUNT, RIDES_PER_RIDER = 24, 6
SEARCH_RADIUS_M = 250
"""The attacker knows the centre of the zone to within this distance along each axis."""
SUCCESS_RADIUS_M = 50


def simulate_tracks(network):
    """Return the task and result of each ride of a fleet, by rider."""
    fleet = plan_fleet(network, riders=RIDER_COUNT, rides_per_rider=RIDES_PER_RIDER, rate_hz=25, seed=7)
    results = {}
    for recording in fleet:
        plan, has_fix = recording.plan, np.isfinite(recording.columns["lat"])
        columns = {name: recording.columns[name][has_fix] for name in ("time", "lat", "lon")}
        ride = create_ride_from_columns(columns, file=plan.file)
        passes = compute_ride_passes(ride, network, Settings())
        measurement = RideMeasurement(find_private_locations(ride.track), (), 1.0, passes)
        source = Source(path=Path(plan.file), name=plan.file, rider=plan.rider, mode=ride.mode, files=())
        result = SourceResult(rides=(RideResult(RideMetadata.from_ride(ride), measurement),))
        results.setdefault(plan.rider, []).append((SourceTask(source), result))
    return results


def publish_passes(results, network, min_riders):
    return select_passes(results, network, Settings(min_riders=min_riders), SECRET, SourceHistory()).passes


def get_section_ends(network, sections):
    """Return the (lon, lat) of each distinct end of `sections`, and the two end indices of each section."""
    edge, from_m, to_m = network.get_section_spans(sections)
    ends = np.concatenate([network.interpolate_positions(edge, along_m) for along_m in (from_m, to_m)])
    points, indices = np.unique(ends.round(7), axis=0, return_inverse=True)
    return points, indices.reshape(2, -1)


def fit_zone_centre(passes, network, guess, radius_m):
    """Fit a circle of `radius_m` near `guess` to the points where published pass counts are unbalanced."""
    if not len(passes):
        return None
    points, ends = get_section_ends(network, passes.sections)
    counts = np.bincount(passes.section_row)
    total = sum_by_group(ends.ravel(), np.tile(counts, 2))
    largest = np.zeros(len(points))
    np.maximum.at(largest, ends.ravel(), np.tile(counts, 2))
    # Every pass that reaches a point leaves it, unless it ends there.
    is_route_end = (total % 2 == 1) | (2 * largest > total)
    scale = METRES_PER_DEGREE * np.array([np.cos(np.radians(guess[1])), 1])
    route_ends_m = (points[is_route_end] - guess) * scale
    steps_m = np.arange(-SEARCH_RADIUS_M, SEARCH_RADIUS_M + 1, 10)
    centres_m = np.stack(np.meshgrid(steps_m, steps_m), axis=-1).reshape(-1, 2)
    excess_m = np.linalg.norm(centres_m[:, None] - route_ends_m, axis=2) - radius_m
    # A route ends at the section boundary before the zone, up to one section outside it.
    score = ((excess_m > -10) & (excess_m < 60)).sum(axis=1)
    # No section with a single rider lies inside a lone rider's zone.
    has_one_rider = count_distinct_by_group(passes.section_row, passes.rider, len(passes.sections)) == 1
    if has_one_rider.all():
        all_points_m = (points - guess) * scale
        score[(np.linalg.norm(centres_m[:, None] - all_points_m, axis=2) < radius_m - 10).any(axis=1)] = 0
    return guess + centres_m[score == score.max()].mean(axis=0) / scale if score.max() else None


def measure_circle_fit(results, network):
    rng, rows = np.random.default_rng(0), []
    homes = np.array([rides[0][1].rides[0].value.private_locations[0] for rides in results.values()])
    centres, radius_m = compute_privacy_zones(homes, radius_m=Settings.privacy_radius_m, secret=SECRET)
    guesses = centres + rng.uniform(-150, 150, centres.shape) / METRES_PER_DEGREE
    all_results = [*rides for rides in results.values()]
    for is_alone, min_riders in ((True, 1), (True, 3), (False, 1), (False, 3)):
        shared_passes = None if is_alone else publish_passes(all_results, network, min_riders)
        success_count = 0
        for rides, centre, guess in zip(results.values(), centres, guesses, strict=True):
            passes = publish_passes(rides, network, min_riders) if is_alone else shared_passes
            fitted = fit_zone_centre(passes, network, guess, radius_m)
            success_count += fitted is not None and bool(
                compute_distance_m(*fitted, *centre) < SUCCESS_RADIUS_M
            )
        rows.append(
            {
                "map of": "one rider" if is_alone else f"{RIDER_COUNT} riders",
                "min_riders": min_riders,
                f"zones located within {SUCCESS_RADIUS_M} m": f"{success_count} of {len(centres)}",
            }
        )
    guess_count = (compute_distance_m(*guesses.T, *centres.T) < SUCCESS_RADIUS_M).sum()
    return [
        *rows,
        dict(zip(rows[0], ("none: the prior guess", None, f"{guess_count} of {len(centres)}"), strict=True)),
    ]


def measure_subtraction(results, network):
    """Subtract two releases, and compare the connected part of the difference that best fits one upload."""
    rng, riders, rows = np.random.default_rng(0), list(results), []
    all_results = [*rides for rides in results.values()]
    after = publish_passes(all_results, network, 3)
    section_count = network.edge_sections[-1]
    for batch_size in (1, 3, 12):
        scores = []
        for rider in riders:
            batch = [rider, *rng.permutation([name for name in riders if name != rider])[: batch_size - 1]]
            earlier = [*results[name][: -1 if name in batch else None] for name in riders]
            before = publish_passes(earlier, network, 3)
            counts = [np.bincount(passes.section, minlength=section_count) for passes in (before, after)]
            changed = np.flatnonzero(counts[1] > counts[0])
            route = results[rider][-1][1].rides[0].value.passes.sections
            is_on_route = np.isin(changed, route)
            if not is_on_route.any():
                scores.append((0, np.nan))
                continue
            points, ends = get_section_ends(network, changed)
            graph = coo_array((np.ones(len(changed)), tuple(ends)), shape=(len(points),) * 2)
            component = connected_components(graph, directed=False)[1][ends[0]]
            is_selected = component == np.bincount(component[is_on_route]).argmax()
            scores.append((is_on_route.sum() / len(route), is_on_route[is_selected].mean()))
        recall, purity = np.array(scores).T
        rows.append(
            {
                "riders in the release": batch_size,
                "route visible, median %": round(100 * np.median(recall)),
                "purity of its component, median %": round(100 * np.nanmedian(purity)),
                "isolated (over 90% pure)": f"{(purity > 0.9).sum()} of {len(riders)}",
            }
        )
    return rows


def measure_households(results):
    """Count the wrongly merged riders, and the riders who are recognised when split over two directories."""
    metadata = {rider: [result.rides[0].metadata for _, result in rides] for rider, rides in results.items()}
    households = find_households(metadata)
    split_households = find_households(
        {f"{rider}/{part}": rides[part::2] for rider, rides in metadata.items() for part in (0, 1)}
    )
    recognised_count = sum(
        split_households[f"{name}/0"] == split_households[f"{name}/1"] for name in metadata
    )
    merged_count = len(households) - len(set(households.values()))
    return [
        {
            "separate riders merged": f"{merged_count} of {len(households)}",
            "riders in two directories recognised": f"{recognised_count} of {len(metadata)}",
        }
    ]


def main():
    for name in ("liechtenstein", "heidelberg"):
        network = load_network(SHARED_DATA / "osm" / f"{name}.osm.pbf")
        results = simulate_tracks(network)
        print_table(f"{name}: circle fit (simulated)", measure_circle_fit(results, network))
        print_table(f"{name}: subtraction of two releases (simulated)", measure_subtraction(results, network))
        print_table(f"{name}: households (simulated)", measure_households(results))


if __name__ == "__main__":
    main()
