"""Read a longitudinal road profile: a column of distances, and the heights of one or more wheel tracks."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import FloatArray
from geoannot.errors import GeoannotError, UsageError
from geoannot.readers.tabular.parser import get_numeric_column, read_delimited

_METRES_BY_UNIT_PATTERN = frozendict(
    {
        "mm|millimet(er|re)s?": 0.001,
        "cm|centimet(er|re)s?": 0.01,
        "m|met(er|re)s?": 1.0,
        "km|kilomet(er|re)s?": 1000.0,
        "in|inch(es)?": 0.0254,
        "ft|feet|foot": 0.3048,
        "mi|miles?": 1609.344,
    }
)
_IMPERIAL_UNITS_M = (0.0254, 0.3048, 1609.344)
_DISTANCE_TOKENS = frozenset({"distance", "dist", "station", "sta", "chainage", "position", "x"})
_HEIGHT_TOKENS = frozenset(
    {"height", "elevation", "elev", "level", "profile", "z", "left", "right", "lwp", "rwp"}
)
_OTHER_QUANTITY_TOKENS = frozenset(
    {"iri", "mri", "hri", "rn", "gps", "gnss", "altitude", "rut", "rutting", "mpd", "texture", "speed"}
    | {"accel", "acceleration", "slope", "crossfall", "grade", "fault", "faulting", "lat", "lon", "temp"}
)
"""A column with one of these is no profile, although its name has a token such as "left" or "elevation"."""
_MIN_POINT_COUNT = 3
# A step of height is a dropout if it exceeds this height, and this gradient.
_MAX_STEP_M = 0.5
_MAX_GRADIENT = 1.0


class WheelTrack(NamedTuple):
    """The profile along one line of a road. `station_m` is strictly increasing."""

    name: str
    station_m: FloatArray
    height_m: FloatArray


def read_profile(
    path: Path, *, column: str | None = None, distance_unit: str | None = None, height_unit: str | None = None
) -> list[WheelTrack]:
    """Read the wheel tracks of a road profile.

    Parameters
    ----------
    path
        A delimited text file.
    column
        The name of the only height column to read. By default, all are read.
    distance_unit, height_unit
        One of mm, cm, m, km, in, ft and mi. By default the unit in the column's header, else metres.

    Returns
    -------
    list of WheelTrack
        A track for each height column, without the rows in which that column is empty.

    Raises
    ------
    UsageError
        If `distance_unit` or `height_unit` is invalid.
    GeoannotError
        If the file contains no valid profile, or its columns are ambiguous.
    """
    try:
        table = read_delimited(path, is_known_header=_is_profile_header)
        distance_column, height_columns = _select_columns(table.column_names, column)
        station_m = _read_column_m(table, distance_column, distance_unit)
        if not height_unit:
            _check_height_units(table.column_names, distance_column, height_columns, distance_unit)
        return [
            _create_track(table.field(index).name, station_m, _read_column_m(table, index, height_unit))
            for index in height_columns
        ]
    except UsageError:
        raise
    except GeoannotError as error:  # includes the RideError of the table parser, which rides share
        raise GeoannotError(f"The profile {path} cannot be used. {error}") from error


def _tokenize_header(header: str) -> list[str]:
    """Split `header` into lower-case tokens, at non-letters and at camel-case boundaries."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def _is_profile_header(header: str) -> bool:
    return not (_DISTANCE_TOKENS | _HEIGHT_TOKENS).isdisjoint(_tokenize_header(header))


def _read_column_m(table: pa.Table, column: int, unit: str | None) -> FloatArray:
    """Return `column` of `table` in metres, converted from `unit`, or else from the unit in its header."""
    values = get_numeric_column(table, column)
    metres = _parse_unit_m(unit or table.field(column).name)
    if unit and not metres:
        raise UsageError(f"The unit must be mm, cm, m, km, in, ft or mi, got {unit!r}.")
    return values * (metres or 1)


