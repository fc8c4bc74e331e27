"""Assess what a ride is usable for, and describe its problems in messages addressed to the rider."""

from dataclasses import replace

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.passes import FRAME_S, MIN_RATE_HZ
from geoannot.core.ride import Intervals, Motion, Problem, Ride, Track, Usable, is_in_intervals
from geoannot.core.timeseries import format_duration, format_sample_rate
from geoannot.preprocessing.mode_detection import find_motorised_intervals
from geoannot.preprocessing.mount_detection import assess_mount
from geoannot.readers.formats.app_presets import AVERAGED_PROBLEM_CODE
from geoannot.settings import Mode

OTHER_SPORT = "other_sport"

_QUALITY_CODES = frozenset(
    {"no_gps", "no_times", "too_slow", "in_vehicle", "no_acceleration", "low_rate", "holes", "no_gravity"}
    | {"clipping", "loose_phone", "no_overlap", "poor_gps"}
)
"""The problem codes that `assess_quality` assigns, and replaces when a ride is assessed again."""
_FATAL_CODES = frozenset({"no_gps", OTHER_SPORT, "in_vehicle"})
"""The problem codes that can make a ride unusable."""

_MAX_GPS_ERROR_M = 50.0
_MIN_REPORTED_GAPS_S = 1

# A ride with motorised intervals is unusable unless this duration and fraction of its moving time remain.
_MIN_RIDDEN_S = 30
_MIN_RIDDEN_FRACTION = 0.1

# A ride is too slow if it moves for less than this fraction of its duration, capped at this duration.
_MIN_MOVING_FRACTION = 0.1
_MOVING_DURATION_CAP_S = 200


def assess_quality(ride: Ride) -> Ride:
    """Return `ride` with `usable`, `problems`, `in_vehicle_s`, `unsteady_s` and `pocket_s` set."""
    track, motion, mode = ride.track, ride.motion, ride.mode
    problems = [problem for problem in ride.problems if problem.code not in _QUALITY_CODES]
    codes = {problem.code for problem in problems}
    is_averaged, is_other_sport = AVERAGED_PROBLEM_CODE in codes, OTHER_SPORT in codes
    measurable_motion = motion if motion and not is_averaged and motion.rate_hz >= MIN_RATE_HZ else None

    problems += _find_track_problems(track, has_motion=bool(motion))
    in_vehicle_s = find_motorised_intervals(track, measurable_motion, mode)
    if in_vehicle_s:
        message = (
            "The recording seems to be from a car, a bus, a motorcycle or a train for "
            f"{format_duration(np.diff(in_vehicle_s).sum())}, which is excluded."
        )
        problems.append(Problem("in_vehicle", message))
    if is_slow := is_too_slow(track, mode):
        message = (
            f"The recording's speed rarely exceeds {3.6 * mode.min_speed_m_s:.0f} km/h, "
            "the minimum for measuring a street."
        )
        problems.append(Problem("too_slow", message))

    if motion is not None:
        problems += _find_sensor_problems(motion, is_averaged=is_averaged)
    elif len(track) > 1 and not is_other_sport:
        message = "The recording has no acceleration, so it shows where you rode but not how rough it was."
        problems.append(Problem("no_acceleration", message))
    unsteady_s: Intervals = ()
    pocket_s: Intervals = ()
    if measurable_motion is not None:
        unsteady_s, pocket_s, mount_problems = assess_mount(measurable_motion, track, mode, in_vehicle_s)
        problems += mount_problems

    usable = Usable.NOTHING if len(track) < 2 or is_other_sport else Usable.COVERAGE
    if usable is Usable.COVERAGE and track.timed and not is_slow:
        midpoints_s, steps_s = _find_moving_steps(track, mode)
        is_ridden = ~is_in_intervals(midpoints_s, in_vehicle_s)
        min_ridden_s = max(_MIN_RIDDEN_S, _MIN_RIDDEN_FRACTION * float(steps_s.sum()))
        if in_vehicle_s and steps_s[is_ridden].sum() < min_ridden_s:
            usable, in_vehicle_s = Usable.NOTHING, ((float(track.time_s[0]), float(track.time_s[-1]) + 1),)
        elif measurable_motion is not None:
            is_measured = is_ridden & _is_covered_by_motion(measurable_motion, midpoints_s)
            if (overlap_s := steps_s[is_measured].sum()) < FRAME_S:
                message = (
                    f"The recording's acceleration and GPS track overlap for {overlap_s:.1f} s of riding; "
                    f"roughness needs at least {FRAME_S:g} s."
                )
                problems.append(Problem("no_overlap", message))
            elif steps_s[is_measured & ~is_in_intervals(midpoints_s, unsteady_s)].sum() >= FRAME_S:
                usable = Usable.ROUGHNESS
    if usable is Usable.NOTHING:  # summaries show only the first problem
        problems.sort(key=lambda problem: problem.code not in _FATAL_CODES)
    return replace(
        ride,
        usable=usable,
        problems=tuple(problems),
        in_vehicle_s=in_vehicle_s,
        unsteady_s=unsteady_s,
        pocket_s=pocket_s,
    )


