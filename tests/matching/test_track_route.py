from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.features.pooling import pool_passes
from geoannot.matching.track_route import build_track_route
from tests.preprocessing.factories import create_ride, select_rows
from tests.readers.factories import create_ride_columns, create_speed_profile, get_fix_columns


def create_fixes(duration_s=200, **options):
    return get_fix_columns(create_ride_columns(duration_s, rate_hz=1, **options))


@given(seed=st.integers(0, 99), stop_s=st.integers(30, 150))
def test_gps_error_and_stops_add_no_distance(seed, stop_s):
    fixes = create_fixes(speed=create_speed_profile(stop_s))
    expected_m = np.ptp(fixes["lat"]) * METRES_PER_DEGREE
    fixes["lon"] = fixes["lon"] + np.random.default_rng(seed).normal(0, 4e-5, len(fixes["lon"]))
    route = build_track_route(create_ride(fixes))
    assert route.length_m == pytest.approx(expected_m, rel=0.02)
    assert pool_passes(route, None).section.tolist() == list(range(route.network.edge_sections[-1]))


def test_long_gap_splits_the_route_and_is_not_counted():
    route = build_track_route(create_ride(select_rows(create_fixes(400), np.r_[:101, 299:400])))
    assert route.network.length_m == pytest.approx([500, 500], abs=5)
    assert (np.diff(route.fix_along_m) >= 0).all()


@pytest.mark.parametrize("reported_speed_m_s", [0.0, 0.3])
def test_positions_give_the_distance_if_the_reported_speed_is_stuck(reported_speed_m_s):
    ride = create_ride(create_fixes())
    track = replace(ride.track, speed_m_s=np.full(len(ride.track), reported_speed_m_s))
    assert build_track_route(replace(ride, track=track)).length_m == pytest.approx(995, abs=10)


def test_stationary_track_has_an_empty_route():
    assert not len(build_track_route(create_ride(create_fixes(speed=0.0))).edge)
