"""The two features of the bicycle classifier: the level of the vibration, and the slope of its spectrum.

Both use the power summed over the three axes above the frequencies of pedalling and steering, so they depend
neither on the orientation of the device nor on whether it removed gravity.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.ride import Motion
from geoannot.features.filter_bank import NOISE_FLOOR_M2_S4
from geoannot.features.frames import BIN_HZ, Frames, compute_power_spectra
from geoannot.features.texture import compute_log_speed_ratio, detect_movement

LEVEL, SLOPE = 0, 1
"""The column indices of `extract_level_and_slope`."""

# Two bands below 12 Hz, which kerbs, joints and setts excite, and two above, which fine texture excites.
_BAND_EDGES_HZ = np.array([4.5, 7.5, 12, 18, 27])
_SLOPE_WEIGHTS = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
_MIN_SLOPE_RATE_HZ = 48.0
_SPEED_EXPONENT = 1.5
_MAX_STATIONARY_LEVEL = -1.1


def extract_level_and_slope(motion: Motion, frames: Frames) -> tuple[FloatArray, BoolArray]:
    """Return the level and the slope of each of `frames`, and a mask of those in which the vehicle moves.

    The level is log10 of the mean square in m²/s⁴ from 4.5 to 50 Hz, normalised to the reference speed where
    the speed is available. Dropping samples folds that energy evenly below the Nyquist frequency, so the
    level is scaled for the part that folds below 4.5 Hz, and is then nearly independent of the sample rate.

    The slope is log10 of the ratio of the energy at 12 to 27 Hz to that at 4.5 to 12 Hz. It is NaN if
    `motion` is sampled below 48 Hz.
    """
    frame_size, nyquist_hz = frames.vertical_m_s2.shape[1], frames.rate_hz / 2
    power = np.zeros(frames.power_m2_s4.shape, np.float32)
    for axis in motion.accel_m_s2:
        samples = sliding_window_view(axis, frame_size)[frames.first_sample]
        power += compute_power_spectra(samples - samples.mean(axis=1, keepdims=True))
    power = power[:, : frame_size // 2 + 1]

    edges = np.round(_BAND_EDGES_HZ / BIN_HZ).astype(np.int64)
    aliasing_factor = nyquist_hz / (nyquist_hz - _BAND_EDGES_HZ[0])
    energy = aliasing_factor * power[:, edges[0] :].sum(axis=1) + NOISE_FLOOR_M2_S4
    level = np.log10(energy)
    slope = np.full(len(frames), np.nan)
    if frames.rate_hz >= _MIN_SLOPE_RATE_HZ:
        band_energy = [power[:, start:end].mean(axis=1) * (end - start) for start, end in pairwise(edges)]
        slope = _SLOPE_WEIGHTS @ np.log10(np.array(band_energy) + NOISE_FLOOR_M2_S4)
    features = np.column_stack([level - _SPEED_EXPONENT * compute_log_speed_ratio(frames), slope])
    return features, detect_movement(level, level > _MAX_STATIONARY_LEVEL, frames)
