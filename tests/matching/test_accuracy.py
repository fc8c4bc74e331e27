"""Matching accuracy on real maps and tracks, with the metrics of the benchmark."""

import numpy as np
import pytest

from benchmarks.matching import compute_calibration, compute_mismatch_percent, get_route_lines, match_cases
from benchmarks.matching_cases import load_aachen_cases, load_kempen_cases, load_kubicka_cases
from geoannot.core.geodesy import compute_distance_m
from geoannot.matching import match
from geoannot.osm import load_network
from geoannot.preprocessing import read_ride
from tests.ascii_maps import create_ride

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]


def measure_mismatch_percent(cases):
    return compute_mismatch_percent(cases, map(get_route_lines, match_cases(cases)))


@pytest.mark.parametrize(("noise_m", "max_percent"), [(4, 4.5), (10, 14)])
def test_simulated_aachen_rides_have_low_mismatch(noise_m, max_percent):
    assert measure_mismatch_percent(load_aachen_cases("tune", noise_m)) < max_percent


def test_real_tracks_have_low_mismatch():
    assert measure_mismatch_percent(load_kubicka_cases()) < 1.8
    assert measure_mismatch_percent(load_kempen_cases()) < 3


def test_certainty_is_calibrated():
    for row in compute_calibration(load_aachen_cases("tune", 10)):
        assert row["fraction correct"] == pytest.approx(row["mean certainty"], abs=0.2)  # only 30 rides


@pytest.mark.parametrize(
    ("ride", "min_m", "max_m"), [("london/ride.csv", 250, 400), ("berlin/VM2_493290084", 2000, 2400)]
)
def test_ride_outside_car_only_extract_is_unmatched(shared, ride, min_m, max_m):
    path = shared / "rides" / ride
    route = match(read_ride(path), load_network(path.with_name("streets.osm.pbf")))
    assert min_m < route.length_m < max_m
    assert route.segment.max() == 1
    track = route.ride.track
    midpoints = route.network.interpolate_positions(route.edge, (route.from_m + route.to_m) / 2)
    assert compute_distance_m(*midpoints.T[:, :, None], track.lon, track.lat).min(axis=1).max() < 25


def test_track_that_ignores_streets_is_mostly_unmatched(shared):
    time_s = np.arange(1900.0)
    ride = create_ride(time_s, 9.19 + 0.02 * np.cos(time_s / 300), 45.47 + 0.014 * np.sin(time_s / 300))
    assert (match(ride, load_network(shared / "osm" / "milan.osm.pbf")).fix_traversal >= 0).mean() < 0.3
