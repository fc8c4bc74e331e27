import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from geoannot.core.ride import GRAVITY_M_S2, is_in_intervals
from geoannot.features.frames import extract_frames
from geoannot.preprocessing import mount_detection, read_ride
from geoannot.settings import Mode
from tests.preprocessing.factories import (
    RIDE,
    add_pocket_swing,
    compute_covered_fraction,
    create_ride,
    get_problem_codes,
)
from tests.readers.factories import START_S, create_ride_columns, get_acceleration, replace_acceleration


def create_pocket_columns(duration_s, *, rate_hz=100, swing_m_s2=3.0, cadence_hz=1.2, speed=5.0):
    """Return a ride without gravity, with damped vibration and a swing of the amplitude `swing_m_s2`."""
    columns = create_ride_columns(duration_s, rate_hz=rate_hz, speed=speed, vibration_m_s2=2.0)
    elapsed_s = columns["time"] - START_S
    accel_m_s2 = get_acceleration(columns) - [[0], [0], [GRAVITY_M_S2]]
    accel_m_s2 = gaussian_filter1d(accel_m_s2, 0.02 * rate_hz)
    amplitude_m_s2 = swing_m_s2(elapsed_s) if callable(swing_m_s2) else swing_m_s2
    accel_m_s2[0] += amplitude_m_s2 * np.sin(2 * np.pi * cadence_hz * elapsed_s)
    return replace_acceleration(columns, accel_m_s2)


def is_reported_loose(motion, track):
    problems = mount_detection.assess_mount(motion, track, Mode.BICYCLE).problems
    return any(problem.code == "loose_phone" for problem in problems)


def test_remounting_excludes_only_the_adjacent_seconds():
    accel_m_s2 = get_acceleration(RIDE)
    accel_m_s2[:, 3000:] = Rotation.from_euler("x", 80, degrees=True).as_matrix() @ accel_m_s2[:, 3000:]
    ride = create_ride(replace_acceleration(RIDE, accel_m_s2))
    assert (ride.usable, ride.problems) == ("roughness", ())
    is_steady = ~is_in_intervals(ride.motion.time_s, ride.unsteady_s)
    assert 0.8 < is_steady.mean() < 0.9
    assert np.std((ride.motion.vertical_m_s2 - RIDE["az"])[is_steady]) < 0.05


def test_clipping_is_reported_but_strong_vibration_is_not():
    columns = create_ride_columns(120, vibration_m_s2=9.0)
    ride = create_ride(columns)
    assert (ride.problems, ride.unsteady_s) == ((), ())
    clipped = create_ride(replace_acceleration(columns, get_acceleration(columns).clip(-19.6, 19.6)))
    assert (clipped.usable, get_problem_codes(clipped)) == ("roughness", {"clipping"})


def test_pocket_gives_no_roughness_even_while_coasting():
    ride = create_ride(add_pocket_swing(create_ride_columns(240)))
    assert (ride.usable, get_problem_codes(ride), extract_frames(ride)) == ("coverage", {"loose_phone"}, None)


def test_interval_before_the_pocket_is_measured():
    ride = create_ride(add_pocket_swing(create_ride_columns(345), start_s=180))
    assert ride.usable == "roughness"
    assert compute_covered_fraction(ride.unsteady_s, 0, 170) == 0
    assert compute_covered_fraction(ride.unsteady_s, 182, 344) == 1


def test_swinging_is_allowed_in_walk_mode():
    ride = create_ride(add_pocket_swing(create_ride_columns(60, speed=1.4)), mode=Mode.WALK)
    assert ride.usable == "roughness"


@pytest.mark.parametrize("name", ["rp2", "rp3", "rp5", "rp6"])
def test_real_handlebar_ride_is_steady_with_a_margin(shared, monkeypatch, name):
    ride = read_ride(shared / f"surveys/guwahati/rides/rider/{name}.zip")
    assert (ride.usable, ride.motion.has_gravity, ride.unsteady_s) == ("roughness", True, ())
    assert "loose_phone" not in get_problem_codes(ride)
    monkeypatch.setattr(mount_detection, "MAX_SWAY_M_S2", 0.6 * mount_detection.MAX_SWAY_M_S2)
    assert not is_reported_loose(ride.motion, ride.track)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([16, 25, 50, 100]), st.floats(0.7, 1.8), st.integers(0, 1000))
def test_pocket_is_detected_without_gravity_in_any_orientation(rate_hz, cadence_hz, seed):
    columns = create_pocket_columns(60, rate_hz=rate_hz, cadence_hz=cadence_hz)
    rotation = Rotation.random(rng=np.random.default_rng(seed)).as_matrix()
    ride = create_ride(replace_acceleration(columns, rotation @ get_acceleration(columns)))
    assert (ride.usable, compute_covered_fraction(ride.pocket_s, 1, 59)) == ("coverage", 1)
    assert "the type of surface" in dict(ride.problems)["loose_phone"]


def test_pocket_includes_a_long_descent():
    ride = create_ride(create_pocket_columns(300, swing_m_s2=lambda elapsed_s: 3.0 * (elapsed_s < 120)))
    assert (ride.usable, compute_covered_fraction(ride.pocket_s, 1, 299)) == ("coverage", 1)


def test_rocking_handlebar_is_not_a_pocket():
    columns = create_ride_columns(120)
    rocking_m_s2 = 1.0 * np.sin(2 * np.pi * 1.2 * (columns["time"] - START_S))
    ride = create_ride(columns | {"ay": columns["ay"] + rocking_m_s2, "az": columns["az"] - GRAVITY_M_S2})
    assert (ride.usable, ride.unsteady_s) == ("roughness", ())


def test_jogging_gives_neither_roughness_nor_surface():
    ride = create_ride(create_pocket_columns(60, speed=2.5))
    assert (ride.usable, ride.pocket_s) == ("coverage", ())
    assert "surface" not in dict(ride.problems)["loose_phone"]


def test_irregular_handling_is_not_a_pocket():
    columns = create_ride_columns(120)
    angles_rad = gaussian_filter1d(np.random.default_rng(0).normal(0, 2, (12_000, 3)), 10, axis=0)
    accel_m_s2 = Rotation.from_rotvec(angles_rad).apply(get_acceleration(columns).T).T
    ride = create_ride(replace_acceleration(columns, accel_m_s2))
    assert (ride.usable, ride.pocket_s) == ("coverage", ())


@pytest.mark.parametrize(
    ("pattern", "expected_count"), [("lueneburg-c/*", 6), ("lueneburg-a/0*", 9), ("sensebox-b/01*", 0)]
)
def test_real_pockets_are_detected_and_a_rocking_mount_is_not(shared, pattern, expected_count):
    rides = [read_ride(path) for path in shared.glob(f"labelled/bicycle/{pattern}")]
    assert rides
    assert sum("loose_phone" in get_problem_codes(ride) for ride in rides) == expected_count
