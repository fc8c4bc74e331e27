"""Detect a motor vehicle from the speed and the height of a track.

Speed alone does not distinguish a car from a descent, so a fast interval needs evidence that a rider cannot
produce. All signals are sampled at 1 Hz, so a number of samples is also a duration in seconds.
"""

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, find_runs
from geoannot.core.ride import Track
from geoannot.core.timeseries import close_gaps, compute_moving_average
from geoannot.settings import Mode

type _SpeedLimits = tuple[tuple[float, int], ...]
"""Pairs of a speed in m/s and a duration in s. Only a motor sustains that speed for that duration."""

_RIDER_LIMITS: _SpeedLimits = ((28.0, 10), (23.5, 30), (20.5, 150), (18.5, 900))
_LEVEL_RIDER_LIMITS: _SpeedLimits = ((18.0, 40), (14.0, 180))
_WALKER_LIMITS: _SpeedLimits = ((6.0, 15), (4.5, 120))
_SUSTAINED_FRACTION = 0.8

# A candidate interval is faster than this, except for stops at traffic lights of up to `_MAX_STOP_S`.
_FAST_RIDE_M_S = 9.0
_FAST_WALK_M_S = 3.0
_MAX_STOP_S = 90
_MIN_FAST_S = 8
# It extends to a standstill, which is this many times slower, if there is one within `_MAX_RAMP_S`.
_FAST_TO_STANDSTILL_RATIO = 9
_MAX_RAMP_S = 30
_DEFAULT_RAMP_S = 2

# The fastest e-bikes assist up to this speed (45 km/h), so their mean over this moving time is lower.
_MAX_MEAN_SPEED_M_S = 12.5
_MIN_MEAN_SPEED_DURATION_S = 300

_DOWNHILL_GRADIENT = -0.012
_GRADIENT_HALF_WIDTH_S = 20

# A motorised start goes from a standstill to this speed (43 km/h), and holds it for this duration.
_START_SPEED_M_S = 12
_START_HOLD_S = 10
_START_LOOKBACK_S = 15
_START_STANDSTILL_M_S = 1
# Before that it spends a duration in this range between these speeds.
_START_RAMP_SPEEDS_M_S = (2, 11)
_START_RAMP_DURATIONS_S = range(2, 9)


def detect_motorised_speed(track: Track, time_s: FloatArray, speed_m_s: FloatArray, mode: Mode) -> BoolArray:
    """Return which of `time_s` are in an interval too fast for `mode`, including the stops within it."""
    fast_m_s = _FAST_WALK_M_S if mode is Mode.WALK else _FAST_RIDE_M_S
    is_motorised, is_fast = np.zeros(len(time_s), bool), speed_m_s > fast_m_s
    if np.count_nonzero(is_fast) < _MIN_FAST_S:
        return is_motorised  # most rides end here

    if mode is Mode.WALK:
        has_evidence = _exceeds_limits(speed_m_s, _WALKER_LIMITS)
    else:
        is_downhill = _detect_downhill(track, time_s, speed_m_s)
        has_evidence = _exceeds_limits(speed_m_s, _RIDER_LIMITS)
        has_evidence |= _detect_motorised_starts(speed_m_s, is_downhill)
        is_level = speed_m_s >= mode.min_speed_m_s
        if is_downhill is not None:
            has_evidence |= _exceeds_limits(np.where(is_downhill, 0, speed_m_s), _LEVEL_RIDER_LIMITS)
            is_level &= ~is_downhill
        has_evidence |= _exceeds_mean_speed(speed_m_s, is_level)

    standstills = np.flatnonzero(speed_m_s < fast_m_s / _FAST_TO_STANDSTILL_RATIO)
    for start, end in zip(*find_runs(close_gaps(is_fast, _MAX_STOP_S)), strict=True):
        if has_evidence[start:end].any():
            is_motorised[_extend_to_standstills(start, end, standstills)] = True
    return is_motorised


