"""Estimate the vertical axis of a phone in any orientation, and the acceleration along it."""

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Motion
from geoannot.core.timeseries import (
    compute_block_means,
    compute_block_size,
    compute_moving_average,
    estimate_median,
    split_into_blocks,
)

BLOCK_S = 0.25
"""With gravity in the signal, the vertical axis is constant within blocks of this duration."""

_GRAVITY_WINDOW_S = 10.0
_STATIC_BLOCK_S = 4.0

# Parameters of the estimate without gravity. A block is divided into sub-blocks of about 0.5 s.
_VIBRATION_BLOCK_S = 10.0
_VIBRATION_WINDOW_S = 120.0
_SUBBLOCKS_PER_BLOCK = 20
_DRIFT_HALF_WIDTH_SUBBLOCKS = 120
_MANOEUVRE_NOISE_FLOOR_M2_S4 = 0.005
_MANOEUVRE_WEIGHT = 2.5


def compute_norms(vectors: FloatArray) -> FloatArray:
    """Return the Euclidean norm of each column of `vectors`, plus an epsilon that makes division safe."""
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors)) + 1e-9


def estimate_static_magnitude(accel: FloatArray, rate_hz: float) -> float:
    """Return the median norm of 4 s block means of `accel`: 1 g if it includes gravity, else nearly 0."""
    block_size = compute_block_size(_STATIC_BLOCK_S, rate_hz, accel.shape[1])
    return estimate_median(compute_norms(compute_block_means(accel, block_size)))


def find_vertical(accel_m_s2: FloatArray, rate_hz: float, *, has_gravity: bool) -> FloatArray:
    """Return the vertical component of `accel_m_s2`, of shape (3, samples), without gravity.

    If `has_gravity`, the vertical axis is the 10 s moving average of the acceleration, which follows a phone
    that slips or is remounted. Otherwise it is estimated from the direction of the vibration over two
    minutes, and its sign is arbitrary.
    """
    sample_count = accel_m_s2.shape[1]
    block_size = compute_block_size(BLOCK_S if has_gravity else _VIBRATION_BLOCK_S, rate_hz, sample_count)
    if has_gravity:
        half_width = round(_GRAVITY_WINDOW_S / 2 * rate_hz / block_size)
        mean_m_s2 = compute_moving_average(compute_block_means(accel_m_s2, block_size), half_width)
        norms_m_s2 = compute_norms(mean_m_s2)
        vertical_axis: FloatArray = mean_m_s2 / norms_m_s2
        gravity_m_s2 = estimate_median(norms_m_s2)
    else:
        block_size -= block_size % _SUBBLOCKS_PER_BLOCK if block_size > _SUBBLOCKS_PER_BLOCK else 0
        vertical_axis, gravity_m_s2 = _estimate_axis_from_vibration(accel_m_s2, block_size), 0.0
    vertical_axis = vertical_axis.astype(np.float32)
    vertical_m_s2 = np.empty(sample_count, np.float32)
    np.einsum(
        "ib,ibs->bs",
        vertical_axis,
        split_into_blocks(accel_m_s2, block_size),
        out=split_into_blocks(vertical_m_s2, block_size),
    )
    remainder = slice(vertical_axis.shape[1] * block_size, None)
    vertical_m_s2[remainder] = vertical_axis[:, -1] @ accel_m_s2[:, remainder]
    vertical_m_s2 -= np.float32(gravity_m_s2)
    return vertical_m_s2


def compute_vibration_per_second(motion: Motion) -> tuple[FloatArray, FloatArray]:
    """Return the midpoint time and the standard deviation of vertical acceleration of each 1 s block."""
    block_size = compute_block_size(max(1.0, 4 / motion.rate_hz), motion.rate_hz, len(motion))
    blocks = split_into_blocks(motion.vertical_m_s2, block_size)
    mean_square = np.einsum("bs,bs->b", blocks, blocks) / block_size
    variance = mean_square - compute_block_means(motion.vertical_m_s2, block_size) ** 2
    midpoints_s = split_into_blocks(motion.time_s, block_size)[:, block_size // 2]
    return midpoints_s, np.sqrt(np.maximum(variance, 0))


def _estimate_axis_from_vibration(accel_m_s2: FloatArray, block_size: int) -> FloatArray:
    """Return a unit vertical axis for each block of `block_size` samples of gravity-free acceleration.

    The axis is the principal eigenvector of the covariance of the vibration minus that of the manoeuvres.
    Vibration alone is biased, because a handlebar also vibrates longitudinally. Braking and cornering last
    for seconds and are horizontal, so the vertical is orthogonal to them.
    """
    subblock_size = max(block_size // _SUBBLOCKS_PER_BLOCK, 1)
    means = compute_block_means(accel_m_s2, subblock_size)
    subblocks = split_into_blocks(accel_m_s2, subblock_size).transpose(1, 0, 2)
    second_moments = (subblocks @ subblocks.transpose(0, 2, 1)).transpose(1, 2, 0) / subblock_size
    covariance = second_moments - means[:, None] * means
    variance = np.abs(np.trace(covariance))
    detrended = means - compute_moving_average(means, _DRIFT_HALF_WIDTH_SUBBLOCKS)
    manoeuvres = compute_moving_average(compute_moving_average(detrended, 2), 1)

    def average_over_window(values: FloatArray) -> FloatArray:
        half_width = round(_VIBRATION_WINDOW_S / 2 / _VIBRATION_BLOCK_S)
        return compute_moving_average(compute_block_means(values, block_size // subblock_size), half_width)

    # Sub-blocks are weighted by amplitude, not energy, so that a single impact does not dominate.
    vibration_covariance = average_over_window(covariance / np.sqrt(variance + 1e-6))
    manoeuvre_covariance = average_over_window(manoeuvres[:, None] * manoeuvres)
    # Manoeuvres with less variance than this are indistinguishable from noise.
    noise_variance = _MANOEUVRE_NOISE_FLOOR_M2_S4 + average_over_window(variance) / subblock_size
    contrast = vibration_covariance / (np.trace(vibration_covariance) + 1e-9)
    contrast -= _MANOEUVRE_WEIGHT * manoeuvre_covariance / (np.trace(manoeuvre_covariance) + noise_variance)
    axes = np.linalg.eigh(contrast.transpose(2, 0, 1))[1][:, :, -1]
    # The sign of an eigenvector is arbitrary, but must not flip between consecutive blocks.
    alignment = np.append(axes[0, np.abs(axes[0]).argmax()], np.einsum("bi,bi->b", axes[1:], axes[:-1]))
    return axes.T * np.cumprod(np.where(alignment < 0, -1, 1))
