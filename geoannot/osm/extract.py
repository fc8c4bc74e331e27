"""Read the highway ways of OSM files, with the positions of their nodes.

Osmium decodes a file and writes its ways as OPL, a text format with one line per object, which Arrow parses.
No Python code runs per way or per node, which is several times faster than iterating with pyosmium.
"""

import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geoannot.errors import GeoannotError
from geoannot.osm.exports import check_export, correct_ways
from geoannot.osm.topology import RAW_WAYS_SCHEMA

TIMESTAMP_HEADER = "osmosis_replication_timestamp"
_OPL_FIELDS = ("id", "version", "visible", "timestamp", "tags", "nodes")
_OPL_ESCAPE_PATTERN = re.compile("%([0-9a-f]+)%")
_FORMAT_BY_SIGNATURE = frozendict({b"\x00\x00\x00": "pbf", b"\x1f\x8b\x08": "osm.gz", b"BZh": "osm.bz2"})
_MIN_TIMESTAMP = "2004"  # the year in which OSM began; files without metadata have timestamps of 1970


def read_ways(paths: Sequence[Path]) -> tuple[pa.Table, str | None]:
    """Return the ways in `paths` that have a ``highway`` tag, in `RAW_WAYS_SCHEMA`, and the data's date.

    The date is that of the oldest file, or None if no file has timestamps.
    """
    tables, dates = [], []
    for path in paths:
        with translate_parse_errors(path), create_temporary_directory() as temporary_directory:
            deleted_ids = check_export(path, detect_format(path))
            batches, opl_path = [], temporary_directory / "ways.opl"
            locator = osmium.NodeLocationsForWays(osmium.index.create_map("sparse_mem_array"))
            locator.ignore_errors()  # the ways at the boundary of an extract refer to missing nodes
            # Two passes, because Overpass can output ways before their nodes.
            with osmium.io.Reader(create_osmium_file(path), osmium.osm.NODE) as reader:
                header_timestamp, max_timestamp = reader.header().get(TIMESTAMP_HEADER), ""
                osmium.apply(reader, locator)
            write_highways(create_osmium_file(path), opl_path, locator)
            del locator  # it holds the position of every node in the file
            for batch, timestamp in read_opl_batches(opl_path):
                columns = [*parse_way_columns(batch), *_parse_nodes(strip_opl_prefix(batch["nodes"]), path)]
                batches.append(pa.record_batch(columns, schema=RAW_WAYS_SCHEMA))
                max_timestamp = max(max_timestamp, timestamp)
        ways = pa.Table.from_batches(batches, RAW_WAYS_SCHEMA)
        tables.append(correct_ways(ways, deleted_ids, has_timestamps=bool(max_timestamp)))
        dates.append((header_timestamp or max_timestamp)[:10])
    return pa.concat_tables([RAW_WAYS_SCHEMA.empty_table(), *tables]), min(filter(None, dates), default=None)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a temporary directory. Errors in deleting it are ignored, since osmium can keep files open."""
    with tempfile.TemporaryDirectory(prefix="geoannot-", ignore_cleanup_errors=True) as directory:
        yield Path(directory)


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Convert the parsing errors of osmium and Arrow to a `GeoannotError` that names the extract `path`."""
    try:
        yield
    except (RuntimeError, ValueError, EOFError, OSError, zlib.error, osmium.InvalidLocationError) as error:
        if isinstance(error, OSError) and error.errno:  # a failure of the disk, not of decompression
            raise
        raise GeoannotError(
            f"The file {path} is damaged, or is not an OpenStreetMap extract (.osm.pbf or .osm): {error}. "
            "If the file was downloaded, download it again."
        ) from error


def detect_format(path: Path) -> str:
    """Detect the osmium format of `path` from its signature, since a browser can save it under any name."""
    with path.open("rb") as file:
        return _FORMAT_BY_SIGNATURE.get(file.read(3), "osm")


def create_osmium_file(path: Path) -> Any:
    """Create an ``osmium.io.File`` for `path`, with its detected format."""
    return osmium.io.File(str(path.resolve()), detect_format(path))


