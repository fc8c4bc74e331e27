"""Read Excel 97-2003 workbooks, in which phyphox writes one sheet for each sensor."""

import io
from collections.abc import Mapping
from functools import partial
from typing import IO

import numpy as np
import xlrd

from geoannot.core.ride import Problem
from geoannot.errors import RideError
from geoannot.readers.archives import read_bytes
from geoannot.readers.formats.app_presets import PHYPHOX
from geoannot.readers.formats.sensor_apps import Sheet, TextRows, merge_sheets
from geoannot.readers.formats.tables import read_columns
from geoannot.readers.raw import RawRecording
from geoannot.readers.tabular.headers import normalize_header

MAX_XLS_BYTES = 64 << 20

_MAX_SHEET_ROWS = 65_536


def read_xls(stream: IO[bytes], *, columns: Mapping[str, str] | None) -> RawRecording:
    """Read the workbook in `stream` as one recording, with the column mapping `columns`."""
    data = read_bytes(stream, max_bytes=MAX_XLS_BYTES, format_name="an Excel file")
    try:
        worksheets = xlrd.open_workbook(file_contents=data, logfile=io.StringIO()).sheets()
    except Exception as error:  # for corrupt input, xlrd raises anything from IndexError to AssertionError
        raise RideError("damaged", "The file is an Office document, but not a readable workbook.") from error
    sheets = [
        Sheet(sheet.name, partial(_read_recording, sheet, columns=columns), partial(_read_text_rows, sheet))
        for sheet in worksheets
        if sheet.nrows > 1
    ]
    recording = merge_sheets(sheets, PHYPHOX.format)
    if any(sheet.nrows >= _MAX_SHEET_ROWS for sheet in worksheets):
        message = (
            f"A sheet has reached Excel's limit of {_MAX_SHEET_ROWS:,} rows, so the end of the ride is "
            "missing. Export as CSV instead."
        )
        recording.problems.append(Problem("cut_short", message))
    return recording


def _read_recording(
    sheet: xlrd.sheet.Sheet, *, columns: Mapping[str, str] | None, sensor: str | None
) -> RawRecording:
    arrays = {
        str(header): np.array([np.nan if isinstance(cell, str) else cell for cell in cells], float)
        for header, *cells in map(sheet.col_values, range(sheet.ncols))
    }
    return read_columns(arrays, columns=columns, sensor=sensor)


def _read_text_rows(sheet: xlrd.sheet.Sheet) -> TextRows:
    headers, *rows = ([str(cell) for cell in sheet.row_values(row)] for row in range(sheet.nrows))
    return [dict(zip(map(normalize_header, headers), row, strict=True)) for row in rows]
