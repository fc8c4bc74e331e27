"""Serialise Mapbox Vector Tiles with protobuf, and the archive with pmtiles.

The tile schema comes from an internal module of mapbox-vector-tile, so that dependency has an upper bound.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from mapbox_vector_tile.Mapbox.vector_tile_pb2 import tile as Tile  # noqa: N812
from pmtiles.tile import Compression, TileType
from pmtiles.writer import Writer

from geoannot.core.arrays import BoolArray, IntArray, compute_offsets
from geoannot.publish.tiles.attributes import Attributes
from geoannot.publish.tiles.clipping import EXTENT, Segments
from geoannot.storage.files import write_atomically

# A command integer is the command id in the low three bits, and the repeat count above them.
_MOVE_TO_ONCE, _LINE_TO = 1 | 1 << 3, 2
_PROTOBUF_VALUE_FIELDS = frozendict(
    {str: "string_value", bool: "bool_value", int: "sint_value", float: "double_value"}
)
_TILEJSON_TYPES = frozendict({str: "String", bool: "Boolean", int: "Number", float: "Number"})


class LayerEncoder:
    """Encodes the features of one layer for any number of tiles and zoom levels.

    Protobuf merges concatenated messages. Each attribute value is therefore serialised once for all tiles,
    and a tile is the concatenation of its layers.
    """

    def __init__(self, name: str, attributes: Attributes) -> None:
        self._header = Tile.layer(name=name, version=2, extent=EXTENT, keys=attributes).SerializeToString()
        self._codes = np.column_stack([codes.astype(np.int32) for codes, _ in attributes.values()])
        self._value_offsets = compute_offsets(np.array([len(values) for _, values in attributes.values()]))
        self._serialized_values = []
        layer = Tile.layer()
        message = layer.values.add()
        for _, values in attributes.values():
            message.Clear()
            for value in values:
                setattr(message, _PROTOBUF_VALUE_FIELDS[type(value)], value)
                self._serialized_values.append(layer.SerializePartialToString())

    def encode_tiles(self, segments: Segments) -> Iterator[tuple[int, bytes]]:
        """Yield the key of each tile in `segments`, and the bytes of that tile with only this layer."""
        is_tile_start = np.diff(segments.tile_key, prepend=-1) != 0
        is_feature_start = is_tile_start | (np.diff(segments.feature_index, prepend=-1) != 0)
        commands, offsets = _encode_geometry_commands(segments, is_feature_start)
        features = segments.feature_index[is_feature_start]
        feature_ranges = pairwise(np.flatnonzero(np.append(is_tile_start[is_feature_start], True)).tolist())
        index_buffer = np.empty(len(self._serialized_values), np.int64)
        for tile_key, (start, stop) in zip(
            segments.tile_key[is_tile_start].tolist(), feature_ranges, strict=True
        ):
            used_values, tag_lists = self._encode_tags(features[start:stop], index_buffer)
            geometries = _split_into_lists(
                commands[offsets[start] : offsets[stop]], offsets[start : stop + 1] - offsets[start]
            )
            tile = Tile()
            layer = tile.layers.add()
            layer.MergeFromString(
                b"".join([self._header, *map(self._serialized_values.__getitem__, used_values)])
            )
            add_feature, line_type = layer.features.add, Tile.LineString
            for tags, geometry in zip(tag_lists, geometries, strict=True):
                add_feature(type=line_type, tags=tags, geometry=geometry)
            yield tile_key, tile.SerializeToString()

    def _encode_tags(
        self, features: IntArray, index_buffer: IntArray
    ) -> tuple[list[int], Iterator[list[int]]]:
        """Return the indices of the values that `features` use, and the tags of each feature.

        Tags are pairs of a key index and an index into the used values. `index_buffer` is overwritten.
        """
        codes = self._codes[features]
        rows, key_indices = np.nonzero(codes >= 0)
        value_indices = codes[rows, key_indices] + self._value_offsets[key_indices]
        sorted_indices = np.sort(value_indices.astype(np.int32))
        used_values = sorted_indices[np.diff(sorted_indices, prepend=-1) > 0]
        index_buffer[used_values] = np.arange(len(used_values))
        offsets = 2 * np.searchsorted(rows, np.arange(len(features) + 1))
        tags = np.column_stack([key_indices, index_buffer[value_indices]]).ravel()
        return used_values.tolist(), _split_into_lists(tags, offsets)


def _split_into_lists(values: IntArray, offsets: IntArray) -> Iterator[list[int]]:
    value_list = values.tolist()
    return (value_list[start:stop] for start, stop in pairwise(offsets.tolist()))


def _encode_geometry_commands(segments: Segments, is_feature_start: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the geometry commands of all features, and each feature's offset into them.

    The encoding is defined in section 4.3 of the Mapbox Vector Tile Specification 2.1.
    """
    _, _, x0, y0, x1, y1 = segments
    move_x, move_y = (
        start - np.where(is_feature_start, 0, np.roll(end, 1)) for start, end in ((x0, x1), (y0, y1))
    )
    has_move = is_feature_start | (move_x != 0) | (move_y != 0)
    offsets = compute_offsets(2 + 4 * has_move)
    commands = np.empty(offsets[-1], np.int32)
    move_offsets = offsets[:-1][has_move]
    commands[move_offsets] = _MOVE_TO_ONCE
    commands[move_offsets + 1] = _encode_zigzag(move_x[has_move])
    commands[move_offsets + 2] = _encode_zigzag(move_y[has_move])
    commands[move_offsets + 3] = _LINE_TO | np.diff(np.flatnonzero(np.append(has_move, True))) << 3
    commands[offsets[1:] - 2], commands[offsets[1:] - 1] = _encode_zigzag(x1 - x0), _encode_zigzag(y1 - y0)
    return commands, offsets[np.append(is_feature_start, True)]


def _encode_zigzag(deltas: IntArray) -> IntArray:
    return deltas << 1 ^ deltas >> 31


def encode_empty_tile(layer_name: str) -> bytes:
    """Encode a tile whose only layer, `layer_name`, has no features."""
    return Tile(layers=[{"name": layer_name, "version": 2, "extent": EXTENT}]).SerializeToString()


def get_field_types(attributes: Attributes) -> dict[str, str]:
    """Return the TileJSON type of each of `attributes` that has a value."""
    return {name: _TILEJSON_TYPES[type(values[0])] for name, (_, values) in attributes.items() if values}


def write_archive(
    path: Path, tiles: Iterable[tuple[int, bytes]], *, bounds: list[float], metadata: dict[str, Any]
) -> None:
    """Write gzipped `tiles`, sorted by id, to `path` atomically. `bounds` are west, south, east and north."""
    names = ("min_lon_e7", "min_lat_e7", "max_lon_e7", "max_lat_e7")
    header = {name: round(degrees * 1e7) for name, degrees in zip(names, bounds, strict=True)}
    with write_atomically(path, durable=False) as temporary_path, temporary_path.open("wb") as file:
        writer = Writer(file)
        with writer.tile_f:
            for tile_id, data in tiles:
                writer.write_tile(tile_id, data)
            writer.finalize(
                {**header, "tile_type": TileType.MVT, "tile_compression": Compression.GZIP}, metadata
            )
