"""Read recordings that have one table for each sensor, as Sensor Logger and phyphox write them."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock, Label, Problem
from geoannot.errors import RideError
from geoannot.readers.archives import READ_ERRORS, Item, read_bytes
from geoannot.readers.formats.app_presets import (
    PHYPHOX,
    SENSOR_BY_FILE_STEM,
    SENSOR_LOGGER,
    normalize_file_stem,
)
from geoannot.readers.formats.tables import read_csv
from geoannot.readers.raw import RawRecording
from geoannot.readers.tabular.dialect import HEAD_BYTES, decode_text, detect_dialect
from geoannot.readers.tabular.headers import SENSORS, normalize_header
from geoannot.readers.tabular.parser import parse_numbers
from geoannot.readers.tabular.sensor_table import normalize_label

type TextRows = list[dict[str, str]]
"""The rows of a small table, each by normalised header."""

_LOCATION_STEMS = ("location", "locationgps", "gps")
_METADATA_TABLE_BY_STEM = frozendict(
    metadata="metadata", annotation="annotation", time="events", metadatatime="events"
)
_METADATA_STEMS = (*_METADATA_TABLE_BY_STEM, "device", "metadatadevice")
_DATA_STEMS = frozenset({*SENSOR_BY_FILE_STEM, *_LOCATION_STEMS, "rawdata"})
_STANDARD_STEMS = frozenset({*SENSOR_BY_FILE_STEM, *_LOCATION_STEMS, *_METADATA_STEMS})
_FORMAT_BY_SIGNATURE = frozendict({b"secondselapsed": SENSOR_LOGGER.format, b"time (s)": PHYPHOX.format})
_NUMBERED_COPY = re.compile(r"\d\)?\.csv$", re.IGNORECASE)
_MAX_METADATA_BYTES = 4 << 20
_START_TOLERANCE_S = 1.0
"""Samples up to this long before the stated start of a recording are kept."""
_NO_SENSORS = Problem(
    "no_sensors", "The recording contains neither acceleration nor location. Switch both on in the app."
)


class Sheet(NamedTuple):
    """One table of a recording, which is read on demand.

    Attributes
    ----------
    read_recording
        Reads it as sensor data. Takes the keyword `sensor`, as `SensorTable` does.
    read_text_rows
        Reads it as a metadata table.
    """

    name: str
    read_recording: Callable[..., RawRecording]
    read_text_rows: Callable[[], TextRows]


class MultiFileRecording(NamedTuple):
    """The CSV files in the directory `name` that form one recording."""

    name: str
    format: str
    items: list[Item]


def group_sensor_files(items: list[Item]) -> list[Item | MultiFileRecording]:
    """Group the `items` that form one recording, and sort the result by name.

    Files are opened only in directories whose file names suggest such a recording.
    """
    items_by_directory: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        items_by_directory[item.directory].append(item)
    recordings = []
    for directory, directory_items in items_by_directory.items():
        meta_items = [
            item
            for item in items_by_directory.get(f"{directory}/meta" if directory else "meta", ())
            if normalize_file_stem(item.name) in ("time", "device")
        ]
        tables = [item for item in directory_items if item.name.lower().endswith(".csv")]
        # "Location (1).csv" belongs to another recording, and is paired later by its times.
        tables = [item for item in tables if meta_items or not _NUMBERED_COPY.search(item.name)]
        if not meta_items and not (
            len(tables) > 1 and any(normalize_file_stem(item.name) in _DATA_STEMS for item in tables)
        ):
            continue
        formats = {item.name: _detect_app_format(item) for item in tables}
        sensor_items = [item for item in tables if formats[item.name]]
        metadata_items = [
            item
            for item in tables
            if not formats[item.name] and normalize_file_stem(item.name) in _METADATA_STEMS
        ]
        # Sensor Logger writes an empty file for each sensor that is switched on but absent.
        if SENSOR_LOGGER.format in formats.values():
            metadata_items += [i for i in tables if formats[i.name] is None and i not in metadata_items]
        members = sensor_items + metadata_items + meta_items
        if sensor_items and len(members) > 1:
            recordings.append(MultiFileRecording(directory, formats[sensor_items[0].name] or "", members))
    grouped_names = {item.name for recording in recordings for item in recording.items}
    single_items = [item for item in items if item.name not in grouped_names]
    return sorted([*recordings, *single_items], key=lambda group: group.name)


def read_sensor_files(files: MultiFileRecording, *, columns: Mapping[str, str] | None) -> RawRecording:
    """Read `files` as one recording, with the column mapping `columns`."""

    def read_item(item: Item, *, sensor: str | None) -> RawRecording:
        with item.open() as stream:
            return read_csv(stream, columns=columns, sensor=sensor)

    sheets = [
        Sheet(item.name.rpartition("/")[2], partial(read_item, item), partial(_read_text_rows, item))
        for item in files.items
    ]
    return merge_sheets(sheets, files.format)


def merge_sheets(sheets: list[Sheet], app_format: str) -> RawRecording:
    """Merge the preferred one of `sheets` for each sensor, and apply the metadata tables."""
    sheets_by_stem = {normalize_file_stem(sheet.name): sheet for sheet in reversed(sheets)}
    recording = _merge_sensor_sheets(sheets_by_stem, app_format)
    if not recording.accel and not recording.fixes:
        raise RideError(*next(iter(recording.problems), _NO_SENSORS))

    tables = {
        table: sheets_by_stem[stem].read_text_rows()
        for stem, table in _METADATA_TABLE_BY_STEM.items()
        if stem in sheets_by_stem
    }
    if recording.clock is Clock.UTC:
        _set_start_time(recording, tables.get("metadata", []))
        _add_annotations(recording, tables.get("annotation", []))
    elif recording.clock is Clock.ELAPSED:
        _convert_to_utc(recording, tables.get("events", []))
    return recording


def _detect_app_format(item: Item) -> str | None:
    """Return the format that the start of `item` indicates, "" if there is none, or None if it is empty."""
    try:
        with item.open() as stream:
            head = stream.read(1024).lower().replace(b"_", b"")
    except (RideError, *READ_ERRORS):
        return ""  # the error is reported when the file is read on its own
    if not head.strip():
        return None
    return next((name for signature, name in _FORMAT_BY_SIGNATURE.items() if signature in head), "")


def _read_text_rows(item: Item) -> TextRows:
    with item.open() as stream:
        data = read_bytes(stream, max_bytes=_MAX_METADATA_BYTES, format_name="a metadata table")
    try:
        dialect = detect_dialect(data[:HEAD_BYTES], is_known_header=lambda cell: "time" in cell.lower())
        headers = list(map(normalize_header, dialect.headers))
        lines = decode_text(data[dialect.data_offset :]).splitlines()
        rows = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
        return [dict(zip(headers, row, strict=False)) for row in rows]
    except RideError, csv.Error:  # metadata tables are often empty
        return []


def _merge_sensor_sheets(sheets_by_stem: Mapping[str, Sheet], app_format: str) -> RawRecording:
    recording = RawRecording(format=app_format, clock=Clock.NONE)
    stems = [stem for stem in SENSOR_BY_FILE_STEM if stem in sheets_by_stem]
    if app_format == SENSOR_LOGGER.format and "gravity" not in stems:  # its Accelerometer excludes gravity
        stems.sort(key=lambda stem: stem == "accelerometer")
    for stem in stems:
        sensor = SENSOR_BY_FILE_STEM[stem]
        # Gravity is needed only to add it to linear acceleration, or as a substitute for the gyroscope.
        is_redundant = sensor == "gravity" and recording.gyro and "totalacceleration" in stems
        if not getattr(recording, sensor) and not is_redundant:
            _merge_sheet(recording, sheets_by_stem[stem], sensor)
    for stem in _LOCATION_STEMS:
        if stem in sheets_by_stem and not recording.fixes:
            _merge_sheet(recording, sheets_by_stem[stem], None)
    if app_format == PHYPHOX.format:  # its experiments may give their tables any name
        for stem in sorted(sheets_by_stem.keys() - _STANDARD_STEMS):
            if not (recording.accel and recording.fixes):
                _merge_sheet(recording, sheets_by_stem[stem], None)
    return recording


def _merge_sheet(recording: RawRecording, sheet: Sheet, sensor: str | None) -> None:
    """Read `sheet`, and add the data that `recording` still lacks."""
    try:
        part = sheet.read_recording(sensor=sensor)
    except RideError as error:
        is_unrelated = error.code == "unknown_columns" and normalize_file_stem(sheet.name) not in _DATA_STEMS
        if error.code != "no_rows" and not is_unrelated:
            recording.problems.append(Problem(error.code, f"{sheet.name}: {error.message}"))
        return
    if recording.clock not in (Clock.NONE, part.clock):
        raise RideError(
            "bad_time",
            f"The tables of the recording use different clocks: {part.clock} in {sheet.name}, and "
            f"{recording.clock} in the others.",
        )
    recording.clock, recording.fixes = part.clock, recording.fixes or part.fixes
    recording.accel, recording.gravity = recording.accel or part.accel, recording.gravity or part.gravity
    recording.gyro = recording.gyro or part.gyro
    recording.problems += part.problems


def _parse_column(rows: TextRows, header: str) -> FloatArray:
    return parse_numbers([row.get(header, "").strip().replace(",", ".") for row in rows], ".")[0]


def _get_sample_times(recording: RawRecording) -> FloatArray:
    return recording.accel.time_s if recording.accel else recording.fixes["time"]


def _set_start_time(recording: RawRecording, metadata: TextRows) -> None:
    """Set `recording.started_s` from Sensor Logger's `metadata` table."""
    if not metadata:
        return
    started_s = float(_parse_column(metadata[:1], "recordingepochtime")[0]) / 1000 - _START_TOLERANCE_S
    time_s = _get_sample_times(recording)
    # A spreadsheet rounds the stated start, so it is ignored if it would remove more than a few samples.
    if math.isfinite(started_s) and np.count_nonzero(time_s[:100] < started_s) < min(10, len(time_s)):
        recording.started_s = started_s


