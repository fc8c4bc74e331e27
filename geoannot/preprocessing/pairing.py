"""Pair a recording that has only acceleration with a separate GPS track of the same ride."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock, Problem, Ride
from geoannot.core.timeseries import DAY_S
from geoannot.errors import RideError
from geoannot.preprocessing.clock_offset import estimate_clock_offset
from geoannot.preprocessing.dates import shift_motion
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.preprocessing.orientation import compute_vibration_per_second
from geoannot.preprocessing.quality import OTHER_SPORT, assess_quality

_TIME_ZONE_STEP_S = 900.0
_TIME_ZONE_OFFSETS_S = np.arange(-14 * 4, 14 * 4 + 1) * _TIME_ZONE_STEP_S
_DATE_PATTERN = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")
_SINGLE_CLOCK_FORMATS = ("sensor_logger", "phyphox", "gopro")
"""These write acceleration and positions to separate files, on one clock."""

_MIN_OVERLAP_FRACTION = 0.5
_MAX_CLOCK_ERROR_S = 120.0
"""The offset is searched within this duration of each time zone."""
_MAX_END_ERROR_S = 120.0
"""Without a date, the start times of two recordings may differ by this, and so may their end times."""

# An alignment with this significance and prominence is accepted at any offset. Of 420 alignments of
# unrelated rides, 1% reach both.
_MIN_SIGNIFICANCE = 130.0
_MIN_PROMINENCE = 1.8
_MAX_OVERLAP_LOSS = 0.15
"""An offset that separates the recordings by more than this fraction aligns a single stop by chance."""
_MAX_CONFIRMING_OFFSET_S = 2.5
"""A weaker alignment is accepted if it is this close to the clocks, which it is by chance in 2% of cases."""
_MIN_CORRECTED_OFFSET_S = 1.0
"""A smaller offset is within the error of the estimate."""

# An alignment is rejected if the sensor is still while the track moves, for this duration and fraction of
# the time that it is still.
_MAX_STILL_VIBRATION_M_S2 = 0.08
_MIN_CONTRADICTION_S = 5
_MIN_CONTRADICTION_FRACTION = 0.1


class _Candidate(NamedTuple):
    """An alignment with a track. `shift_s` includes `clock_error_s`, which is None for an elapsed clock."""

    significance: float
    track_index: int
    shift_s: float
    clock_error_s: float | None


class _TimeRange(NamedTuple):
    file: str
    clock: Clock
    start_s: float
    end_s: float

    @property
    def epoch_s(self) -> float | None:
        """The Unix time of the clock's zero, up to a time zone; None if the date is unknown.

        A clock without a date takes it from the name of `file`.
        """
        if self.clock.dated:
            return 0.0
        if match := _DATE_PATTERN.search(self.file.rpartition("/")[2]):
            year, month, day = map(int, match.groups())
            with suppress(ValueError):
                return datetime(year, month, day, tzinfo=UTC).timestamp()
        return None


def can_pair(motion: RideMetadata, track: RideMetadata) -> bool:
    """Return whether `motion` has only acceleration, `track` only GPS, and they overlap in some time zone."""
    if motion.gps_fixes > 1 or not motion.accel_samples or track.gps_fixes < 2 or track.accel_samples:
        return False
    if motion.start_s is None or motion.end_s is None or track.start_s is None or track.end_s is None:
        return False
    shifts_s = _find_clock_shifts_s(
        _TimeRange(motion.file, motion.clock, motion.start_s, motion.end_s),
        _TimeRange(track.file, track.clock, track.start_s, track.end_s),
    )
    return bool(len(shifts_s))


def pair_recordings(motion: Ride, tracks: Sequence[Ride]) -> tuple[Ride, int]:
    """Merge an acceleration recording with the GPS track of the same ride.

    The offset between their clocks is estimated from the signals (see `estimate_clock_offset`) and removed.

    Parameters
    ----------
    motion
        A ride with acceleration and no GPS track.
    tracks
        The rides to choose the track from.

    Returns
    -------
    ride : Ride
        The merged ride, on the clock of the track, with its quality assessed again.
    track_index : int
        The index in `tracks` of the track that was used.

    Raises
    ------
    RideError
        With code ``unsure_pair``, if the signals confirm no track and offset, or several about equally.
    """
    candidates = [_align_with_track(motion, track, index) for index, track in enumerate(tracks)]
    best = _select_candidate([candidate for candidate in candidates if candidate], tracks)
    track = tracks[best.track_index]
    # The track's activity type is no evidence: a watch often stays on the type that it last recorded.
    problems = [problem for problem in (*motion.problems, *track.problems) if problem.code != OTHER_SPORT]
    message = f"The recording's positions come from {track.file}{_describe_offset(best)}."
    merged = replace(
        shift_motion(motion, best.shift_s),
        clock=track.clock,
        track=track.track,
        problems=(*problems, Problem("paired", message)),
    )
    return assess_quality(merged), best.track_index


def _describe_offset(candidate: _Candidate) -> str:
    if candidate.clock_error_s is None:
        return ", aligned by the ride's movements"
    zone_s = round(candidate.shift_s - candidate.clock_error_s)
    zone_h = min(zone_s % DAY_S, -zone_s % DAY_S) / 3600
    parts = [f"{zone_h:g} h"] if zone_h else []
    parts += [f"{abs(candidate.clock_error_s):.1f} s"] if candidate.clock_error_s else []
    return f", whose clock differs by {' and '.join(parts)}" if parts else ""


def _select_candidate(candidates: Sequence[_Candidate], tracks: Sequence[Ride]) -> _Candidate:
    """Return the only one of `candidates`, or the best by a clear margin; else raise `RideError`."""
    match sorted(candidates, key=lambda candidate: -candidate.significance):
        case [only]:
            return only
        case [best, second, *_]:
            if best.significance > _MIN_PROMINENCE * second.significance:
                return best
            reason = f"{len(candidates)} GPS tracks match it about equally"
        case _:
            names = tracks[0].file if len(tracks) == 1 else f"any of {len(tracks)} GPS tracks"
            reason = (
                f"its stops and turns do not clearly match those of {names}, so the offset between the two "
                "clocks is unknown"
            )
    raise RideError(
        "unsure_pair",
        f"The recording was not paired, because {reason}. Record location and acceleration in one app, or "
        "make a few full stops with both devices recording.",
    )


def _find_clock_shifts_s(motion: _TimeRange, track: _TimeRange) -> FloatArray:
    """Return the offsets to the times of `motion` at which most of the shorter range overlaps the other."""
    if track.clock is Clock.ELAPSED:  # only another elapsed clock is comparable
        shifts_s: FloatArray = np.zeros(int(motion.clock is track.clock))
    elif motion.clock is Clock.ELAPSED:
        # The recordings are centred on each other, if the file's name has the date or the durations agree.
        if (epoch_s := motion.epoch_s) is not None and track.clock.dated:
            is_match = abs(epoch_s + DAY_S / 2 - track.start_s) < DAY_S + 2 * 3600
        else:
            is_match = (
                abs((motion.end_s - motion.start_s) - (track.end_s - track.start_s)) < 2 * _MAX_END_ERROR_S
            )
        shifts_s = np.full(int(is_match), (track.start_s + track.end_s - motion.start_s - motion.end_s) / 2)
    elif (motion_epoch_s := motion.epoch_s) is not None and (track_epoch_s := track.epoch_s) is not None:
        epoch_shift_s = motion_epoch_s - track_epoch_s
        if abs(motion.start_s + epoch_shift_s - track.start_s) > 2 * DAY_S:  # fast path for most pairs
            return np.empty(0)
        shifts_s = epoch_shift_s + _TIME_ZONE_OFFSETS_S
    else:
        # Without a date, some part of some track would correlate by chance, so both ends must coincide.
        shift_s = round((track.start_s - motion.start_s) / _TIME_ZONE_STEP_S) * _TIME_ZONE_STEP_S
        end_error_s = max(
            abs(motion.start_s + shift_s - track.start_s), abs(motion.end_s + shift_s - track.end_s)
        )
        if end_error_s >= _MAX_END_ERROR_S:
            return np.empty(0)
        shifts_s = np.array([shift_s])
    return shifts_s[_compute_overlap_fractions(motion, track, shifts_s) > _MIN_OVERLAP_FRACTION]


def _compute_overlap_fractions(motion: _TimeRange, track: _TimeRange, shifts_s: FloatArray) -> FloatArray:
    """Return the fraction of the shorter range that overlaps the other, for each of `shifts_s`."""
    overlap_ends_s = np.minimum(motion.end_s + shifts_s, track.end_s)
    overlaps_s: FloatArray = overlap_ends_s - np.maximum(motion.start_s + shifts_s, track.start_s)
    return overlaps_s / max(min(motion.end_s - motion.start_s, track.end_s - track.start_s), 1e-3)


def _align_with_track(motion_ride: Ride, track_ride: Ride, track_index: int) -> _Candidate | None:
    """Return the alignment of `motion_ride` with `track_ride`, if the signals confirm one."""
    motion, track = motion_ride.motion, track_ride.track
    if motion is None or not track.timed:
        return None
    ranges = (
        _TimeRange(motion_ride.file, motion_ride.clock, *motion.time_s[[0, -1]]),
        _TimeRange(track_ride.file, track_ride.clock, *track.time_s[[0, -1]]),
    )
    shifts_s = _find_clock_shifts_s(*ranges)
    if not len(shifts_s):
        return None
    is_elapsed = motion_ride.clock is Clock.ELAPSED and track_ride.clock is not Clock.ELAPSED
    radius_s = _MAX_CLOCK_ERROR_S + is_elapsed * abs(np.ptp(motion.time_s) - np.ptp(track.time_s)) / 2
    estimate = estimate_clock_offset(motion, track, shifts_s, float(radius_s))
    is_same_app = motion_ride.format == track_ride.format in _SINGLE_CLOCK_FORMATS
    if is_same_app and motion_ride.clock is track_ride.clock and 0 in shifts_s:
        is_confirmed = estimate and abs(estimate.shift_s) <= _MAX_CONFIRMING_OFFSET_S
        significance = estimate.significance if estimate and is_confirmed else 0.0
        if not _is_still_while_moving(motion_ride, track_ride, 0.0):
            return _Candidate(significance, track_index, 0.0, 0.0)
    if estimate is None or _is_still_while_moving(motion_ride, track_ride, estimate.shift_s):
        return None
    nominal_shift_s = float(shifts_s[np.abs(shifts_s - estimate.shift_s).argmin()])
    error_s = estimate.shift_s - nominal_shift_s
    is_clear = estimate.significance >= _MIN_SIGNIFICANCE and estimate.prominence >= _MIN_PROMINENCE
    nominal_overlap, overlap = _compute_overlap_fractions(*ranges, nominal_shift_s + np.array([0, error_s]))
    is_clear &= overlap > nominal_overlap - _MAX_OVERLAP_LOSS
    if is_elapsed:
        return _Candidate(estimate.significance, track_index, estimate.shift_s, None) if is_clear else None
    if not is_clear and abs(error_s) > _MAX_CONFIRMING_OFFSET_S:
        return None
    error_s = error_s if is_clear and abs(error_s) >= _MIN_CORRECTED_OFFSET_S else 0.0
    return _Candidate(estimate.significance, track_index, nominal_shift_s + error_s, error_s)


def _is_still_while_moving(motion_ride: Ride, track_ride: Ride, shift_s: float) -> bool:
    """Return whether the sensor is at rest while the track moves, with `shift_s` added to its times."""
    assert motion_ride.motion is not None
    time_s, vibration_m_s2 = compute_vibration_per_second(motion_ride.motion)
    speed_m_s = track_ride.track.interpolate_speed(
        time_s[vibration_m_s2 < _MAX_STILL_VIBRATION_M_S2] + shift_s
    )
    moving_s = np.count_nonzero(speed_m_s > 1.25 * motion_ride.mode.min_speed_m_s)
    return bool(moving_s >= max(_MIN_CONTRADICTION_S, _MIN_CONTRADICTION_FRACTION * len(speed_m_s)))
