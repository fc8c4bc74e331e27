"""Decode the accelerometer, gyroscope and GPS streams of GoPro's Metadata Format (GPMF).

GPMF is nested key-length-value data, specified in the README of gopro/gpmf-parser. A payload covers about a
second, and has a batch of samples for each stream.

No library serves. telemetry-parser 0.3.0 and py-gpmf-parser 0.1.1 have wheels only up to Python 3.12, and
gpmf was last released in 2020, before `GPS9`. pygpmf-oz 0.3.2 reads neither `ORIN` nor `STMP`, so it has no
axes or sample times, and it needs the ffmpeg executable.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, NamedTuple

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Problem
from geoannot.core.timeseries import DAY_S
from geoannot.errors import RideError
from geoannot.readers.formats.gopro.telemetry import (
    DOP_SCALE,
    Telemetry,
    estimate_utc_offset_s,
    find_valid_fixes,
)
from geoannot.readers.formats.gopro.timing import NOMINAL_PAYLOAD_S, spread_sample_times
from geoannot.readers.raw import SensorSeries
from geoannot.readers.tabular.sensor_table import check_row_count

DEVICE_KEY = b"DEVC"
MAX_PAYLOAD_BYTES = 1 << 20
"""Cameras write 4 to 30 kB."""

_HEADER = struct.Struct(">4scBH")  # key, type, bytes per sample, sample count
_DTYPE_BY_TYPE = frozendict(
    b="i1", B="u1", s=">i2", S=">u2", l=">i4", L=">u4", j=">i8", J=">u8", f=">f4", d=">f8"
)
_COLUMN_COUNT_BY_KEY = frozendict({b"ACCL": 3, b"GYRO": 3, b"GPS5": 5, b"GPS9": 9})
_STREAM_KEY = re.compile(b"|".join(_COLUMN_COUNT_BY_KEY))
# In the notation of `ORIN`, for the models that lack it: the axis of each column, in lower case if negated.
_AXES_BY_MODEL = frozendict(hero6="YxZ", fusion="yXZ")
_DEFAULT_AXES = "ZXY"
_GPS9_EPOCH_S = 946_684_800  # 2000-01-01
_MIN_CALIBRATION_BATCH_COUNT = 10
_MAX_CLOCK_RATE_ERROR = 0.02


class Payload(NamedTuple):
    """The `data` of a payload that starts at `video_s`."""

    video_s: float
    data: bytes


class _Entry(NamedTuple):
    type: str
    sample_bytes: int
    data: bytes


class _Batch(NamedTuple):
    """The samples of one stream in one payload.

    Attributes
    ----------
    timestamp_s
        The camera's time of the first sample; NaN before the HERO8.
    values
        Shape (samples, columns). For GPS: lat, lon, height, speed, UTC, DOP and fix type.
    """

    video_s: float
    timestamp_s: float
    values: FloatArray


def split_payloads(stream: IO[bytes]) -> Iterator[Payload]:
    """Yield the payloads of a bare GPMF `stream`, at the nominal interval."""
    index, first_device = -1, None
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        key, _, sample_bytes, sample_count = _HEADER.unpack(header)
        data = stream.read(min(sample_bytes * sample_count, MAX_PAYLOAD_BYTES))
        device = data[:12]  # its `DVID` entry
        first_device = first_device or device
        index += device == first_device
        if device == first_device or key != DEVICE_KEY:
            yield Payload(index * NOMINAL_PAYLOAD_S, header + data)
        if key != DEVICE_KEY:  # reported as damaged; the start of the next payload is unknown
            return


def decode_payloads(payloads: Iterable[Payload]) -> tuple[Telemetry, FloatArray]:
    """Decode the `payloads` of one chapter.

    Returns
    -------
    telemetry : Telemetry
    timeline : ndarray
        Shape (2, payloads): times in the video, and the same moments on the camera's clock.

    Raises
    ------
    RideError
        If no payload has acceleration or GPS rows.
    """
    batches: dict[bytes, list[_Batch]] = defaultdict(list)
    payload_count = damaged_count = row_count = 0
    for payload in payloads:
        payload_count += 1
        try:
            with np.errstate(all="ignore"):
                decoded = _decode_payload(payload)
        except ValueError, LookupError:
            damaged_count += 1
            continue
        for key, batch in decoded.items():
            batches[key].append(batch)
        check_row_count(row_count := row_count + max((len(b.values) for b in decoded.values()), default=0))
    gps_batches = batches[b"GPS9"] or batches[b"GPS5"]
    if not (main_batches := batches[b"ACCL"] or gps_batches):
        if damaged_count:
            raise RideError("damaged", "The GoPro telemetry is damaged. Copy the file from the card again.")
        raise RideError("no_sensors", "The GoPro telemetry contains neither acceleration nor GPS rows.")

    streams = [batches[b"ACCL"], batches[b"GYRO"], gps_batches]
    has_timestamps = all(np.isfinite(batch.timestamp_s) for stream in streams for batch in stream)
    clock_rate = 1.0 if has_timestamps else _estimate_clock_rate(gps_batches)

    def get_starts_s(stream: list[_Batch]) -> FloatArray:
        return np.array(
            [batch.timestamp_s if has_timestamps else clock_rate * batch.video_s for batch in stream]
        )

    def join_batches(stream: list[_Batch]) -> tuple[FloatArray, FloatArray]:
        time_s = spread_sample_times(get_starts_s(stream), np.array([len(batch.values) for batch in stream]))
        return time_s, np.concatenate([batch.values.T for batch in stream], axis=1).copy(order="C")

    telemetry = Telemetry()
    telemetry.accel, telemetry.gyro = (SensorSeries(*join_batches(s)) if s else None for s in streams[:2])
    if gps_batches:
        time_s, values = join_batches(gps_batches)
        telemetry.gps = _name_gps_columns(values) | {"time": time_s}
        utc_s, is_valid = telemetry.gps.pop("utc"), find_valid_fixes(telemetry.gps)
        telemetry.utc_offset_s = estimate_utc_offset_s(time_s[is_valid], utc_s[is_valid])
    if damaged_count:
        message = (
            f"{damaged_count:,} of the {payload_count:,} telemetry payloads, of about a second each, are "
            "damaged or truncated and were dropped."
        )
        telemetry.problems.append(Problem("dropped_rows", message))
    return telemetry, np.array([[batch.video_s for batch in main_batches], get_starts_s(main_batches)])


def _estimate_clock_rate(gps_batches: list[_Batch]) -> float:
    """Return the GPS seconds per second of video, which is not 1 in a time lapse or a bare PAL stream."""
    first_rows = np.array([batch.values[0] for batch in gps_batches]).reshape(-1, 7)
    gps = _name_gps_columns(first_rows.T)
    is_valid = find_valid_fixes(gps) & np.isfinite(gps["utc"])
    video_s, utc_s = np.array([batch.video_s for batch in gps_batches])[is_valid], gps["utc"][is_valid]
    if len(video_s) < _MIN_CALIBRATION_BATCH_COUNT:
        return 1.0
    lag = len(video_s) // 2
    with np.errstate(all="ignore"):
        rate = float(np.median((utc_s[lag:] - utc_s[:-lag]) / (video_s[lag:] - video_s[:-lag])))
    return rate if 0 < rate < np.inf and abs(rate - 1) > _MAX_CLOCK_RATE_ERROR else 1.0


def _name_gps_columns(values: FloatArray) -> Columns:
    return dict(zip(("lat", "lon", "height", "speed", "utc", "dop", "fix_type"), values, strict=True))


def _parse_entries(data: bytes) -> Iterator[tuple[bytes, _Entry]]:
    """Yield the keys and entries at the top level of `data`, or raise `ValueError` if it is truncated."""
    offset = 0
    while offset + _HEADER.size <= len(data):
        key, value_type, sample_bytes, sample_count = _HEADER.unpack_from(data, offset)
        start, byte_count = offset + _HEADER.size, sample_bytes * sample_count
        if start + byte_count > len(data):
            raise ValueError(f"The entry {key!r} exceeds its parent.")
        yield key, _Entry(value_type.decode("latin-1"), sample_bytes, data[start : start + byte_count])
        offset = start + (byte_count + 3) // 4 * 4


def _decode_payload(payload: Payload) -> dict[bytes, _Batch]:
    """Return the batches of the first device in `payload`, which is the camera. Others are accessories."""
    key, device = next(_parse_entries(payload.data), (b"", None))
    if key != DEVICE_KEY or device is None:
        raise ValueError(f"The payload starts with {key!r}.")
    batches, model = {}, ""
    for key, entry in _parse_entries(device.data):
        if key == b"DVNM":
            model = entry.data.decode("latin-1").lower()
        elif key == b"STRM" and _STREAM_KEY.search(entry.data):  # most of the streams need no parsing
            entries = dict(_parse_entries(entry.data))
            for stream_key in entries.keys() & _COLUMN_COUNT_BY_KEY.keys():
                if entries[stream_key].data:
                    timestamp_s = _decode_scalar(entries, b"STMP") / 1e6
                    values = _decode_stream(entries, stream_key, model)
                    batches[stream_key] = _Batch(payload.video_s, timestamp_s, values)
    return batches


def _decode_stream(entries: dict[bytes, _Entry], key: bytes, model: str) -> FloatArray:
    """Return `_Batch.values` for the stream `key`."""
    entry = entries[key]
    if entry.type == "?":
        dtype = np.dtype([("", _DTYPE_BY_TYPE[code]) for code in _decode_text(entries[b"TYPE"])])
        records = np.frombuffer(entry.data, dtype)
        values = np.column_stack([records[name].astype(float) for name in dtype.names or ()])
    else:
        values = _decode_numbers(entry).reshape(len(entry.data) // entry.sample_bytes, -1)
    values = values / _decode_numbers(entries[b"SCAL"]) if b"SCAL" in entries else values
    if values.shape[1] != _COLUMN_COUNT_BY_KEY[key] or not np.isfinite(values).all():
        raise ValueError(f"The stream {key!r} has invalid values of shape {values.shape}.")
    if key == b"GPS9":
        utc_s = _GPS9_EPOCH_S + DAY_S * values[:, 5] + values[:, 6]
        return np.column_stack([values[:, :4], utc_s, values[:, 7:]])
    if key == b"GPS5":
        status = np.full((len(values), 3), np.nan)
        status[0, 0] = _decode_utc_s(entries.get(b"GPSU"))
        status[:, 1:] = _decode_scalar(entries, b"GPSP") / DOP_SCALE, _decode_scalar(entries, b"GPSF")
        return np.column_stack([values[:, :4], status])
    axes = next((axes for name, axes in _AXES_BY_MODEL.items() if name in model), _DEFAULT_AXES)
    axes = _decode_text(entries[b"ORIN"]) if b"ORIN" in entries else axes
    columns = [axes.upper().index(axis) for axis in "XYZ"]
    return (values[:, columns] * [-1 if axes[i].islower() else 1 for i in columns]).astype(np.float32)


def _decode_numbers(entry: _Entry) -> FloatArray:
    return np.frombuffer(entry.data, _DTYPE_BY_TYPE[entry.type]).astype(float)


def _decode_scalar(entries: dict[bytes, _Entry], key: bytes) -> float:
    return float(_decode_numbers(entries[key])[0]) if key in entries else np.nan


def _decode_text(entry: _Entry) -> str:
    return entry.data.rstrip(b"\0").decode("latin-1")


def _decode_utc_s(entry: _Entry | None) -> float:
    with suppress(ValueError):
        if entry:
            return datetime.strptime(_decode_text(entry), "%y%m%d%H%M%S.%f").replace(tzinfo=UTC).timestamp()
    return np.nan
