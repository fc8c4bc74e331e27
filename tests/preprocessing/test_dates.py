import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes
from tests.readers.factories import START_S, get_fix_columns

WEEK_S = 7 * 86_400


@given(duration_s=st.integers(1, 25), days=st.sampled_from([-16_000, -7, -1, 1, 365]))
def test_date_of_the_first_rows_is_corrected(duration_s, days):
    ride = create_ride(RIDE | {"time": RIDE["time"] + days * 86_400 * (RIDE["time"] < START_S + duration_s)})
    np.testing.assert_allclose(ride.motion.time_s, RIDE["time"], atol=1e-4, rtol=0)
    assert (len(ride.track), get_problem_codes(ride)) == (60, {"wrong_date"})


def test_first_fixes_with_a_default_time_are_dropped_and_counted():
    fixes = get_fix_columns(RIDE)
    ride = create_ride(fixes | {"time": fixes["time"] - 123_456_789 * (np.arange(60) < 8)})
    assert ride.track.time_s[[0, -1]].tolist() == [START_S + 8, START_S + 59]
    assert "8 far from the others" in ride.problems[0].message


def test_week_rollover_is_corrected_and_named():
    ride = create_ride(RIDE, shift_s=-1024 * WEEK_S)
    assert (ride.track.time_s[0], ride.motion.time_s[0]) == pytest.approx((START_S, START_S), abs=1e-3)
    assert "2006-10-12" in ride.problems[0].message


def test_old_ride_keeps_its_date():
    assert create_ride(RIDE, shift_s=-100 * WEEK_S).problems == ()
