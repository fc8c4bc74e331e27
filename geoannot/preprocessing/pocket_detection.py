"""Detect a phone in a pocket: it swings with a pedalling leg, and the body damps its vibration.

Only the acceleration is used, so the detector works without gravity and without a gyroscope.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.ride import Motion
from geoannot.core.timeseries import compute_block_means, compute_moving_average
from geoannot.preprocessing.spectra import ComplexArray, compute_power, compute_spectra

_WINDOW_S = 8
_STEPS_PER_WINDOW = 2
_MIN_DECIMATED_RATE_HZ = 12
_CADENCE_BAND_HZ = (0.6, 1.9)
_BACKGROUND_BAND_HZ = (0.4, 4.0)
_PEAK_BIN_COUNT = 3

MIN_SWING_M_S2 = 0.5
"""The minimum RMS of the swing at the cadence. Pedalling seldom rocks a handlebar this much."""
_MIN_PROMINENCE = 5
"""The minimum ratio of the swing's power per bin to the median of `_BACKGROUND_BAND_HZ`."""
_HYSTERESIS_FACTOR = 0.7
"""A swing that has been detected persists down to this fraction of both minimums."""

_STRONG_SWING_M_S2 = 1.2
"""A weaker swing counts only within `_MAX_HARMONIC_RATIO` and `_MAX_DAMPED_RATIO`."""
_MAX_HARMONIC_RATIO = 0.5
"""Of the power at twice the cadence. A thigh moves once per revolution, but both legs push the frame."""
_MAX_DAMPED_RATIO = 0.4
"""Of the spectral density in `_DAMPED_BAND_HZ` to that in `_TRANSMITTED_BAND_HZ`."""
_DAMPED_BAND_HZ, _TRANSMITTED_BAND_HZ = (15.0, 22.0), (3.0, 10.0)


class LegSwing(NamedTuple):
    """Masks of the times with a swing.

    Attributes
    ----------
    is_detected
        The swing exceeds `MIN_SWING_M_S2`.
    is_strong
        It is also too strong for a rocking mount.
    is_periodic
        It is also a narrow spectral peak, which the motion of a hand is not.
    is_possible
        It exceeds the lower limits of the hysteresis.
    """

    is_detected: BoolArray
    is_strong: BoolArray
    is_periodic: BoolArray
    is_possible: BoolArray