def write_highways(source: Any, opl_path: Path, locator: Any = None) -> None:
    """Write the highways of the osmium input `source` to `opl_path`, with node positions from `locator`."""
    handlers = [] if locator is None else [locator]
    options = f"opl,locations_on_ways={'true' if handlers else 'false'},add_metadata=version+timestamp"
    with (
        osmium.io.Reader(source, osmium.osm.WAY) as reader,
        osmium.SimpleWriter(osmium.io.File(str(opl_path), options), overwrite=True) as writer,
    ):
        osmium.apply(reader, osmium.filter.KeyFilter("highway"), *handlers, writer)


def read_opl_batches(opl_path: Path) -> Iterator[tuple[pa.RecordBatch, str]]:
    """Yield batches of the visible, non-empty ways in `opl_path`, with their latest timestamp, if any."""
    if not opl_path.stat().st_size:
        return
    with pyarrow.csv.open_csv(
        opl_path,
        pyarrow.csv.ReadOptions(column_names=_OPL_FIELDS, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_OPL_FIELDS, pa.string())),
    ) as batches:
        for batch in batches:
            batch = batch.filter(pc.and_(pc.equal(batch["visible"], "dV"), pc.not_equal(batch["nodes"], "N")))
            timestamp = pc.max(strip_opl_prefix(batch["timestamp"])).as_py() or ""
            yield batch, timestamp if timestamp > _MIN_TIMESTAMP else ""


def parse_way_columns(batch: pa.RecordBatch) -> list[pa.Array]:
    """Parse the ids, versions and tags of a `batch` from `read_opl_batches`."""
    version = strip_opl_prefix(batch["version"]).cast(pa.int32())
    return [
        strip_opl_prefix(batch["id"]).cast(pa.int64()),
        pc.if_else(pc.greater(version, 0), version, None),
        _parse_tags(strip_opl_prefix(batch["tags"])),
    ]


def read_negative_id_nodes(path: Path) -> dict[int, tuple[float, float]]:
    """Return the (lon, lat) of each node in `path` with a negative id, which osmium's index does not store.

    Editors give negative ids to objects that have not been uploaded.
    """
    nodes: Any = osmium.FileProcessor(create_osmium_file(path), osmium.osm.NODE)
    return {node.id: (node.lon, node.lat) for node in nodes if node.id < 0 and node.location.valid()}


def strip_opl_prefix(fields: pa.Array) -> pa.Array:
    """Remove the one-letter prefix from each of the OPL `fields`."""
    return pc.binary_slice(fields.view(pa.binary()), 1, 1 << 30).view(pa.string())


def _split_pairs(strings: pa.Array, separator: str) -> tuple[pa.Array, pa.Array]:
    parts = pc.split_pattern(strings, separator)
    return pc.list_element(parts, 0), pc.list_element(parts, 1)


def _parse_tags(fields: pa.Array) -> pa.Array:
    """Parse `fields` such as ``highway=path,name=Old%20%Lane`` into a map array."""
    pairs = pc.split_pattern(fields, ",")
    keys, values = _split_pairs(pairs.values, "=")
    return pa.MapArray.from_arrays(pairs.offsets, _unescape_strings(keys), _unescape_strings(values))


def _unescape_strings(strings: pa.Array) -> pa.Array:
    encoded = strings.dictionary_encode()
    unescaped = [
        _OPL_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), string)
        for string in encoded.dictionary.to_pylist()
    ]
    return pa.array(unescaped, pa.string()).take(encoded.indices)


def _parse_nodes(fields: pa.Array, extract_path: Path) -> list[pa.Array]:
    """Parse `fields` such as ``n1x9.5y47.1,n2xy`` into list arrays of ids, longitudes and latitudes."""
    nodes = pc.split_pattern(fields, ",")
    ids, positions = _split_pairs(strip_opl_prefix(nodes.values), "x")
    node_id = ids.cast(pa.int64()).to_numpy()
    lon_lat = np.array(
        [
            pc.if_else(pc.equal(axis, ""), "nan", axis).cast(pa.float64()).to_numpy()
            for axis in _split_pairs(positions, "y")
        ]
    )
    if (is_negative := node_id < 0).any():
        position_by_id = read_negative_id_nodes(extract_path)
        lon_lat[:, is_negative] = np.transpose(
            [position_by_id.get(negative_id, (np.nan, np.nan)) for negative_id in node_id[is_negative]]
        )
    return [pa.ListArray.from_arrays(nodes.offsets, values) for values in (node_id, *lon_lat)]
