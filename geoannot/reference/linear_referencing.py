"""Linear referencing: locate edge intervals, OSM ways, lines or points on the sections of a network."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import shapely

from geoannot.core.arrays import FloatArray, IntArray, expand_ranges
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.network import Network
from geoannot.errors import UsageError

MAX_OFFSET_M = 12.0
"""Maximum distance from a line to its street: an outer lane, plus the error of both geometries."""
MAX_TOTAL_LENGTH_KM = 25_000
"""Maximum total length of the lines inside a network's bounds."""

_MAX_ANGLE_DEGREES = 30
_MAX_STEP_M = 5.0


class SectionOverlaps(NamedTuple):
    """The length over which each record overlaps each section. A pair can occur in several rows."""

    record: IntArray
    section: IntArray
    length_m: FloatArray


def locate_edge_intervals(
    network: Network, record: IntArray, edge: IntArray, from_m: FloatArray, to_m: FloatArray
) -> SectionOverlaps:
    """Return the section overlaps of each `record`, which extends from `from_m` to `to_m` on `edge`."""
    interval, section = expand_ranges(network.edge_sections[edge], np.diff(network.edge_sections)[edge])
    _, start_m, end_m = network.get_section_spans(section)
    length_m = np.minimum(end_m, to_m[interval]) - np.maximum(start_m, from_m[interval])
    has_overlap = length_m > 0
    return SectionOverlaps(record[interval][has_overlap], section[has_overlap], length_m[has_overlap])


def locate_ways(network: Network, way_id: IntArray) -> SectionOverlaps:
    """Return the sections of complete OSM ways. A record is an index into `way_id`."""
    edge_way_id = network.ways["osm_way_id"].to_numpy()[network.edge_way]
    start, stop = (np.searchsorted(edge_way_id, way_id, side) for side in ("left", "right"))
    record, edge = expand_ranges(start, stop - start)
    return locate_edge_intervals(network, record, edge, np.zeros(len(edge)), network.length_m[edge])


def locate_lines(network: Network, lines: NDArray[Any], way_id: IntArray) -> SectionOverlaps:
    """Snap lines to the sections of a network.

    Each line is divided into steps of at most 5 m. A step is assigned to the nearest street within
    `MAX_OFFSET_M` that is parallel to it within 30 degrees, so a crossing street gets no overlap.

    Parameters
    ----------
    network
        The network to snap to.
    lines
        Shapely lines in longitude and latitude.
    way_id
        For each line, the id of an OSM way that takes precedence over nearer streets, or -1.

    Returns
    -------
    SectionOverlaps
        A row for each assigned step. A record is an index into `lines`.

    Raises
    ------
    UsageError
        If the lines inside the network's bounds are longer than `MAX_TOTAL_LENGTH_KM` in total.
    """
    lines_m, vertices_m = _project_to_metres(lines, network)
    bounds_m = (*(vertices_m.min(axis=0) - MAX_OFFSET_M), *(vertices_m.max(axis=0) + MAX_OFFSET_M))
    record, midpoint_m, step_vector_m = _split_into_steps(shapely.clip_by_rect(lines_m, *bounds_m))
    step_length_m = np.hypot(*step_vector_m.T)

    # A candidate is a pair of a step and a nearby segment of an edge, from `vertex` to the next vertex.
    edge, vertex, segments = _build_segments(network, vertices_m)
    step, segment = shapely.STRtree(segments).query(shapely.points(midpoint_m), "dwithin", MAX_OFFSET_M)
    edge, vertex = edge[segment], vertex[segment]
    segment_vector_m = vertices_m[vertex + 1] - vertices_m[vertex]
    segment_length_m = np.maximum(np.hypot(*segment_vector_m.T), 1e-9)
    offset_m = midpoint_m[step] - vertices_m[vertex]
    fraction = ((offset_m * segment_vector_m).sum(axis=1) / segment_length_m**2).clip(0, 1)
    distance_m = np.hypot(*(offset_m - fraction[:, None] * segment_vector_m).T)
    is_preferred = network.ways["osm_way_id"].to_numpy()[network.edge_way[edge]] == way_id[record[step]]
    dot_product = (step_vector_m[step] * segment_vector_m).sum(axis=1)
    cosine = np.abs(dot_product) / (segment_length_m * step_length_m[step])
    order = np.lexsort((distance_m - MAX_OFFSET_M * is_preferred, step))
    order = order[cosine[order] >= np.cos(np.radians(_MAX_ANGLE_DEGREES))]
    best = order[np.unique(step[order], return_index=True)[1]]

    section = _find_sections(network, edge[best], vertex[best], fraction[best])
    return SectionOverlaps(record[step[best]], section, step_length_m[step[best]])


