"""Image features of the built-in photo model: colour, power spectrum, local binary patterns and gradients.

Every function takes a batch of images on the first axis.
"""

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.ride import Pixels

SIDE_PX = 96
BINARY_PATTERN_COUNT = 10
BLACK_LEVEL = 12
"""Added to pixel values before taking logarithms, so that noise in dark pixels is not amplified."""

_SCALE_COUNT = 4
_ORIENTATION_BIN_COUNT = 12
_SPECTRAL_RING_COUNT = 9
_CHROMA_GAIN = 8
_STD_FLOOR, _CHROMA_STD_FLOOR = 1e-3, 2e-3
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_NEIGHBOUR_OFFSETS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def convert_to_grey(images: Pixels) -> FloatArray:
    """Return the luma of `images`, from 0 to 255."""
    return images @ _LUMA_WEIGHTS


def compute_histograms(bins: IntArray, bin_count: int, weights: FloatArray | None = None) -> FloatArray:
    """Return the fraction of each image's pixels, or of their `weights`, in each of `bin_count` bins."""
    cells = bins.reshape(len(bins), -1) + bin_count * np.arange(len(bins))[:, None]
    totals = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), bin_count * len(bins))
    rows = totals.reshape(-1, bin_count) + 1e-9
    return rows / rows.sum(axis=1, keepdims=True)


def compute_binary_patterns(grey: FloatArray) -> IntArray:
    """Compute the rotation-invariant uniform local binary pattern of each interior pixel of `grey`.

    The pattern is the number of brighter neighbours if those are contiguous, and otherwise 9.
    """
    height, width = grey.shape[1] - 2, grey.shape[2] - 2
    is_brighter = np.array(
        [grey[:, y : y + height, x : x + width] > grey[:, 1:-1, 1:-1] for y, x in _NEIGHBOUR_OFFSETS]
    )
    transition_count = (is_brighter != np.roll(is_brighter, 1, axis=0)).sum(axis=0, dtype=np.int8)
    return np.where(transition_count <= 2, is_brighter.sum(axis=0, dtype=np.int8), BINARY_PATTERN_COUNT - 1)


