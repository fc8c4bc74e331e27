"""Read the positions and sports of an activity in Garmin's FIT format, with fitdecode.

fitdecode takes about 2 s per MB. fitfast is 20 to 60 times faster, but returns nothing from a file that is
truncated or was never saved, and Garmin's SDK is not under an open-source licence.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import fitdecode
import numpy as np
from fitdecode.utils import compute_crc

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Clock, Problem
from geoannot.errors import RideError
from geoannot.readers.archives import read_bytes
from geoannot.readers.raw import TRUNCATED_FILE, RawRecording

MAX_FIT_BYTES = 16 << 20
"""A day at one fix per second has 3 to 10 MB. A larger file is rejected before it is decoded."""
MAX_FIT_MESSAGES = 1_000_000
"""Bounds the decoding time and memory for a file of very short messages."""

_FIT_EPOCH_S = 631_065_600
_MIN_ABSOLUTE_TIME_S = 0x10000000  # a smaller timestamp counts from when the device was switched on
_DEGREES_PER_SEMICIRCLE = 180 / 2**31
_MIN_HEADER_BYTES, _CRC_BYTES = 12, 2
_BODY_SIZE_FIELD, _SIGNATURE_FIELD = slice(4, 8), slice(8, 12)
_POSITION_FIELDS = ("timestamp", "position_lat", "position_long")
_FIELDS_BY_MESSAGE = frozendict(
    record=(*_POSITION_FIELDS, "speed", "enhanced_speed", "altitude", "enhanced_altitude", "gps_accuracy"),
    gps_metadata=(*_POSITION_FIELDS, "timestamp_ms"),
    timestamp_correlation=("timestamp", "system_timestamp"),
    session=("start_time", "sport", "sub_sport"),
    sport=("sport", "sub_sport"),
)
_INDOOR_SUB_SPORTS: frozendict[str | int, str] = frozendict(
    {
        "treadmill": "treadmill",
        "spin": "spinning",
        "indoor_cycling": "indoor cycling",
        "indoor_hand_cycling": "indoor hand cycling",
        "virtual_activity": "virtual activity",
        "esport": "esport",
        77: "esport",  # newer than fitdecode's profile
    }
)
_WRONG_CHECKSUM = Problem(
    "wrong_checksum",
    "The FIT file's checksum is wrong. Some devices write it so; if the file is damaged, export it again.",
)

type _Message = dict[str, Any]
type _Messages = dict[str, list[_Message]]
"""The data messages by name, each with its valid fields by name."""


class _Segment(NamedTuple):
    """One of the FIT files that are chained in a stream."""

    data: bytes
    is_complete: bool


def read_fit(stream: IO[bytes]) -> RawRecording:
    """Read the activity in `stream`.

    A truncated file keeps its complete messages. A wrong checksum is only reported, because Lezyne's
    devices write one in every file.
    """
    messages, problems = _decode_file(read_bytes(stream, max_bytes=MAX_FIT_BYTES, format_name="FIT"))
    fixes = _extract_fixes(messages)
    if problems and len(fixes["time"]) < 2:
        raise RideError("damaged", "The FIT file is damaged or truncated. Export it again.")
    recording = RawRecording(
        format="fit",
        clock=Clock.ELAPSED,
        fixes=fixes,
        sports=_extract_sports(messages, fixes["time"]),
        problems=problems,
    )

    is_relative = fixes["time"] < _MIN_ABSOLUTE_TIME_S
    correlations = messages["timestamp_correlation"]
    offsets_s = _get_field(correlations, "timestamp") - _get_field(correlations, "system_timestamp")
    if 2 * is_relative.sum() <= len(is_relative) or correlations:
        fixes["time"][is_relative] += offsets_s[0] if correlations else np.nan
        fixes["time"] += _FIT_EPOCH_S
        recording.clock = Clock.UTC
    return recording


def _decode_file(data: bytes) -> tuple[_Messages, list[Problem]]:
    """Return the messages of `_FIELDS_BY_MESSAGE` in `data`, and the defects of the file."""
    messages: _Messages = defaultdict(list)
    message_count, has_file_id = 0, False
    problems: list[Problem] = []
    for segment in _split_segments(data):
        is_complete = segment.is_complete
        for frame in _decode_frames(segment.data):
            if frame is None:
                is_complete = False
            elif (message_count := message_count + 1) > MAX_FIT_MESSAGES:
                raise RideError("too_large", f"The FIT file has more than {MAX_FIT_MESSAGES:,} messages.")
            elif isinstance(frame, fitdecode.FitDataMessage):
                if frame.name == "file_id" and not has_file_id:
                    _check_file_type(frame.get_value("type", fallback=None))
                    has_file_id = True
                elif frame.name in _FIELDS_BY_MESSAGE:
                    messages[frame.name].append(_select_fields(frame))
        # A stored checksum of 0 means that the device computed none.
        if segment.is_complete and any(segment.data[-_CRC_BYTES:]) and compute_crc(segment.data):
            problems = [_WRONG_CHECKSUM]
        if not is_complete:
            return messages, [*problems, TRUNCATED_FILE]
    return messages, problems


def _split_segments(data: bytes) -> Iterator[_Segment]:
    """Yield the chained files in `data`. The header of an incomplete one is corrected to its actual size."""
    start = 0
    while (header := data[start : start + _MIN_HEADER_BYTES])[_SIGNATURE_FIELD] == b".FIT":
        body_start = start + max(header[0], _MIN_HEADER_BYTES)
        body_bytes = int.from_bytes(header[_BODY_SIZE_FIELD], "little")
        end = body_start + body_bytes + _CRC_BYTES
        if not body_bytes or end > len(data):  # a device writes the size only when the activity is saved
            body = data[body_start:].rstrip(b"\0\xff")  # storage that was allocated but never written
            corrected_header = bytearray(data[start:body_start])
            corrected_header[_BODY_SIZE_FIELD] = len(body).to_bytes(4, "little")
            yield _Segment(bytes(corrected_header) + body, is_complete=False)
            return
        yield _Segment(data[start:end], is_complete=True)
        start = end


def _decode_frames(data: bytes) -> Iterator[Any]:
    """Yield fitdecode's frames for `data`, followed by None if decoding stops at an error."""
    # Without a processor, scales are applied but timestamps stay numbers.
    with fitdecode.FitReader(
        data,
        processor=None,
        check_crc=fitdecode.CrcCheck.DISABLED,
        error_handling=fitdecode.ErrorHandling.IGNORE,
    ) as reader:
        try:
            yield from reader
        except Exception:  # for corrupt input, fitdecode also raises AssertionError, TypeError and others
            yield None


