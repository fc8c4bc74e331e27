"""Read only the ways near a set of cells from an extract, in memory that is independent of its size.

The file is read in chunks of a few megabytes, in four passes: the nodes in the area; the ways that have such
a node; the ways that share a node with those, which determine where edges end; and the positions of the nodes
of all these ways.

The chunks are located by parsing the PBF blob headers here, because pyosmium reads only entire files. Its
alternative, `IdTracker` and `IdFilter`, uses bitmaps that grow with the id range, and has no location filter.
Clipping one cell from 1.5 million nodes with ids up to 12 billion (``benchmarks.matching_country``) takes
2.6 s and 260 MB here, and 9.6 s and 1,430 MB with `IdTracker`.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, RecordArray
from geoannot.core.geodesy import compute_cell_indices, compute_cell_keys, encode_cell_key
from geoannot.osm.cells import Cell, get_cell_bounds
from geoannot.osm.exports import check_export, correct_ways
from geoannot.osm.extract import (
    TIMESTAMP_HEADER,
    create_osmium_file,
    create_temporary_directory,
    detect_format,
    parse_way_columns,
    read_negative_id_nodes,
    read_opl_batches,
    strip_opl_prefix,
    translate_parse_errors,
    write_highways,
)
from geoannot.osm.topology import RAW_WAYS_SCHEMA, create_no_streets_error

_CHUNK_BYTES = 1 << 21
_MAX_BLOB_HEADER_BYTES = 1 << 16  # the limit of the PBF format
# The area to clip to is rasterised as a set of tiles.
_TILE_COLUMN_COUNT = 36_000
_TILE_DEGREES = 360 / _TILE_COLUMN_COUNT
# The record of osmium's node location index, with fixed-point coordinates.
_NODE_DTYPE = np.dtype([("id", np.int64), ("x", np.int32), ("y", np.int32)])
_FIXED_POINT_SCALE = 10_000_000


def read_ways_near(path: Path, cells: Collection[Cell]) -> tuple[pa.Table, str | None]:
    """Read the extract at `path` as `read_ways` does, but only the ways near `cells`.

    These are the ways with a node in a cell or its margin, and the ways that share a node with them.
    """
    with translate_parse_errors(path), create_temporary_directory() as temporary_directory:
        deleted_ids = check_export(path, detect_format(path))
        extract, tile_keys = _ChunkedExtract(path, temporary_directory), _rasterize_cells(cells)
        way_node_ids = _find_way_nodes(extract, tile_keys)
        if extract.has_negative_ids:  # only the ways reveal this, so the first pass skipped those nodes
            way_node_ids = _find_way_nodes(extract, tile_keys)
        if not extract.way_chunks:
            raise create_no_streets_error(f"The file {path}")
        highways = list(extract.read_highways(way_node_ids))
        required_ids = _merge_unique([node_ids.values.to_numpy() for _, node_ids in highways])
        lon_lat = np.full((2, len(required_ids)), np.nan)
        for nodes in extract.read_nodes():
            nodes = nodes[_is_in_sorted(nodes["id"], required_ids)]
            lon_lat[:, np.searchsorted(required_ids, nodes["id"])] = _decode_positions(nodes)

        batches = []
        for batch, node_ids in highways:
            positions = lon_lat[:, np.searchsorted(required_ids, node_ids.values.to_numpy())]
            lon, lat = (pa.ListArray.from_arrays(node_ids.offsets, axis) for axis in positions)
            batches.append(
                pa.record_batch([*parse_way_columns(batch), node_ids, lon, lat], schema=RAW_WAYS_SCHEMA)
            )
        date = (extract.header_timestamp or extract.max_timestamp)[:10]
        ways = pa.Table.from_batches(batches, RAW_WAYS_SCHEMA)
        return correct_ways(ways, deleted_ids, has_timestamps=bool(extract.max_timestamp)), date or None


def write_nodes(path: Path, ids: Collection[int], writer: Any) -> None:
    """Copy the nodes `ids` of the extract at `path`, with their versions and tags, to an osmium `writer`.

    pyosmium's `IdFilter` is five times faster, but its memory grows with the id range: 380 MB for 5,000 ids
    up to 3 billion, against 150 MB here, and about 1.5 GB for the range of current OSM ids.
    """
    opl_ids = pa.array([f"n{node_id}" for node_id in ids], pa.string())
    with translate_parse_errors(path), create_temporary_directory() as temporary_directory:
        extract = _ChunkedExtract(path, temporary_directory)
        for chunk in extract.node_chunks:
            opl_file = osmium.io.File(str(extract.opl_path), "opl,add_metadata=version")
            source = extract.read_chunk(chunk)
            with (
                osmium.io.Reader(source, osmium.osm.NODE) as reader,
                osmium.SimpleWriter(opl_file, overwrite=True) as opl_writer,
            ):
                osmium.apply(reader, opl_writer)
            lines = pc.split_pattern(pa.array([extract.opl_path.read_bytes()]), "\n").values
            line_ids = pc.list_element(pc.split_pattern(lines, " ", max_splits=1), 0)
            if selected_lines := lines.filter(pc.is_in(line_ids, opl_ids)).to_pylist():
                osmium.apply(osmium.io.FileBuffer(b"\n".join([*selected_lines, b""]), "opl"), writer)


def _find_way_nodes(extract: _ChunkedExtract, tile_keys: IntArray) -> IntArray:
    """Return the sorted ids of all nodes of the highways that have a node in the tiles `tile_keys`."""
    inside_ids = []
    for nodes in extract.read_nodes():
        lon, lat = _decode_positions(nodes)
        inside_ids.append(nodes["id"][_is_in_sorted(compute_cell_keys(lon, lat, _TILE_DEGREES), tile_keys)])
    highways = extract.read_highways(_merge_unique(inside_ids))
    return _merge_unique([node_ids.values.to_numpy() for _, node_ids in highways])


class _ChunkedExtract:
    """An extract as byte ranges of a PBF file, which osmium reads one at a time.

    Each pass removes the chunks that lack its object type from `node_chunks` or `way_chunks`.
    """

    def __init__(self, path: Path, temporary_directory: Path) -> None:
        self.opl_path, self.index_path = temporary_directory / "ways.opl", temporary_directory / "nodes"
        self.location_index = osmium.index.create_map(f"sparse_file_array,{self.index_path}")
        self.path, self.max_timestamp, self.has_negative_ids = path, "", False
        with osmium.io.Reader(create_osmium_file(path), osmium.osm.NOTHING) as reader:
            self.header_timestamp: str = reader.header().get(TIMESTAMP_HEADER)
        if detect_format(path) != "pbf":  # XML cannot be split into chunks, and is slow to parse four times
            self.path = temporary_directory / "extract.pbf"
            with osmium.SimpleWriter(osmium.io.File(str(self.path), "pbf,history=true")) as writer:
                osmium.apply(create_osmium_file(path), writer)
        self.header_chunk, *self.node_chunks = _split_into_chunks(self.path)
        self.way_chunks = self.node_chunks.copy()

    def read_chunk(self, chunk: range) -> Any:
        """Return the header and `chunk` as an in-memory PBF file."""
        with self.path.open("rb") as file:
            header = file.read(len(self.header_chunk))
            file.seek(chunk.start)
            return osmium.io.FileBuffer(header + file.read(len(chunk)), "pbf")

    def read_nodes(self) -> Iterator[RecordArray]:
        """Yield all nodes that have a position, as arrays of `_NODE_DTYPE`."""
        for chunk in self.node_chunks.copy():
            self.location_index.clear()
            source = self.read_chunk(chunk)
            with osmium.io.Reader(source, osmium.osm.NODE) as reader:
                osmium.apply(reader, osmium.NodeLocationsForWays(self.location_index))
            node_count = self.location_index.used_memory() // _NODE_DTYPE.itemsize
            nodes = np.fromfile(self.index_path, _NODE_DTYPE, node_count)
            if not len(nodes):
                self.node_chunks.remove(chunk)
            yield nodes[nodes["y"] <= 90 * _FIXED_POINT_SCALE]  # an undefined position is the maximum int32
        if self.has_negative_ids:
            records = [
                (node_id, *np.rint(np.multiply(position, _FIXED_POINT_SCALE)))
                for node_id, position in read_negative_id_nodes(self.path).items()
            ]
            yield np.array(records, _NODE_DTYPE)

    def read_highways(self, sorted_node_ids: IntArray) -> Iterator[tuple[pa.RecordBatch, pa.ListArray]]:
        """Yield the OPL fields and the node ids of the highways that have any of `sorted_node_ids`."""
        for chunk in self.way_chunks.copy():
            write_highways(self.read_chunk(chunk), self.opl_path)
            if not self.opl_path.stat().st_size:
                self.way_chunks.remove(chunk)
            for batch, timestamp in read_opl_batches(self.opl_path):
                self.max_timestamp = max(self.max_timestamp, timestamp)
                references = pc.split_pattern(strip_opl_prefix(batch["nodes"]), ",")
                flat_ids = strip_opl_prefix(references.values).cast(pa.int64())
                node_ids = pa.ListArray.from_arrays(references.offsets, flat_ids)
                self.has_negative_ids |= bool((flat_ids.to_numpy() < 0).any())
                is_selected = _is_in_sorted(flat_ids.to_numpy(), sorted_node_ids)
                rows = np.unique(pc.list_parent_indices(node_ids).to_numpy()[is_selected])
                if len(rows):
                    yield batch.take(rows), node_ids.take(rows)


def _split_into_chunks(path: Path) -> Iterator[range]:
    """Yield the byte range of the header blob of the PBF file `path`, then ranges of complete data blobs."""
    size_bytes, start, end = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        while end < size_bytes:
            file.seek(end)
            blob_header = file.read(min(int.from_bytes(file.read(4), "big"), _MAX_BLOB_HEADER_BYTES))
            end += 4 + len(blob_header) + _parse_blob_size(blob_header)
            if not start or end - start >= _CHUNK_BYTES or end >= size_bytes:
                yield range(start, end)
                start = end


def _parse_blob_size(blob_header: bytes) -> int:
    """Parse ``datasize`` from `blob_header`, a protobuf ``BlobHeader`` in which it is the only varint."""
    stream = iter(blob_header)
    while _read_varint(stream) & 7:  # the wire type of a varint is 0; skip each length-delimited field
        bytes(islice(stream, min(_read_varint(stream), len(blob_header))))
    return _read_varint(stream)


def _read_varint(stream: Iterator[int]) -> int:
    value = 0
    for index, byte in enumerate(stream):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value
    raise ValueError("a PBF blob header has no datasize field")


def _decode_positions(nodes: RecordArray) -> FloatArray:
    """Return the longitudes and latitudes of `nodes` as two rows."""
    return np.array([nodes["x"], nodes["y"]]) / _FIXED_POINT_SCALE


def _rasterize_cells(cells: Collection[Cell]) -> IntArray:
    """Return the sorted keys of the tiles that cover `cells` and their margins."""
    tile_keys = []
    for cell in cells:
        index_bounds = compute_cell_indices(get_cell_bounds(cell).T, _TILE_DEGREES)
        columns, rows = (np.arange(first, last + 1) for first, last in index_bounds)
        tile_keys.append(encode_cell_key(columns, rows[:, None], _TILE_COLUMN_COUNT).ravel())
    return _merge_unique(tile_keys)


def _merge_unique(arrays: list[IntArray]) -> IntArray:
    """Return the sorted distinct values of `arrays`."""
    values = np.sort(np.concatenate([np.empty(0, np.int64), *arrays]))
    return values[np.diff(values, prepend=values[:1] - 1) != 0]


def _is_in_sorted(values: IntArray, sorted_values: IntArray) -> BoolArray:
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return sorted_values.take(np.searchsorted(sorted_values, values), mode="clip") == values
