"""Convert numeric and text timestamps to seconds.

Arrow casts ISO 8601 columns. For any other notation, dateutil parses each distinct hour once.
`pandas.to_datetime` is not used: it inverts the sign of "UTC+02:00", fills in a missing day or year without
an error, and takes longer to import (0.3 s in each worker) than a recording takes to read.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from dateutil import parser as date_parser

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock
from geoannot.core.timeseries import DAY_S, estimate_median
from geoannot.errors import RideError
from geoannot.readers.tabular.parser import convert_to_floats

UNIX_TIME_RANGE_S = (9.4e8, 4.2e9)
"""From 1999 to 2103. A smaller value is a device's counter, and must not be interpreted as a date."""

MAX_TIME_S = 1e11
"""An upper bound for the time of any clock. A larger value is corrupt."""

_MAX_UPTIME_S = 1e8
_MAX_RIDE_DURATION_S = 14 * 3600
_MAX_TEXT_LENGTH = 64
_MAX_DISTINCT_HOURS = 10_000

_ISO_TIME = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d((?P<decimal_separator>[.,:])\d+)?(?P<zone>Z|[-+][\d:]+)?"
)
_MINUTES_AND_SECONDS = re.compile(r":([0-9]{1,2}):([0-9]{1,2})(?![0-9])(?:[.,:]([0-9]+))?")
_HOUR_WITHOUT_DATE = re.compile(r"(\d\d?):00:00\s*([ap]m)?", re.IGNORECASE)


def infer_time_unit(values: FloatArray, scale: float | None) -> tuple[float, Clock]:
    """Return the unit of the numeric times `values` in seconds, and their clock.

    `scale` is the unit that the header states, if any. Without it, the magnitude of Unix time determines
    its unit, and any other counter is in seconds.
    """
    median = estimate_median(values)
    if math.isnan(median):
        return 1.0, Clock.NONE
    for unit_s in (1.0, 1e-3, 1e-6, 1e-9) if scale is None else (scale,):
        if UNIX_TIME_RANGE_S[0] < median * unit_s < UNIX_TIME_RANGE_S[1]:
            return unit_s, Clock.UTC
    # Milliseconds that are interpreted as seconds make a ride of minutes last for days.
    is_too_long = (
        scale is None and estimate_median(np.diff(values[:2000])) * len(values) > _MAX_RIDE_DURATION_S
    )
    if is_too_long or not abs(median * (scale or 1.0)) < _MAX_UPTIME_S:
        raise create_time_unit_error()
    return scale or 1.0, Clock.ELAPSED


