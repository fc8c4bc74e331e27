"""Map matching scenarios on ASCII maps, each with several random seeds for the GPS error."""

from dataclasses import replace

import numpy as np
import pytest

from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.matching import match
from geoannot.settings import Mode
from tests.ascii_maps import AsciiMap, create_ride

parametrize_seed = pytest.mark.parametrize("seed", range(6))

STREETS = AsciiMap(
    """
    E---------F---------G
    |         |         |
    |         |         |
    |         |         |
    |         u         |
    |         |         |
    |         |         |
    |         |         |
    |         |         |
    |         |         |
    A--a------B------c--C
              |
              |
              |
              |
              D
    """,
    ["AB", "BC", "BD", "BF", "AE", "EF", "FG", "CG"],
)


def assert_way_lengths(streets, route, expected_m, *, tolerance_m=15):
    assert streets.sum_lengths_by_way(route) == pytest.approx(expected_m, abs=tolerance_m)


def shift_fixes(ride, fixes, *, east_m=0.0, north_m=0.0):
    lon, lat = ride.track.lon.copy(), ride.track.lat.copy()
    lon[fixes] += east_m / METRES_PER_DEGREE / np.cos(np.radians(lat[0]))
    lat[fixes] += north_m / METRES_PER_DEGREE
    return replace(ride, track=replace(ride.track, lon=lon, lat=lat))


def create_parallel_ways(main_tags, parallel_tags, *, separation_m):
    """Create a street PS whose part QR has the parallel way QefR at `separation_m`."""
    diagram = "   e--------------f\nP--Q--------------R--S"
    return AsciiMap(diagram, {"PQ": {}, "QR": main_tags, "RS": {}, "QefR": parallel_tags}, row_m=separation_m)


@parametrize_seed
def test_route_lists_edges_in_ridden_order(seed):
    route = match(STREETS.generate_ride("aBFGC", noise_m=4, seed=seed), STREETS.network)
    assert route.edge.tolist() == [STREETS.get_edge_index(ends) for ends in ("AB", "BF", "FG", "CG")]
    assert (route.to_m > route.from_m).tolist() == [True, True, True, False]
    assert route.from_m[0] == pytest.approx(60, abs=12)
    assert (route.fix_traversal >= 0).all()


@parametrize_seed
@pytest.mark.parametrize(
    "tags",
    [{"oneway": "-1"}, {"highway": "footway"}, {"highway": "pedestrian"}, {"highway": "construction"}],
    ids=str,
)
def test_unsuitable_way_is_penalised_but_not_excluded(tags, seed):
    streets = create_parallel_ways({}, tags, separation_m=25)
    assert set(
        streets.sum_lengths_by_way(
            match(streets.generate_ride("PQefRS", noise_m=3, seed=seed), streets.network)
        )
    ) == {
        "PQ",
        "QefR",
        "RS",
    }


@pytest.mark.parametrize(("mode", "way"), [(Mode.BICYCLE, "QR"), (Mode.CAR, "QR"), (Mode.WALK, "QefR")])
def test_mode_selects_between_road_and_sidewalk(mode, way):
    streets = create_parallel_ways({}, {"highway": "footway"}, separation_m=3)
    ride = shift_fixes(streets.generate_ride("PS", mode=mode, noise_m=3), slice(None), north_m=1.5)
    assert set(streets.sum_lengths_by_way(match(ride, streets.network))) == {"PQ", way, "RS"}


def test_direction_selects_between_carriageways():
    streets = create_parallel_ways({"oneway": "yes"}, {"oneway": "-1"}, separation_m=4)
    for letters, way in (("PS", "QR"), ("SP", "QefR")):
        ride = shift_fixes(streets.generate_ride(letters, noise_m=3), slice(None), north_m=2)
        assert way in streets.sum_lengths_by_way(match(ride, streets.network))


@parametrize_seed
@pytest.mark.parametrize("letters", ["PU", "PRxSU", "PRVW"], ids=["straight", "swerving", "turning"])
def test_ride_across_area_is_one_segment_without_adjacent_streets(letters, seed):
    diagram = """
          m-------n
          |a-----b|
          ||     ||
    P-----QR  x  ST-----U
          ||     ||
          |d--V--c|
          o---v---p

              W
    """
    area_tags = {"highway": "pedestrian", "area": "yes"}
    streets = AsciiMap(diagram, {"PQR": {}, "STU": {}, "VvW": {}, "QmnTpvoQ": {}, "RabScVdR": area_tags})
    streets.positions_m["x"] = np.add(streets.positions_m["x"], (0, 10))
    route = match(streets.generate_ride(letters, noise_m=3, seed=seed), streets.network)
    remaining_m = {"RabScVdR": 72, "VvW": 60} if "W" in letters else {"RabScVdR": 120, "STU": 140}
    assert_way_lengths(streets, route, {"PQR": 140, **remaining_m})
    assert not route.segment.any()
    assert route.fixes()["osm_way_id"][32:38].to_pylist() == [streets.get_way_id("RabScVdR")] * 6


