"""Read Sensor Logger's JSON export and GeoJSON tracks."""

import json
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import IO, Any, NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock
from geoannot.errors import RideError
from geoannot.readers.archives import read_bytes
from geoannot.readers.formats.app_presets import SENSOR_BY_FILE_STEM, SENSOR_LOGGER
from geoannot.readers.formats.sensor_apps import Sheet, TextRows, merge_sheets
from geoannot.readers.formats.tables import read_columns
from geoannot.readers.raw import RawRecording, parse_number
from geoannot.readers.tabular.headers import normalize_header
from geoannot.readers.timestamps import infer_time_unit, parse_text_times

MAX_SENSOR_JSON_BYTES = 512 << 20
MAX_GEOJSON_BYTES = 64 << 20

_KEYS_BY_SENSOR: frozendict[str, tuple[str, ...]] = frozendict(
    dict.fromkeys(SENSOR_BY_FILE_STEM, ("time", "x", "y", "z")),
    location=("time", "latitude", "longitude", "speed", "horizontalAccuracy", "altitude"),
)
_TIME_PROPERTIES = ("coordtimes", "times", "timestamps", "time", "timestamp", "datetime")
_normalize_sensor_name = lru_cache(maxsize=256)(normalize_header)


class _Geometry(NamedTuple):
    """A GeoJSON line or set of points. `times` and `sport` are unvalidated property values."""

    is_line: bool
    positions: list[Any]
    times: Any
    sport: Any


def read_json(stream: IO[bytes]) -> RawRecording:
    """Read Sensor Logger JSON or GeoJSON from the seekable `stream`."""
    samples: dict[str, array[float]] = defaultdict(lambda: array("d"))
    metadata: dict[str, TextRows] = defaultdict(list)

    def consume_sample(entry: dict[str, Any]) -> dict[str, Any] | None:
        """Store a sample as packed floats, because millions of dictionaries would not fit in memory."""
        if not isinstance(entry.get("sensor"), str) or "type" in entry:
            return entry
        sensor = _normalize_sensor_name(entry["sensor"])
        if sensor in _KEYS_BY_SENSOR:
            samples[sensor].extend(map(parse_number, map(entry.get, _KEYS_BY_SENSOR[sensor])))
        elif sensor in ("metadata", "annotation"):
            metadata[sensor].append({normalize_header(key): str(value) for key, value in entry.items()})
        return None

    is_sensor_logger = b'"sensor"' in stream.read(4096)
    stream.seek(0)
    try:
        document = json.loads(
            read_bytes(stream, max_bytes=MAX_SENSOR_JSON_BYTES, format_name="Sensor Logger JSON")
            if is_sensor_logger
            else read_bytes(stream, max_bytes=MAX_GEOJSON_BYTES, format_name="GeoJSON"),
            object_hook=consume_sample,
        )
    except (ValueError, RecursionError) as error:
        raise RideError("damaged", f"The JSON file is damaged or truncated: {str(error)[:100]}.") from error
    if not samples:
        return _read_geojson(document)
    sheets = [Sheet(name, partial(_read_samples, name, values), list) for name, values in samples.items()]
    sheets += [Sheet(name, partial(read_columns, {}), rows.copy) for name, rows in metadata.items()]
    return merge_sheets(sheets, SENSOR_LOGGER.format)


def _read_samples(name: str, values: array[float], *, sensor: str | None) -> RawRecording:
    keys = _KEYS_BY_SENSOR[name]
    arrays = dict(zip(keys, np.frombuffer(values).reshape(-1, len(keys)).T, strict=True))
    return read_columns(arrays, sensor=sensor, app=SENSOR_LOGGER)


def _read_geojson(document: Any) -> RawRecording:
    """Read the lines of `document` as a track, or its points if it has no line."""
    recording = RawRecording(format="geojson", clock=Clock.NONE)
    positions: list[list[Any]] = []
    times: list[Any] = []
    geometries = list(_walk_geometries(document, {}))
    for geometry in [geometry for geometry in geometries if geometry.is_line] or geometries:
        if geometry.is_line:
            recording.segment_starts.append(len(positions))
            if isinstance(geometry.sport, str):
                recording.sports.append((len(positions), geometry.sport))
        new_positions = [position if isinstance(position, list) else [] for position in geometry.positions]
        positions += new_positions
        if isinstance(geometry.times, list) and len(geometry.times) == len(new_positions):
            times += geometry.times
        else:
            times += [position[3] if len(position) > 3 else None for position in new_positions]
    if not positions:
        raise RideError(
            "unknown_format", "The file is JSON, but neither a Sensor Logger recording nor a GeoJSON track."
        )
    for index, name in enumerate(("lon", "lat", "height")):
        recording.fixes[name] = np.array(
            [parse_number(position[index]) if len(position) > index else math.nan for position in positions]
        )
    recording.fixes["time"], recording.clock = _parse_times(times)
    return recording


def _walk_geometries(entry: Any, properties: dict[str, Any]) -> Iterator[_Geometry]:
    """Yield the geometries under `entry`. `properties` are those of the enclosing feature."""
    if not isinstance(entry, dict):
        return
    if isinstance(entry.get("properties"), dict):
        properties = {normalize_header(key): value for key, value in entry["properties"].items()}
        if isinstance(properties.get("coordinateproperties"), dict):
            properties |= properties["coordinateproperties"]
    for key in ("features", "geometries", "geometry"):
        for child in entry[key] if isinstance(entry.get(key), list) else [entry.get(key)]:
            yield from _walk_geometries(child, properties)
    geometry_type, coordinates = normalize_header(str(entry.get("type"))), entry.get("coordinates")
    if not isinstance(coordinates, list):
        return
    times = next((properties[key] for key in _TIME_PROPERTIES if properties.get(key) is not None), None)
    sport = properties.get("sport") or properties.get("type")
    if geometry_type == "point":
        yield _Geometry(False, [coordinates], [times], sport)
    elif geometry_type in ("linestring", "multipoint"):
        yield _Geometry(geometry_type == "linestring", coordinates, times, sport)
    elif geometry_type == "multilinestring":
        for index, line in enumerate(coordinates):
            if isinstance(line, list):
                line_times = times[index] if isinstance(times, list) and index < len(times) else None
                yield _Geometry(True, line, line_times, sport)


def _parse_times(times: list[Any]) -> tuple[FloatArray, Clock]:
    if any(isinstance(time, str) and ":" in time for time in times):
        return parse_text_times([time if isinstance(time, str) else None for time in times])
    values = np.array([parse_number(time) for time in times])
    unit_s, clock = infer_time_unit(values, None)
    return values * unit_s, clock
