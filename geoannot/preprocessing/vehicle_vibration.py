"""Measure two properties of vibration that only a motor vehicle has: a soft suspension and an engine tone."""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.ride import Motion
from geoannot.core.timeseries import compute_moving_average, split_into_blocks
from geoannot.preprocessing.spectra import compute_power

_SUSPENSION_BLOCK_S = 4
_BOUNCE_BAND_HZ = (0.75, 2.0)
"""The body of a car, a bus or a railway carriage resonates on its springs in this band."""
_ISOLATION_BAND_HZ = (3.5, 6.5)
"""Between that resonance and the wheels', a suspension transmits little, and a bicycle nearly everything."""
_MEAN_LOG_BIAS = np.euler_gamma / np.log(10)
"""The mean of the base-10 logarithm of a periodogram is this much below the logarithm of its mean."""
_LOG_FLOOR = 1e-9

_TONE_BLOCK_S = 1
_MIN_TONE_HZ = 15
_MIN_TONE_RMS_M_S2 = 0.4
_MIN_TONE_PROMINENCE = 10
"""The minimum ratio of a tone's power per bin to that of the stronger of its two flanks."""
_TONE_BIN_COUNT = 3
_FLANK_HALF_WIDTH_BINS = 2
_FLANK_OFFSET_BINS = 5


class SuspensionLevels(NamedTuple):
    """Base-10 logarithms of the vertical acceleration; NaN where it was not recorded.

    Attributes
    ----------
    bounce, isolation
        The spectral density in `_BOUNCE_BAND_HZ` and in `_ISOLATION_BAND_HZ`, in (m/s²)²/Hz.
    rms
        The RMS over all frequencies in m/s², which aliasing does not change.
    """

    bounce: FloatArray
    isolation: FloatArray
    rms: FloatArray


def measure_suspension(motion: Motion, time_s: FloatArray) -> SuspensionLevels:
    """Measure the vibration at each of `time_s` at and above the resonance of a car's suspension.

    The densities are geometric means, so that a pedalling harmonic has little effect. Both bands
    are below the Nyquist frequency of `MIN_RATE_HZ`.
    """
    block_size = round(_SUSPENSION_BLOCK_S * motion.rate_hz)
    block, is_recorded = _find_blocks(motion, block_size, time_s)
    levels = np.full((3, len(time_s)), np.nan)
    if is_recorded.any():
        power_m2_s4 = compute_power(split_into_blocks(motion.vertical_m_s2, block_size))
        for level, band_hz in zip(levels[:2], (_BOUNCE_BAND_HZ, _ISOLATION_BAND_HZ), strict=True):
            low_bin, high_bin = (round(limit_hz * _SUSPENSION_BLOCK_S) for limit_hz in band_hz)
            density_m2_s3 = power_m2_s4[:, low_bin : high_bin + 1] * _SUSPENSION_BLOCK_S
            block_level = np.log10(density_m2_s3 + _LOG_FLOOR).mean(axis=1) + _MEAN_LOG_BIAS
            level[is_recorded] = block_level[block[is_recorded]]
        levels[2, is_recorded] = np.log10(power_m2_s4.sum(axis=1) + _LOG_FLOOR)[block[is_recorded]] / 2
    return SuspensionLevels(*levels)


def detect_tones(motion: Motion, time_s: FloatArray) -> BoolArray:
    """Return at which of `time_s` the acceleration has a strong, narrow spectral peak, as from an engine.

    The resonances of a mount or a fork are too broad to count. A rate below about 50 Hz resolves no tone.
    """
    block_size = round(_TONE_BLOCK_S * motion.rate_hz)
    block, has_tone = _find_blocks(motion, block_size, time_s)
    margin = _FLANK_OFFSET_BINS + _FLANK_HALF_WIDTH_BINS
    bins = np.arange(_MIN_TONE_HZ * _TONE_BLOCK_S, block_size // 2 + 1 - margin)
    if not len(bins) or not has_tone.any():
        return np.zeros(len(time_s), bool)
    power_m2_s4 = sum(
        compute_power(split_into_blocks(axis, block_size)[block[has_tone]]) for axis in motion.accel_m_s2
    )
    peak = compute_moving_average(np.asarray(power_m2_s4), _TONE_BIN_COUNT // 2)[:, bins]
    background = compute_moving_average(np.asarray(power_m2_s4), _FLANK_HALF_WIDTH_BINS)
    flank = np.maximum(background[:, bins - _FLANK_OFFSET_BINS], background[:, bins + _FLANK_OFFSET_BINS])
    is_tone = (peak > _MIN_TONE_PROMINENCE * flank) & (_TONE_BIN_COUNT * peak > _MIN_TONE_RMS_M_S2**2)
    has_tone[has_tone.copy()] = is_tone.any(axis=1)
    return has_tone


def _find_blocks(motion: Motion, block_size: int, time_s: FloatArray) -> tuple[IntArray, BoolArray]:
    """Return the index of the block of `block_size` samples at each of `time_s`, and whether there is one."""
    sample = np.searchsorted(motion.time_s, time_s).clip(max=len(motion) - 1)
    block_count = len(motion) // block_size
    is_recorded = (np.abs(motion.time_s[sample] - time_s) < 1) & (block_count > 0)
    return np.minimum(sample // block_size, block_count - 1), is_recorded
