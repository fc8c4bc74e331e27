"""Detect the header row, delimiter and decimal separator of delimited text.

`csv.Sniffer` finds neither the header row nor the decimal separator, and failed on 1 of 24 real files (from
AndroSensor).
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from geoannot.errors import RideError

HEAD_BYTES = 1 << 16
"""The header and the first rows must lie within this many bytes of the start."""
WHITESPACE_DELIMITER = " "
"""The delimiter that stands for any run of spaces."""

_MAX_HEAD_LINES = 200
_SAMPLE_ROW_COUNT = 12
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_POINT_DECIMAL, _COMMA_DECIMAL = (
    re.compile(rf"(?:^|\s)[-+−]?\d*\{separator}\d+(?:[eE][-+]?\d+)?(?:\s|$)") for separator in ".,"
)
# From Unicode CLDR: direction marks, the minus sign, and Arabic and Persian digits and decimal separator.
_ASCII_BY_LOCAL_CHARACTER = str.maketrans(
    "−\u066b" + "".join(chr(zero + digit) for zero in (0x660, 0x6F0) for digit in range(10)),
    "-." + 2 * "0123456789",
    "\u200e\u200f\u061c",
)
_LOCAL_EXPONENT = re.compile(r"(?<=\d)([×·]10\^|\u0415|[\u0627\u0623]\u0633)(?=[-+]?\d)")
_UNIT = re.compile(r"[(\[]?([^\d()\[\]][^()\[\]]{0,15}?)[)\]]?")

type HeaderPredicate = Callable[[str], object]
"""Returns a true value for the name of a column that the caller expects."""


@dataclass(frozen=True, kw_only=True)
class CsvDialect:
    """The structure of a delimited file.

    Attributes
    ----------
    headers
        The stripped column names, each followed by its unit if the file has a row of units. Without a
        header row they are "1", "2" and so on.
    column_count
        The number of cells in most rows, which may differ from the number of `headers`.
    data_offset
        The byte offset at which the data rows start.
    sample_rows
        The first data rows.
    """

    headers: list[str]
    column_count: int
    delimiter: str
    decimal_separator: str
    data_offset: int
    sample_rows: list[list[str]]


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8, without its byte order mark.

    Invalid bytes become U+FFFD, which `normalize_header` ignores, so the numbers in a file with a legacy
    encoding stay readable. Numbers in a locale's notation, as iOS writes them, are converted to ASCII.
    """
    text = data.decode("utf-8-sig", "replace")
    return text if text.isascii() else _LOCAL_EXPONENT.sub("E", text.translate(_ASCII_BY_LOCAL_CHARACTER))


