"""Convert a `RawRecording` to a `Ride`: clean its track and motion, and assess its quality."""

import numpy as np

from geoannot.core.arrays import BoolArray
from geoannot.core.ride import Clock, Problem, Ride, Usable
from geoannot.preprocessing.dates import align_dates, correct_week_rollover
from geoannot.preprocessing.motion import clean_motion
from geoannot.preprocessing.quality import OTHER_SPORT, assess_quality, is_too_slow
from geoannot.preprocessing.track import clean_track
from geoannot.preprocessing.units import find_unit_contradiction
from geoannot.readers.raw import RawRecording
from geoannot.readers.sports import matches_mode
from geoannot.settings import Mode


def preprocess_recording(recording: RawRecording, *, file: str, mode: Mode) -> Ride:
    """Clean a recording and assess its quality.

    Parameters
    ----------
    recording
        The output of a reader. Its sensor series are consumed, so it cannot be preprocessed twice.
    file
        The name of the recording in messages.
    mode
        The rider's mode of transport, on which the quality checks depend.

    Returns
    -------
    Ride
        The cleaned ride, with `usable` and `problems` set.

    Raises
    ------
    RideError
        If the timestamps of the acceleration are rounded too coarsely, or their unit is unknown.
    """
    problems = list(recording.problems)
    sport_matches = [matches_mode(sport, mode) for _, sport in recording.sports]
    align_dates(recording, problems)
    track = clean_track(recording, _select_fixes_by_sport(recording, sport_matches), problems)
    is_unit_assumed = recording.accel and recording.accel.unit_source != "stated"
    motion = clean_motion(recording, problems)
    if (
        motion
        and is_unit_assumed
        and not motion.has_gravity
        and (problem := find_unit_contradiction(motion, track, mode))
    ):
        problems.append(problem)
        motion = None
    # TCX has only the sports Biking, Running and Other, so Other is a mismatch only if the speed confirms it.
    mismatches = [
        is_match is False or (sport.lower() == "other" and is_too_slow(track, mode))
        for is_match, (_, sport) in zip(sport_matches, recording.sports, strict=True)
    ]
    if mismatches and all(mismatches):
        sport = recording.sports[0][1][:40]
        message = f"The recording's activity type is {sport!r}, but this map is of {mode} trips."
        problems.append(Problem(OTHER_SPORT, message))
    ride = Ride(
        file=file,
        format=recording.format,
        mode=mode,
        clock=recording.clock if motion or track.timed else Clock.NONE,
        track=track,
        motion=motion,
        usable=Usable.NOTHING,
        problems=tuple(problems),
        labels=tuple(recording.labels),
        is_simulated=recording.is_simulated,
    )
    return assess_quality(correct_week_rollover(ride))


def _select_fixes_by_sport(recording: RawRecording, sport_matches: list[bool | None]) -> BoolArray | None:
    """Return the mask of the fixes that are not of another sport, as in a triathlon.

    `sport_matches` says whether each activity matches the mode, with None for unknown. Return None unless
    some activities are of another sport and some are not.
    """
    is_selected = np.array([is_match is not False for is_match in sport_matches], bool)
    if is_selected.all() or not is_selected.any():
        return None
    first_fixes = [first_fix for first_fix, _ in recording.sports]
    activity = np.searchsorted(first_fixes, np.arange(len(recording.fixes["lat"])), "right") - 1
    return is_selected[activity.clip(0)]