def is_too_slow(track: Track, mode: Mode) -> bool:
    """Return whether `track` is timed and, apart from GPS error, stays below the minimum speed of `mode`."""
    if not track.timed or len(track) < 2:
        return False
    duration_s = float(np.delete(np.diff(track.time_s), track.breaks - 1).sum())
    _, moving_steps_s = _find_moving_steps(track, mode)
    return bool(moving_steps_s.sum() < _MIN_MOVING_FRACTION * min(duration_s, _MOVING_DURATION_CAP_S))


def _find_moving_steps(track: Track, mode: Mode) -> tuple[FloatArray, FloatArray]:
    """Return the midpoint and duration of each step between fixes that has the minimum speed of `mode`."""
    steps_s = np.diff(track.time_s)
    midpoints_s = track.time_s[:-1] + steps_s / 2
    is_moving = track.interpolate_speed(midpoints_s) >= mode.min_speed_m_s
    return midpoints_s[is_moving], steps_s[is_moving]


def _is_covered_by_motion(motion: Motion, time_s: FloatArray) -> BoolArray:
    """Return which of `time_s` are in a gap-free run of `motion` that lasts at least one frame."""
    starts_s = motion.time_s[np.append(0, motion.breaks)]
    ends_s = motion.time_s[np.append(motion.breaks - 1, -1)]
    has_frame = ends_s - starts_s >= FRAME_S
    return is_in_intervals(time_s, tuple(zip(starts_s[has_frame], ends_s[has_frame], strict=True)))


def _find_track_problems(track: Track, *, has_motion: bool) -> list[Problem]:
    if len(track) < 2:
        message = "The recording has no GPS track, so it cannot be put on a map."
        if has_motion:
            message += " Record location too, or send a GPX, TCX or FIT file of the same ride along with it."
        return [Problem("no_gps", message)]
    if not track.timed:
        message = "The recording's positions have no timestamps, so it shows only which streets were ridden."
        return [Problem("no_times", message)]
    inaccurate_count = np.count_nonzero(track.accuracy_m > _MAX_GPS_ERROR_M)
    if 2 * inaccurate_count > len(track):
        message = (
            f"{inaccurate_count:,} of the recording's {len(track):,} positions have an error above "
            f"{_MAX_GPS_ERROR_M:.0f} m. Allow the app precise location."
        )
        return [Problem("poor_gps", message)]
    return []


def _find_sensor_problems(motion: Motion, *, is_averaged: bool) -> list[Problem]:
    if motion.rate_hz < MIN_RATE_HZ:
        advice = "" if is_averaged else " Set the app's sampling rate to 100 Hz (10 ms) or its fastest."
        message = (
            f"The recording's sample rate is too low: {format_sample_rate(motion.rate_hz)}, "
            f"where roughness needs at least {MIN_RATE_HZ:.0f} Hz.{advice}"
        )
        return [Problem("low_rate", message)]
    problems = []
    gaps_s = motion.time_s[motion.breaks] - motion.time_s[motion.breaks - 1]
    if gaps_s.sum() >= _MIN_REPORTED_GAPS_S:
        duration = format_duration(gaps_s.sum())
        gaps = f"a gap of {duration}" if len(gaps_s) == 1 else f"{len(gaps_s)} gaps totalling {duration}"
        message = (
            f"The recording's acceleration has {gaps}, in which nothing is measured. "
            "If you did not pause, keep the screen on and exempt the app from battery saving."
        )
        problems.append(Problem("holes", message))
    if not motion.has_gravity:
        message = (
            "The recording's acceleration has gravity removed, so the vertical axis is estimated. "
            "Record acceleration with gravity."
        )
        problems.append(Problem("no_gravity", message))
    return problems
