"""Read surveyed IRI onto a network: lines in any GIS format and CRS, or a table of ids or end points."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
lazy import pyproj
lazy import shapely

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.errors import GeoannotError, UsageError
from geoannot.reference.linear_referencing import (
    SectionOverlaps,
    locate_edge_intervals,
    locate_lines,
    locate_points,
    locate_ways,
)
from geoannot.reference.survey_files import (
    SurveyTable,
    find_column,
    match_iri_name,
    parse_numeric_column,
    read_survey,
)

_WAY_ID_NAMES = ("osmwayid", "wayid", "osmid", "osmway", "way")
_WAY_ID_PATTERN = re.compile(r"(?:(?:.*/)?way[/ ]?|w)?(\d{1,15})(?:\.0*)?")

_IN_PER_MI_PER_M_PER_KM = 63.36
_MAX_IRI_M_PER_KM = 50.0
"""Larger values, like 0 and negative ones, are sentinels for "not measured"."""
_MAX_MEDIAN_IRI_M_PER_KM = 25.0
"""If most values are larger, the survey is in another unit."""
_MIN_COVERED_FRACTION = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """Surveyed IRI, with a row for each surveyed section.

    Attributes
    ----------
    section
        Section indices, in increasing order.
    iri_m_per_km
        The mean of the records that overlap the section, weighted by the length of the overlap.
    record
        The record with the longest overlap, as an index among the file's rows with an IRI. One record can
        cover a complete street, so it is compared with the mean over its sections, not with each section.
    record_count
        The number of rows with an IRI in the file, including those outside the network.
    """

    section: IntArray
    iri_m_per_km: FloatArray
    record: IntArray
    record_count: int = 0

    def __len__(self) -> int:
        return len(self.section)

    @classmethod
    def from_overlaps(cls, overlaps: SectionOverlaps, iri_m_per_km: FloatArray, network: Network) -> Self:
        """Average `iri_m_per_km`, by record, over each section of which `overlaps` cover at least half."""
        stride = max(len(iri_m_per_km), 1)
        keys = overlaps.section.astype(np.int64) * stride + overlaps.record
        pair_keys, pair = np.unique(keys, return_inverse=True)
        record, length_m = pair_keys % stride, sum_by_group(pair, overlaps.length_m)
        section, first_pair, row = np.unique(pair_keys // stride, return_index=True, return_inverse=True)
        _, from_m, to_m = network.get_section_spans(section)
        covered_m = sum_by_group(row, length_m)
        is_covered = (covered_m >= _MIN_COVERED_FRACTION * (to_m - from_m)) & (covered_m > 0)
        return cls(
            section=section[is_covered],
            iri_m_per_km=average_by_group(row, iri_m_per_km[record], length_m)[is_covered],
            record=record[np.lexsort((-length_m, row))[first_pair]][is_covered],
            record_count=len(iri_m_per_km),
        )


def read_reference(path: Path, network: Network) -> Reference:
    """Read surveyed IRI, and locate it on the sections of a network.

    Parameters
    ----------
    path
        A GIS file, a Parquet file or delimited text. The IRI is in a column named ``iri``, ``iri_m_per_km``
        or ``iri_in_per_mi``, or in one column for each wheel path. Rows are located by the first of these
        that applies:

        1. ``edge_id``, with optional ``from_m`` and ``to_m``, if `network` has all of those edges;
        2. their lines, or their end points in ``start_lat``, ``start_lon``, ``end_lat`` and ``end_lon``;
        3. ``osm_way_id``;
        4. their points, or ``lat`` and ``lon``.
    network
        The network to locate the rows on.

    Returns
    -------
    Reference
        The IRI of each section of which the survey covers at least half.

    Raises
    ------
    UsageError
        If the file cannot be read, or none of its rows is on the network.
    """
    if not path.is_file():
        raise UsageError(f"The reference {path} does not exist.")
    try:
        survey = read_survey(path)
        iri_m_per_km = _parse_iri_m_per_km(survey.table)
        rows = np.flatnonzero(_is_measured(iri_m_per_km))
        if not len(rows):
            raise UsageError(f"The file has no IRI value between 0 and {_MAX_IRI_M_PER_KM:.0f} m/km.")
        lines = None if survey.lines is None else survey.lines[rows]
        overlaps = _locate_rows(SurveyTable(survey.table.take(rows), lines, survey.crs), network)
    except GeoannotError as error:  # includes the RideError of the table parser, which rides share
        raise UsageError(f"The reference {path} cannot be used. {error}") from error
    reference = Reference.from_overlaps(overlaps, iri_m_per_km[rows], network)
    if not len(reference):
        raise UsageError(
            f"None of the {len(rows):,} values in the reference {path} is on the map's streets. Check that "
            "it is of the same area, and that its way ids or its coordinate system are correct."
        )
    return reference


def _is_measured(iri_m_per_km: FloatArray) -> BoolArray:
    return (iri_m_per_km > 0) & (iri_m_per_km < _MAX_IRI_M_PER_KM)


def _parse_iri_m_per_km(table: pa.Table) -> FloatArray:
    """Return the overall IRI column of `table`, or else the mean of its wheel paths; 0 if unmeasured."""
    names = table.column_names
    matches = {column: match for column, name in enumerate(names) if (match := match_iri_name(name))}
    if not matches:
        raise UsageError(
            f"Name the IRI column iri_m_per_km. The file's columns are: {', '.join(names[:20])}."
        )
    overall = {column: match for column, match in matches.items() if not match["side"] and not match["track"]}
    if len(overall) > 1:
        listing = ", ".join(names[column] for column in overall)
        raise UsageError(f"Several columns contain an IRI: {listing}. Keep one.")
    iri_m_per_km = np.array(
        [
            parse_numeric_column(table, column) / (_IN_PER_MI_PER_M_PER_KM if match["inches"] else 1)
            for column, match in (overall or matches).items()
        ]
    )
    large_count, positive_count = (iri_m_per_km > _MAX_MEDIAN_IRI_M_PER_KM).sum(), (iri_m_per_km > 0).sum()
    if 2 * large_count > positive_count:
        raise UsageError(
            f"{large_count:,} of the file's {positive_count:,} IRI values exceed "
            f"{_MAX_MEDIAN_IRI_M_PER_KM:.0f}, which is too large for m/km. If they are in inches per mile, "
            "name the column iri_in_per_mi."
        )
    is_measured = _is_measured(iri_m_per_km)
    return np.where(is_measured, iri_m_per_km, 0).sum(axis=0) / np.maximum(is_measured.sum(axis=0), 1)


def _locate_rows(survey: SurveyTable, network: Network) -> SectionOverlaps:
    """Locate the rows of `survey` by edge id, else by geometry, else by way id."""
    table, way_column = survey.table, find_column(survey.table, _WAY_ID_NAMES)
    is_line = shapely.get_dimensions(survey.lines) == 1  # also False without geometry
    if (edge_column := find_column(table, ["edgeid"])) is not None:
        edge_ids = pc.utf8_lower(table.column(edge_column).cast(pa.string()))
        edge = pc.index_in(edge_ids, network.get_edge_ids(np.arange(len(network)))).fill_null(-1).to_numpy()
        if (edge >= 0).all() or (not is_line.any() and way_column is None):
            return _locate_edge_rows(table, edge, network)
    way_id = np.full(len(table), -1) if way_column is None else _parse_way_ids(table, way_column)
    if survey.lines is not None and is_line.any():
        lines = np.where(is_line, survey.lines, shapely.LineString())
        return locate_lines(network, _transform_to_lon_lat(lines, survey.crs), way_id)
    is_point = shapely.get_type_id(survey.lines) == shapely.GeometryType.POINT
    if way_column is None and survey.lines is not None and is_point.any():
        points = np.where(is_point, survey.lines, shapely.Point())
        return locate_points(network, _transform_to_lon_lat(points, survey.crs))
    if way_column is None:
        raise UsageError(
            "To locate each value, the file needs lines, points, a column osm_way_id, or the columns "
            "start_lat, start_lon, end_lat and end_lon."
        )
    return locate_ways(network, way_id)


def _locate_edge_rows(table: pa.Table, edge: IntArray, network: Network) -> SectionOverlaps:
    """Locate the rows whose `edge` is not -1. A missing ``from_m`` or ``to_m`` is that end of the edge."""
    rows = np.flatnonzero(edge >= 0)
    bounds_m = np.array([np.zeros(len(edge)), network.length_m[edge]])
    for bound_m, name in zip(bounds_m, ("fromm", "tom"), strict=True):
        if (column := find_column(table, [name])) is not None:
            provided_m = parse_numeric_column(table, column)
            bound_m[:] = np.where(np.isnan(provided_m), bound_m, provided_m)
    return locate_edge_intervals(network, rows, edge[rows], *np.sort(bounds_m[:, rows], axis=0))


def _parse_way_ids(table: pa.Table, column: int) -> IntArray:
    """Parse ids written as 123, w123, way/123 or the URL of a way. An empty cell gives -1."""
    way_ids = np.full(len(table), -1, np.int64)
    for row, cell in enumerate(table.column(column).to_pylist()):
        if cell is not None and (text := str(cell).strip().lower()):
            match = _WAY_ID_PATTERN.fullmatch(text)
            if not match:
                raise UsageError(
                    f"The value {text[:40]!r} in the column {table.field(column).name!r} is not the id of "
                    "an OSM way, such as 4045243."
                )
            way_ids[row] = int(match[1])
    return way_ids


def _transform_to_lon_lat(lines: NDArray[Any], crs: Any) -> NDArray[Any]:
    """Transform `lines` from `crs` to WGS 84. If `crs` is None, they must be in degrees already."""
    if crs is not None:
        try:
            transformer = pyproj.Transformer.from_crs(pyproj.CRS.from_user_input(crs), 4326, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise UsageError(
                f"The file's coordinate system cannot be transformed to WGS 84: {error}"
            ) from error
        lines = shapely.transform(lines, transformer.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(lines)) <= [180, 90]).all():
        raise UsageError(
            "The file's coordinates are not degrees, and it declares no coordinate system that matches them. "
            "Save it as a GeoPackage with its coordinate system set."
        )
    return lines
