"""Convert an osmnx graph to a `Network`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
lazy from pyproj import Transformer

from geoannot.core.network import Network
from geoannot.errors import UsageError
from geoannot.osm.topology import RAW_WAYS_SCHEMA, build_network

_NON_TAG_ATTRIBUTES = ("osmid", "reversed", "length", "geometry", "from", "to")

type _Position = tuple[float, float]


def convert_osmnx_graph(graph: Any) -> Network:
    """Build the network of `graph`, which may be projected.

    A graph has neither versions nor complete ways, so no way is flagged as complete. An edge into which osmnx
    merged several ways is assigned to the lowest way id, because their extents are lost. The interior points
    of a simplified edge get negative node ids.
    """
    if not hasattr(graph, "graph") or "crs" not in graph.graph:
        raise UsageError(
            f"source must be the path of an OSM extract or an osmnx graph, got {type(graph).__name__}."
        )
    positions = {node: (attributes["x"], attributes["y"]) for node, attributes in graph.nodes(data=True)}
    generated_ids = count(-1, -1)
    edges_by_way: dict[int, list[list[int]]] = defaultdict(list)
    tags_by_way: dict[int, dict[str, str]] = {}
    for way_id, start, end, interior_points, attributes in _iterate_undirected_edges(graph, positions):
        interior_ids = [next(generated_ids) for _ in interior_points]
        positions.update(zip(interior_ids, interior_points, strict=True))
        edges_by_way[way_id].append([start, *interior_ids, end])
        if way_id not in tags_by_way or not isinstance(attributes["osmid"], list):
            tags_by_way[way_id] = _extract_tags(attributes)

    transformer = Transformer.from_crs(graph.graph["crs"], "EPSG:4326", always_xy=True)
    rows = []
    for way_id, edges in edges_by_way.items():
        node_ids = _concatenate_edges(edges)
        x, y = np.transpose([positions.get(node, (np.nan, np.nan)) for node in node_ids])
        lon, lat = transformer.transform(x, y)
        nodes = {"node_ids": [node or 0 for node in node_ids], "lon": lon, "lat": lat}
        rows.append({"osm_way_id": way_id, "tags": tags_by_way[way_id], **nodes})
    return build_network(pa.Table.from_pylist(rows, RAW_WAYS_SCHEMA), source="The graph")


def _iterate_undirected_edges(
    graph: Any, positions: dict[Any, _Position]
) -> Iterator[tuple[int, int, int, tuple[_Position, ...], Any]]:
    """Yield each edge once, in its way's direction: way id, start, end, interior points and attributes."""
    visited = set()
    for start, end, attributes in sorted(graph.edges(data=True), key=lambda edge: edge[:2]):
        # An undirected graph stores the original direction in these attributes.
        start, end = attributes.get("from", start), attributes.get("to", end)
        geometry = attributes.get("geometry")
        line = (positions[start], positions[end]) if geometry is None else tuple(geometry.coords)
        if line[0] != positions[start] and line[-1] == positions[start]:
            line = line[::-1]
        if attributes.get("reversed") is True:
            start, end, line = end, start, line[::-1]
        way_id = int(np.min(attributes["osmid"]))
        if (key := (way_id, min(line, line[::-1]))) not in visited:
            visited.add(key)
            yield way_id, start, end, line[1:-1], attributes


def _extract_tags(attributes: dict[str, Any]) -> dict[str, str]:
    """Return the OSM tags in the `attributes` of an edge, except those that differ among its merged ways."""
    tags = {
        key: value
        for key, value in attributes.items()
        if isinstance(value, str) and key not in _NON_TAG_ATTRIBUTES
    }
    if attributes.get("oneway") is True:
        tags["oneway"] = "yes"
    return {"highway": "road", **tags}


def _concatenate_edges(edges: list[list[int]]) -> list[int | None]:
    """Concatenate the node ids of the `edges` of one way, with None after each connected run."""
    edges_by_start = defaultdict(list)
    for edge in edges:
        edges_by_start[edge[0]].append(edge)
    end_nodes = {edge[-1] for edge in edges}
    node_ids: list[int | None] = []
    for start in sorted(edges_by_start, key=lambda node: (node in end_nodes, node)):
        while edges_by_start[start]:
            node_ids.append(node := start)
            while edges_by_start.get(node):
                edge = edges_by_start[node].pop()
                node_ids += edge[1:]
                node = edge[-1]
            node_ids.append(None)
    return node_ids
