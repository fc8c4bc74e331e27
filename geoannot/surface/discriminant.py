"""The scooter and walking classifiers: linear discriminant analysis that tolerates missing features.

scikit-learn's implementation rejects NaN, and cannot marginalise the features that a recording lacks.
"""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.features.gait import is_on_shin
from geoannot.storage.model_file import ModelFile
from geoannot.surface.base import FitResult, FrameMethod, TrainingSet, WindowFeatures

_MAX_LOG_LIKELIHOOD_RATIO = 12.0
_VARIANCE_FLOOR = 1e-5


@dataclass(frozen=True, kw_only=True)
class DiscriminantClassifier(FrameMethod):
    """Gaussian classes, with a row of the array ``means`` each and one shared ``covariance``.

    A feature that is NaN, because the gyroscope is absent or the sample rate too low, is marginalised.

    Attributes
    ----------
    centring_fraction
        The fraction of a recording's median that is subtracted from its features. A value of 1 would best
        remove differences between walkers, but a walk entirely on grass would then resemble any other walk.
    shrinkage
        The weight with which the covariance shrinks towards its diagonal, against overfitting.
    checks_shin_mount
        Whether a model trained only on shin sensors rejects other mounts. This requires gait features.
    """

    centring_fraction: float
    shrinkage: float
    checks_shin_mount: bool = False

    def fit(self, training_set: TrainingSet) -> FitResult:
        classes, labels = training_set.require_classes(), training_set.concatenate_labels()
        recordings = [recording.windows for recording in training_set.recordings]
        features = np.concatenate([self._centre_features(recording) for recording in recordings])
        means, covariances = [], []
        for name in classes:
            rows = np.ma.masked_invalid(features[labels == name].astype(np.float64))
            means.append(rows.mean(axis=0).filled(np.nan))
            centred = (rows - rows.mean(axis=0)).filled(0)
            covariances.append(centred.T @ centred / len(centred))
        covariance = np.mean(covariances, axis=0)
        covariance += self.shrinkage * (np.diag(np.diag(covariance) + _VARIANCE_FLOOR) - covariance)
        is_in_all_classes = np.isfinite(means).all(axis=0)
        return FitResult(
            classes=classes,
            arrays={
                "means": np.where(is_in_all_classes, means, np.nan),
                "covariance": covariance.astype(np.float32),
            },
            requires_shin_sensor=self.checks_shin_mount and all(is_on_shin(r.features) for r in recordings),
        )

    def compute_frame_log_likelihoods(self, file: ModelFile, windows: WindowFeatures) -> FloatArray:
        is_finite = np.isfinite(windows.features[0] + file.arrays["means"][0])
        means = file.arrays["means"][:, is_finite].astype(np.float64)
        weights = np.linalg.solve(file.arrays["covariance"][np.ix_(is_finite, is_finite)], means.T)
        logits = self._centre_features(windows)[:, is_finite] @ weights - np.diag(means @ weights) / 2
        logits -= logits.max(axis=1, keepdims=True)
        return logits.clip(-_MAX_LOG_LIKELIHOOD_RATIO)

    def _centre_features(self, recording: WindowFeatures) -> FloatArray:
        median = np.median(recording.select_moving_features(), axis=0)
        return recording.features - self.centring_fraction * median
