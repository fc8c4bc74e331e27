"""The method of "Automated sidewalk surface detection using wearable accelerometry and deep learning"."""

import numpy as np
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import StandardScaler

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Motion
from geoannot.settings import Mode
from geoannot.surface.baselines.base import BaselineMethod, resample_windows
lazy from geoannot.surface.baselines.deep import DeepClassifier

_WINDOW_SIZE, _RATE_HZ = 515, 100
_KALMAN_PROCESS_VARIANCE, _KALMAN_MEASUREMENT_VARIANCE = 1e-5, 0.01
# The paper specifies none of these.
_LOW_PASS_ALPHA, _MOVING_AVERAGE_SIZE = 0.9, 10
_EPOCH_COUNT, _BATCH_SIZE = 15, 256


def create_walking_baseline() -> BaselineMethod:
    """Create the paper's method: a dense network on 15 standardised features for each sensor."""
    return BaselineMethod(
        mode=Mode.WALK,
        window_s=_WINDOW_SIZE / _RATE_HZ,
        step_s=1,
        feature_extractor=_extract_features,
        create_estimator=_create_network,
        joins_sensors=True,
    )


def _extract_features(motion: Motion, start_s: FloatArray, _window_s: float) -> FloatArray:
    """Compute the paper's 15 features, in the order of its table.

    They are the mean and the standard deviation of each axis, of the magnitude, and of the magnitude after a
    moving average, a low-pass filter and a Kalman filter; then the standard deviation of the magnitude's FFT.
    """
    axes = resample_windows(
        motion.time_s, motion.accel_m_s2, start_s, sample_count=_WINDOW_SIZE, rate_hz=_RATE_HZ
    )
    magnitude = np.linalg.norm(axes, axis=0)
    sums = np.pad(magnitude, ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.float64)
    signals = [
        *axes,
        magnitude,
        (sums[:, _MOVING_AVERAGE_SIZE:] - sums[:, :-_MOVING_AVERAGE_SIZE]) / _MOVING_AVERAGE_SIZE,
        _smooth_exponentially(magnitude, np.full(_WINDOW_SIZE, 1 - _LOW_PASS_ALPHA)),
        _smooth_exponentially(magnitude, _compute_kalman_gains()),
    ]
    moments = [moment(signal, axis=1) for signal in signals for moment in (np.mean, np.std)]
    return np.column_stack([*moments, np.abs(np.fft.fft(magnitude)).std(axis=1)])


def _compute_kalman_gains() -> FloatArray:
    """Compute the gains for a constant state with zero initial variance. They are independent of the data."""
    gains, variance = np.zeros(_WINDOW_SIZE), 0.0
    for k in range(1, _WINDOW_SIZE):
        variance += _KALMAN_PROCESS_VARIANCE
        gains[k] = variance / (variance + _KALMAN_MEASUREMENT_VARIANCE)
        variance *= 1 - gains[k]
    return gains


def _smooth_exponentially(windows: FloatArray, gains: FloatArray) -> FloatArray:
    """Smooth each row of `windows` from its first sample, with one of `gains` for each sample."""
    smoothed = windows.T.copy()
    for k in range(1, _WINDOW_SIZE):
        smoothed[k] = smoothed[k - 1] + gains[k] * (smoothed[k] - smoothed[k - 1])
    return smoothed.T


def _create_network(seed: int) -> Pipeline:
    network = DeepClassifier("dense", epochs=_EPOCH_COUNT, batch_size=_BATCH_SIZE, random_state=seed)
    return make_pipeline(StandardScaler(), network)
