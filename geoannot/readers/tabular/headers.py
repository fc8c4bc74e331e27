"""Infer the quantity and unit of a column from its header."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.errors import UsageError

SENSORS = ("accel", "gravity", "gyro")

# Each table maps a pattern for a normalised unit (see `normalize_header`) to its factor to SI.
# "m/s²" in a legacy encoding is normalised to "ms".
_ACCELERATION_UNITS = frozendict(
    {r"m(p|per)?s(ec)?[2s]?": 1.0, "gs?": GRAVITY_M_S2, "mg": GRAVITY_M_S2 / 1000}
)
_LENGTH_UNITS = frozendict({"m|met(er|re)s?": 1.0, "ft|feet": 0.3048})
_ANGLE_UNITS = frozendict({r"deg(rees?)?|wgs84|dd|[ne]|": 1.0})
_TIME_UNITS = frozendict(
    {
        "s|secs?|seconds?": 1.0,
        "ms|msec|millis(econds?)?": 1e-3,
        "[uμ]s|micros(econds?)?": 1e-6,
        "ns|nanos(econds?)?": 1e-9,
    }
)
_SPEED_UNITS = frozendict(
    {"m(p|per)?s(ec)?1?": 1.0, "km(p|per)?hr?|kph": 1 / 3.6, "mph": 0.44704, "kn|kts?|knots": 0.514444}
)
_ROTATION_UNITS = frozendict({"rad(p|per)?s(ec)?": 1.0, "deg(p|per)?s(ec)?|dps|s": math.pi / 180})
_UNITS_BY_QUANTITY = frozendict(
    time=_TIME_UNITS,
    lat=_ANGLE_UNITS,
    lon=_ANGLE_UNITS,
    speed=_SPEED_UNITS,
    accuracy=_LENGTH_UNITS,
    height=_LENGTH_UNITS,
    accel=_ACCELERATION_UNITS,
    gravity=_ACCELERATION_UNITS,
    gyro=_ROTATION_UNITS,
)
_TIME_ANNOTATIONS = ("txt", "utc", "unix", "epoch", "local", "iso", "iso8601")
"""Bracketed text after the name of a time column that is not a unit."""

_GPS = "(gps|gnss|location|position|loc)?"
_ACCEL = "(acc|accl|accel|acceleration|accelerometer)"
_HEMISPHERE = "(ns|ew|dir|direction|ref|hem|hemi|hemisphere|indicator)"
# If several columns contain one quantity, the one whose pattern comes first is read.
_HEADER_PATTERNS = (
    (
        "time",
        r"time|timestamp|(logging|unix|epoch|utc|iso)(time|timestamp)?|date(and)?time|time(stamp)?(utc|unix)",
    ),
    ("time", r"yyyymoddhhmisssss|(local|system)time|ts?|zeit|temps|tiempo|tijd"),
    ("time", r"(seconds|time)?elapsed(time)?|timesincestart|relativetime|seconds"),
    ("time", r"(time|elapsed|uptime)?(millis|micros|nanos)(econds)?"),
    ("time", rf"({_GPS}|{_ACCEL})time(stamp)?(since(1970|reboot|boot|epoch))?"),
    ("date", r"date|datum"),
    ("lat", rf"{_GPS}lat(itude)?"),
    ("lon", rf"{_GPS}(lon|lng|long|longitude)"),
    ("lat_hemisphere", rf"ns(indicator)?|northsouth|{_GPS}lat(itude)?{_HEMISPHERE}"),
    ("lon_hemisphere", rf"[ew][we](indicator)?|eastwest|{_GPS}(lon|lng|long|longitude){_HEMISPHERE}"),
    ("speed", rf"{_GPS}(ground)?(speed|velocity)"),
    ("accuracy", rf"{_GPS}((horizontal|h)?accuracy|hacc|accuracyhorizontal)"),
    ("height", rf"{_GPS}(alt|altitude|ele|elevation|height)"),
    ("label", r"label"),
    ("accel", r"gf|gforce"),
    ("accel", rf"(total|raw|imu)?{_ACCEL}(acceleration|includinggravity)?"),
    ("accel", r"a"),
    ("accel", rf"(motion)?(linear|lin|user){_ACCEL}"),
    ("gravity", r"(motion)?grav(ity)?"),
    ("gyro", r"gyro?|gyroscope|gyrorotation|(motion)?rotationrate|angularvelocity|[gw]"),
)
_TIME_UNIT_NAME = re.compile("millis|micros|nanos")
_WORD_SEPARATOR = re.compile(r"[_. /:]")
_BRACKETS = re.compile(r"[(\[](.*?)[)\]]")
_MAX_HEADER_LENGTH = 100
_MAX_UNIT_SUFFIX_LENGTH = 14


class ColumnSpec(NamedTuple):
    """The content of a column.

    Attributes
    ----------
    axis
        0, 1 or 2 if `quantity` is one of `SENSORS`.
    scale
        The factor from the column's unit to SI: None if no unit is stated, and NaN if it is unknown.
    rank
        Among the columns of one quantity, the lowest rank is read. A mapped column has rank -1.
    """

    quantity: str
    axis: int | None
    scale: float | None
    rank: int

    @property
    def has_unknown_unit(self) -> bool:
        return self.scale is not None and math.isnan(self.scale)


def normalize_header(text: str) -> str:
    """Return the letters and digits of `text`, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).lower())


