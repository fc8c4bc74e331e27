"""The vibration method of Verstockt et al. 2013, "Multi-modal bike sensing for automatic geo-annotation"."""

import numpy as np
lazy from sklearn.ensemble import RandomForestClassifier

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Motion
from geoannot.settings import Mode
from geoannot.surface.baselines.base import BaselineMethod

_REFERENCE_RATE_HZ = 100
_TREE_COUNT, _BOOTSTRAP_FRACTION = 32, 0.65  # the paper's best forest for vibration


def create_bicycle_baseline() -> BaselineMethod:
    """Create the paper's method: a random forest on six features of 5 s windows."""
    return BaselineMethod(
        mode=Mode.BICYCLE,
        window_s=5,
        step_s=1,
        feature_extractor=_extract_features,
        create_estimator=_create_forest,
    )


def _extract_features(motion: Motion, start_s: FloatArray, window_s: float) -> FloatArray:
    """Compute the mean, maximum, minimum, standard deviation, norm and energy of the magnitude.

    The paper's acceleration magnitude is near zero on asphalt, so gravity is subtracted first. The norm and
    the energy grow with the sample count, so they are scaled to `_REFERENCE_RATE_HZ`.
    """
    rows = []
    for start, end in np.searchsorted(motion.time_s, np.column_stack([start_s, start_s + window_s])):
        accel = motion.accel_m_s2[:, start:end]
        magnitude = np.linalg.norm(accel - motion.has_gravity * accel.mean(axis=1, keepdims=True), axis=0)
        # By Parseval's theorem, this equals the sum of the squared FFT divided by the window's length.
        energy = magnitude @ magnitude * window_s * _REFERENCE_RATE_HZ / len(magnitude)
        rows.append(
            (magnitude.mean(), magnitude.max(), magnitude.min(), magnitude.std(), np.sqrt(energy), energy)
        )
    return np.array(rows)


def _create_forest(seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(_TREE_COUNT, max_samples=_BOOTSTRAP_FRACTION, random_state=seed)
