"""Read a survey file as a table with optional geometry, and find its columns by name."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.parquet as pq
lazy import pyogrio
lazy import pyproj
lazy import shapely

from geoannot.core.arrays import FloatArray
from geoannot.errors import UsageError
from geoannot.readers.archives import is_hidden
from geoannot.readers.tabular.parser import get_numeric_column, parse_numbers, read_delimited
lazy from geoannot.storage.geoparquet import is_geoparquet, read_geoparquet

_GIS_SUFFIXES = (".geojson", ".geojsonl", ".json", ".gpkg", ".shp", ".zip", ".fgb", ".gml", ".kml")
_PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq")

# Column names, after `_normalize_name`.
_WKT_NAMES = ("wkt", "geometry", "geom")
_END_POINT_NAMES = (("start", "begin", "from", "stafrom"), ("end", "to", "stato"))
_AXIS_NAMES = (("lon", "lng", "long", "longitude"), ("lat", "latitude"))
# A Shapefile truncates names to ten characters, as in iri_m_per_.
_IRI_NAME_PATTERN = re.compile(
    r"(?P<side>left|right|lwp|rwp|l|r)?(?:wheelpath)?(?:surveyed|reference|mean|avg|average)?[me]?iri(?:mean|avg|average)?"
    r"(?P<track>left|right|lwp|rwp|l|r)?"
    r"(?:mkm|mmm|mper|mperk|mperkm|(?P<inches>in(?:ches)?(?:per)?(?:mi|mile)?)){0,2}"
)
_BRACKETED_UNIT = re.compile(r"[(\[](deg|°|dd|wgs).*", re.IGNORECASE)


class SurveyTable(NamedTuple):
    """The rows of a survey file and, if it has geometry, a shapely geometry for each in `crs`."""

    table: pa.Table
    lines: NDArray[Any] | None = None
    crs: Any = None


def read_survey(path: Path) -> SurveyTable:
    """Read `path` in the format that its suffix indicates, or raise `UsageError`."""
    suffix = path.suffix.lower()
    try:
        if suffix in _GIS_SUFFIXES:
            return _read_gis_file(path)
        if suffix in _PARQUET_SUFFIXES:
            return _read_parquet_file(path)
        table = read_delimited(path, is_known_header=match_iri_name)
        if (wkt_column := find_column(table, _WKT_NAMES)) is not None:
            return SurveyTable(table, shapely.from_wkt(table[wkt_column].to_pylist()))
        lines = _build_lines_from_end_points(table)
        return SurveyTable(table, _build_points(table) if lines is None else lines)
    except (
        pa.ArrowException,
        shapely.errors.ShapelyError,
        pyproj.exceptions.CRSError,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        zipfile.BadZipFile,
    ) as error:
        raise UsageError(f"The file is damaged or of another format: {error}") from error


def _build_lines_from_end_points(table: pa.Table) -> NDArray[Any] | None:
    """Return a straight line for each row if `table` has end point columns, as profiler reports do."""
    coordinates = []
    for end_names, axis_names in product(_END_POINT_NAMES, _AXIS_NAMES):
        names = [*(end + axis, axis + end) for end, axis in product(end_names, axis_names)]
        if (column := find_column(table, names)) is None:
            return None
        coordinates.append(parse_numeric_column(table, column))
    points = np.column_stack(coordinates).reshape(-1, 2, 2)
    # Without a fix, a profiler writes an empty cell or 0.
    has_position = (np.abs(points).max(axis=2).min(axis=1) > 0) & np.isfinite(points).all(axis=(1, 2))
    lines = np.full(len(points), None)
    lines[has_position] = shapely.linestrings(points[has_position])
    return lines


def _build_points(table: pa.Table) -> NDArray[Any] | None:
    """Return a point for each row if `table` has a longitude and a latitude column."""
    lon, lat = (find_column(table, names) for names in _AXIS_NAMES)
    if lon is None or lat is None:
        return None
    lon_lat = np.column_stack([parse_numeric_column(table, lon), parse_numeric_column(table, lat)])
    points: NDArray[Any] = shapely.points(lon_lat)
    points[~(np.abs(lon_lat).max(axis=1) > 0)] = None
    return points


def _read_parquet_file(path: Path) -> SurveyTable:
    if not is_geoparquet(path):
        return SurveyTable(pq.read_table(path))
    frame = read_geoparquet(path)
    table = pa.Table.from_pandas(frame.select_dtypes(exclude="geometry"), preserve_index=False)
    return SurveyTable(table, frame.geometry.to_numpy(), frame.crs)


def _read_gis_file(path: Path) -> SurveyTable:
    """Read the layer of `path` that has an IRI column, or else its first layer."""
    source = _get_gdal_path(path)
    try:
        # GDAL warns about details that are irrelevant here, such as Z and M coordinates.
        with warnings.catch_warnings(action="ignore"):
            iri_layers = [
                layer
                for layer in pyogrio.list_layers(source)[:, 0]
                if any(map(match_iri_name, pyogrio.read_info(source, layer=layer)["fields"]))
            ]
            if len(iri_layers) > 1:
                raise UsageError(f"Several layers have an IRI column: {', '.join(iri_layers)}. Keep one.")
            metadata, table = pyogrio.read_arrow(source, layer=iri_layers[0] if iri_layers else 0)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(error) from error
    if metadata["geometry_type"] is None:
        return SurveyTable(table)
    wkb = table[metadata["geometry_name"] or "wkb_geometry"].to_pylist()
    return SurveyTable(table, shapely.from_wkb(wkb, on_invalid="ignore"), metadata["crs"])


def _get_gdal_path(path: Path) -> str:
    """Return `path` for GDAL, which searches only the root of a zip, whereas users often zip a directory."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not any(map(is_hidden, name.split("/")))]
        directories = {name.rpartition("/")[0] for name in names if name.lower().endswith(".shp")}
        if len(directories) == 1:
            return f"/vsizip/{{{path}}}/{directories.pop()}"
    return str(path)


def _normalize_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.casefold())


def match_iri_name(name: str) -> re.Match[str] | None:
    """Match the name of an IRI column. The groups "side", "track" and "inches" qualify it."""
    return _IRI_NAME_PATTERN.fullmatch(_normalize_name(name))


def find_column(table: pa.Table, candidates: Sequence[str]) -> int | None:
    """Return the index of the first of the normalised names `candidates` that is a column of `table`."""
    names = [_normalize_name(_BRACKETED_UNIT.sub("", name)) for name in table.column_names]
    return next((names.index(name) for name in candidates if name in names), None)


def parse_numeric_column(table: pa.Table, column: int) -> FloatArray:
    """Return `column` of `table` as floats with NaN for null, even if a GIS stores it as text."""
    values = table.column(column).combine_chunks()
    if not pa.types.is_string(values.type) and not pa.types.is_large_string(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    numbers, invalid_cells = parse_numbers([(cell or "").strip() for cell in values.to_pylist()], ".")
    if invalid_cells:  # raise the table parser's error, which names the cell
        return get_numeric_column(pa.table({table.field(column).name: values.cast(pa.string())}), 0)
    return numbers
