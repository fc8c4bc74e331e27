"""Write vector tiles as a PMTiles archive.

`layers` defines the content of each zoom level, `lines` merges and simplifies lines, `clipping` clips them to
tiles, `pyramid` limits the size of each tile, and `encoding` serialises the tiles and the archive.

Tiling and the geometry encoding are implemented here for speed. For 5,000 lines,
``mapbox_vector_tile.encode`` alone takes 129 ms, whereas this package takes 27 ms for all steps.
"""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from geoannot.core.schemas import Result
from geoannot.errors import GeoannotError
from geoannot.publish.attribution import build_osm_metadata, build_run_metadata
from geoannot.publish.tiles.edge_table import read_edge_table
from geoannot.publish.tiles.layers import build_base_layers, build_edge_layers, build_ridden_layers
from geoannot.publish.tiles.pyramid import MIN_ZOOM, write_pyramid
from geoannot.settings import Settings

MAX_LENGTH_EQUATORS = 100
"""The maximum total projected length of a table's lines, which bounds the number of tiles."""


def write_tiles(edges_path: Path, path: Path, *, min_zoom: int = MIN_ZOOM) -> int:
    """Write the vector tiles of a table of edges.

    Parameters
    ----------
    edges_path
        A GeoParquet file with an ``edge_id`` column and line geometries.
    path
        The PMTiles archive to write.
    min_zoom
        The lowest zoom level.

    Returns
    -------
    int
        The number of edges with a non-empty geometry.

    Raises
    ------
    GeoannotError
        If the file is not a valid table of edges, or its length exceeds `MAX_LENGTH_EQUATORS`.
    """
    edges, lines = read_edge_table(edges_path)
    length_equators = np.delete(np.hypot(np.diff(lines.x), np.diff(lines.y)), lines.offsets[1:-1] - 1).sum()
    if length_equators > MAX_LENGTH_EQUATORS:
        raise GeoannotError(
            f"The file {edges_path} has lines totalling {length_equators:,.1f} times the equator's length; "
            f"the limit is {MAX_LENGTH_EQUATORS}. Check for outlying coordinates, or split the table."
        )
    settings = Settings()
    layers = build_edge_layers(edges, lines, settings, min_zoom=min_zoom)
    metadata = {"name": settings.title, **build_osm_metadata(None)}
    if (pq.read_schema(edges_path).metadata or {}).get(b"private") == b"true":
        metadata["private"] = "true"
    write_pyramid(layers, path, metadata=metadata)
    return len(np.unique(lines.feature_index))


def write_result_tiles(result: Result, path: Path) -> list[float]:
    """Write the edges, sections and surrounding streets of `result` to `path`; return the edges' bounds."""
    ridden_layers = build_ridden_layers(result)
    layers = ridden_layers + build_base_layers(result, min_zoom=ridden_layers[0].zooms.start)
    write_pyramid(layers, path, metadata={"name": result.settings.title, **build_run_metadata(result)})
    return ridden_layers[0].lines.compute_bounds()
