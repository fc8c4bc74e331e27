"""Select the OSM ways that are streets, and split them into edges at their junctions."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geoannot.core.arrays import BoolArray, compute_offsets
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.network import WAYS_SCHEMA, Network
from geoannot.errors import GeoannotError
from geoannot.osm.area_crossings import find_crossings
from geoannot.osm.spatial_index import build_index

RAW_WAYS_SCHEMA = pa.schema(
    [
        *(WAYS_SCHEMA.field(name) for name in ("osm_way_id", "version", "tags", "node_ids")),
        ("lon", pa.list_(pa.float64())),  # NaN if the extract lacks the node
        ("lat", pa.list_(pa.float64())),
    ]
)

_EXCLUDED_HIGHWAYS = (
    # Nonexistent. "construction" is included, at a high cost, because it can open after the extract's date.
    *("proposed", "planned", "abandoned", "disused", "razed", "demolished", "dismantled", "removed", "no"),
    # Indoors, or not for travel on the ground.
    *("corridor", "elevator", "via_ferrata", "ladder"),
    # Features beside a street, to which the street's rides would be matched by mistake.
    *("platform", "bus_stop", "rest_area", "services", "emergency_bay", "traffic_island", "street_lamp"),
)
_INDOOR_VALUES = ("yes", "corridor", "room", "area")


def create_no_streets_error(source: str) -> GeoannotError:
    """Create the error for OSM data without streets. `source` is its subject, such as ``"The graph"``."""
    return GeoannotError(
        f"{source} has no streets: no way with a highway tag is present together with its nodes. "
        "Extracts with streets are available at https://download.geofabrik.de."
    )


def build_network(ways: pa.Table, extract_date: str | None = None, *, source: str | None = None) -> Network:
    """Build the network of `ways`, which are in `RAW_WAYS_SCHEMA` and in any order.

    If there is no street, raise a `GeoannotError` that names `source`. Without `source`, as for a clipped
    extract, return an empty network instead.
    """
    ways = _select_streets(ways)
    way = pc.list_parent_indices(ways["node_ids"]).to_numpy()
    node_id, lon, lat = (pc.list_flatten(ways[name]).to_numpy() for name in ("node_ids", "lon", "lat"))
    has_position = np.isfinite(lon + lat)
    is_complete = np.bincount(way[~has_position], minlength=len(ways)) == 0

    # A step connects two consecutive nodes of a way, and is the index of the first. A missing node splits it.
    step = np.flatnonzero(
        (np.diff(way) == 0) & (np.diff(node_id) != 0) & has_position[:-1] & has_position[1:]
    )
    if not len(step):
        if source:
            raise create_no_streets_error(source)
        return replace(Network.empty(), extract_date=extract_date)

    # The crossings of an area are additional steps of its way, after those of its boundary.
    is_area = pc.is_in(_get_tag(ways, "area"), pa.array(["yes"])).to_numpy() & is_complete
    crossing_ends = find_crossings(is_area, way, node_id, lon, lat, step).ravel()
    mapped_node_count = len(way)
    step = np.append(step, mapped_node_count + np.arange(0, len(crossing_ends), 2))
    way, node_id, lon, lat = (np.append(values, values[crossing_ends]) for values in (way, node_id, lon, lat))
    step = step[np.argsort(way[step], kind="stable")]

    # An edge starts at a step that does not continue the previous one, or at a node of degree above 2.
    is_continuation = np.append(
        False, (np.diff(way[step]) == 0) & (node_id[step[1:]] == node_id[step[:-1] + 1])
    )
    _, node, node_degree = np.unique(node_id[[step, step + 1]], return_inverse=True, return_counts=True)
    starts_edge = ~is_continuation | (node_degree[node[0]] > 2)
    edge_end_nodes = np.append(node[0, starts_edge], node[1, np.roll(starts_edge, -1)])
    is_junction = np.bincount(edge_end_nodes, minlength=node.max() + 1) > 0
    first_step = np.flatnonzero(starts_edge)
    last_step = np.append(first_step[1:], len(step)) - 1
    junctions = (np.cumsum(is_junction) - 1)[np.column_stack([node[0, first_step], node[1, last_step]])]

    # The points of an edge are the start of its first step and the end of every step.
    point = np.insert(step + 1, first_step, step[first_step])
    edge_points = compute_offsets(last_step - first_step + 2)
    lon, lat = lon[point], lat[point]
    # Integer millimetres sum exactly, so the length of an edge is independent of the other edges.
    step_mm = np.rint(1000 * compute_distance_m(lon[:-1], lat[:-1], lon[1:], lat[1:])).astype(np.int64)
    along_mm = compute_offsets(step_mm)
    along_mm -= np.repeat(along_mm[edge_points[:-1]], np.diff(edge_points))

    used_ways, edge_way = np.unique(way[step[first_step]], return_inverse=True)
    ways = _build_ways_table(ways.drop_columns(["lon", "lat"]).take(used_ways), is_complete[used_ways])
    return Network(
        ways=ways,
        edge_way=edge_way,
        edge_junctions=junctions,
        edge_points=edge_points,
        is_crossing=step[first_step] >= mapped_node_count,
        lon=lon,
        lat=lat,
        node_id=node_id[point],
        along_m=along_mm / 1000,
        index=build_index(ways, edge_way, junctions, edge_points, lon, lat),
        extract_date=extract_date,
    )


def _get_tag(ways: pa.Table, key: str) -> pa.ChunkedArray:
    return pc.map_lookup(ways["tags"], key, "first")


def _select_streets(ways: pa.Table) -> pa.Table:
    """Return the latest version of each of `ways` that is neither excluded nor indoors, sorted by id."""
    ways = ways.sort_by([("osm_way_id", "ascending"), ("version", "descending")])
    way_id = ways["osm_way_id"].to_numpy()
    is_latest = np.diff(way_id, prepend=way_id[:1] - 1) != 0
    is_excluded = pc.or_(
        pc.is_in(_get_tag(ways, "highway"), pa.array(_EXCLUDED_HIGHWAYS)),
        pc.is_in(_get_tag(ways, "indoor"), pa.array(_INDOOR_VALUES)),
    )
    return ways.filter(is_latest & ~is_excluded.to_numpy())


def _build_ways_table(ways: pa.Table, is_complete: BoolArray) -> pa.Table:
    """Convert `ways` to `WAYS_SCHEMA`. A way with a negative id is not in OSM, so it is never complete."""
    columns = {name: ways[name] for name in ways.column_names}
    columns |= {key: _get_tag(ways, key) for key in ("name", "highway", "surface")}
    columns["complete"] = pc.and_(pa.array(is_complete), pc.greater(ways["osm_way_id"], 0))
    return pa.table(columns, schema=WAYS_SCHEMA).combine_chunks()
