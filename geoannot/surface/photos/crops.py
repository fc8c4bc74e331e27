"""Square crops of a fixed size, so that no classifier can use a photo's resolution as a feature."""

import numpy as np
from PIL import Image

from geoannot.core.ride import Pixels

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the image's width and height."""

FULL_IMAGE: Box = (0, 0, 1, 1)
STREET_REGIONS: tuple[Box, ...] = (
    (0.3, 0.6, 0.7, 1.0),
    *((left, top, left + 0.2, top + 0.2) for top in (0.6, 0.8) for left in (0.2, 0.4, 0.6)),
)
"""The regions that show the street in an upright photo taken along it."""

_MAX_CROP_SIDE_PX = 320


def is_scene(pixels: Pixels) -> bool:
    """Return whether the training image `pixels` is too large to be a crop that shows only a surface."""
    return max(pixels.shape[:2]) > _MAX_CROP_SIDE_PX


def resize_to_square(pixels: Pixels, side_px: int) -> Pixels:
    """Resample all of `pixels` to a square of `side_px`, whatever its aspect ratio."""
    return np.asarray(Image.fromarray(pixels).resize((side_px, side_px), Image.Resampling.BICUBIC))


def crop_square(pixels: Pixels, box: Box, side_px: int) -> Pixels:
    """Crop the largest centred square of `box` from `pixels`, and resample it to `side_px`."""
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.multiply(box, (width, height, width, height))
    half_side = min(right - left, bottom - top) / 2
    corners = np.tile([(left + right) / 2, (top + bottom) / 2], 2) + half_side * np.array([-1, -1, 1, 1])
    bounds = tuple(corners.clip(0, (width, height, width, height)))
    return np.asarray(Image.fromarray(pixels).resize((side_px, side_px), Image.Resampling.BICUBIC, bounds))
