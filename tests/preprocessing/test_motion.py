import numpy as np
import pytest

from geoannot.features.frames import extract_frames
from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes
from tests.readers.factories import START_S


def test_repeated_values_are_not_samples():
    repeated = {name: np.repeat(RIDE[name][::10], 10) for name in ("ax", "ay", "az")}
    ride = create_ride(RIDE | repeated)
    assert ride.motion.rate_hz == pytest.approx(10)
    assert (ride.usable, get_problem_codes(ride)) == ("coverage", {"low_rate"})


def test_no_frame_spans_a_gap():
    ride = create_ride(RIDE | {"ax": np.where(np.arange(6000) // 1000 == 2, np.nan, RIDE["ax"])})
    assert (ride.motion.breaks.tolist(), ride.motion.rate_hz) == ([2000], pytest.approx(100))
    assert (ride.usable, get_problem_codes(ride)) == ("roughness", {"holes"})
    assert not (np.abs(extract_frames(ride).time_s - START_S - 25) < 5.9).any()


@pytest.mark.parametrize(("rate_hz", "expected"), [(14.96, "14.9 Hz"), (10, "10 Hz")])
def test_low_rate_message_rounds_the_rate_down(rate_hz, expected):
    ride = create_ride(RIDE | {"time": START_S + np.arange(6000) / rate_hz})
    assert f"{expected}, where roughness needs at least 15 Hz" in dict(ride.problems)["low_rate"]
