"""A street network as flat arrays: OSM ways, the edges between their junctions, and the edges' sections."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc
lazy import shapely

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, RecordArray, compute_offsets, expand_ranges
from geoannot.core.geodesy import wrap_longitude
from geoannot.settings import Mode

SECTION_LENGTH_M = 50.0

WAYS_SCHEMA = pa.schema(
    [
        ("osm_way_id", pa.int64()),
        ("version", pa.int32()),  # null if the extract has no versions
        ("complete", pa.bool_()),  # false if the extract lacks some of the way's nodes
        ("name", pa.string()),
        ("highway", pa.string()),
        ("surface", pa.string()),
        ("tags", pa.map_(pa.string(), pa.string())),  # all tags, including the three above
        ("node_ids", pa.list_(pa.int64())),
    ]
)

INDEX_COLUMN_COUNT = 720_000
INDEX_CELL_DEGREES = 360 / INDEX_COLUMN_COUNT

ARC_DTYPE = np.dtype(
    [
        ("first_point", np.int32),
        ("last_point", np.int32),
        # The arcs that leave this arc's end junction are outgoing_arcs[outgoing_start:outgoing_end].
        ("outgoing_start", np.int32),
        ("outgoing_end", np.int32),
        ("way", np.int32),
        ("east", np.float32),  # the initial heading, as a unit vector
        ("north", np.float32),
        ("cost_factor", np.float32, len(Mode)),  # for each mode; see geoannot.osm.access_costs
    ]
)

# OSM ids are negative until they are uploaded. The digit limits keep each number within int64.
_EDGE_ID_PATTERN = re.compile(r"w(-?[0-9]{1,18})n(-?[0-9]{1,18})(?:b([0-9]{1,9}))?")


def parse_edge_id(text: str) -> tuple[int, int, int] | None:
    """Parse an id of `Network.get_edge_ids` into its OSM way id, OSM node id and branch number.

    The branch number is 1 for an id without a ``b`` suffix. Return None if `text` is not an edge id.

    Examples
    --------
    >>> parse_edge_id("w123n456"), parse_edge_id("w123n456b2"), parse_edge_id("w123")
    ((123, 456, 1), (123, 456, 2), None)
    """
    match = _EDGE_ID_PATTERN.fullmatch(text)
    return (int(match[1]), int(match[2]), int(match[3] or 1)) if match else None


class NetworkIndex(NamedTuple):
    """The adjacency lists and the spatial grid index of a network.

    An arc is a directed edge: arc ``2 * e`` follows edge ``e``, and arc ``2 * e + 1`` is its reverse.

    Attributes
    ----------
    arcs
        One record of `ARC_DTYPE` for each arc.
    outgoing_arcs
        The arc indices, sorted by start junction.
    cell_keys, cell_edges
        Pairs of a grid cell of `INDEX_CELL_DEGREES` and an edge in that cell, sorted by cell key.
    """

    arcs: RecordArray
    outgoing_arcs: IntArray
    cell_keys: IntArray
    cell_edges: IntArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Network:
    """A street network, as `geoannot.load_network` returns it.

    Edges and sections are identified by row index, which is valid for this network only. Edges are sorted by
    way id and then by position along the way, and are directed in the order of the way's nodes.
    ``len(network)`` is the edge count.

    Attributes
    ----------
    ways
        One row for each OSM way, in `WAYS_SCHEMA`.
    edge_way
        The row of `ways` that each edge belongs to.
    edge_junctions
        Shape (edges, 2): the zero-based junction indices at the start and the end of each edge.
    edge_points
        Offsets into the point arrays: edge ``e`` has the points ``edge_points[e]:edge_points[e + 1]``.
    is_crossing
        Whether each edge is a generated straight line across an area that OSM maps only by its boundary.
        A crossing belongs to the area's way, and counts as a street only where it has been ridden.
    lon, lat, node_id, along_m
        The position, OSM node id and distance from the start of its edge, for each point.
    index
        The adjacency lists and the spatial index.
    extract_date
        The ISO 8601 date of the OSM data, or None if the source does not state it.
    """

    ways: pa.Table
    edge_way: IntArray
    edge_junctions: IntArray
    edge_points: IntArray
    is_crossing: BoolArray
    lon: FloatArray
    lat: FloatArray
    node_id: IntArray
    along_m: FloatArray
    index: NetworkIndex
    extract_date: str | None = None

    SERIALIZED_PROPERTIES: ClassVar = ("length_m", "edge_sections", "_branch_indices")
    """The cached properties that a cache entry stores with the fields."""

    def __post_init__(self) -> None:
        # The arrays of a memory-mapped network are read-only. Making all read-only lets Numba compile each
        # kernel for one array type.
        for array in (*vars(self).values(), *self.index):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @staticmethod
    def empty() -> Network:
        """Create a network without edges."""
        int64s, int32s, floats = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        return Network(
            ways=WAYS_SCHEMA.empty_table(),
            edge_way=int64s,
            edge_junctions=int64s.reshape(0, 2),
            edge_points=np.zeros(1, np.int64),
            is_crossing=np.empty(0, bool),
            lon=floats,
            lat=floats,
            node_id=int64s,
            along_m=floats,
            index=NetworkIndex(np.empty(0, ARC_DTYPE), int32s, int64s, int32s),
        )

    def __len__(self) -> int:
        return len(self.edge_way)

    @cached_property
    def length_m(self) -> FloatArray:
        """The length of each edge."""
        return self.along_m[self.edge_points[1:] - 1]

    @cached_property
    def edge_sections(self) -> IntArray:
        """Section offsets: edge ``e`` has the sections ``edge_sections[e]:edge_sections[e + 1]``."""
        return compute_offsets(np.maximum(np.rint(self.length_m / SECTION_LENGTH_M), 1).astype(np.int64))

    def get_section_edges(self, section: IntArray) -> IntArray:
        """Return the edge index of each index in `section`."""
        return np.searchsorted(self.edge_sections, section, "right") - 1

    def get_section_spans(self, section: IntArray) -> tuple[IntArray, FloatArray, FloatArray]:
        """Return the edge index, start and end (in metres along the edge) of each index in `section`."""
        edge = self.get_section_edges(section)
        first_section = self.edge_sections[edge]
        section_length_m = self.length_m[edge] / (self.edge_sections[edge + 1] - first_section)
        offset = section - first_section
        return edge, offset * section_length_m, (offset + 1) * section_length_m

    def get_way_column(self, name: str, edge: IntArray) -> pa.Array:
        """Return the column `name` of `ways` for the way of each index in `edge`."""
        return self.ways[name].take(self.edge_way[edge]).combine_chunks()

    def get_tag(self, key: str, edge: IntArray) -> pa.Array:
        """Return the OSM tag `key` for the way of each index in `edge`, or null if the way lacks it."""
        return pc.map_lookup(self.get_way_column("tags", edge), key, "first")

    def get_edge_ids(self, edge: IntArray) -> pa.Array:
        """Return the published id, such as ``w123n456``, of each index in `edge`.

        An id consists of the OSM way id and the id of the edge's first node, so it is stable under OSM edits
        that preserve both. If several edges of a way start at one node, the later ones have the suffixes
        ``b2``, ``b3`` and so on. `parse_edge_id` is the inverse.
        """
        way_id = self.get_way_column("osm_way_id", edge).cast(pa.string())
        node_id = pa.array(self.node_id[self.edge_points[edge]]).cast(pa.string())
        branch_index = self._branch_indices[edge]
        suffix = pc.binary_join_element_wise("b", pa.array(branch_index + 1).cast(pa.string()), "")
        suffix = pc.if_else(branch_index > 0, suffix, "")
        return pc.binary_join_element_wise("w", way_id, "n", node_id, suffix, "")

    @cached_property
    def _branch_indices(self) -> IntArray:
        """For each edge, the number of earlier edges of the same way that start at the same junction."""
        keys = self.edge_way.astype(np.int64) << 32 | self.edge_junctions[:, 0]
        order = np.argsort(keys, kind="stable")
        branch_indices = np.empty(len(self), np.int32)
        branch_indices[order] = np.arange(len(self)) - np.searchsorted(keys[order], keys[order])
        return branch_indices

    def get_coordinates(
        self, edge: IntArray, from_m: FloatArray, to_m: FloatArray
    ) -> tuple[FloatArray, IntArray]:
        """Return the (lon, lat) rows of the intervals from `from_m` to `to_m` on `edge`, and their offsets.

        An interval is reversed if its `to_m` is less than its `from_m`.
        """
        min_m, max_m = np.minimum(from_m, to_m), np.maximum(from_m, to_m)
        first_point = self._find_preceding_points(edge, min_m + 1e-6)
        last_point = self._find_preceding_points(edge, max_m - 1e-6)
        counts = np.maximum(last_point, first_point) - first_point + 2
        interval, point = expand_ranges(first_point, counts)
        point = np.where((to_m < from_m)[interval], (2 * first_point + counts - 1)[interval] - point, point)
        offsets = compute_offsets(counts)
        lon_lat = np.column_stack([self.lon[point], self.lat[point]])
        lon_lat[offsets[:-1]] = self.interpolate_positions(edge, from_m)
        lon_lat[offsets[1:] - 1] = self.interpolate_positions(edge, to_m)
        return lon_lat, offsets

    def get_linestrings(self, edge: IntArray, from_m: FloatArray, to_m: FloatArray) -> NDArray[Any]:
        """Return the intervals from `from_m` to `to_m` on `edge` as shapely line strings."""
        lon_lat, offsets = self.get_coordinates(edge, from_m, to_m)
        return shapely.from_ragged_array(shapely.GeometryType.LINESTRING, lon_lat, (offsets,))

    def interpolate_positions(self, edge: IntArray, along_m: FloatArray) -> FloatArray:
        """Return a (lon, lat) row for the position `along_m` metres from the start of each `edge`."""
        point = self._find_preceding_points(edge, along_m)
        step_m = np.maximum(self.along_m[point + 1] - self.along_m[point], 1e-9)
        fraction = ((along_m - self.along_m[point]) / step_m).clip(0, 1)
        lon, lat = (
            (1 - fraction) * axis[point] + fraction * axis[point + 1] for axis in (self.lon, self.lat)
        )
        wrap_count = np.rint((self.lon[point + 1] - self.lon[point]) / 360)  # nonzero across the antimeridian
        lon -= 360 * wrap_count * fraction
        return np.column_stack([wrap_longitude(lon), lat])

    def _find_preceding_points(self, edge: IntArray, along_m: FloatArray) -> IntArray:
        """Find the start point of the line segment at `along_m` on `edge`, by vectorised binary search."""
        low, high = self.edge_points[edge], self.edge_points[edge + 1] - 1
        while (high - low > 1).any():
            midpoint = (low + high) // 2
            is_after = (self.along_m[midpoint] <= along_m) | (midpoint == low)
            low, high = np.where(is_after, midpoint, low), np.where(is_after, high, midpoint)
        return low
