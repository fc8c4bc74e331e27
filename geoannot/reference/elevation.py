"""Street gradients from a digital elevation model (DEM) in any format, CRS and size that GDAL reads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
lazy import pyproj
lazy import rasterio

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.network import Network
from geoannot.errors import UsageError

MIN_BASELINE_M = 10.0
"""Minimum horizontal distance of a gradient. Over a shorter one, the raster's noise dominates the rise."""

_TILE_SIZE_PX = 512
_METRES_PER_FOOT = 0.3048
# A value outside this range is a no-data value that the file does not declare.
_MIN_HEIGHT_M = -500
_MAX_HEIGHT_M = 9000


def validate_dem(path: Path) -> None:
    """Check that `path` is a georeferenced raster, without reading its pixels.

    Raises
    ------
    UsageError
        If the file does not exist, is not a georeferenced raster, or has no coordinate system.
    """
    with _open_dem(path):
        pass


def compute_gradient_percent(
    dem: Path, network: Network, edge: IntArray, from_m: FloatArray, to_m: FloatArray
) -> FloatArray:
    """Compute the gradient of edge intervals, in percent.

    Parameters
    ----------
    dem
        Path of the elevation raster.
    network
        The network that `edge` indexes.
    edge, from_m, to_m
        The edge of each interval, and the offsets of its start and end along that edge.

    Returns
    -------
    FloatArray
        Positive where the street rises from `from_m` to `to_m`. NaN where the raster has no data, and on
        bridges and in tunnels, where the terrain is not the street.

    Raises
    ------
    UsageError
        If `dem` is not a georeferenced raster, or covers none of the intervals.
    """
    with _open_dem(dem) as raster:
        if not len(edge):
            return np.empty(0)
        gradient_percent = _sample_gradient_percent(
            raster,
            network.interpolate_positions(edge, from_m),
            network.interpolate_positions(edge, to_m),
            np.abs(to_m - from_m),
        )
    if np.isnan(gradient_percent).all():
        raise UsageError(f"The elevation raster {dem} covers none of the streets ridden.")
    return np.where(_is_bridge_or_tunnel(network, edge), np.nan, gradient_percent)


@contextmanager
def _open_dem(path: Path) -> Iterator[rasterio.DatasetReader]:
    """Open the raster at `path`, and translate errors from opening or reading it into `UsageError`."""
    if not path.is_file():
        raise UsageError(f"The elevation raster {path} does not exist.")
    try:
        with (
            warnings.catch_warnings(action="error", category=rasterio.errors.NotGeoreferencedWarning),
            rasterio.open(path) as raster,
        ):
            if raster.crs is None or not raster.count:
                raise UsageError(
                    f"The elevation raster {path} does not declare its coordinate system. "
                    "Set it, for example with: rio edit-info --crs EPSG:25832 FILE"
                )
            yield raster
    except (rasterio.errors.RasterioError, rasterio.errors.NotGeoreferencedWarning) as error:
        raise UsageError(
            f"The file {path} is not a georeferenced elevation raster, such as a GeoTIFF: {error}"
        ) from error


def _sample_gradient_percent(
    raster: rasterio.DatasetReader, start: FloatArray, end: FloatArray, length_m: FloatArray
) -> FloatArray:
    """Return the gradient between the (lon, lat) rows of `start` and `end`, which are `length_m` apart.

    An interval shorter than `MIN_BASELINE_M` is extended to that length, equally at both ends.
    """
    scale = np.maximum(MIN_BASELINE_M / np.maximum(length_m, 1e-3), 1)
    extension = (end - start) * (scale[:, None] - 1) / 2
    positions = np.concatenate([start - extension, end + extension])
    start_height_m, end_height_m = _sample_heights_m(raster, positions).reshape(2, -1)
    return 100 * (end_height_m - start_height_m) / np.maximum(length_m, MIN_BASELINE_M)


def _sample_heights_m(raster: rasterio.DatasetReader, lon_lat: FloatArray) -> FloatArray:
    """Return the height at each row of `lon_lat` by bilinear interpolation; NaN outside `raster`.

    Only the tiles that contain a position are read, one at a time, so the cost is independent of the
    raster's size.
    """
    transformer = pyproj.Transformer.from_crs("EPSG:4326", raster.crs.to_wkt(), always_xy=True)
    x, y = transformer.transform(*lon_lat.T)
    world_to_pixel = np.reshape(~raster.transform, (3, 3))[:2]
    pixel = world_to_pixel @ np.nan_to_num([x, y, np.ones_like(x)], posinf=1e30, neginf=1e30)
    size_px = np.array([[raster.width], [raster.height]])
    inside = np.flatnonzero(((pixel >= 0) & (pixel <= size_px)).all(axis=0))
    pixel = np.clip(pixel[:, inside] - 0.5, 0, size_px - 1)  # a pixel's value applies at its centre
    corner = pixel.astype(np.int64)
    tile = corner[1] // _TILE_SIZE_PX * raster.width + corner[0] // _TILE_SIZE_PX
    order = np.argsort(tile, kind="stable")
    heights_m = np.full(len(lon_lat), np.nan)
    for points in np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(order) else ():
        start = corner[:, points].min(axis=1)
        stop = np.minimum(corner[:, points].max(axis=1) + 2, size_px[:, 0])
        window_m = np.pad(_read_window_m(raster, start, stop), (0, 1), "edge")
        column, row = corner[:, points] - start[:, None]
        x_weight, y_weight = pixel[:, points] - corner[:, points]
        upper_m, lower_m = (
            (1 - x_weight) * window_m[rows, column] + x_weight * window_m[rows, column + 1]
            for rows in (row, row + 1)
        )
        heights_m[inside[points]] = (1 - y_weight) * upper_m + y_weight * lower_m
    return heights_m


def _read_window_m(raster: rasterio.DatasetReader, start: IntArray, stop: IntArray) -> FloatArray:
    """Read the heights from the (column, row) `start` up to `stop`, in metres, with NaN for no data."""
    is_in_feet = any(name in (raster.units[0] or "").lower() for name in ("ft", "foot", "feet"))
    values = raster.read(1, window=((start[1], stop[1]), (start[0], stop[0])), masked=True)
    heights = values.astype(np.float64).filled(np.nan) * raster.scales[0] + raster.offsets[0]
    heights_m = heights * (_METRES_PER_FOOT if is_in_feet else 1.0)
    heights_m[(heights_m < _MIN_HEIGHT_M) | (heights_m > _MAX_HEIGHT_M)] = np.nan
    return heights_m


def _is_bridge_or_tunnel(network: Network, edge: IntArray) -> BoolArray:
    bridge, tunnel = (network.get_tag(key, edge).fill_null("no") for key in ("bridge", "tunnel"))
    # A passage through a building is at ground level.
    is_underground = pc.and_(pc.not_equal(tunnel, "no"), pc.not_equal(tunnel, "building_passage"))
    return np.asarray(pc.or_(pc.not_equal(bridge, "no"), is_underground))
