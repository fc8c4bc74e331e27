import numpy as np
import pytest

from geoannot.core.ride import GRAVITY_M_S2
from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes
from tests.readers.factories import create_ride_columns, get_acceleration

LINEAR_M_S2 = get_acceleration(RIDE) - [[0], [0], [GRAVITY_M_S2]]


def create_linear_ride(names, values):
    track_columns = {name: column for name, column in RIDE.items() if not name.startswith("a")}
    return create_ride(track_columns | dict(zip(names, values, strict=True)))


@pytest.mark.parametrize(
    ("header", "scale", "expected"),
    [
        ("a{}", 1, "roughness"),
        ("acc_{}", 1, "roughness"),
        ("a{}", 1 / GRAVITY_M_S2, "coverage"),
        ("a{} (g)", 1 / GRAVITY_M_S2, "roughness"),
        ("a{} (m/s2)", 1 / GRAVITY_M_S2, "roughness"),
    ],
)
def test_unit_without_gravity_is_checked_against_the_vibration(header, scale, expected):
    ride = create_linear_ride(map(header.format, "xyz"), LINEAR_M_S2 * scale)
    assert (ride.usable, "unit" in get_problem_codes(ride)) == (expected, expected == "coverage")


def test_gyroscope_in_degrees_is_converted():
    columns = create_ride_columns(gyro=True)
    ride = create_ride(columns | {name: np.degrees(columns[name]) for name in ("gx", "gy", "gz")})
    np.testing.assert_allclose(ride.motion.gyro_rad_s, create_ride(columns).motion.gyro_rad_s, atol=1e-6)
    assert (ride.usable, get_problem_codes(ride)) == ("roughness", {"unit"})
