from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.ride import Clock
from geoannot.errors import RideError
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.preprocessing.pairing import can_pair, pair_recordings
from tests.preprocessing.factories import (
    RIDE_WITH_OTHER_STOPS,
    RIDE_WITH_STOPS,
    RIDE_WITHOUT_STOPS,
    create_ride,
    select_rows,
)
from tests.readers.factories import (
    START_S,
    create_ride_columns,
    create_speed_profile,
    format_iso_time,
    get_fix_columns,
    get_motion_columns,
)

MIDNIGHT_S = START_S // 86_400 * 86_400


def create_motion_ride(columns, **options):
    return create_ride(get_motion_columns(columns), **options)


def create_track_ride(columns, **options):
    return create_ride(get_fix_columns(columns), **options)


def can_pair_rides(motion, track):
    return can_pair(RideMetadata.from_ride(motion), RideMetadata.from_ride(track))


@given(quarter_hours=st.integers(-48, 56), clock=st.sampled_from([Clock.UTC, Clock.LOCAL, Clock.TIME_OF_DAY]))
def test_recordings_pair_across_any_time_zone(quarter_hours, clock):
    epoch_s = MIDNIGHT_S if clock is Clock.TIME_OF_DAY else 0
    motion = create_motion_ride(RIDE_WITH_STOPS, shift_s=900 * quarter_hours - epoch_s, clock=clock)
    tracks = [create_track_ride(RIDE_WITH_OTHER_STOPS, shift_s=3600), create_track_ride(RIDE_WITH_STOPS)]
    assert can_pair_rides(motion, tracks[1])
    merged, track_index = pair_recordings(motion, tracks)
    assert (track_index, merged.usable, merged.clock) == (1, "roughness", "utc")
    np.testing.assert_allclose(merged.motion.time_s, RIDE_WITH_STOPS["time"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "shift_days", "trimmed_s", "expected"),
    [("{}.csv", 0, 150, True), ("{}.csv", 3, 0, False), ("a.csv", 3, 0, True), ("a.csv", 0, 150, False)],
)
def test_time_of_day_needs_a_date_in_the_name_or_equal_ends(name, shift_days, trimmed_s, expected):
    file = name.format(format_iso_time(START_S)[:10])
    motion = create_motion_ride(RIDE_WITH_STOPS, shift_s=-MIDNIGHT_S, clock=Clock.TIME_OF_DAY, file=file)
    fixes = select_rows(get_fix_columns(RIDE_WITH_STOPS), slice(trimmed_s, None))
    assert can_pair_rides(motion, create_ride(fixes, shift_s=shift_days * 86_400)) == expected


def test_short_recording_is_aligned_within_a_long_track():
    columns = create_ride_columns(3000, rate_hz=25, speed=create_speed_profile(200, 1000, 1170, 1960, 2500))
    excerpt = select_rows(columns, slice(25 * 950, 25 * 1300))
    motion = create_motion_ride(excerpt, shift_s=7200, clock=Clock.LOCAL)
    merged, _ = pair_recordings(motion, [create_track_ride(columns)])
    assert merged.motion.time_s[0] == START_S + 950


@given(error_s=st.floats(1.5, 100), sign=st.sampled_from([-1, 1]), hours=st.integers(-3, 3))
def test_clock_error_is_estimated_and_removed(error_s, sign, hours):
    motion = create_motion_ride(RIDE_WITH_STOPS, shift_s=3600 * hours + sign * error_s)
    merged, _ = pair_recordings(motion, [create_track_ride(RIDE_WITH_STOPS)])
    assert merged.motion.time_s[0] == pytest.approx(START_S, abs=0.3)
    assert " s." in merged.problems[0].message


def test_elapsed_clock_is_aligned_by_the_signals():
    motion = create_motion_ride(select_rows(RIDE_WITH_STOPS, slice(25 * 30, None)), shift_s=-START_S - 30)
    track = create_track_ride(RIDE_WITH_STOPS)
    assert can_pair_rides(motion, track)
    assert pair_recordings(motion, [track])[0].motion.time_s[0] == pytest.approx(START_S + 30, abs=0.3)


def test_only_files_of_one_app_pair_without_evidence():
    motion, track = create_motion_ride(RIDE_WITHOUT_STOPS), create_track_ride(RIDE_WITHOUT_STOPS)
    with pytest.raises(RideError, match="offset between the two clocks is unknown"):
        pair_recordings(motion, [track])
    merged, _ = pair_recordings(replace(motion, format="phyphox"), [replace(track, format="phyphox")])
    assert merged.motion.time_s[0] == START_S


@pytest.mark.parametrize(
    ("motion_columns", "track_columns", "shifts_s"),
    [
        (RIDE_WITH_STOPS, RIDE_WITH_OTHER_STOPS, [0]),
        (RIDE_WITH_STOPS, RIDE_WITHOUT_STOPS, [0]),
        (RIDE_WITH_STOPS, RIDE_WITH_STOPS, [0, 1800]),
        (RIDE_WITHOUT_STOPS, RIDE_WITHOUT_STOPS, [0, 7200]),
        (RIDE_WITHOUT_STOPS, RIDE_WITHOUT_STOPS, [100]),
    ],
)
def test_ambiguous_or_mismatched_pair_is_rejected(motion_columns, track_columns, shifts_s):
    tracks = [create_track_ride(track_columns, shift_s=shift_s) for shift_s in shifts_s]
    with pytest.raises(RideError, match="not paired") as raised:
        pair_recordings(create_motion_ride(motion_columns, shift_s=3600), tracks)
    assert raised.value.code == "unsure_pair"


def test_other_day_other_duration_or_complete_ride_cannot_pair():
    motion, track = create_motion_ride(RIDE_WITH_STOPS), create_track_ride(RIDE_WITH_STOPS)
    assert not can_pair_rides(motion, create_track_ride(RIDE_WITH_STOPS, shift_s=2 * 86_400))
    excerpt = select_rows(RIDE_WITH_STOPS, slice(25 * 100))
    assert not can_pair_rides(create_motion_ride(excerpt, shift_s=-START_S), track)
    assert not can_pair_rides(motion, create_ride(RIDE_WITH_STOPS))
