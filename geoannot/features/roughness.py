"""Features of the road profile for each frame, in wavelength bands.

A wheel that follows a profile at speed v has a vertical acceleration of v² times the profile's curvature.
The acceleration in a wavelength band divided by v² therefore depends on the road and the vehicle, and
only weakly on the speed. Bands are wrong in a recording whose samples were dropped without filtering, but
aliasing preserves the distribution of the samples, so the broadband magnitude is right in every recording.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.fft import next_fast_len, rfft

from geoannot.core.arrays import Columns, FloatArray, IntArray
from geoannot.core.feature_specs import (
    BAND_CURVATURE,
    BROADBAND_CURVATURE,
    BROADBAND_LEVEL,
    ENVELOPE,
    PITCH_CURVATURE,
    SIGNAL_STATISTICS,
    WHEELBASE_ECHO,
    FeatureSpec,
)
from geoannot.core.jit import njit_cached
from geoannot.core.passes import WINDOW_STEP_S
from geoannot.core.ride import Motion, Ride
from geoannot.features.frames import BIN_HZ, FREQUENCIES_HZ, Frames, create_hann_window
from geoannot.settings import Mode

BAND_EDGES_PER_M = 2.0 ** np.array([-5, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4])
"""Wavelengths from 32 m to 6 cm. The bands are narrowest where both the IRI and a bicycle respond."""
BROADBAND_EDGES_PER_M = BAND_EDGES_PER_M[1:9]

_LONG_FRAME_S = 6.4
"""Long enough to resolve the pedalling harmonics, which the short frames do not."""
_DECIMATED_RATE_HZ = 25.0
_MAX_BROADBAND_HZ = 8.0
_PEAK_NEIGHBOURHOOD_HZ = 0.55
_MAX_PEAK_LOG_RATIO = 1.0
"""The log power of a bin is clipped to this much above the mean of its neighbourhood."""
_PEAK_CLIP_ITERATIONS = 3
"""A strong peak raises the mean of its own neighbourhood, by less after each iteration."""
_WHEELBASES_M = frozendict(
    {
        Mode.BICYCLE: np.geomspace(0.85, 1.4, 9),
        Mode.SCOOTER: np.geomspace(0.75, 1.3, 9),
        Mode.CAR: np.geomspace(2.2, 3.6, 9),
    }
)
_MIN_ECHO_HZ, _MAX_ECHO_HZ = 2.5, 20.0
_ECHO_DELAY_STEP_S, _MAX_ECHO_DELAY_S = 0.008, 0.7
_MIN_PITCH_FRAMES = 15
_ROTATION_FLOOR_RAD_S = np.float32(0.02)
_SUBWINDOW_COUNT = 4
_FIX_LAG_S = 0.25
"""A fix reports the position at a slightly earlier time, so the envelope is delayed by this much."""
_CLIPPING_FRACTION = 0.98
"""A sample counts as clipped from this fraction of the extreme value of its axis."""
_MIN_SENSOR_RANGE_M_S2 = 15.0


def extract_roughness_features(ride: Ride, frames: Frames) -> Columns:
    """Extract the roughness features of `core.feature_specs` for each of `frames`.

    The features are amplitudes rather than energies because the IRI is a mean of magnitudes, so that both
    average linearly over distance. A walk has no features, since feet do not follow the profile.
    """
    motion = ride.motion
    if ride.mode is Mode.WALK or motion is None:
        return {}
    speed_m_s = frames.speed_m_s.astype(np.float64)
    vertical_m_s2 = frames.vertical_m_s2
    frame_size = vertical_m_s2.shape[1]
    rms_m_s2 = np.sqrt(np.einsum("ij,ij->i", vertical_m_s2, vertical_m_s2) / frame_size)
    statistics = {
        "rms_m_s2": rms_m_s2,
        "mean_to_rms": np.einsum("ij->i", np.abs(vertical_m_s2)) / frame_size / np.maximum(rms_m_s2, 1e-6),
        "clipped_fraction": _compute_clipped_fraction(motion, frames),
        "rate_hz": np.full(len(frames), frames.rate_hz),
    }

    # Without gravity, the vertical of a two-wheeler is uncertain, but the norm needs no axis. The vertical of
    # a car is well determined by its manoeuvres, which would dominate the norm.
    axes_m_s2 = motion.vertical_m_s2[None] if ride.mode is Mode.CAR else motion.accel_m_s2
    magnitude_m_s2 = _compute_frame_norms(np.ascontiguousarray(axes_m_s2), frames.first_sample, frame_size)
    level = {
        "magnitude_m_s2": magnitude_m_s2.mean(axis=1),
        "high_frequency_fraction": _compute_high_frequency_fraction(frames),
    }

    def compute_broadband_curvature(samples: FloatArray) -> FloatArray:
        power, bin_hz = _compute_broadband_power(samples, frames)
        return _compute_band_curvature(power, bin_hz, speed_m_s, BROADBAND_EDGES_PER_M)

    features = {
        BAND_CURVATURE.name: _compute_band_curvature(frames.power_m2_s4, BIN_HZ, speed_m_s, BAND_EDGES_PER_M),
        BROADBAND_CURVATURE.name: compute_broadband_curvature(motion.vertical_m_s2),
        SIGNAL_STATISTICS.name: _stack_columns(SIGNAL_STATISTICS, statistics),
        BROADBAND_LEVEL.name: _stack_columns(BROADBAND_LEVEL, level),
        WHEELBASE_ECHO.name: _compute_wheelbase_echo(frames, _WHEELBASES_M[ride.mode]),
        ENVELOPE.name: _compute_envelope(magnitude_m_s2, frames.rate_hz),
    }
    if ride.mode is not Mode.CAR and motion.gyro_rad_s is not None and len(frames) >= _MIN_PITCH_FRAMES:
        # The vehicle pitches with the slope of the road, regardless of the rider's body motion.
        pitch_rad_s = _estimate_pitch_axis(motion.gyro_rad_s, frames) @ motion.gyro_rad_s
        speed_column = speed_m_s[:, None].astype(np.float32)
        features[PITCH_CURVATURE.name] = compute_broadband_curvature(pitch_rad_s) * speed_column
    return features


def _stack_columns(spec: FeatureSpec, columns: Columns) -> FloatArray:
    return np.stack([columns[name] for name in spec.columns], axis=1, dtype=np.float32)


@njit_cached
def _compute_frame_norms(axes: FloatArray, first_sample: IntArray, frame_size: int) -> FloatArray:
    """Compute the norm over `axes` of each sample less its frame mean, with shape (frames, samples)."""
    squares = np.zeros((len(first_sample), frame_size), np.float32)
    for frame, start in enumerate(first_sample):
        for axis in range(len(axes)):
            samples = axes[axis, start : start + frame_size]
            mean = np.float32(samples.mean())
            for index in range(frame_size):
                squares[frame, index] += (samples[index] - mean) ** 2
    return np.sqrt(squares)


def _compute_high_frequency_fraction(frames: Frames) -> FloatArray:
    """Compute the fraction of the RMS that is in the upper third of the spectrum: 0.58 for white noise.

    Aliasing flattens a spectrum, whereas an anti-alias filter leaves little near the Nyquist frequency.
    """
    power_m2_s4 = frames.power_m2_s4[:, : frames.vertical_m_s2.shape[1] // 2 + 1]
    upper_m2_s4 = power_m2_s4[:, 2 * power_m2_s4.shape[1] // 3 :].sum(axis=1)
    return np.sqrt(upper_m2_s4 / (power_m2_s4.sum(axis=1) + np.float32(1e-12)))


def _compute_envelope(magnitude_m_s2: FloatArray, rate_hz: float) -> FloatArray:
    """Average `magnitude_m_s2` over the subwindows of each frame. The shape is (frames, subwindows, 1)."""
    limits_s = np.linspace(-0.5, 0.5, _SUBWINDOW_COUNT + 1) * WINDOW_STEP_S - _FIX_LAG_S
    limits = magnitude_m_s2.shape[1] // 2 + np.rint(limits_s * rate_hz).astype(np.int64)
    means = [magnitude_m_s2[:, start:end].mean(axis=1) for start, end in pairwise(limits)]
    return np.stack(means, axis=1)[..., None]


def _compute_wheelbase_echo(frames: Frames, wheelbases_m: FloatArray) -> FloatArray:
    """Compute the real cepstrum at the delay between the wheels, for the best fit among `wheelbases_m`.

    A phone between the wheels measures their mean, whose amplitude is up to 30% below that of either.
    The echo distinguishes such a mount from a smoother road.
    """
    low_bin, high_bin = int(_MIN_ECHO_HZ / BIN_HZ), int(min(_MAX_ECHO_HZ, frames.rate_hz / 2) / BIN_HZ)
    log_power = np.log(frames.power_m2_s4[:, low_bin:high_bin] + np.float32(1e-9))
    cepstrum = log_power @ _build_cepstral_basis(low_bin, high_bin)
    delay = np.nan_to_num(wheelbases_m / _ECHO_DELAY_STEP_S / np.maximum(frames.speed_m_s, 1)[:, None]) + 0.5
    echo = np.take_along_axis(cepstrum, delay.clip(0, cepstrum.shape[1] - 1).astype(np.intp), axis=1)
    return echo[:, echo.sum(axis=0).argmax()]


@cache
def _build_cepstral_basis(low_bin: int, high_bin: int) -> FloatArray:
    """Build a windowed cosine from `low_bin` to `high_bin` for each delay, orthogonal to any cubic trend."""
    weight = np.hanning(high_bin - low_bin + 2)[1:-1, None] ** 0.5
    delays_s = np.arange(0, _MAX_ECHO_DELAY_S, _ECHO_DELAY_STEP_S)
    basis = weight * np.cos(2 * np.pi * np.outer(FREQUENCIES_HZ[low_bin:high_bin], delays_s)) / weight.sum()
    trend = np.linalg.qr(np.vander(np.linspace(-1, 1, len(weight)), 4))[0]
    return (basis - trend @ (trend.T @ basis)).astype(np.float32)


def _estimate_pitch_axis(gyro_rad_s: FloatArray, frames: Frames) -> FloatArray:
    """Estimate the pitch axis as the smallest principal component of the one-second means of `gyro_rad_s`.

    At low frequencies, steering and leaning rotate the vehicle far more than the road does.
    """
    block_size = round(frames.rate_hz)
    blocks = gyro_rad_s[:, : gyro_rad_s.shape[1] // block_size * block_size].reshape(3, -1, block_size)
    block_means = blocks @ np.full(block_size, 1 / block_size, np.float32)
    rotation = np.nan_to_num(block_means[:, (frames.first_sample + block_size // 2) // block_size])
    rotation -= rotation.mean(axis=1, keepdims=True)
    # Normalise to directions, so that briefly handling the phone does not dominate the covariance.
    rotation /= np.linalg.norm(rotation, axis=0) + _ROTATION_FLOOR_RAD_S
    return np.linalg.eigh(rotation @ rotation.T)[1][:, 0]


def _compute_clipped_fraction(motion: Motion, frames: Frames) -> FloatArray:
    """Compute the fraction of the samples of each frame that saturate the accelerometer."""
    frame_size = frames.vertical_m_s2.shape[1]
    counts = np.zeros(len(frames))
    for axis in motion.accel_m_s2:
        for sign, extreme in ((1, axis.max()), (-1, -axis.min())):
            if extreme >= _MIN_SENSOR_RANGE_M_S2:
                clipped = np.flatnonzero(sign * axis >= _CLIPPING_FRACTION * extreme)
                counts += np.searchsorted(clipped, frames.first_sample + frame_size)
                counts -= np.searchsorted(clipped, frames.first_sample)
    return counts / frame_size


def _compute_broadband_power(samples: FloatArray, frames: Frames) -> tuple[FloatArray, float]:
    """Return the peak-clipped spectrum of `samples` in a long frame around each frame, and the bin width."""
    factor = max(round(frames.rate_hz / _DECIMATED_RATE_HZ), 1)
    decimated, rate_hz = _decimate_samples(samples, factor), frames.rate_hz / factor
    size = next_fast_len(round(_LONG_FRAME_S * rate_hz), real=True)
    decimated = np.pad(decimated, (0, max(size - len(decimated), 0)), "symmetric")
    centre = (frames.first_sample + frames.vertical_m_s2.shape[1] // 2) // factor
    long_frames = sliding_window_view(decimated, size)[(centre - size // 2).clip(0, len(decimated) - size)]
    long_frames *= create_hann_window(size)

    bin_hz = rate_hz / size
    frequency_hz = np.arange(min(int(_MAX_BROADBAND_HZ / bin_hz), size // 2)) * bin_hz
    spectrum = rfft(long_frames, overwrite_x=True)[:, : len(frequency_hz)]
    # Road-induced acceleration increases with frequency. Prewhiten it, so that only tones are peaks.
    trend = (1 + frequency_hz**2).astype(np.float32)
    log_power = np.log((spectrum.real**2 + spectrum.imag**2) / trend + np.float32(1e-11))
    kernel = np.exp(-0.5 * (np.subtract.outer(frequency_hz, frequency_hz) / _PEAK_NEIGHBOURHOOD_HZ) ** 2)
    kernel = (kernel / kernel.sum(axis=0)).astype(np.float32)
    for _ in range(_PEAK_CLIP_ITERATIONS):
        np.minimum(log_power, log_power @ kernel + _MAX_PEAK_LOG_RATIO, out=log_power)
    return np.exp(log_power) * trend, bin_hz


def _decimate_samples(samples: FloatArray, factor: int) -> FloatArray:
    """Decimate `samples` by `factor` with a third-order CIC filter (three cascaded moving averages)."""
    boxcar = np.full(factor, 1 / factor)
    taps = np.pad(np.convolve(np.convolve(boxcar, boxcar), boxcar), 1).astype(np.float32)
    partial_sums = samples[: len(samples) // factor * factor].reshape(-1, factor) @ taps.reshape(3, factor).T
    return np.pad(partial_sums[:-2, 0] + partial_sums[1:-1, 1] + partial_sums[2:, 2], 1, "edge")


@njit_cached
def _compute_band_curvature(
    power_m2_s4: FloatArray, bin_hz: float, speed_m_s: FloatArray, edges_per_m: FloatArray
) -> FloatArray:
    """Compute the RMS of each band over the squared speed; NaN if the spectrum ends below its midpoint."""
    curvature = np.empty((len(speed_m_s), len(edges_per_m) - 1), np.float32)
    for frame in range(len(speed_m_s)):
        speed = speed_m_s[frame]
        bin_count = power_m2_s4.shape[1]
        while bin_count > 0 and np.isnan(power_m2_s4[frame, bin_count - 1]):
            bin_count -= 1
        for band in range(len(edges_per_m) - 1):
            # In units of bins, where bin k covers the interval from k to k + 1.
            low = edges_per_m[band] * speed / bin_hz + 0.5
            high = edges_per_m[band + 1] * speed / bin_hz + 0.5
            curvature[frame, band] = np.nan
            if speed > 0 and (low + high) / 2 < bin_count:
                end, total = min(high, bin_count), 0.0
                for k in range(int(low), min(int(end) + 1, bin_count)):
                    total += power_m2_s4[frame, k] * (min(end, k + 1) - max(low, k))
                curvature[frame, band] = np.sqrt(total * (high - low) / (end - low)) / speed**2
    return curvature