def is_number(text: str) -> bool:
    """Return whether `text` is a number with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(text) is not None


def detect_dialect(head: bytes, *, is_known_header: HeaderPredicate | None = None) -> CsvDialect:
    """Detect the dialect from `head`, the first `HEAD_BYTES` of a file.

    The header is the row with the most cells that `is_known_header` accepts, or else the last row of
    several text cells above the numbers.
    """
    lines = head.splitlines(keepends=True)[:_MAX_HEAD_LINES]
    if len(head) >= HEAD_BYTES:
        del lines[-1:]  # it may be incomplete
    # Few files have more than two lines above the table, so a short prefix is tried first.
    for line_count in (2 * _SAMPLE_ROW_COUNT, _MAX_HEAD_LINES):
        delimiter, rows = _detect_delimiter([decode_text(line).strip("\r\n") for line in lines[:line_count]])
        has_numbers = [any(map(is_number, row)) for row in rows]
        cell_counts = [len(row) for row, is_numeric in zip(rows, has_numbers, strict=True) if is_numeric]
        if not cell_counts:
            continue
        column_count = Counter(cell_counts[-_SAMPLE_ROW_COUNT:]).most_common(1)[0][0]
        header_index = _find_known_header(rows, has_numbers, is_known_header)
        if header_index is not None and any(has_numbers[header_index:]):
            break
    if not cell_counts:
        raise RideError("no_rows", "The file contains no rows of numbers.")

    data_index = next(i for i, row in enumerate(rows) if has_numbers[i] and len(row) == column_count)
    if header_index is None and _count_known_headers(rows[data_index], is_known_header) > 1:
        header_index = data_index  # one of its names is a number
    if header_index is None:
        header_index = _find_last_text_row(rows[:data_index], has_numbers)
    if header_index is None:
        headers = [str(index + 1) for index in range(column_count)]
    else:
        headers, data_index = rows[header_index], header_index + 1
        if data_index < len(rows) and _is_unit_row(rows[data_index]):
            headers, data_index = _append_units(headers, rows[data_index]), data_index + 1

    sample_rows = [row for row in rows[data_index:] if any(row)][:_SAMPLE_ROW_COUNT]
    sample = " ".join([*row for row in sample_rows])
    return CsvDialect(
        headers=headers,
        column_count=column_count,
        delimiter=delimiter,
        decimal_separator="," if _COMMA_DECIMAL.search(sample) and not _POINT_DECIMAL.search(sample) else ".",
        data_offset=sum(map(len, lines[:data_index])),
        sample_rows=sample_rows,
    )


def _detect_delimiter(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the delimiter that gives the most numeric rows, and the cells of each of `lines`."""
    text = "".join(lines)
    # The comma comes last, because it may be the decimal separator with any of the other delimiters.
    rows_by_delimiter = {
        delimiter: [_split_line(line, delimiter) for line in lines]
        for delimiter in f"\t;|{WHITESPACE_DELIMITER},"
        if delimiter in text
    }
    numeric_row_counts = {}
    for delimiter, rows in rows_by_delimiter.items():
        quantifier = all if delimiter == WHITESPACE_DELIMITER else any
        numeric_row_counts[delimiter] = sum(len(row) > 1 and quantifier(map(is_number, row)) for row in rows)
    for delimiter, row_count in numeric_row_counts.items():
        if row_count and 2 * row_count >= max(numeric_row_counts.values()):
            return delimiter, rows_by_delimiter[delimiter]
    return ";", [[line.strip()] for line in lines]


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE_DELIMITER:
        return re.split(r"\s+(?![\s(\[])", line.strip().removeprefix("#").strip())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(delimiter)]


def _count_known_headers(row: list[str], is_known_header: HeaderPredicate | None) -> int:
    return sum(bool(is_known_header(cell)) for cell in row) if is_known_header else 0


def _find_known_header(
    rows: list[list[str]], has_numbers: list[bool], is_known_header: HeaderPredicate | None
) -> int | None:
    """Return the index of the text row with the most known headers, if any has one."""
    counts = {
        i: _count_known_headers(row, is_known_header) for i, row in enumerate(rows) if not has_numbers[i]
    }
    best_index = max(counts, key=counts.__getitem__, default=None)
    return best_index if best_index is not None and counts[best_index] else None


def _find_last_text_row(rows: list[list[str]], has_numbers: list[bool]) -> int | None:
    """Return the index of the last row with several text cells, not counting a row of units."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    indices = [i for i, cell_count in enumerate(cell_counts) if not has_numbers[i] and cell_count > 1]
    if not indices:
        return None
    last = indices[-1]
    is_units = last - 1 in indices and _is_unit_row(rows[last], max_length=6)
    return last - 1 if is_units and cell_counts[last - 1] >= cell_counts[last] else last


def _is_unit_row(row: list[str], *, max_length: int = 18) -> bool:
    return any(row) and all(
        not cell or (len(cell) <= max_length and _UNIT.fullmatch(cell) and not is_number(cell))
        for cell in row
    )


def _append_units(headers: list[str], units: list[str]) -> list[str]:
    units = [unit.strip("()[]-") for unit in units] + [""] * len(headers)
    return [f"{header} ({unit})" if unit else header for header, unit in zip(headers, units, strict=False)]
