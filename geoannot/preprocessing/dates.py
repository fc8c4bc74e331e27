"""Correct the dates that GPS receivers get wrong: in some rows of a recording, or in all of them."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Label, Problem, Ride
from geoannot.core.timeseries import DAY_S
from geoannot.readers.raw import RawRecording
from geoannot.readers.tabular.headers import SENSORS
from geoannot.readers.timestamps import MAX_TIME_S

_ROLLOVER_S = 1024 * 7 * DAY_S
"""GPS broadcasts its week number in ten bits, so an old receiver's date is early by this duration."""
_FIRST_ROLLOVER_S = 935_280_000  # 1999-08-22
_MAX_STEP_S = 10.0
"""A step of whole days plus at most this duration is a change of the date alone."""
_MAX_FUTURE_S = 366 * DAY_S


def align_dates(recording: RawRecording, problems: list[Problem]) -> None:
    """Give every row of `recording` the date of the majority, where only the date jumps between two rows."""
    corrected_count = 0
    if "time" in recording.fixes and (aligned_s := _align_days(recording.fixes["time"])) is not None:
        corrected_count += int(np.count_nonzero(np.abs(aligned_s - recording.fixes["time"]) > 0))
        recording.fixes["time"] = aligned_s
    for sensor in SENSORS:
        if (series := getattr(recording, sensor)) and (aligned_s := _align_days(series.time_s)) is not None:
            if sensor == "accel":
                sample_count = int(np.count_nonzero(np.abs(aligned_s - series.time_s) > 0))
                corrected_count = max(corrected_count, sample_count)
            setattr(recording, sensor, series._replace(time_s=aligned_s))
    if corrected_count:
        message = (
            f"The date jumps while the time of day continues, so {corrected_count:,} rows were given the "
            "date of the others."
        )
        problems.append(Problem("wrong_date", message))


def correct_week_rollover(ride: Ride) -> Ride:
    """Return `ride` 1,024 weeks later if it is older than that, and report a date in the future."""
    if not ride.clock.dated or not ride.track.timed:
        return ride
    start_s, now_s = float(ride.track.time_s[0]), time.time()
    if _FIRST_ROLLOVER_S < start_s < now_s + DAY_S - _ROLLOVER_S:
        message = (
            f"The recording is dated {_format_date(start_s)}, as by a GPS receiver whose week number has "
            f"rolled over. It was moved by 1,024 weeks, to {_format_date(start_s + _ROLLOVER_S)}."
        )
        track = replace(ride.track, time_s=ride.track.time_s + _ROLLOVER_S)
        ride = replace(shift_motion(ride, _ROLLOVER_S), track=track)
    elif start_s > now_s + _MAX_FUTURE_S:
        message = f"The recording is dated {_format_date(start_s)}, in the future. Set the device's clock."
    else:
        return ride
    return replace(ride, problems=(*ride.problems, Problem("wrong_date", message)))


def shift_motion(ride: Ride, shift_s: float) -> Ride:
    """Return `ride` with `shift_s` added to the times of its motion and labels."""
    return replace(
        ride,
        motion=ride.motion and replace(ride.motion, time_s=ride.motion.time_s + shift_s),
        labels=tuple(Label(start + shift_s, end + shift_s, text) for start, end, text in ride.labels),
    )


def _align_days(time_s: FloatArray) -> FloatArray | None:
    """Return `time_s` without its steps of whole days, or None if it has none."""
    if len(time_s) < 2 or abs(time_s[-1] - time_s[0]) < DAY_S / 2:  # so a correct file is not scanned
        return None
    rows = np.flatnonzero(np.abs(time_s) < MAX_TIME_S)
    steps_s = np.diff(time_s[rows])
    days = np.round(steps_s / DAY_S)
    days[np.abs(steps_s - days * DAY_S) > _MAX_STEP_S] = 0
    if not days.any():
        return None
    offsets = np.append(0, np.cumsum(days))
    distinct_offsets, row_counts = np.unique(offsets, return_counts=True)
    aligned_s = time_s.copy()
    aligned_s[rows] -= (offsets - distinct_offsets[row_counts.argmax()]) * DAY_S
    return aligned_s


def _format_date(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).date().isoformat()
