import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from geoannot.core.ride import GRAVITY_M_S2
from tests.preprocessing.factories import RIDE, create_ride
from tests.readers.factories import get_acceleration, replace_acceleration


@given(seed=st.integers(0, 999), has_gravity=st.booleans())
def test_vertical_is_recovered_for_any_orientation(seed, has_gravity):
    rotation = Rotation.random(random_state=seed).as_matrix()
    accel_m_s2 = get_acceleration(RIDE) - [[0], [0], [0 if has_gravity else GRAVITY_M_S2]]
    ride = create_ride(replace_acceleration(RIDE, rotation @ accel_m_s2))
    assert (ride.usable, ride.unsteady_s, ride.motion.has_gravity) == ("roughness", (), has_gravity)
    expected_m_s2 = RIDE["az"] - GRAVITY_M_S2
    sign = 1 if has_gravity else np.sign(ride.motion.vertical_m_s2 @ expected_m_s2)
    assert np.std(sign * ride.motion.vertical_m_s2 - expected_m_s2) < 0.03
