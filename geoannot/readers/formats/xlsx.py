"""Read .xlsx workbooks: phyphox's export, or a table saved from a spreadsheet.

Each sheet is converted to CSV in memory, so that it gets the same detection of headers, units and times.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from typing import IO

from python_calamine import CalamineWorkbook, SheetTypeEnum

from geoannot.errors import RideError
from geoannot.readers.archives import Item
from geoannot.readers.formats.app_presets import PHYPHOX
from geoannot.readers.formats.sensor_apps import MultiFileRecording, read_sensor_files
from geoannot.readers.formats.tables import read_single_csv
from geoannot.readers.raw import RawRecording

MAX_XML_BYTES = 512 << 20
"""The limit for the unpacked workbook. An hour of phyphox's accelerometer at 400 Hz is about 260 MB."""
MAX_SHEET_CELLS = 20_000_000
"""Calamine allocates 32 bytes for every cell up to the last row and column, even for an empty one."""

_CHUNK_BYTES = 4 << 20
_MAX_REFERENCE_BYTES = 32
_CELL_REFERENCE = re.compile(rb"""r\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']""")
_PHYPHOX_HEADER = re.compile(rb"(^|,)time \(s\)|experiment time", re.IGNORECASE)


def read_xlsx(stream: IO[bytes], members: list[Item], *, columns: Mapping[str, str] | None) -> RawRecording:
    """Read the workbook in `stream`, whose zip `members` are given, with the column mapping `columns`.

    The sheets of phyphox form one recording. Of any other workbook, the first sheet with a ride is read.
    """
    _check_size(members)
    tables = _convert_sheets(stream)
    if any(_PHYPHOX_HEADER.search(data[:1024].partition(b"\n")[0]) for data in tables.values()):
        items = [Item(name, partial(io.BytesIO, data)) for name, data in tables.items()]
        return read_sensor_files(MultiFileRecording("", PHYPHOX.format, items), columns=columns)
    errors = []
    for name, data in tables.items():
        try:
            return read_single_csv(io.BytesIO(data), name=name, columns=columns)
        except RideError as error:
            errors.append(RideError(error.code, f"Sheet {name!r}: {error.message}"))
    raise min(
        errors,
        key=lambda error: error.code == "no_rows",
        default=RideError("empty", "The workbook has no cells."),
    )


def _check_size(members: list[Item]) -> None:
    """Raise `RideError` if the unpacked `members` exceed `MAX_XML_BYTES` or `MAX_SHEET_CELLS`."""
    byte_count = 0
    for member in members:
        row_count = column_count = 0
        with member.open() as stream:
            tail = b""
            while chunk := stream.read(_CHUNK_BYTES):
                if (byte_count := byte_count + len(chunk)) > MAX_XML_BYTES:
                    message = f"The workbook unpacks to more than {MAX_XML_BYTES >> 20} MB. Export it as CSV."
                    raise RideError("too_large", message)
                if references := _CELL_REFERENCE.findall(tail + chunk):
                    letters, numbers = map(set, zip(*references, strict=True))
                    column_count = max(column_count, *map(_parse_column_number, letters))
                    row_count = max(row_count, *map(int, numbers))
                tail = chunk[-_MAX_REFERENCE_BYTES:]
        if row_count * column_count > MAX_SHEET_CELLS:
            raise RideError(
                "too_large",
                f"A sheet spans {row_count:,} rows and {column_count:,} columns, and the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Save it as CSV.",
            )


def _parse_column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt, SystemExit, MemoryError:
        raise
    except BaseException as error:  # a panic in Rust is not an `Exception`
        raise RideError("damaged", "The workbook is damaged or truncated. Export it again.") from error


def _convert_sheets(stream: IO[bytes]) -> dict[str, bytes]:
    """Return each worksheet that has cells as CSV, by name."""
    stream.seek(0)
    tables = {}
    with _translate_errors(), CalamineWorkbook.from_filelike(stream) as workbook:
        for name in [
            sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ]:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.height:
                text = io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="")
                csv.writer(text, lineterminator="\n").writerows(sheet.iter_rows())
                text.flush()
                tables[name] = buffer.getvalue()
            del sheet  # before the next one is loaded
    return tables
