import numpy as np

from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes, select_rows
from tests.readers.factories import START_S, create_ride_columns, get_fix_columns


def test_stop_without_fixes_has_zero_speed_and_no_break():
    fixes = get_fix_columns(create_ride_columns(200))
    fixes["time"][100:] += 40
    track = create_ride(fixes).track
    assert len(track.breaks) == 0
    assert track.interpolate_speed(np.array([START_S + 120]))[0] < 0.2


def test_long_gap_while_moving_is_a_break():
    track = create_ride(select_rows(get_fix_columns(create_ride_columns(200)), np.r_[:80, 130:200])).track
    assert track.breaks.tolist() == [80]
    assert np.isnan(track.interpolate_speed(np.array([START_S + 100])))


def test_input_fix_maps_every_input_row():
    fixes = get_fix_columns(RIDE)
    fixes["time"][0] -= 4000  # stale
    fixes["lat"][5] = fixes["lon"][5] = 0
    fixes["lat"][9] += 0.5  # a jump
    fixes["lat"][21] = fixes["lat"][20]  # stationary, so a valid fix
    fixes["lat"][31], fixes["time"][31] = fixes["lat"][30], fixes["time"][30]  # a duplicate
    track = create_ride(fixes).track
    is_retained = track.input_fix >= 0
    assert (np.flatnonzero(~is_retained).tolist(), len(track)) == ([0, 5, 9], 56)
    assert track.lat[track.input_fix[is_retained]].tolist() == fixes["lat"][is_retained].tolist()
    assert create_ride(get_fix_columns(RIDE)).track.input_fix is None


def test_constant_timestamps_give_an_untimed_track():
    ride = create_ride(get_fix_columns(RIDE) | {"time": np.full(60, START_S)})
    assert (len(ride.track), ride.track.timed, ride.usable) == (60, False, "coverage")
    assert "bad_times" in get_problem_codes(ride)


def test_runs_of_equal_timestamps_are_spread_and_reported():
    fixes = get_fix_columns(RIDE)
    ride = create_ride(fixes | {"time": np.repeat(fixes["time"][::10], 10)})
    np.testing.assert_allclose(ride.track.time_s, fixes["time"], atol=1e-3, rtol=0)
    assert "shared_times" in get_problem_codes(ride)
