"""A Butterworth filter bank that measures vibration energy per frequency band, in blocks of 0.125 s.

Energy is summed over the three axes, so the result is invariant to the orientation of the device.

The filters are designed and applied here because importing ``scipy.signal`` takes up to 2 s of CPU time in
each worker, and because one kernel can vectorise all bands and axes.
"""

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.jit import njit_cached
from geoannot.core.ride import Motion
from geoannot.core.timeseries import format_sample_rate
from geoannot.errors import RideError
from geoannot.features.frames import Frames

BAND_EDGES_HZ = np.array([0.7, 2, 4, 7, 11, 16, 22, 31, 44])
BAND_COUNT = len(BAND_EDGES_HZ) - 1
NOISE_FLOOR_M2_S4 = np.float32(1e-5)
"""Added to every energy, so that the logarithm of a constant signal's energy is finite."""

_BLOCK_S = 0.125
_LANE_COUNT = 3 * BAND_COUNT
_MAX_FREQUENCY_TO_RATE_RATIO = 0.46
# Keeps the filter state of a constant signal out of the denormal range, where arithmetic is slow.
_DITHER_M_S2 = np.float32(1e-6)


def require_sample_rate(motion: Motion, min_rate_hz: float) -> None:
    """Raise `RideError` with the code ``slow_motion`` if `motion` is sampled below `min_rate_hz`."""
    if motion.rate_hz < min_rate_hz:
        raise RideError(
            "slow_motion",
            f"The recording's acceleration is sampled at {format_sample_rate(motion.rate_hz)}, "
            f"and at least {min_rate_hz:.0f} Hz is required.",
        )


def count_resolvable_bands(rate_hz: float) -> int:
    """Count the bands, from the lowest, that a sample rate of `rate_hz` resolves."""
    return int(np.searchsorted(BAND_EDGES_HZ[1:], _MAX_FREQUENCY_TO_RATE_RATIO * rate_hz, "right"))


def compute_block_energies(motion: Motion, frames: Frames) -> FloatArray:
    """Compute the mean square of `motion` in m²/s⁴ for each block and band of `frames`.

    The result has the shape (blocks per frame, frames, `BAND_COUNT`). A band that the sample rate does not
    resolve repeats the highest band that it does.
    """
    band = np.arange(BAND_COUNT).clip(max=count_resolvable_bands(motion.rate_hz) - 1)
    edges = BAND_EDGES_HZ / motion.rate_hz
    coefficients = np.tile(_design_band_pass_filters(edges[band], edges[band + 1]), 3).astype(np.float32)
    block_size = round(_BLOCK_S * motion.rate_hz)
    is_run_start = np.zeros(len(motion), np.bool_)
    is_run_start[0] = is_run_start[motion.breaks] = True
    energy = np.empty((len(motion) // block_size, BAND_COUNT), np.float32)
    accel_m_s2 = np.ascontiguousarray(motion.accel_m_s2, np.float32)
    _apply_filters(accel_m_s2, is_run_start, coefficients.ravel(), block_size, energy)

    first_block = (frames.first_sample + block_size // 2) // block_size
    block_offsets = np.arange(frames.vertical_m_s2.shape[1] // block_size)
    return (energy + NOISE_FLOOR_M2_S4).take(first_block + block_offsets[:, None], axis=0, mode="clip")


def _design_band_pass_filters(low: FloatArray, high: FloatArray) -> FloatArray:
    """Design fourth-order Butterworth band-pass filters by the bilinear transform.

    `low` and `high` are the band edges in cycles per sample. The rows of the result are the gain, then the
    two feedback coefficients of each of the two biquad stages.
    """
    low, high = np.tan(np.pi * low), np.tan(np.pi * high)
    scaled_pole = np.exp(0.75j * np.pi) * (high - low) / 2
    poles = scaled_pole + np.array([[1], [-1]]) * np.sqrt(scaled_pole**2 - low * high)
    gain = (high - low) ** 2 / np.prod(np.abs(1 - poles) ** 2, axis=0)
    first, second = (1 + poles) / (1 - poles)
    return np.array([gain, 2 * first.real, -(np.abs(first) ** 2), 2 * second.real, -(np.abs(second) ** 2)])


@njit_cached
def _apply_filters(
    accel_m_s2: FloatArray,
    is_run_start: BoolArray,
    coefficients: FloatArray,
    block_size: int,
    energy: FloatArray,
) -> None:
    """Filter `accel_m_s2`, and write the mean square of each block and band into `energy`."""
    # A lane is one band of one axis. One flat buffer with constant offsets lets the compiler vectorise the
    # lanes. Its rows of n are: the input, the last two outputs of each stage, the block's sum of squares,
    # and the five coefficients.
    n = _LANE_COUNT
    state = np.empty(11 * n, np.float32)
    for j in range(5 * n):
        state[6 * n + j] = coefficients[j]
    for j in range(6 * n):
        state[j] = 0
    run_start = 0
    for block in range(energy.shape[0]):
        for i in range(block * block_size, (block + 1) * block_size):
            if is_run_start[i]:
                run_start = i
            # The first stage's numerator, 1 - z⁻², never spans a gap, so a step across one does not ring.
            lagged = max(i - 2, run_start)
            for axis in range(3):
                difference = accel_m_s2[axis, i] - accel_m_s2[axis, lagged] + _DITHER_M_S2 * np.float32(i & 2)
                for j in range(BAND_COUNT):
                    state[axis * BAND_COUNT + j] = difference
            for j in range(n):
                a1, a2, b1, b2 = state[n + j], state[2 * n + j], state[3 * n + j], state[4 * n + j]
                a = state[6 * n + j] * state[j] + state[8 * n + j] * a2 + state[7 * n + j] * a1
                b = a - a2 + state[10 * n + j] * b2 + state[9 * n + j] * b1
                state[n + j], state[2 * n + j], state[3 * n + j], state[4 * n + j] = a, a1, b, b1
                state[5 * n + j] += b * b
        for j in range(BAND_COUNT):
            total = state[5 * n + j] + state[5 * n + BAND_COUNT + j] + state[5 * n + 2 * BAND_COUNT + j]
            energy[block, j] = total / block_size
        for j in range(n):
            state[5 * n + j] = 0