@parametrize_seed
@pytest.mark.parametrize(("noise_m", "drift_s"), [(4, 30), (5, 0), (8, 20)])
@pytest.mark.parametrize("stop_node", "Bc")
def test_stop_adds_no_distance_or_edges(stop_node, noise_m, drift_s, seed):
    ride = STREETS.generate_ride(
        "ABcC", noise_m=noise_m, drift_s=drift_s, stops_s={stop_node: 300}, seed=seed
    )
    route = match(ride, STREETS.network)
    assert route.edge.tolist() == [STREETS.get_edge_index("AB"), STREETS.get_edge_index("BC")]
    assert_way_lengths(STREETS, route, {"AB": 200, "BC": 200}, tolerance_m=3 * noise_m)


@parametrize_seed
def test_stationary_ride_has_empty_route(seed):
    ride = STREETS.generate_ride("B", noise_m=4, stops_s={"B": 600}, seed=seed)
    assert len(match(ride, STREETS.network).edge) == 0


@parametrize_seed
def test_u_turn_gives_two_partial_traversals(seed):
    route = match(STREETS.generate_ride("ABuBC", noise_m=3, seed=seed), STREETS.network)
    assert route.edge.tolist() == [STREETS.get_edge_index(ends) for ends in ("AB", "BF", "BF", "BC")]
    assert route.to_m[1] == route.from_m[2] == pytest.approx(120, abs=12)
    assert not route.segment.any()


@parametrize_seed
@pytest.mark.parametrize("outlier_count", [1, 3])
@pytest.mark.parametrize(("east_m", "north_m"), [(0, 20), (0, 60), (0, 200), (-25, 0), (-60, 0), (0, 90_000)])
def test_outliers_cause_no_detour(east_m, north_m, outlier_count, seed):
    ride = shift_fixes(
        STREETS.generate_ride("ABC", noise_m=2, seed=seed),
        slice(40, 40 + outlier_count),
        east_m=east_m,
        north_m=north_m,
    )
    route = match(ride, STREETS.network)
    assert route.edge.tolist() == [STREETS.get_edge_index("AB"), STREETS.get_edge_index("BC")]
    assert_way_lengths(STREETS, route, {"AB": 200, "BC": 200})


@parametrize_seed
def test_gap_splits_route_and_adds_no_distance(seed):
    time_s, lon, lat = STREETS.generate_track("ABFG", noise_m=3, seed=seed)
    recorded = np.r_[:31, 90 : len(lon)]
    route = match(create_ride(time_s[recorded], lon[recorded], lat[recorded]), STREETS.network)
    assert_way_lengths(STREETS, route, {"AB": 150, "FG": 150})
    assert route.segment.tolist() == [0, 1]
    assert (route.fix_traversal >= 0).all()


def test_track_break_splits_route():
    route = match(create_ride(*STREETS.generate_track("AB"), breaks=np.array([20])), STREETS.network)
    assert route.segment.tolist() == [0, 1]
    assert route.from_m[1] - route.to_m[0] == pytest.approx(5, abs=1)


@parametrize_seed
def test_off_network_shortcut_is_unmatched(seed):
    route = match(STREETS.generate_ride("DBGC", noise_m=3, seed=seed), STREETS.network)
    assert_way_lengths(STREETS, route, {"BD": 100, "CG": 200}, tolerance_m=20)
    assert route.segment.tolist() == [0, 1]
    assert (route.fix_traversal[28:68] == -1).all()
    assert np.isnan(route.fix_along_m[28:68]).all()


@pytest.mark.parametrize("seed", range(100))
def test_leaving_network_at_junction_adds_no_adjacent_edge(seed):
    route = match(STREETS.generate_ride("DBGC", noise_m=3, seed=seed), STREETS.network)
    assert set(STREETS.sum_lengths_by_way(route)) == {"BD", "CG"}


@parametrize_seed
@pytest.mark.parametrize("side_m", [60, 100])
def test_shortcut_across_car_park_is_not_routed_around_it(side_m, seed):
    streets = AsciiMap("    D--E\nA--BC", ["AB", "BCD", "DE"], cell_m=side_m)
    lengths_m = streets.sum_lengths_by_way(
        match(streets.generate_ride("ABDE", noise_m=3, seed=seed), streets.network)
    )
    assert lengths_m.get("BCD", 0) < 15


@parametrize_seed
def test_unmapped_parallel_path_is_unmatched(seed):
    streets = AsciiMap("     e----------f\nP---Q------------R---S", ["PQ", "QR", "RS"], row_m=30)
    lengths_m = streets.sum_lengths_by_way(
        match(streets.generate_ride("PQefRS", noise_m=3, seed=seed), streets.network)
    )
    assert lengths_m.get("QR", 0) < 30
    assert set(lengths_m) >= {"PQ", "RS"}


