import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.ride import Track
from geoannot.selection.privacy import compute_privacy_zones, find_private_locations

HOME = np.array([[24.94, 60.17]])


def create_northward_track(north_m, time_s=None):
    count = len(north_m)
    missing = np.full(count, np.nan)
    time_s = np.arange(count, dtype=float) if time_s is None else time_s
    lat = np.asarray(north_m) / METRES_PER_DEGREE
    return Track(time_s=time_s, lon=np.zeros(count), lat=lat, speed_m_s=missing, accuracy_m=missing)


def find_locations_north_m(track):
    return set(np.round(find_private_locations(track)[:, 1] * METRES_PER_DEGREE / 500) * 500)


def test_long_stay_is_private_and_short_stop_is_not():
    first_leg, second_leg = np.arange(0, 2000, 5), np.arange(2000, 4000, 5)
    drift = np.random.default_rng(0).normal(2000, 12, 600)
    assert find_locations_north_m(create_northward_track([*first_leg, *drift, *second_leg])) == {
        0,
        2000,
        4000,
    }
    assert find_locations_north_m(create_northward_track([*first_leg, *drift[:90], *second_leg])) == {0, 4000}


def test_both_ends_of_long_gap_are_private():
    north_m = np.r_[0:1000:5, 3000:4000:5]
    assert find_locations_north_m(create_northward_track(north_m, np.r_[0:200, 2000:2200].astype(float))) == {
        0,
        1000,
        3000,
        4000,
    }


def test_laps_are_not_a_stay():
    lap = np.r_[0:750:5, 750:0:-5]
    assert len(find_private_locations(create_northward_track(np.tile(lap, 6)))) == 2


@given(
    lon=st.floats(-180, 180),
    lat=st.floats(-80, 80),
    radius_m=st.floats(10, 5000),
    secret=st.binary(min_size=32, max_size=32),
)
def test_zone_covers_radius_and_is_never_centred_on_location(lon, lat, radius_m, secret):
    centres, zone_m = compute_privacy_zones(np.array([[lon, lat]]), radius_m=radius_m, secret=secret)
    shift_m = compute_distance_m(lon, lat, *centres[0])
    assert radius_m / 11 < shift_m <= (zone_m - radius_m) * 1.001


def test_averaging_many_rides_does_not_remove_shift():
    starts = HOME + np.random.default_rng(1).normal(0, 15, (500, 2)) / METRES_PER_DEGREE
    errors_m = [
        compute_distance_m(
            *compute_privacy_zones(starts, radius_m=200, secret=bytes([n] * 32))[0].mean(axis=0), *HOME[0]
        )
        for n in range(100)
    ]
    assert np.percentile(errors_m, 3) > 35
    assert np.median(errors_m) > 65


def test_shift_is_uncorrelated_at_700_m_and_constant_for_similar_radii():
    def compute_shift(location, secret, radius_m=200):
        return (
            compute_privacy_zones(location, radius_m=radius_m, secret=bytes([secret] * 32))[0] - location
        )[0, 1]

    station = HOME + np.array([0, 700 / METRES_PER_DEGREE])
    assert (
        abs(
            np.corrcoef([[compute_shift(location, n) for n in range(250)] for location in (HOME, station)])[
                0, 1
            ]
        )
        < 0.2
    )
    assert compute_shift(HOME, 0) == compute_shift(HOME, 0, radius_m=300)


def test_zones_match_earlier_releases():
    centres, zone_m = compute_privacy_zones(HOME, radius_m=200, secret=bytes(32))
    assert (*centres[0].round(6), zone_m) == (24.941158, 60.170629, 300.0)