def detect_leg_swing(motion: Motion, time_s: FloatArray) -> LegSwing:
    """Return at which of `time_s` the acceleration oscillates along one axis at a pedalling cadence."""
    factor = max(int(motion.rate_hz / _MIN_DECIMATED_RATE_HZ), 1)
    size = round(_WINDOW_S * motion.rate_hz / factor)
    if len(motion) < size * factor:
        return LegSwing(*np.zeros((4, len(time_s)), bool))
    step = size // _STEPS_PER_WINDOW
    windows = sliding_window_view(compute_block_means(motion.accel_m_s2, factor), size, axis=1)[:, ::step]
    spectra = compute_spectra(windows)[..., : _get_bins(_BACKGROUND_BAND_HZ).stop + 1]
    row = np.arange(windows.shape[1])

    # Averaging adjacent windows keeps a steady cadence, and suppresses the random peaks of a rough road.
    axial_m2_s4 = compute_moving_average(np.abs(_project_on_swing_axis(spectra)).T ** 2, 1).T
    background_m2_s4 = np.median(axial_m2_s4[:, _get_bins(_BACKGROUND_BAND_HZ)], axis=1)
    axial_m2_s4 = compute_moving_average(axial_m2_s4, _PEAK_BIN_COUNT // 2)
    cadence_bins = _get_bins(_CADENCE_BAND_HZ)
    peak_bin = cadence_bins.start + axial_m2_s4[:, cadence_bins].argmax(axis=1)
    peak_m2_s4 = axial_m2_s4[row, peak_bin]
    swing_m_s2 = np.sqrt(_PEAK_BIN_COUNT * np.maximum(peak_m2_s4 - background_m2_s4, 0))
    is_swinging, is_possible = (
        (swing_m_s2 > scale * MIN_SWING_M_S2) & (peak_m2_s4 > scale * _MIN_PROMINENCE * background_m2_s4)
        for scale in (1, _HYSTERESIS_FACTOR)
    )

    centre_s = motion.time_s[(row * step + size // 2) * factor]
    is_weak = is_swinging & (swing_m_s2 < _STRONG_SWING_M_S2)
    if is_weak.any():
        total_m2_s4 = compute_moving_average((np.abs(spectra) ** 2).sum(axis=0), _PEAK_BIN_COUNT // 2)
        is_thigh = total_m2_s4[row, 2 * peak_bin] < _MAX_HARMONIC_RATIO * total_m2_s4[row, peak_bin]
        is_swinging[is_weak] = is_thigh[is_weak]
        if _resolves_damping(motion):
            is_swinging[is_weak] &= _detect_damped_windows(motion, centre_s[is_weak])
    trough_m2_s4 = np.maximum(axial_m2_s4[row, peak_bin // 2], axial_m2_s4[row, peak_bin * 3 // 2])
    is_periodic = is_swinging & (peak_m2_s4 > _MIN_PROMINENCE * trough_m2_s4)
    masks = (is_swinging, is_swinging & ~is_weak, is_periodic, is_possible)
    return LegSwing(*(np.interp(time_s, centre_s, mask) > 0.5 for mask in masks))


def detect_damping(motion: Motion, time_s: FloatArray) -> BoolArray:
    """Return at which of the sorted `time_s` the high frequencies are damped, as by a body.

    The result is all False if the sample rate is too low to tell.
    """
    if not _resolves_damping(motion):
        return np.zeros(len(time_s), bool)
    centre_s = motion.time_s[:: round(_WINDOW_S * motion.rate_hz)]
    return np.interp(time_s, centre_s, _detect_damped_windows(motion, centre_s)) > 0.5


def _resolves_damping(motion: Motion) -> bool:
    return motion.rate_hz > 2 * _DAMPED_BAND_HZ[1] and len(motion) >= _WINDOW_S * motion.rate_hz


def _get_bins(band_hz: tuple[float, float]) -> slice:
    return slice(round(band_hz[0] * _WINDOW_S), round(band_hz[1] * _WINDOW_S) + 1)


def _project_on_swing_axis(spectra: ComplexArray) -> ComplexArray:
    """Project `spectra`, of shape (3, windows, bins), on their principal axes in `_CADENCE_BAND_HZ`."""
    band = spectra[..., _get_bins(_CADENCE_BAND_HZ)]
    covariance = compute_moving_average(np.einsum("iwf,jwf->ijw", band, band.conj()).real, 1)
    return np.einsum("wi,iwf->wf", np.linalg.eigh(covariance.transpose(2, 0, 1))[1][:, :, -1], spectra)


def _detect_damped_windows(motion: Motion, centre_s: FloatArray) -> BoolArray:
    """Return which of the windows around `centre_s` have little power in `_DAMPED_BAND_HZ`."""
    size = round(_WINDOW_S * motion.rate_hz)
    first_sample = (np.searchsorted(motion.time_s, centre_s) - size // 2).clip(0, len(motion) - size)
    damped, transmitted = np.zeros((2, len(first_sample)))
    for axis in motion.accel_m_s2:
        power_m2_s4 = compute_power(sliding_window_view(axis, size)[first_sample])
        damped += power_m2_s4[:, _get_bins(_DAMPED_BAND_HZ)].mean(axis=1)
        transmitted += power_m2_s4[:, _get_bins(_TRANSMITTED_BAND_HZ)].mean(axis=1)
    return damped < _MAX_DAMPED_RATIO * transmitted
