"""Find the offset between the clocks of an accelerometer and a separate GPS receiver by cross-correlation.

Three quantities of the track show in the accelerometer: speed as the level of vibration, and the change of
speed and the cornering as slow acceleration along unknown axes. The score of an offset is the sum of their
squared correlations, the last two being multiple correlations with the three axes.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.ndimage import gaussian_filter1d
lazy from scipy.signal import fftconvolve, find_peaks

from geoannot.core.arrays import FloatArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.ride import Motion, Track

_STEP_S = 0.5
# The standard deviations of the Gaussian filters that remove GPS noise, and drift such as a change of tilt.
_NOISE_SCALE_S = 1.0
_DRIFT_SCALE_S = 8.0
_VIBRATION_FLOOR_M_S2 = 0.05
_SPEED_FLOOR_M_S = 1.0
_MIN_SIGNAL = 0.01
"""The floor of a filtered signal's standard deviation, so that rounding noise correlates with nothing."""
_MAX_STANDARD_SCORE = 2.0
"""Signals are clipped to this, so that the coincidence of two single events cannot decide."""
_MIN_ENERGY = 10.0
_MIN_PEAK_DISTANCE_S = 5.0
_MAX_DURATION_S = 86_400


class OffsetEstimate(NamedTuple):
    """The best alignment of two recordings.

    Attributes
    ----------
    shift_s
        The value to add to the times of the acceleration.
    significance
        The score times the seconds of overlap, whose distribution for unrelated rides is independent of
        their duration.
    prominence
        The ratio of `significance` to that of the second best alignment.
    """

    shift_s: float
    significance: float
    prominence: float


def estimate_clock_offset(
    motion: Motion, track: Track, nominal_shifts_s: FloatArray, radius_s: float
) -> OffsetEstimate | None:
    """Return the best alignment of `motion` with the timed `track` within `radius_s` of a nominal shift.

    Return None if the score has no maximum there, as at a constant speed on a straight street.
    """
    vibration, axes = _compute_motion_signals(motion)
    speed, manoeuvres = _compute_track_signals(track)

    def correlate(track_signal: FloatArray, motion_signal: FloatArray) -> FloatArray:
        products: FloatArray = fftconvolve(track_signal, motion_signal[::-1])
        return products

    def compute_significance(track_signal: FloatArray, motion_signal: FloatArray) -> FloatArray:
        """Return the signed square of the correlation within the overlap, times its duration."""
        track_energy = correlate(track_signal**2, np.ones(len(vibration))) + _MIN_ENERGY
        motion_energy = correlate(np.ones(len(speed)), motion_signal**2) + _MIN_ENERGY
        products = correlate(track_signal, motion_signal)
        return products * np.abs(products) / (track_energy * motion_energy) * overlaps_s

    overlaps_s = correlate(np.ones(len(speed)), np.ones(len(vibration))) * _STEP_S
    scores = np.maximum(compute_significance(speed, vibration), 0)
    for manoeuvre in manoeuvres:
        for axis in axes:
            scores += np.abs(compute_significance(manoeuvre, axis))
    shifts_s = track.time_s[0] - motion.time_s[0] + (np.arange(len(scores)) - len(vibration) + 1) * _STEP_S
    peaks, _ = find_peaks(scores, height=_MIN_SIGNAL, distance=_MIN_PEAK_DISTANCE_S / _STEP_S)
    peaks = peaks[np.abs(shifts_s[peaks, None] - nominal_shifts_s).min(axis=1) <= radius_s]
    if not len(peaks):
        return None
    best, *others = peaks[np.argsort(-scores[peaks])[:2]]
    before, score, after = scores[best - 1 : best + 2]
    refinement = 0.5 * (before - after) / min(before - 2 * score + after, -1e-12)  # parabolic interpolation
    prominence = score / scores[others[0]] if others else np.inf
    return OffsetEstimate(float(shifts_s[best] + refinement * _STEP_S), float(score), float(prominence))


def _compute_motion_signals(motion: Motion) -> tuple[FloatArray, FloatArray]:
    """Return the standardised log vibration, and three uncorrelated components of the slow acceleration."""
    bins = np.round((motion.time_s - motion.time_s[0]).clip(max=_MAX_DURATION_S) / _STEP_S).astype(np.int64)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)

    def average(values: FloatArray) -> FloatArray:
        return np.interp(np.arange(len(counts)), filled, np.bincount(bins, values)[filled] / counts[filled])

    means = np.array([average(axis) for axis in motion.accel_m_s2])
    variance = average((motion.accel_m_s2**2).sum(axis=0)) - (means**2).sum(axis=0)
    vibration = np.log(np.sqrt(np.maximum(variance, 0)) + _VIBRATION_FLOOR_M_S2)
    axes = _apply_band_pass(means)
    _, directions = np.linalg.eigh(axes @ axes.T)
    return _standardize(_apply_band_pass(vibration)), _standardize(directions.T @ axes)


def _compute_track_signals(track: Track) -> tuple[FloatArray, FloatArray]:
    """Return the standardised log speed, and the longitudinal and lateral acceleration."""
    elapsed_s = track.time_s - track.time_s[0]
    time_s = np.arange(0, min(elapsed_s[-1], _MAX_DURATION_S) + 2 * _STEP_S, _STEP_S)
    east_m = np.interp(time_s, elapsed_s, track.lon) * METRES_PER_DEGREE * np.cos(np.radians(track.lat[0]))
    north_m = np.interp(time_s, elapsed_s, track.lat) * METRES_PER_DEGREE
    velocity_m_s = _smooth(np.gradient([east_m, north_m], _STEP_S, axis=1), _NOISE_SCALE_S)
    change_m_s2 = np.gradient(velocity_m_s, _STEP_S, axis=1)
    lateral_m_s2 = velocity_m_s[0] * change_m_s2[1] - velocity_m_s[1] * change_m_s2[0]
    lateral_m_s2 /= np.hypot(*velocity_m_s) + _SPEED_FLOOR_M_S
    speed_m_s = np.nan_to_num(track.interpolate_speed(np.minimum(time_s, elapsed_s[-1]) + track.time_s[0]))
    manoeuvres = np.array([np.gradient(speed_m_s, _STEP_S), lateral_m_s2])
    log_speed = np.log(speed_m_s + _SPEED_FLOOR_M_S)
    return _standardize(_apply_band_pass(log_speed)), _standardize(_apply_band_pass(manoeuvres))


def _smooth(values: FloatArray, scale_s: float) -> FloatArray:
    smoothed: FloatArray = gaussian_filter1d(values, scale_s / _STEP_S)
    return smoothed


def _apply_band_pass(values: FloatArray) -> FloatArray:
    return _smooth(values, _NOISE_SCALE_S) - _smooth(values, _DRIFT_SCALE_S)


def _standardize(values: FloatArray) -> FloatArray:
    standardized: FloatArray = values / np.maximum(values.std(axis=-1, keepdims=True), _MIN_SIGNAL)
    return standardized.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
