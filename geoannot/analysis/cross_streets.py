"""Describe the location of a line by the cross streets at its endpoints."""

from collections.abc import Sequence

import numpy as np
import shapely

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.network import Network

SEARCH_RADIUS_M = 250.0
_CELL_DEGREES = 0.006  # wider than SEARCH_RADIUS_M up to 68 degrees of latitude
_NEIGHBOUR_CELL_OFFSETS = tuple((east << 20) + north for east in (-1, 0, 1) for north in (-1, 0, 1))


def format_locations(
    network: Network, lines: Sequence[shapely.Geometry], names: Sequence[str | None]
) -> list[str]:
    """Return "A to B", "near A" or "" for each of `lines`.

    A and B are the named streets with a junction nearest to the line's endpoints, within `SEARCH_RADIUS_M`.
    The line's own street, given by `names`, is excluded.
    """
    endpoints = np.array([_find_endpoints(shapely.get_coordinates(line)) for line in lines])
    named_edges = np.flatnonzero(np.asarray(network.ways["name"].is_valid())[network.edge_way])
    edges = np.tile(named_edges, 2)
    points = np.concatenate([network.edge_points[named_edges], network.edge_points[named_edges + 1] - 1])
    search_cells = _compute_cell_keys(*endpoints.reshape(-1, 2).T)[:, None] + _NEIGHBOUR_CELL_OFFSETS
    is_candidate = np.isin(_compute_cell_keys(network.lon[points], network.lat[points]), search_cells)
    lon, lat = network.lon[points[is_candidate]], network.lat[points[is_candidate]]
    candidate_names = network.get_way_column("name", edges[is_candidate]).to_numpy(zero_copy_only=False)

    def find_cross_street(endpoint: FloatArray, excluded_name: str | None) -> str | None:
        distance_m = compute_distance_m(lon, lat, *endpoint)
        in_range = np.flatnonzero(distance_m < SEARCH_RADIUS_M)
        nearest_first = candidate_names[in_range[np.argsort(distance_m[in_range], kind="stable")]]
        return next((name for name in nearest_first if name != excluded_name), None)

    descriptions = []
    for line_endpoints, name in zip(endpoints, names, strict=True):
        streets = list(dict.fromkeys(filter(None, (find_cross_street(end, name) for end in line_endpoints))))
        descriptions.append(f"near {streets[0]}" if len(streets) == 1 else " to ".join(streets))
    return descriptions


def _find_endpoints(points: FloatArray) -> FloatArray:
    """Find two distant `points` by a double farthest-point sweep; for an unbranched line, its endpoints."""
    first = points[np.argmax(compute_distance_m(*points.T, *points[0]))]
    return np.array([points[np.argmax(compute_distance_m(*points.T, *first))], first])


def _compute_cell_keys(lon: FloatArray, lat: FloatArray) -> IntArray:
    column, row = (np.floor(degrees / _CELL_DEGREES).astype(np.int64) for degrees in (lon, lat))
    return (column << 20) + row