def decode_packed_times(values: FloatArray) -> FloatArray | None:
    """Return the seconds of the day if `values` are times written as the number hhmmss, or else None.

    A counter of seconds is distinguished by its values from 60 to 99 in each hundred.
    """
    head = values[:100_000][np.isfinite(values[:100_000])]
    if len(head) < 10 or not 0 <= head.min() <= head.max() < 240_000:
        return None
    is_valid = (head % 100 < 60).all() and (head % 10_000 < 6000).all()
    if not is_valid or np.ptp(head // 100) == 0 or not estimate_median(np.abs(np.diff(head))) < 60:
        return None
    return unwrap_midnight(values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100)


def create_time_unit_error() -> RideError:
    """Return the error for times that are implausible in the assumed unit."""
    return RideError(
        "time_unit",
        "The unit of the time column is unclear. State it in the header or in the column mapping, "
        "as 'time (s)', 'time (ms)', 'time (us)' or 'time (ns)'.",
    )


def unwrap_midnight(time_s: FloatArray) -> FloatArray:
    """Return the times of day `time_s`, continued beyond 24 hours after each midnight."""
    is_finite = np.isfinite(time_s)
    if not is_finite.any() or np.nanmax(time_s) - np.nanmin(time_s) < DAY_S / 2:
        return time_s
    unwrapped_s = time_s.copy()
    unwrapped_s[is_finite] = np.unwrap(time_s[is_finite], period=DAY_S)
    return unwrapped_s


def parse_text_times(texts: pa.Array | list[str | None]) -> tuple[FloatArray, Clock]:
    """Return the seconds of each string in `texts`, and their clock.

    A string that is null, or lacks hours, minutes or seconds, gives NaN. So does an invalid date, if most
    dates are valid.

    Raises
    ------
    RideError
        If most dates are invalid, one is ambiguous, or the strings do not all have the same clock.
    """
    if isinstance(texts, list):  # `pa.array` would import pandas, which takes as long as 50 GPX tracks
        return _parse_times_by_hour(texts)
    return _cast_iso_times(texts) or _parse_times_by_hour(texts.to_pylist())


def _cast_iso_times(texts: pa.Array) -> tuple[FloatArray, Clock] | None:
    """Cast `texts` with Arrow, or return None unless all have the ISO 8601 notation of the first.

    The date is optional, and the decimal separator may be a colon, as in Physics Toolbox and AndroSensor.
    """
    first_text = next(filter(None, texts[:100].to_pylist()), "")
    match = _ISO_TIME.fullmatch(first_text)
    # Arrow would also accept a shortened time, such as a date alone.
    if not match or pc.min(pc.binary_length(texts)).as_py() < len(match["date"] or "") + len("00:00:00"):
        return None
    if match["decimal_separator"] in (",", ":"):
        texts = pc.utf8_replace_slice(texts, *match.span("decimal_separator"), ".")
    if match["date"]:
        clock = Clock.UTC if match["zone"] else Clock.LOCAL
    else:
        clock, texts = Clock.TIME_OF_DAY, pc.utf8_replace_slice(texts, 0, 0, "1970-01-01T")
    with suppress(pa.ArrowInvalid):
        timestamps = texts.cast(pa.timestamp("us", "UTC" if clock is Clock.UTC else None))
        return convert_to_floats(timestamps.view(pa.int64())) / 1e6, clock
    return None


def _parse_times_by_hour(texts: list[str | None]) -> tuple[FloatArray, Clock]:
    """Parse the minutes and seconds of each of `texts`, and each distinct date, hour and zone once."""
    time_s = np.full(len(texts), np.nan)
    hours: dict[str, tuple[float, Clock]] = {}
    first_error: RideError | None = None
    for index, text in enumerate(texts):
        if text and len(text) <= _MAX_TEXT_LENGTH and (match := _MINUTES_AND_SECONDS.search(text)):
            hour = f"{text[: match.start()]}:00:00{text[match.end() :]}"
            if hour not in hours:
                if len(hours) == _MAX_DISTINCT_HOURS:
                    raise RideError(
                        "bad_time",
                        f"The times lie in more than {_MAX_DISTINCT_HOURS:,} different hours, so the file "
                        "is not one recording.",
                    )
                try:
                    hours[hour] = _parse_hour(hour.strip(), original_text=text.strip()[:40])
                except RideError as error:
                    if error.code != "bad_time":
                        raise
                    hours[hour], first_error = (math.nan, Clock.NONE), first_error or error
            minutes, seconds, fraction = match.groups("0")
            time_s[index] = hours[hour][0] + (60 * int(minutes) + float(f"{seconds}.{fraction}"))
    if first_error and 2 * np.count_nonzero(np.isfinite(time_s)) <= len(time_s):
        raise first_error
    clocks = {clock for _, clock in hours.values()} - {Clock.NONE}
    if len(clocks) > 1:
        raise RideError("bad_time", "The times have different formats: some lack a date or a time zone.")
    return time_s, clocks.pop() if clocks else Clock.NONE


def _parse_hour(hour: str, *, original_text: str) -> tuple[float, Clock]:
    """Return the seconds and clock of `hour`, a time on the hour. Errors quote `original_text`."""
    if match := _HOUR_WITHOUT_DATE.fullmatch(hour):
        hour_of_day, meridiem = int(match[1]), (match[2] or "").lower()
        if meridiem:
            hour_of_day = hour_of_day % 12 + 12 * (meridiem == "pm")
        return 3600.0 * hour_of_day, Clock.TIME_OF_DAY
    try:
        timestamp = datetime.fromisoformat(hour)
    except ValueError:
        timestamp = _parse_unambiguous_datetime(hour, original_text=original_text)
    if timestamp.year == 1:  # the default value of a date in .NET
        return math.nan, Clock.NONE
    if timestamp.tzinfo is None:
        return timestamp.replace(tzinfo=UTC).timestamp(), Clock.LOCAL
    return timestamp.timestamp(), Clock.UTC


def _parse_unambiguous_datetime(text: str, *, original_text: str) -> datetime:
    """Parse `text` with dateutil, and reject it if its date is incomplete or depends on the field order."""
    # dateutil interprets "UTC+2" in the POSIX sense, as two hours behind UTC.
    text = re.sub(r"(UTC|GMT)\s*(?=[-+]\d)", "", text)
    if re.match(r"\d{4}\D", text):
        day_first_options = [False]
    else:
        day_first_options = [True] if re.match(r"\d\d?\.\d\d?\.\d{4}", text) else [True, False]
    advice = "Write times like 2024-05-31T14:30:00.25Z, or as Unix seconds."
    try:
        # The two defaults differ in every date field, so a missing field gives two candidates.
        candidates = {
            date_parser.parse(text, default=default, dayfirst=day_first, tzinfos=_get_utc_offset)
            for day_first in day_first_options
            for default in (datetime(2001, 1, 1), datetime(2003, 3, 3))
        }
        timestamp = candidates.pop()
        timestamp.utcoffset()  # raises ValueError for an offset of 24 hours or more
    except (ValueError, OverflowError) as error:
        raise RideError("bad_time", f"The time {original_text!r} cannot be parsed. {advice}") from error
    if candidates:
        raise RideError(
            "ambiguous_date", f"The date in {original_text!r} can be read in more than one way. {advice}"
        )
    return timestamp


def _get_utc_offset(zone_name: str | None, offset_s: int | None) -> int | None:
    """Return `offset_s`. An abbreviation such as CST is not unique, so `zone_name` alone means local time."""
    return offset_s
