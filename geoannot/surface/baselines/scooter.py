"""The method of "Surface recognition for e-scooter using smartphone IMU sensor"."""

from functools import partial
from typing import Any

import numpy as np
lazy from scipy.signal import butter, sosfiltfilt
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.svm import SVC

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import GRAVITY_M_S2, Motion
from geoannot.errors import RideError
from geoannot.settings import Mode
from geoannot.surface.baselines.base import BaselineMethod, resample_windows
lazy from geoannot.surface.baselines.deep import DeepClassifier

_CUTOFF_HZ, _RATE_HZ = 10, 20
_MIN_SAMPLES_FOR_DEFAULT_PADDING = 30


def create_scooter_baseline(estimator_name: str, window_s: float) -> BaselineMethod:
    """Create the paper's method for windows of `window_s` that do not overlap.

    `estimator_name` is ``svm``, ``forest`` or an architecture of `DeepClassifier`.
    """
    return BaselineMethod(
        mode=Mode.SCOOTER,
        window_s=window_s,
        step_s=window_s,
        feature_extractor=_extract_features,
        create_estimator=partial(_create_estimator, estimator_name),
    )


def _extract_features(motion: Motion, start_s: FloatArray, window_s: float) -> FloatArray:
    """Return six gravity-aligned signals, low-pass filtered and resampled, in sample-major order."""
    if motion.gyro_rad_s is None or not motion.has_gravity:
        missing = "gyroscope" if motion.gyro_rad_s is None else "gravity component"
        raise RideError(
            "no_gyroscope",
            f"The recording has no {missing}. "
            "This method requires a gyroscope, and acceleration that includes gravity.",
        )
    rotation = _compute_tilt_rotation(motion.accel_m_s2.mean(axis=1))
    signals = np.vstack([rotation @ motion.accel_m_s2, rotation @ motion.gyro_rad_s])
    signals[2] -= GRAVITY_M_S2
    if motion.rate_hz > 2 * _CUTOFF_HZ:
        low_pass = butter(4, _CUTOFF_HZ, fs=motion.rate_hz, output="sos")
        padding = len(motion) // 2 if len(motion) < _MIN_SAMPLES_FOR_DEFAULT_PADDING else None
        signals = sosfiltfilt(low_pass, signals, padlen=padding)
    windows = resample_windows(
        motion.time_s, signals, start_s, sample_count=round(window_s * _RATE_HZ), rate_hz=_RATE_HZ
    )
    return windows.transpose(1, 2, 0).reshape(len(start_s), -1)


def _compute_tilt_rotation(up: FloatArray) -> FloatArray:
    """Return the rotation matrix, of roll and pitch only, that maps `up` onto the z axis."""
    roll, pitch = np.arctan2(up[1], up[2]), np.arctan2(-up[0], np.hypot(up[1], up[2]))
    x_rotation = np.array([[1, 0, 0], [0, np.cos(roll), -np.sin(roll)], [0, np.sin(roll), np.cos(roll)]])
    y_rotation = np.array([[np.cos(pitch), 0, np.sin(pitch)], [0, 1, 0], [-np.sin(pitch), 0, np.cos(pitch)]])
    return y_rotation @ x_rotation


def _create_estimator(name: str, seed: int) -> Any:
    """Create one of the paper's five estimators, with the paper's hyperparameters."""
    if name == "svm":
        return SVC()
    if name == "forest":
        return RandomForestClassifier(max_depth=100, random_state=seed)
    return DeepClassifier(name, epochs=30, batch_size=6, random_state=seed)
