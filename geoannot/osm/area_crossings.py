"""Generate straight edges across areas, such as squares, that OSM maps only by their boundary.

The crossings are a pruned visibility graph of the area's entrances, which are the nodes that it shares with
other ways. They depend only on the area and those ways, so clipping an extract does not change them.
"""

import numpy as np
lazy import shapely

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, expand_ranges
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_metres_per_degree_lon, wrap_longitude

_MIN_SEPARATION_M = 10.0  # the matcher cannot distinguish lines that are closer than this throughout
_BOUNDARY_TOLERANCE_M = 3.0  # the distance by which a crossing may leave the area
_MAX_ENTRANCE_COUNT = 24


def find_crossings(
    is_area: BoolArray, way: IntArray, node_id: IntArray, lon: FloatArray, lat: FloatArray, step: IntArray
) -> IntArray:
    """Return the two ends of each crossing as indices into the node arrays, with shape (crossings, 2).

    `is_area` has one element for each way. The node arrays `way`, `node_id`, `lon` and `lat` have one for
    each node of each way. `step` holds the indices of the nodes that are connected to the next node.
    """
    way_offsets = np.searchsorted(way, np.arange(len(is_area) + 1))
    boundary = np.flatnonzero(is_area[way])
    is_connected = np.bincount(np.append(step, step + 1), minlength=len(way)) > 0
    # Join the boundary nodes with all references to the same node id, by any way.
    references = np.flatnonzero(is_connected & np.isin(node_id, node_id[boundary]))
    references = references[np.argsort(node_id[references], kind="stable")]
    starts, ends = (np.searchsorted(node_id[references], node_id[boundary] + offset) for offset in (0, 1))
    boundary_index, reference_index = expand_ranges(starts, ends - starts)
    entrance, adjacent_way = boundary[boundary_index], way[references[reference_index]]
    entrance, adjacent_way = np.array([entrance, adjacent_way])[:, adjacent_way != way[entrance]]

    crossings = [np.empty((0, 2), np.int64)]
    for area in np.unique(way[entrance]):
        start, end = way_offsets[area : area + 2]
        area_rows = slice(*np.searchsorted(entrance, [start, end - 1]))
        if end - start < 4 or node_id[start] != node_id[end - 1] or area_rows.stop - area_rows.start < 2:
            continue
        m_per_lon = compute_metres_per_degree_lon(lat[start])
        lines_m = []
        for way_index in (area, *set(adjacent_way[area_rows].tolist())):
            nodes = slice(way_offsets[way_index], way_offsets[way_index + 1])
            east_m = wrap_longitude(lon[nodes] - lon[start]) * m_per_lon
            lines_m.append(np.column_stack([east_m, (lat[nodes] - lat[start]) * METRES_PER_DEGREE]))
        crossings.append(start + _connect_entrances(lines_m, np.unique(entrance[area_rows]) - start))
    return np.concatenate(crossings)


def _connect_entrances(lines_m: list[FloatArray], entrances: IntArray) -> IntArray:
    """Return the pairs of `entrances` that get a crossing.

    ``lines_m[0]`` is the boundary, which `entrances` index. The other `lines_m` are the adjacent ways.
    """
    boundary_m = lines_m[0]
    representatives: list[int] = []  # one for each cluster of entrances
    for entrance in entrances:
        if (np.hypot(*(boundary_m[representatives] - boundary_m[entrance]).T) > _MIN_SEPARATION_M / 2).all():
            representatives.append(entrance)
    entrances = np.array(representatives[:: -(-len(representatives) // _MAX_ENTRANCE_COUNT)])
    pairs = entrances[np.column_stack(np.triu_indices(len(entrances), 1))]

    # A crossing is redundant if it stays close to the boundary or to the ways mapped across the area.
    steps_m = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in lines_m])
    mapped_lines = shapely.multilinestrings(steps_m[np.isfinite(steps_m).all(axis=(1, 2))])
    shapely.prepare(mapped_lines)
    fraction = np.linspace(0.1, 0.9, 9)[:, None]
    points_m = (1 - fraction) * boundary_m[pairs[:, :1]] + fraction * boundary_m[pairs[:, 1:]]
    pairs = pairs[~shapely.dwithin(mapped_lines, shapely.points(points_m), _MIN_SEPARATION_M).all(axis=1)]
    if not len(pairs):
        return pairs
    polygon = shapely.buffer(shapely.polygons(boundary_m), _BOUNDARY_TOLERANCE_M)
    return pairs[shapely.covers(polygon, shapely.linestrings(boundary_m[pairs]))]
