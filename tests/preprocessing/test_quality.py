import numpy as np

from geoannot.features.frames import extract_frames
from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes
from tests.readers.factories import START_S, create_ride_columns, get_motion_columns


def test_recording_without_gps_is_unusable_but_retains_labels_and_frames():
    labels = np.repeat(np.array(["Sett", None, "asphalt"], object), 2000)
    ride = create_ride(get_motion_columns(RIDE) | {"label": labels})
    intervals = [
        (round(start - START_S, 3), round(end - START_S, 3), text) for start, end, text in ride.labels
    ]
    assert intervals == [(0, 20, "sett"), (40, 60, "asphalt")]
    assert (ride.usable, get_problem_codes(ride), len(extract_frames(ride))) == ("nothing", {"no_gps"}, 59)


def test_walking_speed_in_bicycle_mode_gives_only_coverage():
    ride = create_ride(create_ride_columns(60, speed=1.2))
    assert (ride.usable, get_problem_codes(ride)) == ("coverage", {"too_slow"})
