from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.selection.households import MAX_HOUSEHOLD_SIZE, find_households, find_simultaneous_rides
from tests.ascii_maps import create_ride

MIDNIGHT_S = 1_780_272_000.0  # 2026-06-01 00:00 UTC
HOME, OTHER_HOME, OFFICE, LAKE = (0, 0), (0, 900), (3000, 0), (-2000, 2000)


def create_metadata(start_m, end_m, *, day=0, hour=8, rate_hz=100.0):
    """Summarise a straight ten-minute ride between two (east, north) positions near (0, 0)."""
    lon, lat = np.linspace(start_m, end_m, 600).T / METRES_PER_DEGREE
    ride = create_ride(MIDNIGHT_S + 86_400 * day + 3600 * hour + np.arange(600.0), lon, lat)
    return replace(RideMetadata.from_ride(ride), accel_rate_hz=rate_hz)


def create_commutes(home_m, day_count, **options):
    return [
        *(create_metadata(home_m, OFFICE, day=day, **options) for day in range(day_count)),
        *(create_metadata(OFFICE, home_m, day=day, hour=17, **options) for day in range(day_count)),
    ]


def test_directories_with_one_home_are_a_household():
    rides = {
        "commute": create_commutes(HOME, 3),
        "weekend": [create_metadata((10, 15), LAKE, day=5, hour=10)],
    }
    assert find_households(rides) == {"commute": "commute", "weekend": "commute"}


@pytest.mark.parametrize("day_count", [1, 5])
def test_colleagues_are_not_a_household(day_count):
    rides = {"a": create_commutes(HOME, day_count), "b": create_commutes(OTHER_HOME, day_count)}
    assert find_households(rides) == {"a": "a", "b": "b"}


def test_a_row_of_neighbours_is_not_one_household():
    rides = {f"rider-{index}": create_commutes((0, 30 * index), 2) for index in range(20)}
    assert max(Counter(find_households(rides).values()).values()) <= MAX_HOUSEHOLD_SIZE


@pytest.mark.parametrize(("rate_step_hz", "expected_count"), [(1, 6), (0, 1)])
def test_a_meeting_point_is_not_a_home_unless_one_device_recorded_all_rides(rate_step_hz, expected_count):
    rides = {str(i): [create_metadata(HOME, LAKE, day=i, rate_hz=100 + rate_step_hz * i)] for i in range(6)}
    assert len(set(find_households(rides).values())) == expected_count


@given(st.permutations(["a", "b", "c"]))
def test_households_do_not_depend_on_the_order_of_riders(names):
    homes_m = {"a": OTHER_HOME, "b": HOME, "c": (5, 5)}
    assert find_households({name: create_commutes(homes_m[name], 1) for name in names}) == {
        "a": "a",
        "b": "b",
        "c": "b",
    }


def test_rides_in_two_locations_at_one_time_are_detected():
    first = create_metadata(HOME, OFFICE)
    assert find_simultaneous_rides([first, create_metadata(LAKE, OTHER_HOME, hour=8.05)])[2] > 1000
    assert find_simultaneous_rides([first, create_metadata(LAKE, OTHER_HOME, hour=9)]) is None
    assert find_simultaneous_rides([first, create_metadata((5, 5), OFFICE)]) is None
