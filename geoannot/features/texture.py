"""Per-frame texture features of wheel vibration: band levels, impulsiveness, modulation and tonality."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.ride import Motion
from geoannot.features.filter_bank import (
    BAND_COUNT,
    BAND_EDGES_HZ,
    NOISE_FLOOR_M2_S4,
    compute_block_energies,
    count_resolvable_bands,
    require_sample_rate,
)
from geoannot.features.frames import BIN_HZ, Frames

SLOPE_COLUMNS = slice(-3, None)
"""The columns of `extract_joint_features` that hold spectral slopes."""
REFERENCE_SPEED_M_S = 4.5

# The exponent of speed in each band's energy, as measured in the simulator.
_SPEED_EXPONENTS = np.array([0.4, 1.1, 1.1, 1.2, 1.5, 2.2, 2.6, 2.6], np.float32)
_SPEED_RANGE_M_S = (1.5, 15.0)
_FIRST_ENVELOPE_BAND = 4  # 11 Hz

_MIN_JOINT_RATE_HZ = 48.0
_JOINT_FEATURE_FLOOR = 0.01
_WHITENING_HALF_WIDTH_BINS = 4
_WHITENING_MIN_HZ = 6
_WHITENED_BLOCK_COUNT, _WHITENED_BLOCK_SIZE = 16, 24

_MIN_TONE_HZ, _TONE_SIDEBAND_HZ = 7.0, 4.0
_TONALITY_FLOOR, _FLAT_SPECTRUM_RATIO = 0.1, 0.5

# Stop detection without GPS. Levels are log10 of energy in m²/s⁴.
_MAX_STATIONARY_LEVEL = -1.6
_MAX_LEVEL_DROP = 0.4
_LOCAL_LEVEL_HALF_WIDTH_FRAMES, _LOCAL_LEVEL_QUANTILE = 10, 0.6


def extract_texture_features(motion: Motion, frames: Frames) -> tuple[FloatArray, BoolArray]:
    """Return a row of features for each of `frames`, and a mask of those in which the vehicle moves.

    The first `BAND_COUNT` columns are levels: log10 of the geometric mean of each band's energy, normalised
    to `REFERENCE_SPEED_M_S` where the speed is available. The other columns are invariant to gain: the
    impulsiveness of three pairs of bands, the peak and the modulation of the envelope above 11 Hz, and the
    tonality.
    """
    energy = compute_block_energies(motion, frames)
    log_energy = np.log10(energy)
    levels = log_energy.mean(axis=0)  # a geometric mean is robust to a single kerb or pothole
    envelope = _compute_envelope(log_energy)
    gain_invariant = [
        _compute_impulsiveness(energy, levels),
        envelope.max(axis=0) - envelope.mean(axis=0),
        _compute_modulation(envelope),
        _compute_tonality(frames),
    ]
    normalized_levels = levels - compute_log_speed_ratio(frames)[:, None] * _SPEED_EXPONENTS
    return np.column_stack([normalized_levels, *gain_invariant]), _detect_band_movement(levels, frames)


def compute_log_speed_ratio(frames: Frames) -> FloatArray:
    """Compute log10 of each frame's speed over `REFERENCE_SPEED_M_S`, or 0 if the speed is unknown."""
    speed_ratio = np.nan_to_num(frames.speed_m_s.clip(*_SPEED_RANGE_M_S) / REFERENCE_SPEED_M_S, nan=1)
    return np.log10(speed_ratio, dtype=np.float32)


def extract_joint_features(motion: Motion, frames: Frames) -> tuple[FloatArray, BoolArray]:
    """Return features that separate slabs from asphalt, and a mask of the `frames` with movement.

    Slabs give sharp impulses at their joints with little energy between them, and asphalt gives stationary
    noise. Every feature is invariant to gain, which depends on the scooter. A feature that the sample rate
    of `motion` does not resolve is NaN.

    Raises
    ------
    RideError
        If `motion` is sampled below 48 Hz.
    """
    require_sample_rate(motion, _MIN_JOINT_RATE_HZ)
    band_count = count_resolvable_bands(frames.rate_hz)
    energy = compute_block_energies(motion, frames)
    energy[..., band_count:] = np.nan
    log_energy = np.log10(energy)
    levels = log_energy.mean(axis=0)
    nonstationarity = [
        _compute_impulsiveness(energy, levels),
        _compute_modulation(log_energy[..., 1:3].mean(axis=2)),
        _compute_modulation(log_energy[..., 3:6].mean(axis=2)),
        _compute_modulation(_compute_envelope(log_energy)),
        _compute_whitened_modulation(frames, max_hz=45),
        _compute_whitened_modulation(frames, max_hz=90),
    ]
    slopes = levels[:, [5, 6, 7]] - levels[:, [2, 4, 5]]
    features = np.column_stack([np.log10(np.column_stack(nonstationarity) + _JOINT_FEATURE_FLOOR), slopes])
    return features, _detect_band_movement(levels[:, :band_count], frames)


