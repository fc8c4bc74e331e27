import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.preprocessing import read_ride
from geoannot.settings import Mode
from tests.preprocessing.factories import compute_covered_fraction, create_ride, get_problem_codes
from tests.readers.factories import START_S, create_ride_columns, create_speed_profile, get_fix_columns


def interpolate_speeds(speed_by_time):
    """Return a piecewise linear function of time through `speed_by_time`, which maps s to m/s."""
    return lambda elapsed_s: np.interp(elapsed_s, list(speed_by_time), list(speed_by_time.values()))


BEFORE_BOARDING, AFTER_ALIGHTING = {0: 5, 190: 5, 200: 0, 220: 0}, {425: 0, 440: 0, 450: 5}
TRAIN = interpolate_speeds(BEFORE_BOARDING | {245: 30, 400: 30} | AFTER_ALIGHTING)
URBAN_CAR = interpolate_speeds(
    BEFORE_BOARDING | {228: 14, 300: 14, 308: 0, 340: 0, 348: 14, 417: 14} | AFTER_ALIGHTING
)
DESCENT = interpolate_speeds({0: 5, 200: 5, 240: 18, 300: 21, 330: 12, 400: 19, 425: 5})


@pytest.mark.parametrize("speed", [TRAIN, URBAN_CAR])
@pytest.mark.parametrize("select_columns", [get_fix_columns, dict])
def test_motorised_interval_includes_its_stops(speed, select_columns):
    ride = create_ride(select_columns(create_ride_columns(600, rate_hz=25, speed=speed)))
    intervals_s = ((0, 200), (222, 423), (440, 600))
    assert [compute_covered_fraction(ride.in_vehicle_s, *interval) for interval in intervals_s] == [0, 1, 0]
    assert "in_vehicle" in get_problem_codes(ride)
    assert ride.usable != "nothing"


def test_low_vibration_identifies_a_car_at_cycling_speed():
    def compute_vibration_m_s2(elapsed_s):
        return np.where(abs(elapsed_s - 312) < 110, 0.3, 1.5)

    speed = interpolate_speeds({0: 5, 200: 5, 240: 13, 400: 13, 425: 5})
    ride = create_ride(
        create_ride_columns(600, rate_hz=25, speed=speed, vibration_m_s2=compute_vibration_m_s2)
    )
    assert compute_covered_fraction(ride.in_vehicle_s, 240, 400) == 1
    assert compute_covered_fraction(ride.in_vehicle_s, 0, 200) == 0


def test_drive_is_usable_only_in_car_mode():
    columns = create_ride_columns(200, rate_hz=25, speed=27.0, vibration_m_s2=0.4)
    assert (create_ride(columns).usable, create_ride(columns, mode=Mode.CAR).usable) == (
        "nothing",
        "roughness",
    )


@pytest.mark.parametrize("speed", [DESCENT, create_speed_profile(50, 150, 300, speed_m_s=8.0)])
def test_descent_and_traffic_lights_are_not_motorised(speed):
    columns = create_ride_columns(600, rate_hz=25, speed=speed)
    for ride in (
        create_ride(columns),
        create_ride(columns | {"altitude": 900 - (columns["lat"] - 52) * 7000}),
    ):
        assert (ride.usable, ride.problems, ride.unsteady_s) == ("roughness", (), ())


def test_descent_speed_on_level_ground_is_motorised():
    fixes = get_fix_columns(create_ride_columns(600, rate_hz=25, speed=DESCENT))
    ride = create_ride(fixes | {"altitude": 40 + np.arange(600) % 2})
    assert compute_covered_fraction(ride.in_vehicle_s, 240, 400) == 1


def add_suspension(columns, start_s=0, end_s=np.inf, *, rate_hz):
    """Filter the vertical acceleration from `start_s` to `end_s` as a car's springs do."""
    elapsed_s = columns["time"] - START_S
    sprung_m_s2 = sosfilt(butter(2, 1.5, fs=rate_hz, output="sos"), columns["az"] - GRAVITY_M_S2)
    sprung_m_s2 *= 0.35 / sprung_m_s2.std()
    is_sprung = (elapsed_s >= start_s) & (elapsed_s < end_s)
    return columns | {"az": np.where(is_sprung, GRAVITY_M_S2 + sprung_m_s2, columns["az"])}


def add_tone(columns, amplitude_m_s2):
    """Add a 33 Hz tone with the amplitude `amplitude_m_s2`, a scalar or one value per sample."""
    return columns | {"az": columns["az"] + amplitude_m_s2 * np.sin(2 * np.pi * 33 * columns["time"])}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from([16, 25, 100]), st.floats(5, 12), st.sampled_from([Mode.BICYCLE, Mode.SCOOTER]))
def test_suspension_identifies_a_car_at_any_cycling_speed(rate_hz, speed_m_s, mode):
    columns = create_ride_columns(60, rate_hz=rate_hz, speed=speed_m_s)
    assert create_ride(columns, mode=mode).usable == "roughness"
    ride = create_ride(add_suspension(columns, rate_hz=rate_hz), mode=mode)
    assert (ride.usable, ride.problems[0].code) == ("nothing", "in_vehicle")


def test_slow_bus_leg_keeps_the_cycled_parts():
    columns = create_ride_columns(600, rate_hz=25, speed=create_speed_profile(200, 420, speed_m_s=6.0))
    ride = create_ride(add_suspension(columns, 210, 430, rate_hz=25))
    intervals_s = ((0, 198), (225, 415), (442, 600))
    assert [compute_covered_fraction(ride.in_vehicle_s, *interval) for interval in intervals_s] == [0, 1, 0]


def test_rough_street_without_a_stop_is_part_of_the_drive():
    columns = create_ride_columns(400, rate_hz=25, speed=6.0)
    columns = add_suspension(add_suspension(columns, 0, 150, rate_hz=25), 250, rate_hz=25)
    assert create_ride(columns).usable == "nothing"


def test_tone_identifies_a_motorcycle_if_it_is_fast_or_idles():
    fast_columns = create_ride_columns(60, speed=11.0)
    assert create_ride(fast_columns).usable == "roughness"
    assert create_ride(add_tone(fast_columns, 6)).usable == "nothing"

    slow_columns = create_ride_columns(120, speed=create_speed_profile(50))
    assert create_ride(add_tone(slow_columns, 4)).usable == "nothing"
    is_moving = np.abs(slow_columns["time"] - START_S - 60) > 11
    assert create_ride(add_tone(slow_columns, 4 * is_moving)).in_vehicle_s == ()  # a dynamo


@pytest.mark.parametrize(
    ("speed_m_s", "gradient", "expected"),
    [(12, None, "coverage"), (13.5, None, "nothing"), (13.5, -0.06, "coverage")],
)
def test_mean_speed_above_an_e_bike_is_motorised_unless_downhill(speed_m_s, gradient, expected):
    fixes = get_fix_columns(create_ride_columns(400, rate_hz=25, speed=speed_m_s))
    if gradient:
        fixes["altitude"] = 900 + gradient * speed_m_s * np.arange(400)
    assert create_ride(fixes).usable == expected


@pytest.mark.parametrize(
    "pattern",
    ["surveys/pemalang/rides/*/*15-40*", "surveys/vermont/rides/*/*", "formats/sensor_logger/android*"],
)
def test_real_drive_is_rejected(shared, pattern):
    assert read_ride(next(shared.glob(pattern))).usable == "nothing"