def _check_file_type(file_type: object) -> None:
    """Reject a file that is not an activity, before the rest of it is decoded."""
    if file_type not in ("activity", None):
        content = "a planned route" if file_type == "course" else "settings or health data"
        raise RideError("not_an_activity", f"The FIT file contains {content}, not an activity.")


def _select_fields(frame: fitdecode.FitDataMessage) -> _Message:
    """Return the fields of `_FIELDS_BY_MESSAGE` that `frame` stores, without developer or derived fields."""
    names = _FIELDS_BY_MESSAGE[frame.name]
    return {
        field.name: field.value
        for field in frame.fields
        # A timestamp from a compressed record header has no field definition.
        if field.name in names
        and (not field.field_def.is_dev if field.field_def else field.name == "timestamp")
    }


def _get_field(messages: list[_Message], name: str) -> FloatArray:
    """Return the field `name` of each of `messages`, with NaN where it is absent, invalid or not a scalar."""
    values = (message.get(name) for message in messages)
    return np.array([value if isinstance(value, int | float) else np.nan for value in values], float)


def _get_enhanced_field(records: list[_Message], name: str) -> FloatArray:
    """Return the 32-bit variant of the field `name` where `records` have it, and else the 16-bit one."""
    enhanced = _get_field(records, f"enhanced_{name}")
    return np.where(np.isnan(enhanced), _get_field(records, name), enhanced)


def _extract_positions(messages: list[_Message]) -> Columns:
    return {
        "time": _get_field(messages, "timestamp"),
        "lat": _get_field(messages, "position_lat") * _DEGREES_PER_SEMICIRCLE,
        "lon": _get_field(messages, "position_long") * _DEGREES_PER_SEMICIRCLE,
    }


def _extract_fixes(messages: _Messages) -> Columns:
    """Return the fixes that have a position, with FIT timestamps."""
    records = messages["record"]
    fixes = _extract_positions(records) | {
        "speed": _get_enhanced_field(records, "speed"),
        "height": _get_enhanced_field(records, "altitude"),
        "accuracy": _get_field(records, "gps_accuracy"),
    }
    if np.isnan(fixes["lat"]).all():  # action cameras store their positions in other messages
        fixes = _extract_positions(messages["gps_metadata"])
        fixes["time"] += np.nan_to_num(_get_field(messages["gps_metadata"], "timestamp_ms")) / 1000
    has_position = np.isfinite(fixes["lat"] + fixes["lon"])
    return {name: values[has_position] for name, values in fixes.items()}


def _extract_sports(messages: _Messages, time_s: FloatArray) -> list[tuple[int, str]]:
    """Return `RawRecording.sports` for fixes with the FIT timestamps `time_s`."""
    # A session message is written only when the activity is saved.
    sessions = messages["session"] or messages["sport"][:1]
    starts_s = np.nan_to_num(_get_field(sessions, "start_time"))
    first_fixes = np.searchsorted(np.fmax.accumulate(time_s), starts_s).tolist()
    return list(zip(first_fixes, map(_get_sport_name, sessions), strict=True))


def _get_sport_name(session: _Message) -> str:
    sport = session.get("sport")
    # A sport that is newer than fitdecode's profile stays a number. None of those is cycling.
    name = sport.replace("_", " ") if isinstance(sport, str) else "" if sport is None else f"sport {sport}"
    return _INDOOR_SUB_SPORTS.get(session.get("sub_sport", ""), name)
