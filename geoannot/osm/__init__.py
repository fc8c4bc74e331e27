"""Build a `Network` from OpenStreetMap data: an extract, an osmnx graph, or the Overpass API."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from geoannot.core.network import Network
from geoannot.core.ride import Ride
from geoannot.errors import UsageError
from geoannot.osm.cells import Cell, find_cells
from geoannot.osm.serialization import open_network, prepare_entry
lazy from geoannot.osm.clip import read_ways_near
lazy from geoannot.osm.extract import detect_format, read_ways
lazy from geoannot.osm.from_osmnx import convert_osmnx_graph
lazy from geoannot.osm.overpass import prepare_download
lazy from geoannot.osm.topology import build_network

DEMO_EXTRACT = Path(__file__).parents[1] / "data" / "helsinki.osm.pbf"

# The size of a city with its buildings. A file of this size with only streets needs about 2 GB of memory.
_MAX_UNCLIPPED_BYTES = 50_000_000
_XML_TO_PBF_SIZE_RATIO = 15


def load_network(
    source: str | os.PathLike[str] | Any,
    *,
    cache: str | Path | None = None,
    near: Ride | Iterable[Ride] | None = None,
) -> Network:
    """Build the street network of an OpenStreetMap extract or an osmnx graph.

    Parameters
    ----------
    source
        The path of an .osm.pbf or .osm file (the latter also as .gz or .bz2), or an osmnx graph.
    cache
        A directory in which to cache the network of a file, so that later calls take milliseconds.
    near
        One or more rides. A file is clipped to the streets within several kilometres of them, so that a
        country fits in memory. These rides match as on the unclipped network.

    Returns
    -------
    Network
        The network. It is empty if no street is close to the rides in `near`.

    Raises
    ------
    GeoannotError
        If `source` is missing, is damaged or has no streets, or is neither a path nor a graph.

    Examples
    --------
    >>> network = load_network(DEMO_EXTRACT)
    >>> network.extract_date
    '2019-04-17'
    """
    if not isinstance(source, str | os.PathLike):
        return convert_osmnx_graph(source)
    rides = [near] if isinstance(near, Ride) else near
    cells = None if rides is None else {*find_cells(ride.track.lon, ride.track.lat) for ride in rides}
    if cache is None:
        return _read_network(_require_file(Path(source)), cells)
    return open_network(prepare_network(Path(source), Path(cache), cells=cells))


def prepare_network(path: Path, cache: Path, *, cells: Collection[Cell] | None = None) -> Path:
    """Return the entry in the directory `cache` for the extract at `path`, clipped to `cells` if provided.

    The entry is built if necessary, and `open_network` opens it. Its key covers the content of the extract,
    `cells` and the code that builds it.
    """
    variant = None if cells is None else sorted(cells)
    return prepare_entry([_require_file(path)], cache, lambda: _read_network(path, cells), variant=variant)


def prepare_network_for_cells(extract: Path | None, cells: Collection[Cell], cache_directory: Path) -> Path:
    """Return the cache entry of the network around `cells`: clipped from `extract`, or else downloaded."""
    if extract is None:
        return prepare_download(cells, cache_directory)
    return prepare_network(extract, cache_directory, cells=cells)


def is_large_extract(path: Path) -> bool:
    """Return whether the extract at `path` should be clipped to the rides rather than read entirely."""
    size_bytes = _require_file(path).stat().st_size
    if size_bytes <= _MAX_UNCLIPPED_BYTES:
        return False
    return detect_format(path) != "osm" or size_bytes > _XML_TO_PBF_SIZE_RATIO * _MAX_UNCLIPPED_BYTES


def _read_network(path: Path, cells: Collection[Cell] | None) -> Network:
    if cells is not None:
        return build_network(*read_ways_near(path, cells))
    return build_network(*read_ways([path]), source=f"The file {path}")


def _require_file(path: Path) -> Path:
    if not path.is_file():
        reason = "is a directory" if path.is_dir() else "does not exist"
        raise UsageError(f"The OSM extract {path} {reason}. Provide an .osm.pbf or .osm file.")
    return path
