"""Detect the intervals of a ride that were spent in a motor vehicle.

Speed, suspension and engine tones each give conclusive evidence in parts of a drive. Weaker evidence extends
those parts, up to a stop at which the vehicle can have changed. All signals are resampled to 1 Hz, so a
number of samples is also a duration in seconds.
"""

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, find_runs
from geoannot.core.ride import Intervals, Motion, Track
from geoannot.core.timeseries import compute_moving_average, find_intervals
from geoannot.preprocessing.vehicle_speed import detect_motorised_speed, is_sustained
from geoannot.preprocessing.vehicle_vibration import detect_tones, measure_suspension
from geoannot.settings import Mode

# Limits on resampling, so that an outlying timestamp costs no time or memory.
_MAX_STEP_S = 600
_MAX_DURATION_S = 200_000
_MAX_MEAN_STEP_S = 30

# The softness of a vehicle, in decades, is `_BOUNCE_WEIGHT` times the bounce level over the isolation level,
# minus the isolation level over the speed. On a given road, the spectral density is proportional to speed.
_BOUNCE_WEIGHT = 0.6
_MAX_BOUNCE_DECADES = 1.5
_SOFTNESS_HALF_WIDTH_S = 15
_MIN_SOFTNESS_S = 10
_MIN_SOFTNESS_SPEED_M_S = 3
_MIN_BOUNCE_LEVEL = -3.5
"""A phone with less vibration than this is at rest, whatever speed the track reports."""
# At these speeds, a bounce ratio above its limit is conclusive together with either a softness above its
# limit, or an RMS over speed below its limit. A slower vehicle is more likely to be a bicycle.
_CONCLUSIVE_SPEEDS_M_S = (4, 8, 12)
_CONCLUSIVE_BOUNCE_DECADES = (0.3, 0.1, -0.2)
_CONCLUSIVE_SOFTNESS = (3.8, 3.3, 3.0)
_CONCLUSIVE_RMS_OVER_SPEED_1_S = (0.03, 0.055, 0.09)
_MAX_RMS_OVER_SPEED_1_S = 0.2
"""Stronger vibration is never conclusive: a leg's swing has the frequency of a car's bounce."""
_ALIASING_DECADES = frozendict({25.0: 0.35, 50.0: 0.0})
"""By sample rate in Hz: how much the aliased vibration of the wheels lowers the softness of any vehicle."""
# Weak evidence, from -1 for a bicycle to 1 for a motor vehicle, at these values of softness and of speed.
_WEAK_SOFTNESS = frozendict({1.8: -1.0, 3.0: 1.0})
_WEAK_SPEEDS_M_S = frozendict({6.0: -1.0, 9.0: 0.0, 13.0: 0.3})

# Tyres, dynamos and paving joints also cause tones, so a tone is conclusive only when idling or fast.
_MAX_IDLING_M_S = 0.5
_MIN_ENGINE_SPEED_M_S = 10
_TONE_WINDOW_S = 15
_TONE_FRACTION = 0.7

_CONCLUSIVE_EVIDENCE = 3.0
_STANDSTILL_EVIDENCE = -0.01
_MIN_CONCLUSIVE_FRACTION = 0.3
"""Unless its speed is conclusive, an interval needs conclusive vibration for this much of its moving time."""
# The cost of a change of vehicle, in seconds of contrary evidence, by the duration of the stop in seconds.
_CHANGE_COSTS = frozendict({0.0: 150.0, 15.0: 60.0, 120.0: 20.0})


def find_motorised_intervals(track: Track, motion: Motion | None, mode: Mode) -> Intervals:
    """Return the intervals of `track` in a motor vehicle, including its slow parts and its stops.

    `motion`, if provided, adds evidence from vibration. There are no intervals if `mode` is `Mode.CAR`.
    """
    if mode is Mode.CAR or not track.timed or len(track) < 3:
        return ()
    elapsed_s = np.append(0, np.cumsum(np.minimum(np.diff(track.time_s), _MAX_STEP_S)))
    if elapsed_s[-1] > max(_MAX_DURATION_S, _MAX_MEAN_STEP_S * len(track)):
        return ()
    time_s = np.interp(np.arange(elapsed_s[-1] + 1), elapsed_s, track.time_s)
    speed_m_s = np.nan_to_num(track.interpolate_speed(time_s))

    is_motorised = detect_motorised_speed(track, time_s, speed_m_s, mode)
    if mode is not Mode.WALK:
        is_moving = speed_m_s >= mode.min_speed_m_s
        is_motorised |= _segment_ride(motion, time_s, speed_m_s, is_moving, is_too_fast=is_motorised)
    return find_intervals(is_motorised, time_s, time_s + 1)


