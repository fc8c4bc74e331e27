import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.defects.shocks import detect_shocks
from geoannot.settings import Mode
from tests.preprocessing.factories import create_ride
from tests.readers.factories import START_S, create_ride_columns, create_speed_profile, get_fix_columns


def add_impacts(columns, times_s, peak_m_s2=15.0):
    """Add the impact of the front wheel at each of `times_s`, and a weaker one of the rear wheel."""
    for time_s in times_s:
        for delay_s, gain in ((0, 1), (0.22, 0.7)):
            lag_s = columns["time"] - START_S - time_s - delay_s
            columns["az"] = columns["az"] + gain * peak_m_s2 * np.exp(-((lag_s / 0.03) ** 2))
    return columns


@given(rate_hz=st.sampled_from([25, 100, 200]), gain=st.floats(0.4, 4), seed=st.integers(0, 99))
def test_each_impact_is_one_shock_at_its_position_for_any_rate_and_gain(rate_hz, gain, seed):
    columns = create_ride_columns(rate_hz=rate_hz, vibration_m_s2=0.8 * gain, seed=seed)
    shocks = detect_shocks(create_ride(add_impacts(columns, [12, 40], 12 * gain)))
    assert shocks.time_s - START_S == pytest.approx([12, 40], abs=0.3)
    assert (shocks.lat - 52) * METRES_PER_DEGREE == pytest.approx([60, 200], abs=2)
    assert shocks.peak_m_s2 == pytest.approx(12 * gain, rel=0.3)


def test_rough_surface_and_its_boundaries_are_not_shocks():
    columns = create_ride_columns(120, vibration_m_s2=lambda t: np.where((t > 40) & (t < 80), 6.0, 0.5))
    shocks = detect_shocks(create_ride(add_impacts(columns, [20], 8.0)))
    assert shocks.time_s - START_S == pytest.approx([20], abs=0.3)


def test_impact_at_a_stop_is_not_a_shock():
    columns = create_ride_columns(120, speed=create_speed_profile(50))
    shocks = detect_shocks(create_ride(add_impacts(columns, [20, 60], 25.0)))
    assert shocks.time_s - START_S == pytest.approx([20], abs=0.3)


def test_walk_and_track_without_acceleration_have_no_shocks():
    columns = add_impacts(create_ride_columns(speed=1.4), [20])
    assert not len(detect_shocks(create_ride(columns, mode=Mode.WALK)))
    assert not len(detect_shocks(create_ride(get_fix_columns(create_ride_columns()))))
