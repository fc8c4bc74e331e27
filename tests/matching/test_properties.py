"""Invariants of matched routes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import compute_distance_m
from geoannot.core.network import Network
from geoannot.matching import match
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.settings import Mode
from tests.ascii_maps import AsciiMap, create_ride

GRID = AsciiMap(
    "A--B--C\n\n\nD--E--F\n\n\nG--H--I   z", ["ABC", "DEF", "GHI", "ADG", "BEH", "CFI"], cell_m=30
)


@pytest.fixture(scope="module")
def helsinki():
    return load_network(DEMO_EXTRACT)


def assert_route_valid(route):
    network, length_m = route.network, np.abs(route.to_m - route.from_m)
    assert (length_m > 0).all()
    for ends_m in (route.from_m, route.to_m):
        assert ((ends_m >= -1e-6) & (ends_m <= network.length_m[route.edge] + 1e-6)).all()
    assert ((route.certainty > 0) & (route.certainty <= 1)).all()
    assert np.isin(np.diff(route.segment, prepend=-1), (0, 1)).all()

    is_connected = np.diff(route.segment) == 0
    ends, starts = (
        network.interpolate_positions(route.edge, route.to_m),
        network.interpolate_positions(route.edge, route.from_m),
    )
    assert (compute_distance_m(*ends[:-1].T, *starts[1:].T)[is_connected] < 0.01).all()

    is_matched = route.fix_traversal >= 0
    traversal, along_m = route.fix_traversal[is_matched], route.fix_along_m[is_matched]
    boundaries_m = np.append(0, np.cumsum(length_m))
    assert (np.isnan(route.fix_along_m) == ~is_matched).all()
    assert (np.diff(traversal) >= 0).all()
    assert (np.diff(along_m) >= 0).all()
    assert ((along_m > boundaries_m[traversal] - 1e-4) & (along_m < boundaries_m[traversal + 1] + 1e-4)).all()
    for segment in np.unique(route.segment):
        rows = np.flatnonzero(route.segment == segment)
        segment_along_m = along_m[np.isin(traversal, rows)]
        assert [segment_along_m[0], segment_along_m[-1]] == pytest.approx(
            boundaries_m[[rows[0], rows[-1] + 1]], abs=1e-4
        )


@given(
    st.text("ABCDEFGHIz", min_size=1, max_size=12),
    st.sampled_from([0, 1, 4, 15]),
    st.sampled_from([0, 30]),
    st.sampled_from([0.05, 1, 10]),
    st.sampled_from(Mode),
)
def test_ride_on_grid_gives_valid_route(letters, noise_m, drift_s, rate_hz, mode):
    ride = GRID.generate_ride(
        letters, noise_m=noise_m, drift_s=drift_s, rate_hz=rate_hz, mode=mode, stops_s={"E": 40}
    )
    assert_route_valid(match(ride, GRID.network))


def generate_random_walk(seed):
    """Return a ride in Helsinki that ignores the streets, with jumps, gaps, breaks and extreme accuracies."""
    rng = np.random.default_rng(seed)
    fix_count = rng.choice([2, 3, 30, 400])
    heading = np.cumsum(rng.normal(0, rng.choice([0.05, 0.3, 3]), fix_count))
    step = rng.choice([0, 1e-5, 5e-5, 1e-3]) * np.where(rng.random(fix_count) < 0.02, 30, 1)
    time_s = np.cumsum(rng.choice([0.01, 1, 1, 1, 1, 1, 100], fix_count)) if rng.random() < 0.8 else None
    return create_ride(
        time_s,
        24.944 + 2 * np.cumsum(step * np.cos(heading)),
        60.170 + np.cumsum(step * np.sin(heading)),
        accuracy_m=rng.choice([np.nan, 0, 3, 8, 50, 2000], fix_count if seed % 2 else 1) * np.ones(fix_count),
        speed_m_s=rng.choice([np.nan, 0, 5], fix_count),
        breaks=np.flatnonzero(rng.random(fix_count) < 0.01),
    )


def test_random_walk_in_city_gives_valid_route(helsinki):
    routes = [match(generate_random_walk(seed), helsinki) for seed in range(300)]
    for route in routes:
        assert_route_valid(route)
    assert sum(len(route.edge) > 0 for route in routes) > 30


def test_route_is_independent_of_earlier_matches(helsinki):
    rides = [generate_random_walk(seed) for seed in range(40)]
    routes = [match(ride, helsinki) for ride in rides]
    for route in reversed(routes):
        repeated = match(route.ride, helsinki)
        for name in ("edge", "from_m", "to_m", "certainty", "fix_along_m"):
            np.testing.assert_array_equal(getattr(repeated, name), getattr(route, name))


@pytest.mark.parametrize("fix_count", [0, 1, 100])
def test_ride_outside_network_has_empty_route(helsinki, fix_count):
    ride = create_ride(*(column[:fix_count] for column in GRID.generate_track("ACIG")))
    for network in (helsinki, Network.empty()):
        route = match(ride, network)
        assert len(route.stretches()) == 0
        assert route.fixes()["osm_way_id"].null_count == fix_count


def test_vehicle_intervals_are_unmatched():
    ride = GRID.generate_ride("ACIG")
    time_s = ride.track.time_s
    route = match(replace(ride, in_vehicle_s=((time_s[36], time_s[72]),)), GRID.network)
    assert set(GRID.sum_lengths_by_way(route)) == {"ABC", "GHI"}


@pytest.mark.parametrize("with_speed", [False, True])
def test_matched_positions_are_more_accurate_than_fixes(with_speed):
    errors_m = []
    for seed in range(10):
        time_s, lon, lat = GRID.generate_track("ABEFIHEDG", noise_m=5, seed=seed)
        speed_m_s = np.full(len(lon), 5.0 if with_speed else np.nan)
        fixes = match(create_ride(time_s, lon, lat, speed_m_s=speed_m_s), GRID.network).fixes()
        positions = (fixes[name].to_numpy() for name in ("matched_lon", "matched_lat"))
        errors_m.append(compute_distance_m(*positions, *GRID.generate_track("ABEFIHEDG")[1:]))
    assert np.sqrt(np.mean(np.square(errors_m))) < (2.5 if with_speed else 4.5)


def test_fix_table_has_file_order_including_dropped_fixes():
    time_s, lon, lat = GRID.generate_track("ABE")
    input_fix = np.array([1, 0, -1, *range(2, len(lon))])
    route = match(create_ride(time_s, lon, lat, input_fix=input_fix), GRID.network)
    fixes = route.fixes().to_pydict()
    assert fixes["time_s"][:3] == [time_s[1], time_s[0], None]
    assert fixes["osm_way_id"][:4] + fixes["osm_way_id"][-1:] == [1, 1, None, 1, GRID.get_way_id("BEH")]
    assert route.stretches()["edge_id"].to_pylist() == ["w1n65", "w5n66"]
