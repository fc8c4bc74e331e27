import numpy as np
import pandas as pd
import pytest

from geoannot.errors import UsageError
from geoannot.operations.surface_windows import WindowedRecording
from geoannot.surface.registry import BICYCLE, get_method
from geoannot.training.surface.neukoelln import attach_labels, is_held_out
from tests.surface.factories import create_ride, create_vibration_columns

HELD_OUT_NOON_S = 1_627_387_200  # 2021-07-27 12:00 UTC


def create_recording(start_s):
    ride = create_ride(create_vibration_columns(30, start_s=start_s))
    return WindowedRecording.from_ride(ride, get_method(BICYCLE), rider="")


def test_windows_take_the_class_of_a_nearby_fix(tmp_path):
    surfaces = ["fine_gravel"] * 10 + [None] * 5 + ["concrete:plates"] * 5
    fixes = pd.DataFrame({"ride": "ride", "time": HELD_OUT_NOON_S + np.arange(20), "surface": surfaces})
    fixes.to_csv(tmp_path / "labels.csv.gz", index=False)
    (recording,) = attach_labels([create_recording(HELD_OUT_NOON_S)], tmp_path)
    assert list(recording.labels[[4, 11, 16, 25]]) == ["gravel", "", "concrete:plates", ""]


def test_missing_labels_are_reported(tmp_path):
    with pytest.raises(UsageError, match=r"labels\.csv\.gz does not exist"):
        attach_labels([], tmp_path)


def test_rides_are_held_out_by_their_start_date():
    assert is_held_out(create_recording(HELD_OUT_NOON_S))
    assert not is_held_out(create_recording(HELD_OUT_NOON_S + 86_400))
