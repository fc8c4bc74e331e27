"""The base of the vibration baselines: fixed-length windows, classified independently by an estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Motion, Ride
from geoannot.storage.model_file import ModelFile, restore_estimator
from geoannot.surface.base import (
    FitResult,
    Method,
    TrainingSet,
    WindowFeatures,
    create_no_window_error,
    require_motion,
)
lazy from geoannot.surface.baselines.deep import DeepClassifier

_MIN_SAMPLE_FRACTION = 0.75
_PREDICTION_BATCH_SIZE = 2000
_MIN_PROBABILITY = 1e-6


@dataclass(frozen=True, kw_only=True)
class BaselineMethod(Method):
    """A published method.

    Attributes
    ----------
    step_s
        The time between the starts of consecutive windows.
    feature_extractor
        Returns a row for each window, from the motion, the windows' start times and `window_s`.
    create_estimator
        Returns an unfitted scikit-learn classifier, from a seed.
    """

    step_s: float
    feature_extractor: Callable[[Motion, FloatArray, float], FloatArray]
    create_estimator: Callable[[int], Any]

    def extract_features(self, ride: Ride) -> WindowFeatures:
        motion = require_motion(ride)
        time_s = motion.time_s
        # Joined sensors need identical windows, so theirs start at multiples of `step_s` on the shared clock.
        origin_s = 0 if self.joins_sensors else time_s[0]
        start_s = origin_s + self.step_s * np.unique((time_s - origin_s) // self.step_s)
        sample_count = np.searchsorted(time_s, start_s + self.window_s) - np.searchsorted(time_s, start_s)
        tolerance_s = 2 / motion.rate_hz
        is_inside = (start_s > time_s[0] - tolerance_s) & (start_s + self.window_s < time_s[-1] + tolerance_s)
        start_s = start_s[is_inside & (sample_count >= _MIN_SAMPLE_FRACTION * self.window_s * motion.rate_hz)]
        if not len(start_s):
            raise create_no_window_error(self.window_s)
        return WindowFeatures(
            time_s=start_s + self.window_s / 2,
            features=self.feature_extractor(motion, start_s, self.window_s).astype(np.float32),
            is_moving=np.ones(len(start_s), np.bool_),
            rate_hz=motion.rate_hz,
        )

    def fit(self, training_set: TrainingSet) -> FitResult:
        classes, labels = training_set.require_classes(), training_set.concatenate_labels()
        features = np.concatenate([recording.windows.features for recording in training_set.recordings])
        # Undersample to the median class size. The papers' classes were balanced, whereas here holding out
        # one day can change the majority class.
        rows_by_class = [
            np.random.default_rng(training_set.seed).permutation(np.flatnonzero(labels == name))
            for name in classes
        ]
        max_class_size = median_low(map(len, rows_by_class))
        rows = np.concatenate([class_rows[:max_class_size] for class_rows in rows_by_class])
        estimator = self.create_estimator(training_set.seed).fit(features[rows], labels[rows])
        return FitResult(classes=classes, estimator=estimator)

    def compute_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        return _predict_logits(restore_estimator(file.estimator, [DeepClassifier]), windows.features)


def _predict_logits(estimator: Any, features: FloatArray) -> FloatArray:
    batches = np.split(features, range(_PREDICTION_BATCH_SIZE, len(features), _PREDICTION_BATCH_SIZE))
    if hasattr(estimator, "predict_proba"):
        return np.log(
            np.concatenate([estimator.predict_proba(batch) for batch in batches]) + _MIN_PROBABILITY
        )
    # A support vector machine has no probabilities, so its margin serves as the logit.
    margin = np.concatenate([estimator.decision_function(batch) for batch in batches])
    return np.column_stack([np.zeros_like(margin), margin]) if margin.ndim == 1 else margin


def resample_windows(
    time_s: FloatArray, signals: FloatArray, start_s: FloatArray, *, sample_count: int, rate_hz: float
) -> FloatArray:
    """Interpolate the rows of `signals` at `rate_hz`, to the shape (signals, windows, `sample_count`)."""
    sample_time_s = start_s[:, None] + np.arange(sample_count) / rate_hz
    return np.array([np.interp(sample_time_s, time_s, signal).astype(np.float32) for signal in signals])