def _compute_impulsiveness(energy: FloatArray, levels: FloatArray) -> FloatArray:
    """Compute the log ratio of arithmetic to geometric mean `energy`, for three pairs of bands above 4 Hz."""
    log_ratio = np.log10(energy.mean(axis=0)) - levels
    return (log_ratio[:, 2::2] + log_ratio[:, 3::2]) / 2


def _compute_envelope(log_energy: FloatArray) -> FloatArray:
    """Average `log_energy` over the bands above 11 Hz."""
    band_count = BAND_COUNT - _FIRST_ENVELOPE_BAND
    return log_energy[..., _FIRST_ENVELOPE_BAND:] @ np.full(band_count, 1 / band_count, np.float32)


def _compute_modulation(envelope: FloatArray) -> FloatArray:
    """Compute the mean absolute change of `envelope` between consecutive blocks."""
    return np.abs(np.diff(envelope, axis=0)).mean(axis=0)


def _compute_whitened_modulation(frames: Frames, *, max_hz: float) -> FloatArray:
    """Compute the modulation up to `max_hz` after spectral whitening.

    Whitening prevents the tone of a motor or a brake from masking the impulses.
    """
    if frames.rate_hz < 2 * max_hz:
        return np.full(len(frames), np.nan)
    spectrum = np.fft.rfft(frames.vertical_m_s2)[:, : round(max_hz / BIN_HZ)]
    bins = np.arange(spectrum.shape[1])
    smoothing_kernel = np.abs(bins[:, None] - bins) <= _WHITENING_HALF_WIDTH_BINS
    spectrum /= np.sqrt(np.abs(spectrum) ** 2 @ smoothing_kernel + NOISE_FLOOR_M2_S4)
    spectrum[:, : round(_WHITENING_MIN_HZ / BIN_HZ)] = 0
    whitened = np.fft.irfft(spectrum, _WHITENED_BLOCK_COUNT * _WHITENED_BLOCK_SIZE, norm="ortho")
    energy = (whitened**2).reshape(len(frames), _WHITENED_BLOCK_COUNT, -1).mean(axis=2)
    return _compute_modulation(np.log10(energy.T + NOISE_FLOOR_M2_S4))


def _compute_tonality(frames: Frames) -> FloatArray:
    """Compute the largest log ratio of a spectral line to its two sidebands. Regular paving is tonal."""
    max_hz = min(BAND_EDGES_HZ[-1] + _TONE_SIDEBAND_HZ, frames.rate_hz / 2 - BIN_HZ)
    power = frames.power_m2_s4[:, round((_MIN_TONE_HZ - _TONE_SIDEBAND_HZ) / BIN_HZ) : int(max_hz / BIN_HZ)]
    bins = np.arange(power.shape[1])
    line_power = (np.abs(bins[1:-1:2, None] - bins) <= 1).astype(np.float32) @ power.T
    ratio = line_power[2:-2] / (line_power[:-4] + line_power[4:] + NOISE_FLOOR_M2_S4)
    # Below about 19 Hz, no line has both sidebands under the Nyquist frequency.
    max_ratio = ratio.max(axis=0) if len(ratio) else np.full(len(frames), _FLAT_SPECTRUM_RATIO, np.float32)
    return np.log10(max_ratio + _TONALITY_FLOOR)


def _detect_band_movement(levels: FloatArray, frames: Frames) -> BoolArray:
    """Apply `detect_movement` to the band `levels` of `frames`."""
    is_vibrating = levels[:, 2:].max(axis=1) > _MAX_STATIONARY_LEVEL
    return detect_movement(levels[:, -4:-1].mean(axis=1), is_vibrating, frames)


def detect_movement(level: FloatArray, is_vibrating: BoolArray, frames: Frames) -> BoolArray:
    """Return a mask of the `frames` in which the vehicle moves.

    With GPS, `frames` already excludes stops. Without it, `is_vibrating` is False at a stop, and a slow turn
    has a `level`, in log10 of energy, below that of its neighbours.
    """
    if not np.isnan(frames.speed_m_s[0]):
        return np.ones(len(level), np.bool_)
    half_width = _LOCAL_LEVEL_HALF_WIDTH_FRAMES
    neighbour_levels = sliding_window_view(np.pad(level, half_width, "reflect"), 2 * half_width + 1)
    local_level = np.quantile(neighbour_levels, _LOCAL_LEVEL_QUANTILE, axis=1)
    return is_vibrating & (level > local_level - _MAX_LEVEL_DROP)
