"""Read one sensor table from delimited text, Parquet, or arrays in memory."""

import re
from collections.abc import Iterator, Mapping
from typing import IO

import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from geoannot.core.arrays import Columns
from geoannot.core.ride import Clock, Problem
from geoannot.errors import RideError
from geoannot.readers.formats.app_presets import SENSOR_BY_FILE_STEM, SIMRA, AppPreset, normalize_file_stem
from geoannot.readers.raw import RawRecording
from geoannot.readers.tabular.dialect import HEAD_BYTES, CsvDialect, detect_dialect, is_number
from geoannot.readers.tabular.headers import normalize_header, parse_column_mapping, parse_header
from geoannot.readers.tabular.parser import Chunk, ChunkParser
from geoannot.readers.tabular.sensor_table import TEXT_QUANTITIES, SensorTable, check_row_count
from geoannot.readers.timestamps import parse_text_times

# A SimRa file starts with its version, and may have a table of incidents and a separator above the ride.
_SIMRA_VERSION = re.compile(rb"\W*i?\d+#\d+")
_SIMRA_HEADER = re.compile(rb"[\r\n](?=\W*lat\W+lon\W+x\W+y\W+z\W)", re.IGNORECASE)
_ARROW_TYPES = frozendict(
    time=pa.float64(),
    lat=pa.float64(),
    lon=pa.float64(),
    date=pa.string(),
    lat_hemisphere=pa.string(),
    lon_hemisphere=pa.string(),
    label=pa.dictionary(pa.int32(), pa.string()),
)
"""All other quantities are float32."""
_OPTIONAL_QUANTITIES = ("speed", "accuracy", "height")
_PARQUET_BATCH_ROWS = 1 << 18


def read_single_csv(stream: IO[bytes], *, name: str, columns: Mapping[str, str] | None) -> RawRecording:
    """Read a delimited table that must be a complete recording. The file's `name` may identify its sensor."""
    recording = read_csv(stream, columns=columns, sensor=SENSOR_BY_FILE_STEM.get(normalize_file_stem(name)))
    if not recording.fixes and not recording.accel:
        raise RideError(
            "no_sensors", "The file contains only an auxiliary sensor of a recording. Send the whole export."
        )
    return recording


def read_csv(
    stream: IO[bytes], *, columns: Mapping[str, str] | None, sensor: str | None = None
) -> RawRecording:
    """Read a delimited table from the seekable `stream`. See `SensorTable` for `columns` and `sensor`."""
    mapped_specs = parse_column_mapping(columns)
    head, start, app = stream.read(HEAD_BYTES), 0, None
    if _SIMRA_VERSION.match(head) and (simra_header := _SIMRA_HEADER.search(head)):
        start, app = stream.seek(simra_header.end()), SIMRA
        head = stream.read(HEAD_BYTES)
    dialect = detect_dialect(
        head,
        is_known_header=lambda cell: parse_header(cell, sensor) or normalize_header(cell) in mapped_specs,
    )
    table = SensorTable(_hide_unreadable_time_columns(dialect), columns=columns, sensor=sensor, app=app)
    specs = table.column_specs
    parser = ChunkParser(
        dialect,
        {index: _select_arrow_type(spec.quantity, dialect, index) for index, spec in specs.items()},
        optional_columns=[index for index, spec in specs.items() if spec.quantity in _OPTIONAL_QUANTITIES],
    )
    stream.seek(start + dialect.data_offset)
    recording = table.read_chunks(parser.parse_stream(stream))
    if parser.error_count:
        message = (
            f"{parser.error_count} of the file's values are invalid and were skipped. {parser.first_error}"
        )
        recording.problems.append(Problem("bad_values", message))
    return recording


def read_parquet(stream: IO[bytes], *, columns: Mapping[str, str] | None) -> RawRecording:
    """Read a Parquet table from `stream`. See `SensorTable` for `columns`."""
    try:
        file = ParquetFile(stream, pre_buffer=False)
        table = SensorTable(file.schema_arrow.names, columns=columns)
        check_row_count(file.metadata.num_rows)
        return table.read_chunks(_read_parquet_chunks(file, table))
    except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise RideError("damaged", f"The Parquet file cannot be read: {str(error)[:100]}") from error


def read_columns(
    arrays: Columns,
    *,
    columns: Mapping[str, str] | None = None,
    sensor: str | None = None,
    app: AppPreset | None = None,
) -> RawRecording:
    """Read a table of NumPy `arrays` with numeric times. See `SensorTable` for the other parameters."""
    table = SensorTable(list(arrays), columns=columns, sensor=sensor, app=app)
    return table.read_chunks([dict(enumerate(arrays.values()))])


def _hide_unreadable_time_columns(dialect: CsvDialect) -> list[str]:
    """Return the headers, with "" for each time column that cannot be parsed, if another one can."""
    specs = map(parse_header, dialect.headers)
    indices = [index for index, spec in enumerate(specs) if spec and spec.quantity == "time"]
    unreadable = [index for index in indices if len(indices) > 1 and not _has_readable_times(dialect, index)]
    if len(unreadable) == len(indices):
        return dialect.headers
    return ["" if index in unreadable else header for index, header in enumerate(dialect.headers)]


def _has_readable_times(dialect: CsvDialect, index: int) -> bool:
    if _select_arrow_type("time", dialect, index) != pa.string():
        return True
    try:
        return parse_text_times([*_get_sample_cells(dialect, index)])[1] is not Clock.NONE
    except RideError:
        return False


def _get_sample_cells(dialect: CsvDialect, index: int) -> list[str]:
    return [row[index] for row in dialect.sample_rows if index < len(row) and row[index]]


def _select_arrow_type(quantity: str, dialect: CsvDialect, index: int) -> pa.DataType:
    """Return the type of column `index`. A time column is text if most of its sample is not numeric."""
    if quantity == "time":
        cells = _get_sample_cells(dialect, index)
        if 2 * sum(map(is_number, cells)) < len(cells):
            return pa.string()
    return _ARROW_TYPES.get(quantity, pa.float32())


def _read_parquet_chunks(file: ParquetFile, table: SensorTable) -> Iterator[Chunk]:
    names = [file.schema_arrow.names[index] for index in table.column_specs]
    for batch in file.iter_batches(_PARQUET_BATCH_ROWS, columns=names, use_threads=False):
        chunk = {}
        for (index, spec), name in zip(table.column_specs.items(), names, strict=True):
            values = batch.column(name)
            is_text = values.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
            if spec.quantity in TEXT_QUANTITIES or (spec.quantity == "time" and is_text):
                values = values.cast(pa.string())
            chunk[index] = values
        yield chunk