def locate_points(network: Network, points: NDArray[Any]) -> SectionOverlaps:
    """Assign each of the shapely `points` to the complete nearest section within `MAX_OFFSET_M`."""
    points_m, vertices_m = _project_to_metres(points, network)
    edge, vertex, segments = _build_segments(network, vertices_m)
    record, segment = shapely.STRtree(segments).query_nearest(points_m, MAX_OFFSET_M, all_matches=False)
    fraction = np.nan_to_num(shapely.line_locate_point(segments[segment], points_m[record], normalized=True))
    section = _find_sections(network, edge[segment], vertex[segment], fraction)
    _, from_m, to_m = network.get_section_spans(section)
    return SectionOverlaps(record, section, to_m - from_m)


def _project_to_metres(geometries: NDArray[Any], network: Network) -> tuple[NDArray[Any], FloatArray]:
    """Return the shapely `geometries` and the vertices of `network` in one planar projection."""
    # The projection must not depend on the network: one clipped to the rides would reveal hidden rides.
    lat = shapely.get_coordinates(geometries)[:, 1]
    lat = lat[np.abs(lat) < 90]
    metres_per_degree = METRES_PER_DEGREE * np.array(
        [np.cos(np.radians(np.median(lat) if len(lat) else 0)), 1]
    )
    vertices_m = np.column_stack([network.lon, network.lat]) * metres_per_degree
    return shapely.transform(geometries, lambda lon_lat: lon_lat * metres_per_degree), vertices_m


def _build_segments(network: Network, vertices_m: FloatArray) -> tuple[IntArray, IntArray, NDArray[Any]]:
    """Return the edge, the first vertex and the shapely line of each straight segment of `network`."""
    edge, vertex = expand_ranges(network.edge_points[:-1], np.diff(network.edge_points) - 1)
    return edge, vertex, shapely.linestrings(np.stack([vertices_m[vertex], vertices_m[vertex + 1]], axis=1))


def _find_sections(network: Network, edge: IntArray, vertex: IntArray, fraction: FloatArray) -> IntArray:
    """Return the section of `edge` that lies at `fraction` of the way from `vertex` to the next vertex."""
    along_m = (1 - fraction) * network.along_m[vertex] + fraction * network.along_m[vertex + 1]
    section_count = np.diff(network.edge_sections)[edge]
    position = along_m / np.maximum(network.length_m[edge], 1e-9) * section_count
    section: IntArray = network.edge_sections[edge] + np.minimum(position, section_count - 1).astype(np.int64)
    return section


def _split_into_steps(lines_m: NDArray[Any]) -> tuple[IntArray, FloatArray, FloatArray]:
    """Split `lines_m` into steps of up to `_MAX_STEP_M`; return each step's line, midpoint and vector."""
    total_length_km = shapely.length(lines_m).sum() / 1000
    if total_length_km > MAX_TOTAL_LENGTH_KM:
        raise UsageError(
            f"The lines inside the map's bounds have a total length of {total_length_km:,.0f} km; "
            f"the limit is {MAX_TOTAL_LENGTH_KM:,} km."
        )
    parts, part_line = shapely.get_parts(shapely.segmentize(lines_m, _MAX_STEP_M), return_index=True)
    points_m, point_part = shapely.get_coordinates(parts, return_index=True)
    start = np.flatnonzero((np.diff(point_part) == 0) & np.diff(points_m, axis=0).any(axis=1))
    vector_m = points_m[start + 1] - points_m[start]
    return part_line[point_part[start]], points_m[start] + vector_m / 2, vector_m
