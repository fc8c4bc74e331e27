"""Per-frame gait features from a sensor on the shin: the stride's waveform and its variability."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.passes import FRAME_S
from geoannot.core.ride import Motion
from geoannot.errors import RideError
from geoannot.features.frames import Frames

_RATE_HZ = 40
_FRAME_SIZE = round(FRAME_S * _RATE_HZ)
_BAND_START_BINS = np.array([1, 3, 6, 10, 16, 24, 32])  # a bin is 0.5 Hz wide
_SIGNAL_RANKS = [0, 8, 20, 40, 59, 71, 79]  # order statistics of the samples in a frame
_JERK_RANKS = [12, 39, 66, 78]
_CROSS_CORRELATION_LAG = 3
_STRIDE_LAGS = np.arange(32, 68)  # 0.8 to 1.7 s
_AMPLITUDE_FLOOR, _POWER_FLOOR = 0.01, 1e-3

_REBOUND_LAG_S = 0.075
_PEAK_SWING_QUANTILE, _PEAK_SWING_VALUE = 0.99, 8
_MIN_WALKING_STD_M_S2 = 2.0
_MIN_SHIN_STD_M_S2, _SHIN_STD_QUANTILE = 3.5, 0.9
_AXIAL_LOG_STD_COLUMN = 6


def extract_gait_features(motion: Motion, frames: Frames) -> tuple[FloatArray, BoolArray]:
    """Return a row of features for each of `frames`, and a mask of those in which the walker moves.

    Features of angular velocity are NaN if `motion` has no gyroscope.

    Raises
    ------
    RideError
        If the acceleration of `motion` excludes gravity.
    """
    if not motion.has_gravity:
        raise RideError(
            "no_gravity",
            "The recording's acceleration excludes gravity. "
            "The walking model requires acceleration that includes gravity.",
        )
    step = motion.rate_hz / _RATE_HZ
    samples, grid = np.arange(len(motion)), np.arange(0, len(motion), step)
    signals = np.array([np.interp(grid, samples, row) for row in _rotate_to_shin_axes(motion)], np.float32)
    margin = _STRIDE_LAGS[-1]
    padded = np.pad(signals, ((0, 0), (margin, margin + _FRAME_SIZE)), "edge")
    windows = sliding_window_view(padded, _FRAME_SIZE, axis=1)
    frame_start = np.rint(frames.first_sample / step).astype(np.int64) + margin

    raw = windows[:, frame_start]
    mean = raw.mean(axis=2)
    centred = raw - mean[..., None]
    std = centred.std(axis=2) + _AMPLITUDE_FLOOR
    standardized = centred / std[..., None]
    skewness = (standardized**2 * standardized).mean(axis=2)
    power = np.abs(np.fft.rfft(centred * np.hanning(_FRAME_SIZE).astype(np.float32))) ** 2
    band_levels = np.log10(np.add.reduceat(power, _BAND_START_BINS, axis=2) / _FRAME_SIZE + _POWER_FLOOR)
    quantiles = np.sort(raw, axis=2)[..., _SIGNAL_RANKS]
    jerk_levels = np.log10(np.sort(np.abs(np.diff(raw, axis=2)), axis=2)[..., _JERK_RANKS] + _AMPLITUDE_FLOOR)

    pairs, lag = np.triu_indices(len(signals), 1), _CROSS_CORRELATION_LAG
    by_frame = standardized.transpose(1, 0, 2)
    correlation = (by_frame @ by_frame.transpose(0, 2, 1))[:, *pairs] / _FRAME_SIZE
    lagged_correlation = (by_frame[..., lag:] @ by_frame[..., :-lag].transpose(0, 2, 1)) / _FRAME_SIZE

    # On uneven ground, a stride differs from both the previous and the next stride.
    def compute_lag_error(lags: IntArray | np.integer) -> FloatArray:
        return ((windows[:, frame_start + lags] - raw) ** 2).mean(axis=2) / std**2

    strides = []
    for lags in (_STRIDE_LAGS, -_STRIDE_LAGS):
        best_lag = lags[np.argmin([np.nansum(compute_lag_error(lag), axis=0) for lag in lags], axis=0)]
        strides.append((np.abs(best_lag), np.log10(compute_lag_error(best_lag) + _POWER_FLOOR)))
    (next_period, next_error), (previous_period, previous_error) = strides

    features = np.column_stack(
        [
            *mean,
            *np.log10(std),
            *skewness,
            *band_levels,
            *quantiles,
            *jerk_levels,
            correlation,
            (lagged_correlation - lagged_correlation.transpose(0, 2, 1))[:, *pairs],
            *np.minimum(next_error, previous_error),
            *np.maximum(next_error, previous_error),
            next_period + previous_period,
            np.log1p(np.abs(next_period - previous_period)),
        ]
    )
    return features.astype(np.float32), np.linalg.norm(std[:3], axis=0) > _MIN_WALKING_STD_M_S2


def is_on_shin(features: FloatArray) -> bool:
    """Return whether gait `features` show the axial acceleration of a shin, above a hip's or a hand's."""
    return bool(
        10 ** np.quantile(features[:, _AXIAL_LOG_STD_COLUMN], _SHIN_STD_QUANTILE) > _MIN_SHIN_STD_M_S2
    )


def _rotate_to_shin_axes(motion: Motion) -> FloatArray:
    """Return acceleration, then angular velocity, on the shin's axial, forward and lateral axes.

    The axes are estimated from `motion`, so the sensor may have any orientation, and one leg is mirrored
    onto the other. Angular velocity is scaled by its peak in the swing, and is NaN without a gyroscope.
    """
    accel, gyro = motion.accel_m_s2, motion.gyro_rad_s
    up = accel.mean(axis=1)
    up /= np.linalg.norm(up) + 1e-9
    horizontal_projection = np.eye(3) - np.outer(up, up)
    if gyro is not None and gyro.any():
        # The principal axis of rotation is the knee's, and the forward swing is the faster direction.
        lateral = np.linalg.eigh(np.cov(horizontal_projection @ gyro))[1][:, -1]
        swing = lateral @ gyro
        lateral *= np.copysign(1, (swing**2 * swing).mean())
        axes = np.array([up, np.cross(up, lateral), lateral])
        gyro_scale = np.quantile(np.abs(swing), _PEAK_SWING_QUANTILE) / _PEAK_SWING_VALUE + 1e-3
        signals = np.vstack([axes @ accel, axes @ gyro / gyro_scale])
        is_mirrored = signals[3] @ signals[5] < 0
    else:
        # An axial impulse is followed by a backward acceleration.
        lag = round(_REBOUND_LAG_S * motion.rate_hz)
        axial = up @ accel[:, :-lag]
        forward = -horizontal_projection @ accel[:, lag:] @ (axial - axial.mean())
        forward /= np.linalg.norm(forward) + 1e-9
        axes = np.array([up, forward, np.cross(forward, up)])
        signals = np.vstack([axes @ accel, np.full_like(accel, np.nan)])
        is_mirrored = signals[1] @ signals[2] < 0
    if is_mirrored:
        signals[2:5] *= -1
    return signals