def _add_annotations(recording: RawRecording, rows: TextRows) -> None:
    """Add a label for each of Sensor Logger's annotation `rows`, which lasts until the next one."""
    annotations = sorted(
        (time_s, normalize_label(row.get("text")))
        for time_s, row in zip((_parse_column(rows, "time") / 1e9).tolist(), rows, strict=True)
        if math.isfinite(time_s)
    )
    last_s = float(np.fmax.reduce(_get_sample_times(recording), initial=0))
    ends_s = [*(time_s for time_s, _ in annotations[1:]), last_s]
    for (start_s, text), end_s in zip(annotations, ends_s, strict=False):
        if text and start_s < end_s:
            recording.labels.append(Label(start_s, end_s, text))


def _convert_to_utc(recording: RawRecording, events: TextRows) -> None:
    """Convert phyphox's experiment time, which stops during a pause, with the start rows of `events`."""
    starts = [row for row in events if normalize_header(row.get("event", "")) == "start"]
    experiment_s, utc_s = _parse_column(starts, "experimenttime"), _parse_column(starts, "systemtime")
    if not starts or not np.isfinite(experiment_s + utc_s).all() or (np.diff(experiment_s) < 0).any():
        return
    offsets_s = utc_s - experiment_s

    def convert_times(time_s: FloatArray) -> FloatArray:
        if len(offsets_s) == 1:
            return time_s + offsets_s[0]
        # A stale sample that is delivered after a pause keeps its early time, so preprocessing drops it.
        return time_s + offsets_s[np.searchsorted(experiment_s[1:], time_s, "right")]

    if recording.fixes:
        recording.fixes["time"] = convert_times(recording.fixes["time"])
    for sensor in SENSORS:
        if series := getattr(recording, sensor):
            setattr(recording, sensor, series._replace(time_s=convert_times(series.time_s)))
    recording.clock, recording.resumed_s = Clock.UTC, utc_s[1:].tolist()
    recording.started_s = float(utc_s[0]) - _START_TOLERANCE_S