def _parse_unit_m(text: str) -> float | None:
    """Return the length of the last unit in `text`, so that "height in mm" is not in inches."""
    for token in reversed(_tokenize_header(text)):
        for pattern, metres in _METRES_BY_UNIT_PATTERN.items():
            if re.fullmatch(pattern, token):
                return metres
    return None


def _check_height_units(
    names: list[str], distance: int, heights: list[int], distance_unit: str | None
) -> None:
    """Raise `GeoannotError` if a height has no unit, and metres cannot be assumed from the distance."""
    is_imperial = _parse_unit_m(distance_unit or names[distance]) in _IMPERIAL_UNITS_M
    for name in (names[index] for index in heights):
        if is_imperial and not _parse_unit_m(name):
            raise GeoannotError(
                f"The distances are in imperial units, and the column {name!r} has no unit. State it with "
                "--height-unit, such as ft or in."
            )


def _select_columns(names: list[str], requested_height: str | None) -> tuple[int, list[int]]:
    """Return the index in `names` of the distance column, and the indices of the height columns."""
    listing = ", ".join(names[:20])
    distances, heights = (
        [index for index, name in enumerate(names) if not tokens.isdisjoint(_tokenize_header(name))]
        for tokens in (_DISTANCE_TOKENS, _HEIGHT_TOKENS)
    )
    distances = [index for index in distances if index not in heights]
    distances = [index for index in distances if _tokenize_header(names[index])[0] != "x"] or distances
    if len(distances) > 1:
        candidates = ", ".join(names[index] for index in distances)
        raise GeoannotError(f"Several columns could be the distance: {candidates}. Keep one.")
    distance = distances[0] if distances else 0
    others = [index for index in range(len(names)) if index != distance]
    if not others or distance in heights:
        raise GeoannotError(
            f"The file needs a column of distances and one of heights. Its columns are: {listing}."
        )
    if requested_height is not None:
        heights = [
            index for index in others if names[index].casefold() == requested_height.strip().casefold()
        ]
    else:
        heights = [
            index
            for index in (others if len(others) == 1 else heights)
            if _OTHER_QUANTITY_TOKENS.isdisjoint(_tokenize_header(names[index]))
        ]
    if not heights:
        raise GeoannotError(f"Name the column of heights with --column. The file's columns are: {listing}.")
    return distance, heights


def _create_track(name: str, station_m: FloatArray, height_m: FloatArray) -> WheelTrack:
    """Create a track from the finite, distinct points, reversing them if `station_m` decreases."""
    is_finite = np.isfinite(station_m) & np.isfinite(height_m)
    station_m, height_m = station_m[is_finite], height_m[is_finite]
    is_distinct = (np.diff(station_m, prepend=np.nan) != 0) | (np.diff(height_m, prepend=np.nan) != 0)
    station_m, height_m = station_m[is_distinct], height_m[is_distinct]
    if len(station_m) < _MIN_POINT_COUNT:
        raise GeoannotError(
            f"The column {name!r} must have at least {_MIN_POINT_COUNT} heights, got {len(station_m)}."
        )
    if station_m[0] > station_m[-1]:
        station_m, height_m = station_m[::-1], height_m[::-1]
    unordered = np.flatnonzero(np.diff(station_m) <= 0)
    if len(unordered):
        previous_m, next_m = station_m[unordered[0] :][:2]
        raise GeoannotError(
            f"The distances must be strictly increasing, but {next_m:.10g} m follows {previous_m:.10g} m."
        )
    steps_m = np.abs(np.diff(height_m))
    dropouts = np.flatnonzero(steps_m > np.maximum(_MAX_STEP_M, _MAX_GRADIENT * np.diff(station_m)))
    if len(dropouts):
        row = dropouts[0]
        raise GeoannotError(
            f"The column {name!r} jumps by {steps_m[row]:.4g} m between the rows at {station_m[row]:.10g} m "
            f"and {station_m[row + 1]:.10g} m. Empty the cells that mark a missing value, such as -9999, or "
            "state the unit with --height-unit."
        )
    return WheelTrack(name, station_m, height_m)
