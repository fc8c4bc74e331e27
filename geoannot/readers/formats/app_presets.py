"""Presets for the apps that write sensor tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from geoannot.core.ride import Problem
from geoannot.readers.tabular.headers import normalize_header

AVERAGED_PROBLEM_CODE = "averaged"
"""The problem code for acceleration that the app has already averaged."""

_MAX_PLAIN_TRACK_COLUMNS = 6


@dataclass(frozen=True, kw_only=True)
class AppPreset:
    """The peculiarities of one app's tables. Self-descriptive headers need no entry.

    Attributes
    ----------
    signature
        The normalised headers that together identify the app.
    columns
        A column mapping, in the form that users write.
    has_motion_on_fix_rows
        If false, the acceleration on a row with a position is not a sample.
    problem
        Reported for every recording of the app.
    """

    format: str
    signature: frozenset[str] = frozenset()
    columns: Mapping[str, str] | None = None
    has_motion_on_fix_rows: bool = True
    problem: Problem | None = None


SENSOR_LOGGER = AppPreset(format="sensor_logger", signature=frozenset({"secondselapsed"}))
PHYPHOX = AppPreset(format="phyphox", signature=frozenset({"times"}))
SIMRA = AppPreset(
    format="simra",
    signature=frozenset({"lat", "lon", "x", "y", "z", "timestamp", "acc", "a", "b", "c"}),
    columns=frozendict(ax="X", ay="Y", az="Z", accuracy="acc"),
    has_motion_on_fix_rows=False,
    problem=Problem(
        AVERAGED_PROBLEM_CODE,
        "SimRa averages the acceleration before saving it, so the recording shows where you rode but not "
        "how rough it was. Record with phyphox or Sensor Logger to measure roughness.",
    ),
)
SIMRA_INCIDENTS = AppPreset(format="simra", signature=frozenset({"lat", "lon", "incident", "scary"}))
PLAIN_TABLE = AppPreset(format="plain")
GENERIC_CSV = AppPreset(format="csv")

_PRESETS_WITH_SIGNATURE = (
    SIMRA,
    SIMRA_INCIDENTS,
    SENSOR_LOGGER,
    AppPreset(format="physics_toolbox", signature=frozenset({"time", "gfx"})),
    AppPreset(format="androsensor", signature=frozenset({"timesincestartinms"})),
    PHYPHOX,
)

SENSOR_BY_FILE_STEM = frozendict(
    # Acceleration in order of preference. Unlike the others, the raw stream is not fused with the gyroscope.
    totalacceleration="accel",
    accelerometer="accel",
    acceleration="accel",
    accelerometeruncalibrated="accel",
    linearacceleration="accel",
    linearaccelerometer="accel",
    gyroscope="gyro",
    gyroscopeuncalibrated="gyro",
    gravity="gravity",
)
"""If an app writes one file for each sensor, only the file name identifies its bare x, y and z columns."""


def normalize_file_stem(name: str) -> str:
    """Return the normalised last component of `name`, without extensions or the number of a copy."""
    return normalize_header(PurePosixPath(name).name.partition(".")[0]).rstrip("0123456789")


def detect_app(headers: Iterable[str]) -> AppPreset:
    """Return the preset for a table with these `headers`."""
    names = set(map(normalize_header, headers))
    for app in _PRESETS_WITH_SIGNATURE:
        if app.signature <= names:
            return app
    is_plain_track = names >= {"lat", "lon"} and len(names) <= _MAX_PLAIN_TRACK_COLUMNS
    return PLAIN_TABLE if is_plain_track or names >= {"ax", "ay", "az"} else GENERIC_CSV