def _segment_ride(
    motion: Motion | None,
    time_s: FloatArray,
    speed_m_s: FloatArray,
    is_moving: BoolArray,
    *,
    is_too_fast: BoolArray,
) -> BoolArray:
    """Combine `is_too_fast` with the vibration in `motion`, and return which of `time_s` are motorised."""
    evidence = _interpolate_table(speed_m_s, _WEAK_SPEEDS_M_S)
    has_motor_vibration = np.zeros(len(time_s), bool)
    if motion is not None:
        softness, has_motor_vibration = _assess_suspension(motion, time_s, speed_m_s)
        has_motor_vibration |= _detect_engine(motion, time_s, speed_m_s)
        evidence = np.fmax(evidence, _interpolate_table(softness, _WEAK_SOFTNESS))
    if not (has_motor_vibration.any() or is_too_fast.any()):
        return is_too_fast  # most rides end here

    evidence[~is_moving] = _STANDSTILL_EVIDENCE
    evidence[is_moving & (has_motor_vibration | is_too_fast)] = _CONCLUSIVE_EVIDENCE
    stop_s = np.zeros(len(time_s))
    for start, end in zip(*find_runs(~is_moving), strict=True):
        stop_s[start:end] = end - start
    is_motorised = _decode_states(evidence, _interpolate_table(stop_s, _CHANGE_COSTS))
    for start, end in zip(*find_runs(is_motorised), strict=True):
        is_conclusive = has_motor_vibration[start:end][is_moving[start:end]]
        has_support = np.count_nonzero(is_conclusive) > _MIN_CONCLUSIVE_FRACTION * len(is_conclusive)
        is_motorised[start:end] = has_support or is_too_fast[start:end].any()
    return is_motorised


def _interpolate_table(values: FloatArray, table: frozendict[float, float]) -> FloatArray:
    return np.interp(values, list(table), list(table.values()))


def _assess_suspension(
    motion: Motion, time_s: FloatArray, speed_m_s: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return the softness at each of `time_s`, NaN where it is unknown, and where it is conclusive."""
    softness, is_conclusive = np.full(len(time_s), np.nan), np.zeros(len(time_s), bool)
    levels = measure_suspension(motion, time_s)
    is_valid = (speed_m_s >= _MIN_SOFTNESS_SPEED_M_S) & (levels.bounce > _MIN_BOUNCE_LEVEL)
    if np.count_nonzero(is_valid) < _MIN_SOFTNESS_S:
        return softness, is_conclusive
    bounce, isolation, log_rms, log_speed = compute_moving_average(
        np.stack([*levels, np.log10(np.maximum(speed_m_s, 1))])[:, is_valid], _SOFTNESS_HALF_WIDTH_S
    )
    bounce_decades = np.minimum(bounce - isolation, _MAX_BOUNCE_DECADES)
    softness[is_valid] = _BOUNCE_WEIGHT * bounce_decades - (isolation - log_speed)
    softness += _interpolate_table(np.array(motion.rate_hz), _ALIASING_DECADES)
    min_bounce_decades, min_softness, max_rms_over_speed = (
        np.interp(10**log_speed, _CONCLUSIVE_SPEEDS_M_S, limits)
        for limits in (_CONCLUSIVE_BOUNCE_DECADES, _CONCLUSIVE_SOFTNESS, _CONCLUSIVE_RMS_OVER_SPEED_1_S)
    )
    rms_over_speed = 10 ** (log_rms - log_speed)
    is_isolated = (softness[is_valid] > min_softness) & (rms_over_speed < _MAX_RMS_OVER_SPEED_1_S)
    is_isolated |= rms_over_speed < max_rms_over_speed
    is_conclusive[is_valid] = is_isolated & (bounce_decades > min_bounce_decades)
    return softness, is_conclusive


def _detect_engine(motion: Motion, time_s: FloatArray, speed_m_s: FloatArray) -> BoolArray:
    """Return which of `time_s` have a sustained tone, provided that one occurs when idling or fast."""
    has_tone = (speed_m_s < _MAX_IDLING_M_S) | (speed_m_s > _MIN_ENGINE_SPEED_M_S)
    has_tone[has_tone.copy()] = detect_tones(motion, time_s[has_tone])
    if not is_sustained(has_tone, _TONE_WINDOW_S, _TONE_FRACTION).any():
        return np.zeros(len(time_s), bool)
    return is_sustained(detect_tones(motion, time_s), _TONE_WINDOW_S, _TONE_FRACTION)


def _decode_states(evidence: FloatArray, change_cost: FloatArray) -> BoolArray:
    """Return the mask that maximises its sum of `evidence` minus the `change_cost` at each of its changes.

    This is the Viterbi algorithm for two states, which needs only the difference between their scores.
    """
    costs, differences = change_cost.tolist(), [0.0]
    for value, cost in zip(evidence.tolist(), costs, strict=True):
        differences.append(min(max(differences[-1], -cost), cost) + value)
    states = np.empty(len(costs), bool)
    state = differences[-1] > 0
    for index in reversed(range(len(costs))):
        states[index] = state
        if abs(differences[index]) > costs[index]:
            state = differences[index] > 0
    return states