def compute_gradients(grey: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the gradient magnitude of `grey`, and the orientation as a fraction of 180 degrees."""
    dx, dy = np.diff(grey, axis=2), np.diff(grey, axis=1)
    dx, dy = dx[:, 1:] + dx[:, :-1], dy[:, :, 1:] + dy[:, :, :-1]
    return np.sqrt(dx**2 + dy**2) / 2, np.arctan2(dy, dx) / np.pi % 1


def compute_radial_frequencies(side_px: int) -> FloatArray:
    """Return the frequency, in cycles per image, of each bin of the 2-D real FFT of a square of `side_px`."""
    return np.hypot(*np.meshgrid(np.fft.rfftfreq(side_px), np.fft.fftfreq(side_px))) * side_px


def compute_power_spectrum(grey: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the flattened power spectrum of each image of `grey`, and each bin's radial frequency."""
    side_px = grey.shape[1]
    taper = np.hanning(side_px).astype(np.float32)
    power = np.abs(np.fft.rfft2((grey - grey.mean(axis=(1, 2), keepdims=True)) * np.outer(taper, taper))) ** 2
    return power.reshape(len(grey), -1) / side_px**4, compute_radial_frequencies(side_px).ravel()


def extract_image_features(crops: Pixels) -> FloatArray:
    """Return a row of features for each of `crops`, which are squares of `SIDE_PX`.

    All features but the first, the mean brightness, are invariant to exposure.
    """
    log_rgb = np.log(crops + np.float32(BLACK_LEVEL))
    grey = np.log(convert_to_grey(crops) + BLACK_LEVEL)
    red, blue = (_downsample_by_two(log_rgb[..., channel] - log_rgb[..., 1]) for channel in (0, 2))
    columns = [
        grey.mean(axis=(1, 2)),
        *_compute_colour_features(red, blue, _downsample_by_two(grey)),
        *_compute_spectral_features(grey),
    ]
    for _ in range(_SCALE_COUNT):
        columns += _compute_texture_features(grey)
        grey = _downsample_by_two(grey)
    return np.column_stack(columns).astype(np.float32)


def _downsample_by_two(planes: FloatArray) -> FloatArray:
    rows = planes[:, ::2] + planes[:, 1::2]
    return (rows[:, :, ::2] + rows[:, :, 1::2]) / 4


def _blur_planes(planes: FloatArray) -> FloatArray:
    """Apply a 3 × 3 binomial filter, which removes one pixel from each border of `planes`."""
    rows = planes[:, :-2] + 2 * planes[:, 1:-1] + planes[:, 2:]
    return (rows[:, :, :-2] + 2 * rows[:, :, 1:-1] + rows[:, :, 2:]) / 16


def _compute_moments(planes: FloatArray) -> list[FloatArray]:
    """Return the standard deviation, skewness, kurtosis and fraction below the mean of each of `planes`.

    Joints are thin dark lines and gravel has bright spots, so their distributions differ in shape.
    """
    values = planes.reshape(len(planes), -1)
    values = values - values.mean(axis=1, keepdims=True)
    std = values.std(axis=1) + _STD_FLOOR
    values /= std[:, None]
    squares = values * values
    return [
        np.log(std),
        np.arcsinh((squares * values).mean(axis=1)),
        np.log1p((squares * squares).mean(axis=1)),
        (values < 0).mean(axis=1),
    ]


def _compute_colour_features(red: FloatArray, blue: FloatArray, grey: FloatArray) -> list[FloatArray]:
    """Summarise `red` and `blue`, which are log ratios to green, and their correlation with `grey`."""
    columns = [np.arcsinh(_CHROMA_GAIN * p.mean(axis=(1, 2))) for p in (red, blue, red - blue, red + blue)]
    grey = grey - grey.mean(axis=(1, 2), keepdims=True)
    for plane in (red - blue, red + blue):
        std = plane.std(axis=(1, 2)) + _CHROMA_STD_FLOOR
        coarse_plane = _downsample_by_two(_downsample_by_two(_downsample_by_two(plane)))
        correlation = (plane * grey).mean(axis=(1, 2)) / std / (grey.std(axis=(1, 2)) + _STD_FLOOR)
        columns += [np.log(std), np.log(coarse_plane.std(axis=(1, 2)) + _CHROMA_STD_FLOOR), correlation]
    return columns + _compute_moments(grey)


def _compute_spectral_features(grey: FloatArray) -> list[FloatArray]:
    """Return the power in half-octave rings, and its concentration in peaks, as on regular paving."""
    power, frequency = compute_power_spectrum(grey)
    ring = np.floor(2 * np.log2(np.maximum(frequency, 1) / 2))
    columns = []
    for index in range(_SPECTRAL_RING_COUNT):
        ring_power = power[:, ring == index] + 1e-12
        total = ring_power.sum(axis=1)
        columns += [np.log(total) / 2, np.log(((ring_power / total[:, None]) ** 2).sum(axis=1))]
    return columns


def _compute_texture_features(grey: FloatArray) -> list[FloatArray]:
    """Return one scale's moments, binary patterns, orientation harmonics and structure tensor coherence."""
    blurred = _blur_planes(grey)
    magnitude, orientation = compute_gradients(blurred)
    angle, energy = 2 * np.pi * orientation, magnitude**2
    orientation_bin = (orientation * _ORIENTATION_BIN_COUNT).astype(np.int64) % _ORIENTATION_BIN_COUNT
    harmonics = np.fft.rfft(compute_histograms(orientation_bin, _ORIENTATION_BIN_COUNT, energy))[:, 1:5]
    cosine_energy, sine_energy, local_energy = (
        _blur_planes(_blur_planes(p)) for p in (energy * np.cos(angle), energy * np.sin(angle), energy)
    )
    oriented_energy = np.sqrt(cosine_energy**2 + sine_energy**2)
    return [
        *_compute_moments(grey[:, 1:-1, 1:-1] - blurred),
        *_compute_moments(np.sqrt(magnitude)),
        *np.sqrt(compute_histograms(compute_binary_patterns(grey), BINARY_PATTERN_COUNT)).T,
        *np.abs(harmonics).T,
        oriented_energy.mean(axis=(1, 2)) / (local_energy.mean(axis=(1, 2)) + 1e-9),
        (oriented_energy / (local_energy + 1e-9)).mean(axis=(1, 2)),
    ]
