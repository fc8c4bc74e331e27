"""Read GoPro telemetry that was exported as one CSV file for each sensor.

One layout has the headers ``Milliseconds,AcclX,...`` and ``Milliseconds,Latitude,...,GpsFix``. That of
gopro-telemetry has ``cts,date,Accelerometer (z) [m/s2],...`` and ``cts,date,GPS (Lat.) [deg],...``.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Problem
from geoannot.errors import RideError
from geoannot.readers.formats.gopro.telemetry import (
    DOP_SCALE,
    Telemetry,
    estimate_utc_offset_s,
    find_valid_fixes,
)
from geoannot.readers.formats.gopro.timing import smooth_exported_times
from geoannot.readers.raw import SensorSeries
from geoannot.readers.tabular.dialect import HEAD_BYTES, detect_dialect
from geoannot.readers.tabular.headers import normalize_header
from geoannot.readers.tabular.parser import ChunkParser, convert_to_floats
from geoannot.readers.tabular.sensor_table import check_row_count
from geoannot.readers.timestamps import parse_text_times

# Each pattern matches a normalised header. "m/s²" in a legacy encoding is normalised to "ms".
_PATTERN_BY_COLUMN = frozendict(
    time_ms="cts|milliseconds",
    utc_us="ts",
    date="date",
    lat="lat(itude)?|gpslat(deg)?",
    lon="lon(gitude)?|gpslong(deg)?",
    height="altitude|gpsaltm?",
    speed="speed|gps2d(speed)?(ms)?",
    fix_type="(gps)?fix(deg)?",
    scaled_dop="gpsaccuracy|precision",
    dop="gpsdop(deg)?",
    **{f"accel_{axis}": f"(accl|accelerometer){axis}(ms2?)?" for axis in "xyz"},
    **{f"gyro_{axis}": f"(gyro|gyroscope){axis}(rads)?" for axis in "xyz"},
)
_SENSOR_BY_UNLABELLED_HEADER = frozendict(
    accelerometerms2="accel", accelerometerms="accel", gyroscoperads="gyro"
)
"""For cameras that do not name their axes, gopro-telemetry writes ``Accelerometer [m/s²],1,2``."""


def read_csv_telemetry(stream: IO[bytes]) -> Telemetry:
    """Read the sensors of one exported table.

    Raises
    ------
    RideError
        If the table is invalid, or lacks the time or a column of its sensor.
    """
    problems: list[Problem] = []
    columns = _read_columns(stream, problems)
    is_timed = np.isfinite(columns["time_ms"])
    if not is_timed.any():
        raise RideError("no_rows", "The table has a header but no rows with a time.")
    if untimed_count := np.count_nonzero(~is_timed & np.isfinite(list(columns.values())).any(axis=0)):
        problems.append(Problem("dropped_rows", f"{untimed_count:,} rows without a time were dropped."))
    columns = {name: values[is_timed] for name, values in columns.items()}
    time_s, missing = columns["time_ms"] / 1000, np.full(np.count_nonzero(is_timed), np.nan)
    utc_s = columns.get("date", columns.get("utc_us", missing) / 1e6)
    accel, gyro = (_get_series(columns, sensor, time_s) for sensor in ("accel", "gyro"))
    telemetry = Telemetry(accel=accel, gyro=gyro, problems=problems)
    if "lat" in columns and "lon" in columns:
        gps = {name: columns.get(name, missing) for name in ("lat", "lon", "height", "speed", "fix_type")}
        gps |= {"time": time_s, "dop": columns.get("dop", columns.get("scaled_dop", missing) / DOP_SCALE)}
        is_row = np.isfinite(gps["lat"]) & np.isfinite(gps["lon"])
        if accel:  # a merged table repeats each fix until the next one
            is_row[1:] &= (np.diff(gps["lat"]) != 0) | (np.diff(gps["lon"]) != 0)
        telemetry.gps = {name: values[is_row] for name, values in gps.items()} if is_row.any() else {}
        utc_s = np.where(is_row & find_valid_fixes(gps), utc_s, np.nan)
    elif not accel and not gyro:
        raise RideError("missing_column", "The GoPro table lacks an axis, the latitude or the longitude.")
    telemetry.utc_offset_s = estimate_utc_offset_s(time_s, utc_s)
    return telemetry


def merge_sensors(parts: Sequence[Telemetry]) -> Telemetry:
    """Merge the tables of one chapter, which share a clock. Each sensor is from the first that has it."""
    gps_part = next((part for part in parts if part.gps), None)
    offsets_s = [part.utc_offset_s for part in ([gps_part] if gps_part else parts)]
    return Telemetry(
        accel=next((part.accel for part in parts if part.accel), None),
        gyro=next((part.gyro for part in parts if part.gyro), None),
        gps=gps_part.gps if gps_part else {},
        utc_offset_s=next(filter(np.isfinite, offsets_s), np.nan),
        problems=[*part.problems for part in parts],
    )


def _match_header(header: str) -> str | None:
    name = normalize_header(header)
    return next(
        (column for column, pattern in _PATTERN_BY_COLUMN.items() if re.fullmatch(pattern, name)), None
    )


def _read_columns(stream: IO[bytes], problems: list[Problem]) -> Columns:
    """Return the recognised columns by the names in `_PATTERN_BY_COLUMN`, with dates as Unix times."""
    dialect = detect_dialect(
        stream.read(HEAD_BYTES),
        is_known_header=lambda cell: (
            _match_header(cell) or normalize_header(cell) in _SENSOR_BY_UNLABELLED_HEADER
        ),
    )
    indices: dict[str, int] = {}
    for index, header in enumerate(dialect.headers):
        if name := _match_header(header):
            indices.setdefault(name, index)
        elif (sensor := _SENSOR_BY_UNLABELLED_HEADER.get(normalize_header(header))) and index + 2 < len(
            dialect.headers
        ):
            indices |= {f"{sensor}_{axis}": index + offset for offset, axis in enumerate("zxy")}
    if "time_ms" not in indices:
        raise RideError("missing_column", "The GoPro table lacks its time column, `cts` or `Milliseconds`.")
    parser = ChunkParser(
        dialect,
        {index: pa.string() if name == "date" else pa.float64() for name, index in indices.items()},
        optional_columns=[indices[name] for name in ("height", "speed") if name in indices],
    )
    stream.seek(dialect.data_offset)
    arrays, row_count = defaultdict(list), 0
    for chunk in parser.parse_stream(stream):
        check_row_count(row_count := row_count + len(chunk[indices["time_ms"]]))
        for name, index in indices.items():
            arrays[name].append(_convert_column(chunk[index]))
    if parser.error_count:
        message = (
            f"{parser.error_count} of the file's values are invalid and were skipped. {parser.first_error}"
        )
        problems.append(Problem("bad_values", message))
    return {name: np.concatenate([np.empty(0), *arrays[name]]) for name in indices}


def _convert_column(values: pa.Array | np.ndarray) -> FloatArray:
    if isinstance(values, np.ndarray):
        return values
    if values.type != pa.string():
        return convert_to_floats(values)
    with suppress(RideError):  # the sensors are aligned by `cts`, so an unreadable date loses only the date
        time_s, clock = parse_text_times(values)
        if clock.dated:
            return time_s
    return np.full(len(values), np.nan)


def _get_series(columns: Columns, sensor: str, time_s: FloatArray) -> SensorSeries | None:
    axes = [columns[name] for axis in "xyz" if (name := f"{sensor}_{axis}") in columns]
    with np.errstate(over="ignore"):
        return (
            SensorSeries(smooth_exported_times(time_s), np.array(axes, np.float32))
            if len(axes) == 3
            else None
        )
