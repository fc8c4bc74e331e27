"""Write the sections' IRI as a cloud-optimised GeoTIFF."""

import math
from pathlib import Path

import numpy as np
import rasterio

from geoannot.core.arrays import FloatArray, IntArray, expand_ranges
from geoannot.core.grouping import average_by_group
from geoannot.core.schemas import Result
from geoannot.publish.attribution import build_run_metadata, format_credit_line

PIXEL_SIZE_M = 10.0
NO_DATA = -9999.0
MIN_PIXEL_BUDGET, MAX_PIXEL_BUDGET = 2**22, 2**24
PIXEL_BUDGET_PER_STREET_PIXEL = 100
_SAMPLES_PER_PIXEL = 3
_WEB_MERCATOR_RADIUS_M = 6_378_137.0


def write_raster(result: Result, path: Path) -> None:
    """Write the mean IRI of the sections of `result` in each pixel to `path`, in Web Mercator.

    The ground size of a pixel starts at `PIXEL_SIZE_M`, and is doubled until the pixel count fits a budget
    proportional to the measured length. Widely separated rides thus give a coarse raster, not a huge one.
    """
    iri = result.sections["iri_m_per_km"].to_numpy()
    is_measured = ~np.isnan(iri)
    network = result.network
    lon_lat, offsets = network.get_coordinates(
        *network.get_section_spans(result.section_indices[is_measured])
    )
    grid, transform = _rasterize_lines(lon_lat, offsets, iri[is_measured])

    with rasterio.open(
        path,
        "w",
        driver="COG",
        height=grid.shape[0],
        width=grid.shape[1],
        count=1,
        dtype=grid.dtype,
        nodata=NO_DATA,
        crs="EPSG:3857",
        transform=transform,
        compress="deflate",
        level=1,
        overview_resampling="average",
    ) as raster:
        raster.write(grid, 1)
        raster.set_band_description(1, "iri_m_per_km")
        raster.set_band_unit(1, "m/km")
        raster.update_tags(TIFFTAG_COPYRIGHT=format_credit_line(result), **build_run_metadata(result))


def _rasterize_lines(
    lon_lat: FloatArray, offsets: IntArray, values: FloatArray
) -> tuple[FloatArray, rasterio.Affine]:
    """Return a grid of the length-weighted mean of the lines' `values`, and its affine transform.

    Line ``i`` has the points ``lon_lat[offsets[i]:offsets[i + 1]]``.
    """
    if not len(values):
        return np.full((1, 1), NO_DATA, np.float32), rasterio.Affine.scale(PIXEL_SIZE_M, -PIXEL_SIZE_M)
    lon, lat = np.radians(lon_lat.T)
    east_south = _WEB_MERCATOR_RADIUS_M * np.array([lon, -np.arcsinh(np.tan(lat))])
    segment_line, segment_start = expand_ranges(offsets[:-1], np.diff(offsets) - 1)
    vectors = np.diff(east_south)[:, segment_start]
    vectors[:, np.abs(vectors[0]) > math.pi * _WEB_MERCATOR_RADIUS_M] = 0  # segments across the antimeridian
    lengths = np.hypot(*vectors) + 1e-9
    pixel_size = round(PIXEL_SIZE_M / math.cos(np.median(lat)), 1)
    street_pixel_count = lengths.sum() / pixel_size
    pixel_budget = np.clip(
        street_pixel_count * PIXEL_BUDGET_PER_STREET_PIXEL, MIN_PIXEL_BUDGET, MAX_PIXEL_BUDGET
    )
    while np.prod(np.ptp(east_south, axis=1) / pixel_size + 2) > pixel_budget:
        pixel_size *= 2

    sample_counts = np.ceil(_SAMPLES_PER_PIXEL * lengths / pixel_size).astype(np.int64)
    segment, sample = expand_ranges(np.zeros_like(sample_counts), sample_counts)
    positions = (
        east_south[:, segment_start[segment]] + vectors[:, segment] * (sample + 0.5) / sample_counts[segment]
    )
    cells = np.floor(positions / pixel_size).astype(np.int64)
    origin = cells.min(axis=1)
    column, row = cells - origin[:, None]
    grid = np.full((row.max() + 1, column.max() + 1), NO_DATA, np.float32)
    pixels, sample_pixel = np.unique(row * grid.shape[1] + column, return_inverse=True)
    sample_lengths = (lengths / sample_counts)[segment]
    grid.flat[pixels] = average_by_group(sample_pixel, values[segment_line[segment]], sample_lengths)
    west, north = origin[0] * pixel_size, -origin[1] * pixel_size
    return grid, rasterio.Affine(pixel_size, 0, west, 0, -pixel_size, north)
