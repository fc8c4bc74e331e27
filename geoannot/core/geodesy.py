"""Distances on a spherical Earth, longitude wrapping, and cells of regular longitude-latitude grids.

The functions accept scalars and arrays. The map matcher also compiles some of them with Numba.
"""

from typing import Any

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray

METRES_PER_DEGREE = 111_195.0
"""The length of one degree of a great circle, for the mean Earth radius of 6,371 km."""


def wrap_longitude(degrees: Any) -> Any:
    """Wrap `degrees`, a longitude or a difference of longitudes, to the range from -180 to 180."""
    return degrees - 360 * np.rint(degrees / 360)


def compute_metres_per_degree_lon(lat: Any) -> Any:
    """Return the length in metres of one degree of longitude at latitude `lat`."""
    return METRES_PER_DEGREE * np.cos(np.radians(lat))


def compute_distance_m(lon_a: Any, lat_a: Any, lon_b: Any, lat_b: Any) -> FloatArray:
    """Return the distance from (`lon_a`, `lat_a`) to (`lon_b`, `lat_b`).

    The equirectangular approximation holds at any latitude for points up to several kilometres apart.
    """
    east_degrees = wrap_longitude(lon_b - lon_a) * np.cos(np.radians(lat_a + lat_b) / 2)
    return np.hypot(east_degrees, lat_b - lat_a) * METRES_PER_DEGREE


def compute_cell_indices(degrees: FloatArray, cell_degrees: float) -> IntArray:
    """Return the grid column of each finite longitude, or the grid row of each latitude, in `degrees`."""
    return np.floor(degrees / cell_degrees).astype(np.int64)


def encode_cell_key(column: Any, row: Any, column_count: int) -> Any:
    """Encode `column` and `row` as one integer. `column_count` columns span 360°, so `column` wraps."""
    return row * column_count + column % column_count


def compute_cell_keys(lon: FloatArray, lat: FloatArray, cell_degrees: float) -> IntArray:
    """Return the key of the cell at each `lon` and `lat`. `cell_degrees` must divide 360."""
    column, row = compute_cell_indices(lon, cell_degrees), compute_cell_indices(lat, cell_degrees)
    return encode_cell_key(column, row, round(360 / cell_degrees))
