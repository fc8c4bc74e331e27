"""Synthetic training images: photometric augmentation, and collages and blank images as negatives."""

from collections.abc import Sequence

import numpy as np

from geoannot.core.ride import Pixels
from geoannot.surface.photos.crops import FULL_IMAGE, crop_square, resize_to_square
from geoannot.surface.photos.features import SIDE_PX, compute_radial_frequencies

_MIN_SIDE_PX, _MAX_SIDE_PX = 4, 1.5 * SIDE_PX
_RESOLUTION_FACTOR_RANGE = (0.5, 1)
_CONTRAST_CHANGE_RANGE = (-0.25, 0.3)
_LOG_EXPOSURE_SIGMA, _LOG_WHITE_BALANCE_SIGMA = 0.2, 0.05

_MIN_LAYER_COUNT, _MAX_LAYER_COUNT = 3, 6
_MASK_SPECTRAL_EXPONENT_RANGE = (1.3, 3)
_LAYER_LOG_GAIN_MEAN, _LAYER_LOG_GAIN_SIGMA = -0.1, 0.4

_BLANK_SIDE_PX, _MAX_BLANK_GRID_SIZE = 224, 8
_BLANK_TINT_SIGMA, _MAX_SHADING_SIGMA, _MEAN_SENSOR_NOISE_SIGMA = 25, 50, 3


def augment_image(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Randomise the resolution, contrast, exposure and white balance of `pixels`, as between cameras."""
    side_px = int(min(*pixels.shape[:2], _MAX_SIDE_PX) * rng.uniform(*_RESOLUTION_FACTOR_RANGE))
    log_pixels = np.log(crop_square(pixels, FULL_IMAGE, max(side_px, _MIN_SIDE_PX)) + 1.0)
    log_pixels += (
        (log_pixels - log_pixels.mean()) * rng.uniform(*_CONTRAST_CHANGE_RANGE)
        + rng.normal(0, _LOG_EXPOSURE_SIGMA)
        + rng.normal(0, _LOG_WHITE_BALANCE_SIGMA, 3)
    )
    return (np.exp(log_pixels) - 1).clip(0, 255).astype(np.uint8)


def create_blank_image(rng: np.random.Generator) -> Pixels:
    """Create smooth shading with sensor noise, as a substitute for a wall, a pocket or a covered lens."""
    grid_size = int(_MAX_BLANK_GRID_SIZE ** rng.random())
    shading = rng.normal(0, rng.uniform(0, _MAX_SHADING_SIGMA), (grid_size, grid_size, 1))
    grid = rng.uniform(0, 255) + rng.normal(0, _BLANK_TINT_SIGMA, 3) + shading
    pixels = resize_to_square(grid.clip(0, 255).astype(np.uint8), _BLANK_SIDE_PX)
    noise = rng.normal(0, rng.exponential(_MEAN_SENSOR_NOISE_SIGMA), pixels.shape)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def create_collage(images: Sequence[Pixels], rng: np.random.Generator) -> Pixels:
    """Combine irregular patches of several `images`, as a substitute for bushes, buildings and people."""
    layer_count = rng.integers(_MIN_LAYER_COUNT, _MAX_LAYER_COUNT + 1)
    spectrum = np.fft.rfft2(rng.normal(size=(layer_count, SIDE_PX, SIDE_PX)))
    spectrum /= (compute_radial_frequencies(SIDE_PX) + 1) ** rng.uniform(*_MASK_SPECTRAL_EXPONENT_RANGE)
    spectrum[:, 0, 0] = 0
    top_layer = np.fft.irfft2(spectrum).argmax(axis=0)
    rows = rng.integers(len(images), size=layer_count)
    layers = np.array([crop_square(images[row], FULL_IMAGE, SIDE_PX) for row in rows])
    layers = layers * rng.lognormal(_LAYER_LOG_GAIN_MEAN, _LAYER_LOG_GAIN_SIGMA, (layer_count, 1, 1, 1))
    collage = np.take_along_axis(layers, top_layer[None, :, :, None], axis=0)[0].clip(0, 255).astype(np.uint8)
    return crop_square(collage, FULL_IMAGE, int(rng.integers(SIDE_PX // 2, SIDE_PX)))