def _exceeds_mean_speed(speed_m_s: FloatArray, is_level: BoolArray) -> BoolArray:
    """Return the samples above `_MAX_MEAN_SPEED_M_S`, if the mean of all in `is_level` is above it.

    This needs no heights, because a cyclist spends more time on a climb than on its descent.
    """
    level_m_s = speed_m_s[is_level]
    is_exceeded = len(level_m_s) >= _MIN_MEAN_SPEED_DURATION_S and level_m_s.mean() > _MAX_MEAN_SPEED_M_S
    return is_level & (speed_m_s > _MAX_MEAN_SPEED_M_S) & is_exceeded


def _extend_to_standstills(start: int, end: int, standstills: IntArray) -> slice:
    """Extend the range from `start` to `end` to the adjacent `standstills`, where a passenger boards."""
    before, after = standstills[standstills < start][-1:], standstills[standstills >= end][:1]
    return slice(
        before[0] if len(before) and start - before[0] <= _MAX_RAMP_S else max(start - _DEFAULT_RAMP_S, 0),
        after[0] if len(after) and after[0] - end <= _MAX_RAMP_S else end + _DEFAULT_RAMP_S,
    )


def is_sustained(mask: BoolArray, window_s: int, min_fraction: float) -> BoolArray:
    """Return where `mask` is True, and is so for at least `min_fraction` of the surrounding `window_s`.

    Unlike a threshold on the mean speed, this is robust to a single GPS jump.
    """
    min_count = min_fraction * window_s
    if np.count_nonzero(mask) < min_count:
        return np.zeros(len(mask), bool)
    return mask & (np.convolve(mask, np.ones(window_s))[window_s // 2 :][: len(mask)] >= min_count)


def _exceeds_limits(speed_m_s: FloatArray, limits: _SpeedLimits) -> BoolArray:
    return np.logical_or.reduce(
        [is_sustained(speed_m_s > limit_m_s, window_s, _SUSTAINED_FRACTION) for limit_m_s, window_s in limits]
    )


def _detect_downhill(track: Track, time_s: FloatArray, speed_m_s: FloatArray) -> BoolArray | None:
    """Return which of `time_s` are downhill; None if most heights are missing, or all are equal."""
    if track.height_m is None:
        return None
    has_height = np.isfinite(track.height_m)
    if 2 * np.count_nonzero(has_height) < len(has_height) or not np.ptp(track.height_m[has_height]):
        return None
    height_m = np.interp(time_s, track.time_s[has_height], track.height_m[has_height])
    climb_m_s = compute_moving_average(np.diff(height_m, prepend=height_m[0]), _GRADIENT_HALF_WIDTH_S)
    return climb_m_s < _DOWNHILL_GRADIENT * compute_moving_average(speed_m_s, _GRADIENT_HALF_WIDTH_S)


def _detect_motorised_starts(speed_m_s: FloatArray, is_downhill: BoolArray | None) -> BoolArray:
    """Return where 43 km/h is reached within 10 s of a standstill and held, if that occurs repeatedly."""
    min_ramp_m_s, max_ramp_m_s = _START_RAMP_SPEEDS_M_S
    starts = []
    for start in find_runs(is_sustained(speed_m_s > _START_SPEED_M_S, _START_HOLD_S, 1.0))[0]:
        before_m_s = speed_m_s[max(start - _START_LOOKBACK_S, 0) : start]
        # The speed must ramp up: when a receiver regains its fix, its speed jumps from 0.
        ramp_s = np.count_nonzero((before_m_s > min_ramp_m_s) & (before_m_s < max_ramp_m_s))
        if (
            (before_m_s < _START_STANDSTILL_M_S).any()
            and ramp_s in _START_RAMP_DURATIONS_S
            and (is_downhill is None or not is_downhill[start])
        ):
            starts.append(start)
    is_start = np.zeros(len(speed_m_s), bool)
    is_start[starts] = len(starts) > 1
    return is_start
