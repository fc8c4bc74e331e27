"""The power law that estimates IRI and vibration from the broadband magnitude over the speed.

The magnitude depends on neither the sample rate nor gravity, so every phone has this estimate, and on the
same scale. It cannot distinguish texture from longer waves, which `band_network` can.
"""

from functools import cache

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.feature_specs import BROADBAND_LEVEL
from geoannot.core.passes import MODES, Passes
from geoannot.roughness.band_network import MODEL_DIRECTORY, has_regressor_features
from geoannot.storage.model_file import ModelFile

MODEL_PATH = MODEL_DIRECTORY / "broadband.npz"
PARAMETER_NAMES = ("intercept", "exponent", "noise_variance", "systematic_variance", "setup_variance")
"""The columns of the model's array for each mode. Its rows are the IRI and the vibration."""

_NEIGHBOUR_WEIGHT = 0.08
"""The weight of each adjacent pass in a pass's level, which averages out part of the GPS error and of the
rider's choice of line. On real repeats, more than 0.1 predicts another ride's unsmoothed level worse."""
_MAX_NEIGHBOUR_GAP_S = 1.0
_REFERENCE_LENGTH_M = 45.0
_LENGTH_RANGE_M = (4.0, 60.0)


def compute_log_level(passes: Passes) -> FloatArray:
    """Compute the log of the magnitude over the speed, in 1/s, of `passes`; NaN for an unusable pass.

    On the same sections, the magnitude of real bicycles grows with the speed to the power of 1.0 to 1.3.
    """
    magnitude_m_s2 = passes.get_feature(BROADBAND_LEVEL, "magnitude_m_s2")
    level = np.log(np.where(has_regressor_features(passes), magnitude_m_s2, np.nan) / passes.speed_m_s)
    is_adjacent = (np.diff(passes.ride) == 0) & (
        passes.start_s[1:] - passes.end_s[:-1] < _MAX_NEIGHBOUR_GAP_S
    )
    step = np.nan_to_num(np.diff(level)) * is_adjacent
    return level + _NEIGHBOUR_WEIGHT * np.diff(np.pad(step, 1))


def compute_noise_factor(passes: Passes) -> FloatArray:
    """Compute the noise variance of each of `passes` relative to that of a complete section."""
    return np.sqrt(_REFERENCE_LENGTH_M / passes.measured_m.clip(*_LENGTH_RANGE_M))


def predict_broadband(passes: Passes) -> FloatArray:
    """Estimate the IRI and the vibration of `passes`, with the axes of `band_network.predict_bands`."""
    intercept, exponent, noise, systematic, setup = _load_parameters()[passes.mode].T
    log_value = intercept + exponent * compute_log_level(passes)
    return np.stack([log_value, noise * compute_noise_factor(passes), systematic, setup], axis=1)


@cache
def _load_parameters() -> FloatArray:
    """Load the built-in parameters, with shape (modes, 2, parameters); NaN for a mode without a model."""
    arrays = ModelFile.load(MODEL_PATH).arrays
    missing = np.full((2, len(PARAMETER_NAMES)), np.nan)
    return np.array([arrays.get(mode, missing) for mode in MODES], np.float32)