@parametrize_seed
@pytest.mark.parametrize("noise_m", [0, 0.5, 3])
def test_out_and_back_ride_stays_on_one_parallel_way(noise_m, seed):
    streets = AsciiMap("C----------D\nA----------B", ["AB", "CD", "AC", "BD"], row_m=1.5)
    route = match(streets.generate_ride("ABA", noise_m=noise_m, seed=seed), streets.network)
    (way,) = {way for way, length_m in streets.sum_lengths_by_way(route).items() if length_m > 5}
    assert way == "AB" or noise_m > 1


@parametrize_seed
def test_route_does_not_alternate_between_road_and_cycleway(seed):
    links = {pair: {"highway": "cycleway"} for pair in ("Aa", "Bb", "Cc", "Dd", "Ee", "Ff")}
    ways = {"ABCDEF": {"cycleway": "track"}, "abcdef": {"highway": "cycleway"}, **links}
    streets = AsciiMap("a---b---c---d---e---f\nA---B---C---D---E---F", ways, row_m=4)
    assert (
        len(
            streets.sum_lengths_by_way(
                match(streets.generate_ride("af", noise_m=3, drift_s=30, seed=seed), streets.network)
            )
        )
        == 1
    )


@parametrize_seed
def test_certainty_increases_with_distance_between_parallel_ways(seed):
    def compute_certainty(separation_m):
        diagram = "e--------------f\nQ--------------R"
        streets = AsciiMap(diagram, {"QR": {}, "ef": {"highway": "cycleway"}}, row_m=separation_m)
        return match(
            streets.generate_ride("QR", noise_m=4, drift_s=30, seed=seed), streets.network
        ).certainty.item()

    assert 0.4 < compute_certainty(2) < 0.85
    assert compute_certainty(40) > 0.95


def test_fixes_with_poor_reported_accuracy_are_down_weighted():
    streets = create_parallel_ways({}, {}, separation_m=25)
    accuracy_m = np.full(len(streets.generate_track("PS")[0]), 4.0)
    accuracy_m[10:75] = 60
    ride = shift_fixes(
        create_ride(*streets.generate_track("PS", noise_m=1), accuracy_m=accuracy_m),
        slice(25, 60),
        north_m=25,
    )
    assert set(streets.sum_lengths_by_way(match(ride, streets.network))) == {"PQ", "QR", "RS"}
    without_accuracy = create_ride(ride.track.time_s, ride.track.lon, ride.track.lat)
    assert streets.sum_lengths_by_way(match(without_accuracy, streets.network)).get("QR", 0) < 200


@parametrize_seed
@pytest.mark.parametrize(("noise_m", "drift_s"), [(12, 30), (15, 0), (10, 200)])
def test_large_noise_is_estimated_from_ride(noise_m, drift_s, seed):
    route = match(
        STREETS.generate_ride("DBAEFGC", noise_m=noise_m, drift_s=drift_s, seed=seed), STREETS.network
    )
    assert set(STREETS.sum_lengths_by_way(route)) == {"BD", "AB", "AE", "EF", "FG", "CG"}
    assert (route.fix_traversal >= 0).mean() > 0.95


@parametrize_seed
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("rate_hz", [18, 1, 0.2, 0.05])
def test_any_fix_rate_is_matched_with_or_without_times(rate_hz, has_times, seed):
    time_s, lon, lat = STREETS.generate_track("aBFGCc", rate_hz=rate_hz, noise_m=3, seed=seed)
    route = match(create_ride(time_s if has_times else None, lon, lat), STREETS.network)
    assert_way_lengths(STREETS, route, {"AB": 140, "BF": 200, "FG": 200, "CG": 200, "BC": 60})


def test_track_of_only_corners_is_matched():
    lon, lat = STREETS.convert_to_lon_lat(*np.transpose([STREETS.positions_m[letter] for letter in "DBAEG"]))
    route = match(create_ride(None, lon, lat), STREETS.network)
    assert_way_lengths(STREETS, route, {"BD": 100, "AB": 200, "AE": 200, "EF": 200, "FG": 200})


@pytest.mark.parametrize("origin", [(0, 0), (-70.6, -33.4), (15.6, 78.2), (179.999, -16.8), (-0.001, 51.5)])
def test_loops_and_disconnected_components_are_matched_at_any_origin(origin):
    diagram = """
         C----D
         |    |
         |    |
    A----B----E     P-------Q
    """
    streets = AsciiMap(diagram, ["AB", "BCDEB", "PQ"], origin=origin)
    route = match(streets.generate_ride("ABCDEBCDEPQ", noise_m=2), streets.network)
    assert_way_lengths(streets, route, {"AB": 100, "BCDEB": 540, "PQ": 160}, tolerance_m=20)
    assert route.segment.max() == 1
    fixes = route.fixes().drop_null().to_pydict()
    assert (
        compute_distance_m(
            *(np.array(fixes[name]) for name in ("lon", "lat", "matched_lon", "matched_lat"))
        ).max()
        < 25
    )
