"""Read and validate an edge table that another program may have written."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray
lazy import pyproj

from geoannot.core.schemas import COLUMNS
from geoannot.errors import GeoannotError
from geoannot.publish.tiles.attributes import CLASS_INPUT_COLUMNS
from geoannot.publish.tiles.layers import EDGE_VALUE_COLUMNS
from geoannot.publish.tiles.lines import Lines, extract_line_coordinates
from geoannot.storage.geoparquet import decode_geometries, is_geoparquet, read_geoparquet

_ATTRIBUTE_COLUMNS = tuple(dict.fromkeys((*EDGE_VALUE_COLUMNS, *CLASS_INPUT_COLUMNS)))
_SUPPORTED_TYPE_IDS = (
    shapely.GeometryType.MISSING,
    shapely.GeometryType.LINESTRING,
    shapely.GeometryType.MULTILINESTRING,
)


def read_edge_table(path: Path) -> tuple[pa.Table, Lines]:
    """Read the columns that the tiles use, and the projected lines, from the file at `path`.

    The file is GeoParquet, or plain Parquet with a WKB column ``geometry`` in longitude and latitude. Column
    names are case-insensitive. An absent column other than ``edge_id`` is returned as nulls.
    """
    try:
        table, geometries = _read_geoparquet(path) if is_geoparquet(path) else _read_plain_parquet(path)
    except ValueError as error:
        raise GeoannotError(f"The file {path} is not a GeoParquet file: {error}") from error
    except shapely.errors.ShapelyError as error:
        raise GeoannotError(f"The file {path} has a geometry that is not valid WKB: {error}") from error
    except pyproj.exceptions.ProjError as error:
        raise GeoannotError(
            f"The file {path} has a CRS that cannot be transformed to longitude and latitude: {error}"
        ) from error

    is_unsupported = ~np.isin(shapely.get_type_id(geometries), _SUPPORTED_TYPE_IDS)
    if is_unsupported.any():
        raise GeoannotError(
            f"The file {path} has geometries that are not lines, such as a "
            f"{geometries[is_unsupported][0].geom_type}. Tiles are made of street edges only."
        )
    lon_lat, offsets, rows = extract_line_coordinates(geometries)
    is_in_range = (np.abs(lon_lat) <= (180, 90)).all(axis=1)
    if not is_in_range.all():
        x, y = lon_lat[~is_in_range][0]
        raise GeoannotError(
            f"The file {path} has coordinates that are not longitude and latitude, such as ({x:g}, {y:g}). "
            "Specify the CRS in its GeoParquet metadata."
        )
    nulls = pa.chunked_array([pa.nulls(len(table))])
    columns = {
        name: _cast_column(table[name] if name in table.column_names else nulls, name, path)
        for name in _ATTRIBUTE_COLUMNS
    }
    return pa.table(columns), Lines.from_lon_lat(lon_lat, offsets, rows)


def _read_geoparquet(path: Path) -> tuple[pa.Table, NDArray[Any]]:
    """Return the attribute columns, and the primary geometries in longitude and latitude."""
    frame = read_geoparquet(path)
    stored_names = _map_column_names(frame.columns, ["edge_id"], path)
    table = pa.table({name: frame[stored_names[name]] for name in _ATTRIBUTE_COLUMNS if name in stored_names})
    geometries = frame.geometry
    if geometries.crs and not geometries.crs.equals("OGC:CRS84", ignore_axis_order=True):
        geometries = geometries.to_crs("OGC:CRS84")
    return table, geometries.to_numpy()


def _read_plain_parquet(path: Path) -> tuple[pa.Table, NDArray[Any]]:
    """Return the attribute columns and the geometries of a file without GeoParquet metadata."""
    with pq.ParquetFile(path) as file:
        stored_names = _map_column_names(file.schema_arrow.names, ["edge_id", "geometry"], path)
        names = [name for name in (*_ATTRIBUTE_COLUMNS, "geometry") if name in stored_names]
        table = file.read([stored_names[name] for name in names])
    table = pa.table({name: table[stored_names[name]] for name in names})
    return table, decode_geometries(pa.table({"geometry": _cast_column(table["geometry"], "geometry", path)}))


def _map_column_names(
    stored_names: Iterable[str], required_names: Collection[str], path: Path
) -> dict[str, str]:
    """Index `stored_names` by their normalised form, and check that `required_names` are present."""
    mapping = {name.strip().lower(): name for name in stored_names}
    for name in required_names:
        if name not in mapping:
            raise GeoannotError(f"The file {path} has no column {name}, so it is not a table of edges.")
    return mapping


def _cast_column(column: pa.ChunkedArray, name: str, path: Path) -> pa.ChunkedArray:
    """Cast `column` to the published type of the column `name`. An integer ``edge_id`` is left unchanged."""
    dtype = COLUMNS[name].dtype
    if name == "edge_id" and pa.types.is_signed_integer(column.type):
        return column
    if pa.types.is_floating(column.type):  # pandas writes missing values as NaN, even in an integer column
        column = pa.chunked_array([pa.array(column.to_numpy(), from_pandas=True)])
    try:
        return column.cast(dtype)
    except pa.ArrowException as error:
        expected_type = "WKB" if name == "geometry" else dtype
        raise GeoannotError(
            f"The column {name} of the file {path} cannot be read as {expected_type}: {error}"
        ) from error