@lru_cache(maxsize=4096)
def parse_header(header: str, sensor: str | None = None) -> ColumnSpec | None:
    """Return what `header` describes, if it is recognised. A bare axis such as ``X`` belongs to `sensor`."""
    if len(header) > _MAX_HEADER_LENGTH:
        return None
    name = normalize_header(_BRACKETS.sub("", header))
    if brackets := _BRACKETS.search(header):
        return _match_header(name, normalize_header(brackets[1]), sensor)
    if spec := _match_header(name, None, sensor):
        return spec
    # Without brackets the unit may be a suffix, as in "speed_kmh" or "time in ms".
    for unit_start in reversed(range(max(len(name) - _MAX_UNIT_SUFFIX_LENGTH, 2), len(name))):
        spec = _match_header(name[:unit_start], name[unit_start:].removeprefix("in") or None, sensor)
        if spec and spec.scale and not spec.has_unknown_unit:
            return spec
    return None


def strip_header_prefixes(headers: Sequence[str]) -> list[str]:
    """Remove the prefix that hides the positions or the acceleration, as in ``ride_sample_lat``.

    A prefix is removed only if a time column shares it, and no other prefix hides the same quantity, as
    ``start_lat`` and ``end_lat`` do.
    """
    quantities_by_prefix: dict[str, set[tuple[str, int | None]]] = defaultdict(set)
    for header in headers:
        ends = [0, *(match.end() for match in _WORD_SEPARATOR.finditer(header[:_MAX_HEADER_LENGTH]))]
        for end in ends:
            if spec := parse_header(header[end:]):
                quantities_by_prefix[header[:end]].add(spec[:2])
                break
    selected = []
    for required in ({("lat", None), ("lon", None)}, {("accel", axis) for axis in range(3)}):
        prefixes = [prefix for prefix, quantities in quantities_by_prefix.items() if required <= quantities]
        if len(prefixes) == 1 and prefixes[0] and ("time", None) in quantities_by_prefix[prefixes[0]]:
            selected += prefixes
    return [
        next((header.removeprefix(prefix) for prefix in selected if header.startswith(prefix)), header)
        for header in headers
    ]


def parse_column_mapping(columns: Mapping[str, str] | None) -> dict[str, ColumnSpec]:
    """Return the `ColumnSpec` of each normalised header in `columns`, such as ``{"ax (g)": "Sensor 1"}``.

    Raises
    ------
    UsageError
        If a key of `columns` is not a column of the plain table.
    """
    specs = {}
    for key, header in (columns or {}).items():
        spec = parse_header(key)
        if spec is None or spec.has_unknown_unit:
            raise UsageError(
                f"The column mapping has the unknown key {key!r}. Use time, lat, lon, speed, accuracy, ax, "
                "ay, az, gx, gy, gz or label, with a unit such as 'ax (g)' or 'time (ms)' if the header has "
                "none."
            )
        if spec.scale is None and (brackets := _BRACKETS.search(header)):
            header_spec = spec._replace(scale=_get_unit_scale(spec.quantity, normalize_header(brackets[1])))
            spec = spec if header_spec.has_unknown_unit else header_spec
        specs[normalize_header(header)] = spec._replace(rank=-1)
    return specs


def _match_header(name: str, unit: str | None, sensor: str | None) -> ColumnSpec | None:
    """Look up the normalised `name` and `unit` in `_HEADER_PATTERNS`."""
    axis_match = re.fullmatch(r"(?P<stem>.*)(?P<axis>[xyz])(axis)?", name) or re.fullmatch(
        r"(?P<axis>[xyz])(axis)?(?P<stem>.+)", name
    )
    for rank, (quantity, pattern) in enumerate(_HEADER_PATTERNS):
        if quantity not in SENSORS:
            if re.fullmatch(pattern, name):
                is_annotation = quantity == "time" and unit in _TIME_ANNOTATIONS
                scale = None if is_annotation else _get_unit_scale(quantity, unit)
                if scale is None and quantity == "time" and (unit_match := _TIME_UNIT_NAME.search(name)):
                    scale = _get_unit_scale(quantity, unit_match[0])
                return ColumnSpec(quantity, None, scale, rank)
        elif axis_match and (not (stem := axis_match["stem"]) or re.fullmatch(pattern, stem)):
            scale = _get_unit_scale(quantity, "g" if stem in ("gf", "gforce") and not unit else unit)
            unit_identifies_sensor = not sensor and scale and not math.isnan(scale) and unit != "ms"
            if stem or quantity == sensor or unit_identifies_sensor:
                return ColumnSpec(quantity, "xyz".index(axis_match["axis"]), scale, rank)
    return None


def _get_unit_scale(quantity: str, unit: str | None) -> float | None:
    """Return `ColumnSpec.scale` for a normalised `unit`. A degree sign is normalised to an empty string."""
    if unit is None or (not unit and quantity not in ("lat", "lon")):
        return None
    units: Mapping[str, float] = _UNITS_BY_QUANTITY.get(quantity, {})
    return next((scale for pattern, scale in units.items() if re.fullmatch(pattern, unit)), math.nan)
