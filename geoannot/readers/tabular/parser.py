"""Parse delimited text with Arrow, tolerating title rows, any delimiter, decimal commas and empty rows.

Well-formed rows go to Arrow as bytes, because decoding them in Python first would add 25% to the time that a
recording takes to read. Only the first lines and malformed chunks pass through `decode_text`.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
lazy import pyarrow.compute as pc

from geoannot.core.arrays import FloatArray
from geoannot.errors import RideError
from geoannot.readers.archives import SIGNATURE_BYTES
from geoannot.readers.tabular.dialect import (
    HEAD_BYTES,
    WHITESPACE_DELIMITER,
    CsvDialect,
    HeaderPredicate,
    decode_text,
    detect_dialect,
)

MAX_TABLE_BYTES = 256 << 20
"""The limit for `read_delimited`, which holds the file in memory. Recordings are parsed in chunks."""

_CHUNK_BYTES = 4 << 20
_NULL_VALUES = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "∞", "-∞", "−∞")
_THOUSANDS_PATTERNS = frozendict(
    {separator: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+") for separator in ".,"}
)
# A file is rejected if its errors exceed both of these.
_MAX_ERROR_COUNT, _MAX_ERRORS_PER_ROW = 2, 0.01

type Chunk = Mapping[int, pa.Array | np.ndarray]
"""Consecutive rows of a table: an array for each selected column index."""


def read_delimited(path: Path, *, is_known_header: HeaderPredicate | None = None) -> pa.Table:
    """Read a complete table into memory.

    Parameters
    ----------
    path
        A delimited text file of at most `MAX_TABLE_BYTES`.
    knows
        Accepts the column names that the caller expects, which selects the header among the leading text
        rows.

    Returns
    -------
    pyarrow.Table
        Numeric columns are float64, all others are strings, and empty cells are null. Column names are
        stripped but keep their case, and a row of units is appended to them, as in ``height (mm)``.
        Without a header the columns are named "1", "2" and so on.

    Raises
    ------
    RideError
        If the file contains no table. The message does not include `path`.
    """
    if (size_bytes := path.stat().st_size) > MAX_TABLE_BYTES:
        raise RideError(
            "too_large",
            f"The file has {size_bytes / 2**20:.0f} MB, and the limit is {MAX_TABLE_BYTES >> 20} MB.",
        )
    data = path.read_bytes()
    if b"\0" in data[:SIGNATURE_BYTES]:
        raise RideError("unknown_format", "The file is not UTF-8 text. Save a spreadsheet as CSV in UTF-8.")
    dialect = detect_dialect(data[:HEAD_BYTES], is_known_header=is_known_header)
    data = data[dialect.data_offset :]
    try:
        return _parse_numeric_table(dialect, data)
    except pa.ArrowInvalid:
        return _parse_mixed_table(dialect, data)


def _parse_numeric_table(dialect: CsvDialect, data: bytes) -> pa.Table:
    """Parse `data` in which every cell is a number. This is the fast path for long profiles."""
    parser = ChunkParser(dialect, dict.fromkeys(range(len(dialect.headers)), pa.float64()))
    columns = parser.parse_strictly(data)
    is_filled = reduce(pc.or_, map(pc.is_valid, columns.values()))
    indices = [i for i, values in columns.items() if dialect.headers[i] or values.null_count < len(values)]
    table = pa.table([columns[i] for i in indices], names=[dialect.headers[i] for i in indices])
    return table.filter(is_filled) if is_filled.false_count else table


def _parse_mixed_table(dialect: CsvDialect, data: bytes) -> pa.Table:
    parser = ChunkParser(dialect, dict.fromkeys(range(len(dialect.headers)), pa.string()))
    cells_by_column = [_strip_cells(values) for values in parser.parse_chunk(data).values()]
    if parser.first_error:
        raise RideError("bad_table", parser.first_error)
    filled_rows = np.flatnonzero([any(row) for row in zip(*cells_by_column, strict=True)])
    headers, columns = [], []
    for header, all_cells in zip(dialect.headers, cells_by_column, strict=True):
        if header or any(all_cells):
            cells = [all_cells[row] for row in filled_rows]
            values, invalid_cells = parse_numbers(cells, dialect.decimal_separator)
            headers.append(header)
            columns.append(
                pa.array([cell or None for cell in cells] if invalid_cells else values, from_pandas=True)
            )
    return pa.table(columns, names=headers)


def get_numeric_column(table: pa.Table, column: int | str) -> FloatArray:
    """Return `column` of a `table` from `read_delimited`, with NaN for empty cells.

    Raises
    ------
    RideError
        If the column contains text. The message quotes the first such cell.
    """
    values = table.column(column).combine_chunks()
    if not pa.types.is_string(values.type):
        return convert_to_floats(values).copy()
    cells = [cell or "" for cell in values.to_pylist()]
    invalid_cells = min((parse_numbers(cells, separator)[1] or cells for separator in ".,"), key=len)
    raise RideError("bad_number", _format_number_error(table.field(column).name, invalid_cells[0]))


def convert_to_floats(values: pa.Array) -> FloatArray:
    """Convert numeric `values` to a NumPy float array, possibly read-only, with NaN for null.

    `Array.to_numpy` would import pandas, which takes 0.3 s in each worker. DLPack and tensors do not.
    """
    if values.type not in (pa.float32(), pa.float64()):
        values = values.cast(pa.float64(), safe=False)
    if not values.null_count:
        return cast("FloatArray", np.from_dlpack(values))
    return pa.record_batch([values], ["values"]).to_tensor(null_to_nan=True).to_numpy()[:, 0]


def parse_numbers(cells: list[str], decimal_separator: str) -> tuple[FloatArray, list[str]]:
    """Return the value of each of `cells`, NaN if it has none, and the cells that are invalid.

    The other of "." and "," also counts as a decimal separator if some cell shows that it is not a thousands
    separator.
    """
    other_separator = "," if decimal_separator == "." else "."
    thousands_pattern = _THOUSANDS_PATTERNS[other_separator]
    cells = [
        cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in cells
    ]
    has_mixed_separators = any(
        other_separator in cell and decimal_separator not in cell and not thousands_pattern.fullmatch(cell)
        for cell in cells
    )
    values, invalid_cells = np.full(len(cells), np.nan), []
    for row, cell in enumerate(cells):
        if cell in _NULL_VALUES:
            continue
        integer_part, separator, fraction = cell.partition(decimal_separator)
        if separator and thousands_pattern.fullmatch(integer_part):
            integer_part = integer_part.replace(other_separator, "")
        try:
            if other_separator in integer_part and not has_mixed_separators:
                raise ValueError(cell)
            values[row] = float((integer_part + separator + fraction).replace(",", "."))
        except ValueError:
            invalid_cells.append(cell)
    return values, invalid_cells


class ChunkParser:
    """Parses selected columns chunk by chunk, and counts the errors.

    Arrow parses each chunk as it is. Only a chunk that Arrow rejects is repaired row by row.

    Parameters
    ----------
    column_types
        The Arrow type of each column to parse, by index.
    optional_columns
        The indices of the columns in which an invalid cell is a missing value and not an error.
    """

    def __init__(
        self,
        dialect: CsvDialect,
        column_types: Mapping[int, pa.DataType],
        *,
        optional_columns: Container[int] = (),
    ) -> None:
        self._dialect, self._column_types, self._optional_columns = dialect, column_types, optional_columns
        self._row_count = 0
        self.error_count = 0
        self.first_error = ""

    def parse_stream(self, stream: IO[bytes]) -> Iterator[Chunk]:
        """Yield the chunks of `stream`, which is positioned at the first data row."""
        while data := stream.read(_CHUNK_BYTES):
            if len(data) == _CHUNK_BYTES:
                data += _read_rest_of_line(stream)
            yield self.parse_chunk(data)
            if self.error_count > max(_MAX_ERROR_COUNT, _MAX_ERRORS_PER_ROW * self._row_count):
                raise RideError("bad_table", self.first_error)

    def parse_chunk(self, data: bytes) -> Chunk:
        """Parse `data`, which consists of complete rows."""
        try:
            chunk: Chunk = self.parse_strictly(data)
        except pa.ArrowInvalid:
            chunk = self._parse_malformed_rows(self._collapse_whitespace(data))
        self._row_count += max(map(len, chunk.values()), default=0)
        return chunk

    def parse_strictly(self, data: bytes) -> dict[int, pa.Array]:
        """Parse `data`, or raise `pyarrow.ArrowInvalid` if any row is malformed."""
        dialect, header_count = self._dialect, len(self._dialect.headers)
        if dialect.column_count > header_count and any(any(r[header_count:]) for r in dialect.sample_rows):
            raise pa.ArrowInvalid
        return self._parse_with_arrow(
            self._collapse_whitespace(data), self._column_types, dialect.column_count
        )

    def _collapse_whitespace(self, data: bytes) -> bytes:
        if self._dialect.delimiter != WHITESPACE_DELIMITER:
            return data
        return b"\n".join(b" ".join(line.split()) for line in data.splitlines())

    def _parse_with_arrow(
        self, data: bytes, column_types: Mapping[int, pa.DataType], column_count: int
    ) -> dict[int, pa.Array]:
        table = arrow_csv.read_csv(
            pa.BufferReader(data or b"\n"),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 2, column_names=list(map(str, range(column_count)))
            ),
            arrow_csv.ParseOptions(delimiter=self._dialect.delimiter),
            arrow_csv.ConvertOptions(
                column_types={str(index): data_type for index, data_type in column_types.items()},
                include_columns=list(map(str, column_types)),
                include_missing_columns=True,
                null_values=_NULL_VALUES,
                decimal_point=self._dialect.decimal_separator,
            ),
        )
        return {
            index: values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
            for index, values in zip(column_types, table.columns, strict=True)
        }

    def _parse_malformed_rows(self, data: bytes) -> Chunk:
        """Parse `data` one column at a time, so that only a column with invalid cells is parsed in Python."""
        data, headers = self._normalize_rows(decode_text(data)).encode(), self._dialect.headers
        chunk: dict[int, pa.Array | np.ndarray] = {}
        for index, data_type in self._column_types.items():
            try:
                chunk |= self._parse_with_arrow(data, {index: data_type}, len(headers))
            except pa.ArrowInvalid:
                cells = _strip_cells(self._parse_with_arrow(data, {index: pa.string()}, len(headers))[index])
                chunk[index], invalid_cells = parse_numbers(cells, self._dialect.decimal_separator)
                if invalid_cells and index not in self._optional_columns:
                    message = _format_number_error(headers[index], invalid_cells[0])
                    self._record_errors(len(invalid_cells), message)
        return chunk

    def _normalize_rows(self, text: str) -> str:
        """Return `text` with short rows padded to the header's length, and without long rows or comments."""
        delimiter, header_count = self._dialect.delimiter, len(self._dialect.headers)
        lines = io.StringIO(text.replace("\0", ""), newline="")
        output = io.StringIO()
        writer = csv.writer(output, delimiter=delimiter)
        try:
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
                if len(row) > header_count and any(cell.strip() for cell in row[header_count:]):
                    excerpt = delimiter.join(row)[:80]
                    self._record_errors(
                        1, f"The row {excerpt!r} has more values than there are column names."
                    )
                elif any(map(str.strip, row)) and not (len(row) < header_count and row[0][:1] in ("#", "`")):
                    writer.writerow(row[:header_count] + [""] * (header_count - len(row)))
        except csv.Error as error:
            raise RideError("bad_table", "The file has a quotation mark that is never closed.") from error
        return output.getvalue()

    def _record_errors(self, error_count: int, message: str) -> None:
        self.error_count += error_count
        self.first_error = self.first_error or message


def _read_rest_of_line(stream: IO[bytes]) -> bytes:
    """Read `stream` up to the next line ending. `readline` would not stop at a carriage return."""
    rest = bytearray()
    while (byte := stream.read(1)) not in (b"\n", b"\r", b""):
        rest += byte
        if len(rest) > HEAD_BYTES:
            raise RideError("bad_table", f"The file has a line that is longer than {HEAD_BYTES >> 10} kB.")
    return bytes(rest)


def _strip_cells(values: pa.Array) -> list[str]:
    return [(cell or "").strip() for cell in values.to_pylist()]


def _format_number_error(header: str, cell: str) -> str:
    return (
        f"The column {header!r} contains {cell[:40]!r}, which is not a plain number. "
        "Write numbers like -1234.5, without a thousands separator."
    )
