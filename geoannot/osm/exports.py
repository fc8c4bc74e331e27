"""Recognise the OSM exports that osmium cannot read, or would read incorrectly."""

import bz2
import gzip
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from geoannot.errors import GeoannotError

_CHUNK_BYTES = 1 << 22
_MAX_TAG_BYTES = 4096
_OVERPASS_ADVICE = 'Export it from Overpass as XML, with [out:xml];way["highway"](...);(._;>;);out meta;'
_UNSUPPORTED_EXPORTS = (
    (rb"\APK\x03\x04", "a zip archive. Unpack it, and pass the .osm or .osm.pbf file in it."),
    (rb"\ASQLite format", "a GeoPackage or SQLite database. Download the area as .osm.pbf."),
    (rb"\A\W*\{", f"JSON or GeoJSON, not OSM XML. {_OVERPASS_ADVICE}"),
    (
        rb'<osm [^>]*version="1"[^>]*generator="OSMnx|<osm [^>]*generator="OSMnx[^>]*version="1"',
        "a graph that OSMnx 1 saved, whose ways have no OSM ids. Download the area as .osm.pbf.",
    ),
    (rb"<graphml", "GraphML. Pass the osmnx graph to load_network, or download an .osm.pbf."),
)
_WAY_GEOMETRY = re.compile(rb"<nd [^>]*lat=")
_DELETED_WAY = re.compile(rb"""<way (?=[^>]*action=["']delete)(?:[^>]* )?id=["'](-?\d+)""")
_OVERPASS_ERROR = re.compile(rb"<remark>\s*(runtime error[^<]{0,200})")
_MIN_FAKE_VERSION_COUNT = 50
"""Among this many real ways, some have been edited."""


def check_export(path: Path, file_format: str) -> list[int]:
    """Return the ids of the ways that JOSM marked as deleted in `path`, whose osmium format is `file_format`.

    Raise `GeoannotError` if the file is another kind of export, or an incomplete result of Overpass.
    """
    if file_format == "pbf":
        return []
    open_file: Any = {"osm.gz": gzip.open, "osm.bz2": bz2.open}.get(file_format, open)
    deleted_ids: list[int] = []
    has_nodes = has_way_geometry = False
    with open_file(path, "rb") as file:
        data = file.read(_MAX_TAG_BYTES)
        for signature, description in _UNSUPPORTED_EXPORTS:
            if re.search(signature, data):
                raise GeoannotError(f"The file {path} is {description}")
        chunk = data
        while chunk:
            chunk = file.read(_CHUNK_BYTES)
            data = data[-_MAX_TAG_BYTES:] + chunk
            has_nodes = has_nodes or b"<node" in data
            has_way_geometry = has_way_geometry or (not has_nodes and bool(_WAY_GEOMETRY.search(data)))
            if b"delete" in data:
                deleted_ids += map(int, _DELETED_WAY.findall(data))
            if error := _OVERPASS_ERROR.search(data):
                raise GeoannotError(
                    f"The file {path} is incomplete: Overpass stopped with "
                    f"{error[1].decode(errors='replace').strip()!r}. Download it again with a longer timeout."
                )
    if has_way_geometry and not has_nodes:
        raise GeoannotError(
            f"The file {path} was exported with 'out geom' and has no nodes. {_OVERPASS_ADVICE}"
        )
    return deleted_ids


def correct_ways(ways: pa.Table, deleted_ids: list[int], *, has_timestamps: bool) -> pa.Table:
    """Return `ways` without `deleted_ids`, and without versions if those are fake.

    BBBike's extracts give every object version 1 and no timestamp. An edit of such a way would conflict.
    """
    if deleted_ids:
        ways = ways.filter(~pc.field("osm_way_id").isin(deleted_ids))
    if not has_timestamps and len(ways) >= _MIN_FAKE_VERSION_COUNT and pc.max(ways["version"]).as_py() == 1:
        index = ways.schema.get_field_index("version")
        ways = ways.set_column(index, ways.field(index), pa.nulls(len(ways), ways.field(index).type))
    return ways
