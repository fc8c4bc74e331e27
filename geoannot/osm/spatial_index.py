"""Build the adjacency lists and the grid index with which the matcher reads only the edges near a ride."""

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import FloatArray, IntArray, compute_offsets, expand_ranges
from geoannot.core.geodesy import compute_cell_keys, wrap_longitude
from geoannot.core.network import ARC_DTYPE, INDEX_CELL_DEGREES, NetworkIndex
from geoannot.osm.access_costs import compute_cost_factors


def build_index(
    ways: pa.Table,
    edge_way: IntArray,
    edge_junctions: IntArray,
    edge_points: IntArray,
    lon: FloatArray,
    lat: FloatArray,
) -> NetworkIndex:
    """Build the index of a network. The parameters are the `Network` fields of the same names."""
    start_junction = edge_junctions.ravel()  # arc 2e starts at the edge's first junction, 2e + 1 at its last
    end_junction = edge_junctions[:, ::-1].ravel()
    outgoing_offsets = compute_offsets(np.bincount(start_junction))
    first_point = np.column_stack([edge_points[:-1], edge_points[1:] - 1]).ravel()
    second_point = first_point + np.tile([1, -1], len(edge_way))
    east = wrap_longitude(lon[second_point] - lon[first_point]) * np.cos(np.radians(lat[first_point]))
    heading = np.arctan2(lat[second_point] - lat[first_point], east)

    arcs = np.empty(len(start_junction), ARC_DTYPE)
    arcs["outgoing_start"] = outgoing_offsets[end_junction]
    arcs["outgoing_end"] = outgoing_offsets[end_junction + 1]
    arcs["first_point"], arcs["last_point"] = first_point, first_point.reshape(-1, 2)[:, ::-1].ravel()
    arcs["way"] = edge_way.repeat(2)
    arcs["east"], arcs["north"] = np.cos(heading), np.sin(heading)
    arcs["cost_factor"] = compute_cost_factors(ways)[:, edge_way].reshape(-1, len(arcs)).T
    outgoing_arcs = np.argsort(start_junction, kind="stable").astype(np.int32)
    return NetworkIndex(arcs, outgoing_arcs, *_rasterize_edges(edge_points, lon, lat))


def _rasterize_edges(edge_points: IntArray, lon: FloatArray, lat: FloatArray) -> tuple[IntArray, IntArray]:
    """Return sorted cell keys, and the index of an edge in each of those cells.

    Edges are sampled at least twice per cell, so every point of an edge is within a quarter of a cell of one
    of its cells.
    """
    lon_step, lat_step = wrap_longitude(np.diff(lon)), np.diff(lat)
    step_degrees = np.maximum(np.abs(lon_step), np.abs(lat_step))
    sample_counts = (step_degrees * (2 / INDEX_CELL_DEGREES)).astype(np.int64) + 1
    sample_counts[edge_points[1:-1] - 1] = 0  # the steps from the end of one edge to the start of the next
    point, sample_index = expand_ranges(np.zeros_like(sample_counts), sample_counts)
    fraction = (sample_index + 0.5) / sample_counts[point]
    cell_keys = compute_cell_keys(
        lon[point] + fraction * lon_step[point], lat[point] + fraction * lat_step[point], INDEX_CELL_DEGREES
    )
    edge = np.arange(len(edge_points) - 1, dtype=np.int32).repeat(np.diff(edge_points))[point]
    run_starts = np.flatnonzero(np.append(True, (np.diff(cell_keys) != 0) | (np.diff(edge) != 0)))
    order = run_starts[np.argsort(cell_keys[run_starts], kind="stable")]
    return cell_keys[order], edge[order]
