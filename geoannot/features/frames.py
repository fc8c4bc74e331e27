"""Frames of vertical acceleration and their power spectra, shared by the roughness and surface features."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.fft import rfft

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.passes import FRAME_S, MIN_RATE_HZ, WINDOW_STEP_S
from geoannot.core.ride import Ride, is_in_intervals

BIN_HZ = 1 / FRAME_S
FREQUENCIES_HZ = np.arange(101) * BIN_HZ

_MAX_RELATIVE_DURATION_ERROR = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class Frames:
    """Overlapping frames of duration `FRAME_S`, at steps of `WINDOW_STEP_S`, while the rider was moving.

    Attributes
    ----------
    time_s
        The frame centres.
    speed_m_s
        NaN for a recording without GPS.
    first_sample
        The index in the ride's `Motion` of the first sample of each frame.
    vertical_m_s2
        Shape (frames, samples per frame), with the mean of each frame removed.
    power_m2_s4
        Shape (frames, 101): the variance in each bin of `FREQUENCIES_HZ`, under a Hann window. NaN above
        the Nyquist frequency.
    """

    time_s: FloatArray
    speed_m_s: FloatArray
    first_sample: IntArray
    vertical_m_s2: FloatArray
    power_m2_s4: FloatArray
    rate_hz: float

    def __len__(self) -> int:
        return len(self.time_s)

    def take(self, mask: BoolArray) -> Frames:
        """Return the frames that `mask` selects."""
        names = [field.name for field in fields(self) if field.name != "rate_hz"]
        return replace(self, **{name: getattr(self, name)[mask] for name in names})


def extract_frames(ride: Ride, *, include_pocket: bool = False) -> Frames | None:
    """Split `ride` into frames, excluding gaps, stops, pushing, and motorised or unsteady intervals.

    With `include_pocket`, the unsteady intervals in ``ride.pocket_s`` are kept.

    A frame is a fixed number of consecutive samples, treated as evenly spaced. Interpolating onto a grid
    would attenuate high frequencies by an amount that depends on the phone. Return None if no frame remains.
    """
    motion = ride.motion
    if motion is None or motion.rate_hz < MIN_RATE_HZ:
        return None
    frame_size = round(FRAME_S * motion.rate_hz)

    # Build the grid within each contiguous run of samples, so that the cost is independent of gap length.
    run_starts, run_ends = np.append(0, motion.breaks), np.append(motion.breaks, len(motion))
    first_samples = [np.empty(0, np.int64)]
    for start, end in zip(run_starts, run_ends, strict=True):
        if end - start >= frame_size:
            grid_s = np.arange(motion.time_s[start], motion.time_s[end - frame_size] + 1e-6, WINDOW_STEP_S)
            first_samples.append(np.searchsorted(motion.time_s, grid_s).clip(start, end - frame_size))
    first_sample = np.unique(np.concatenate(first_samples))
    time_s = motion.time_s[first_sample] + FRAME_S / 2
    duration_s = motion.time_s[first_sample + frame_size - 1] - motion.time_s[first_sample]
    speed_m_s = ride.track.interpolate_speed(time_s)

    is_valid = np.abs(duration_s / FRAME_S - 1) < _MAX_RELATIVE_DURATION_ERROR
    is_valid &= ~is_in_intervals(time_s, ride.in_vehicle_s)
    is_pocket = is_in_intervals(time_s, ride.pocket_s if include_pocket else ())
    is_valid &= is_pocket | ~is_in_intervals(time_s, ride.unsteady_s)
    if ride.track.timed:
        is_valid &= speed_m_s >= ride.mode.min_speed_m_s
    if not is_valid.any():
        return None

    vertical_m_s2 = sliding_window_view(motion.vertical_m_s2, frame_size)[first_sample[is_valid]]
    vertical_m_s2 -= vertical_m_s2.mean(axis=1, keepdims=True)
    return Frames(
        time_s=time_s[is_valid],
        speed_m_s=speed_m_s[is_valid],
        first_sample=first_sample[is_valid],
        vertical_m_s2=vertical_m_s2,
        power_m2_s4=compute_power_spectra(vertical_m_s2),
        rate_hz=motion.rate_hz,
    )


def compute_power_spectra(frames: FloatArray) -> FloatArray:
    """Compute the periodogram over `FREQUENCIES_HZ` of each zero-mean row of `frames`, `FRAME_S` long."""
    windowed = frames * create_hann_window(frames.shape[1])
    spectrum = rfft(windowed, overwrite_x=True)[:, : len(FREQUENCIES_HZ)]
    power = np.full((len(frames), len(FREQUENCIES_HZ)), np.nan, np.float32)
    power[:, : spectrum.shape[1]] = spectrum.real**2 + spectrum.imag**2
    return power


def create_hann_window(size: int) -> FloatArray:
    """Create a periodic Hann window of `size`, scaled so that the one-sided power sums to the variance."""
    window = np.hanning(size + 1)[:-1]
    return (window * np.sqrt(2 / (size * (window @ window)))).astype(np.float32)
