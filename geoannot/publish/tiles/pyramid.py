"""Generate the tiles of every zoom level from layers, each within `MAX_TILE_BYTES`."""

import gzip
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pmtiles.tile import zxy_to_tileid

from geoannot.core.schemas import CREDIT, CREDIT_URL
from geoannot.publish.tiles.attributes import Attributes
from geoannot.publish.tiles.clipping import (
    UNITS_PER_PIXEL,
    Segments,
    clip_to_tiles,
    rank_segments,
    snap_to_grid,
)
from geoannot.publish.tiles.encoding import LayerEncoder, encode_empty_tile, get_field_types, write_archive
from geoannot.publish.tiles.lines import Lines

MIN_ZOOM, DETAIL_ZOOM, MAX_ZOOM = 8, 14, 15
MAX_TILE_BYTES = 500_000
_SIZE_SAFETY_FACTOR = 0.98
"""When segments are dropped, the target is this fraction of the limit, so that few iterations are needed."""


@dataclass(frozen=True, eq=False)
class Layer:
    """The content of one layer over a range of zoom levels.

    Attributes
    ----------
    lines
        Sorted by feature. Later features are drawn on top.
    required_attributes
        If not empty, no feature may be dropped, and an oversized tile retains only these attributes.
    """

    name: str
    zooms: range
    lines: Lines
    attributes: Attributes
    required_attributes: Sequence[str] = ()

    @cached_property
    def encoder(self) -> LayerEncoder:
        return LayerEncoder(self.name, self.attributes)

    @cached_property
    def minimal_encoder(self) -> LayerEncoder:
        return LayerEncoder(self.name, {name: self.attributes[name] for name in self.required_attributes})


def write_pyramid(layers: Sequence[Layer], path: Path, *, metadata: dict[str, str]) -> None:
    """Write `layers` to a PMTiles archive at `path`, adding `metadata` to its TileJSON."""
    vector_layers = []
    for name in dict.fromkeys(layer.name for layer in layers):
        variants = [layer for layer in layers if layer.name == name]
        zooms = [*layer.zooms for layer in variants]
        fields = {**get_field_types(layer.attributes) for layer in variants}
        vector_layers.append({"id": name, "fields": fields, "minzoom": min(zooms), "maxzoom": max(zooms)})
    tile_json = {
        **metadata,
        "format": "pbf",
        "attribution": f'<a href="{CREDIT_URL}">{CREDIT}</a>',
        "vector_layers": vector_layers,
    }
    tiles = (*_generate_tiles(layers, zoom) for zoom in sorted({*layer.zooms for layer in layers}))
    bounded_layers = [layer for layer in layers if len(layer.lines)] or layers[:1]
    west, south, east, north = zip(*(layer.lines.compute_bounds() for layer in bounded_layers), strict=True)
    write_archive(path, tiles, bounds=[min(west), min(south), max(east), max(north)], metadata=tile_json)


def _generate_tiles(layers: Sequence[Layer], zoom: int) -> Iterator[tuple[int, bytes]]:
    """Yield the PMTiles id and the gzipped bytes of each tile at `zoom`, in order of id."""
    # MAX_ZOOM is overzoomed by clients, so it retains every vertex that its integer grid can represent.
    tolerance = 0.5 if zoom == MAX_ZOOM else UNITS_PER_PIXEL / 4
    clipped_layers = [
        (layer, clip_to_tiles(layer.lines, zoom, tolerance=tolerance))
        for layer in layers
        if zoom in layer.zooms
    ]
    tiles: dict[int, bytes] = defaultdict(bytes)
    for layer, segments in clipped_layers:
        for tile_key, data in layer.encoder.encode_tiles(segments):
            tiles[tile_key] += data
    if not tiles:  # an archive needs at least one tile, and derives its zoom range from its tiles
        tiles[0] = encode_empty_tile(layers[0].name)
    for tile_id, tile_key in sorted((zxy_to_tileid(zoom, *divmod(key, 1 << zoom)), key) for key in tiles):
        data = _compress_tile(tiles.pop(tile_key))
        if len(data) > MAX_TILE_BYTES:
            data = _encode_oversized_tile(
                [
                    (layer, segments.take_rows(segments.tile_key == tile_key))
                    for layer, segments in clipped_layers
                ]
            )
        yield tile_id, data


def _encode_oversized_tile(clipped_layers: list[tuple[Layer, Segments]]) -> bytes:
    """Reduce a tile to `MAX_TILE_BYTES`, first by coarsening its grid, and then by dropping segments."""
    required_data = b"".join(
        data
        for layer, segments in clipped_layers
        if layer.required_attributes
        for _, data in layer.minimal_encoder.encode_tiles(segments)
    )
    reducible = {
        layer.encoder: segments for layer, segments in clipped_layers if not layer.required_attributes
    }

    def encode_tile(segment_sets: list[Segments]) -> bytes:
        encoded = (
            *encoder.encode_tiles(segments) for encoder, segments in zip(reducible, segment_sets, strict=True)
        )
        return _compress_tile(required_data + b"".join(data for _, data in encoded), level=6)

    for grid_step in (UNITS_PER_PIXEL // 4, UNITS_PER_PIXEL // 2, UNITS_PER_PIXEL):
        snapped = [snap_to_grid(segments, grid_step) for segments in reducible.values()]
        if len(data := encode_tile(snapped)) <= MAX_TILE_BYTES:
            return data
    required_bytes = len(_compress_tile(required_data, level=6))
    fraction, rankings = 1.0, [rank_segments(segments) for segments in snapped]
    while len(data) > MAX_TILE_BYTES and any(fraction * len(ranking) >= 1 for ranking in rankings):
        fraction *= (
            _SIZE_SAFETY_FACTOR * max(MAX_TILE_BYTES - required_bytes, 0) / (len(data) - required_bytes)
        )
        selected_rows = [np.sort(ranking[: int(fraction * len(ranking))]) for ranking in rankings]
        data = encode_tile(list(map(Segments.take_rows, snapped, selected_rows, strict=True)))
    return data


def _compress_tile(data: bytes, *, level: int = 4) -> bytes:
    return gzip.compress(data, compresslevel=level, mtime=0)
