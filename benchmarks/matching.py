"""Speed and accuracy of map matching, compared with other matchers: ``python -m benchmarks.matching``.

A matcher that is not installed is reported and skipped. fastmm has no build for Python 3.15: to include it,
install it in an older interpreter and set ``GEOANNOT_FASTMM_PYTHON`` to the path of that interpreter.
"""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

import geoannot
from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table
from benchmarks.matching_cases import (
    compute_mismatch_m,
    load_aachen_cases,
    load_cached_network,
    load_kempen_cases,
    load_kubicka_cases,
    simulate_cases,
)
from benchmarks.matching_peers import FastmmMatcher, MatcherUnavailableError, ValhallaMatcher
from geoannot.core.geodesy import compute_distance_m
from geoannot.osm import DEMO_EXTRACT

NOISE_SCENARIOS = frozendict(
    {
        "4 m drift over 30 s": {"noise_m": 4, "drift_s": 30, "jitter_m": 0},
        "3 m drift over 10 s, 1.5 m jitter": {"noise_m": 3, "drift_s": 10, "jitter_m": 1.5},
        "8 m drift over 90 s": {"noise_m": 8, "drift_s": 90, "jitter_m": 0.3},
        "5 m jitter": {"noise_m": 0, "drift_s": 0, "jitter_m": 5},
        "4 m drift, a fix in 20 s": {"noise_m": 4, "drift_s": 30, "jitter_m": 1, "interval_s": 20},
    }
)
CERTAINTY_BIN_EDGES = (0, 0.6, 0.8, 0.95, 1)


def match_cases(cases):
    return [geoannot.match(case.ride, load_cached_network(case.extract)) for case in cases]


def get_route_lines(route):
    return route.network.get_linestrings(route.edge, route.from_m, route.to_m) if len(route.edge) else []


def compute_mismatch_percent(cases, matched_lines):
    """Return the missed plus added length of `matched_lines`, in percent of the true length of `cases`."""
    missed_m, added_m, true_m = np.sum(
        [compute_mismatch_m(case.true_line, lines) for case, lines in zip(cases, matched_lines, strict=True)],
        axis=0,
    )
    return 100 * (missed_m + added_m) / true_m


def build_row(name, matcher_name, cases, matched_lines, cpu_s):
    return {
        "rides": name,
        "matcher": matcher_name,
        "thousand fixes per CPU s": sum(len(case.ride.track) for case in cases) / cpu_s / 1000,
        "mismatch %": compute_mismatch_percent(cases, matched_lines),
        "on the true way %": None,
        "median error m": None,
    }


def evaluate_geoannot(name, cases):
    routes = match_cases(cases)
    cpu_s = measure_cpu_s(partial(match_cases, cases), repeat_count=3)
    row = build_row(name, "geoannot", cases, map(get_route_lines, routes), cpu_s)
    if cases[0].true_way_id is not None:
        is_correct, error_m = [], []
        for case, route in zip(cases, routes, strict=True):
            fixes = route.fixes()
            is_correct.append(fixes["osm_way_id"].fill_null(0).to_numpy() == case.true_way_id)
            positions = (fixes[column].to_numpy() for column in ("matched_lon", "matched_lat"))
            error_m.append(compute_distance_m(*positions, *case.true_lon_lat.T))
        row["on the true way %"] = 100 * np.concatenate(is_correct).mean()
        row["median error m"] = np.nanmedian(np.concatenate(error_m))
    return row


def evaluate_peer(name, peer, cases, noise_m):
    return build_row(name, peer.name, cases, *peer.match_tracks([case.ride.track for case in cases], noise_m))


def create_peers(extract, temporary_directory):
    """Return the other matchers that are available for `extract`, and print why any other is skipped."""
    peers = []
    for peer_class in (FastmmMatcher, ValhallaMatcher):
        try:
            peers.append(peer_class(extract, Path(tempfile.mkdtemp(dir=temporary_directory))))
        except MatcherUnavailableError as error:
            print(error, flush=True)
    return peers


def compute_calibration(cases):
    """Yield a row for each certainty bin, with the fraction of its length that is on the true route."""
    certainty, is_correct, length_m = [], [], []
    for case, route in zip(cases, match_cases(cases), strict=True):
        midpoints = route.network.interpolate_positions(route.edge, (route.from_m + route.to_m) / 2)
        is_correct += list(shapely.dwithin(case.true_line, shapely.points(midpoints), 5e-6))
        certainty += list(route.certainty)
        length_m += list(np.abs(route.to_m - route.from_m))
    certainty, is_correct, length_m = map(np.array, (certainty, is_correct, length_m))
    for low, high in pairwise(CERTAINTY_BIN_EDGES):
        weights = length_m * ((certainty > low) & (certainty <= high))
        yield {
            "certainty": f"{low} to {high}",
            "length %": 100 * weights.sum() / length_m.sum(),
            "mean certainty": np.average(certainty, weights=weights),
            "fraction correct": np.average(is_correct, weights=weights),
        }


def measure_loading(cache_directory):
    for extract in (DEMO_EXTRACT, SHARED_DATA / "osm" / "milan.osm.pbf"):
        yield {
            "extract": extract.name,
            "edges": len(geoannot.load_network(extract)),
            "CPU s": measure_cpu_s(partial(geoannot.load_network, extract), repeat_count=1),
            "CPU s, cached": measure_cpu_s(partial(geoannot.load_network, extract, cache=cache_directory)),
        }


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table("Loading a network", list(measure_loading(temporary_directory)))
        rows, held_out_cases = [], []
        peers = create_peers(SHARED_DATA / "osm" / "aachen.osm.pbf", temporary_directory)
        for noise_m in (4, 10):
            name, cases = f"{noise_m} m noise", load_aachen_cases("test", noise_m)
            rows.append(evaluate_geoannot(name, cases))
            rows += [evaluate_peer(name, peer, cases, noise_m) for peer in peers]
            held_out_cases += cases
        print_table("Aachen, simulated rides", rows)

        rows = []
        peers = create_peers(SHARED_DATA / "osm" / "heidelberg.osm.pbf", temporary_directory)
        for seed, (name, noise) in enumerate(NOISE_SCENARIOS.items()):
            cases = simulate_cases("heidelberg", ride_count=40, seed=seed, **noise)
            rows.append(evaluate_geoannot(name, cases))
            if "interval_s" not in noise:  # the parameters of the peers are tuned for 1 Hz
                rows += [evaluate_peer(name, peer, cases, noise["noise_m"]) for peer in peers]
            held_out_cases += cases
        print_table("Heidelberg, simulated rides with stops", rows)
    print_table(
        "Real tracks",
        [
            evaluate_geoannot("Kubicka", load_kubicka_cases()),
            evaluate_geoannot("Kempen", load_kempen_cases()),
        ],
    )
    print_table("Certainty, on all the simulated rides above", list(compute_calibration(held_out_cases)))


if __name__ == "__main__":
    main()
