"""The output of a reader: a recording in SI units and on one clock, before preprocessing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Clock, Label, Pixels, Problem

FIX_COLUMNS = ("time", "lat", "lon", "speed", "accuracy", "height")
SIMULATED_COLUMN = "simulated"
"""The column by which a simulated ride is recognised, wherever its file is copied."""
AUXILIARY_FILE_CODE = "auxiliary_file"
"""The error code for a file that an app writes beside its rides. In an archive, it is not reported."""
CONVERT_TO_GPX = "Export the ride as GPX from the app that recorded it, or convert it with GPSBabel."
TRUNCATED_FILE = Problem(
    "cut_short", "The file is truncated, as when a battery dies. The data up to that point is used."
)

type UnitSource = Literal["stated", "default", "none"]
"""Whether a header or a known app states a unit, the plain table's SI unit applies, or neither."""


class SensorSeries(NamedTuple):
    """The samples of a three-axis sensor.

    Attributes
    ----------
    values
        Shape (3, samples), float32, NaN where a row has no value.
    unit_source
        Unless it is "stated", `values` are as in the file.
    """

    time_s: FloatArray
    values: FloatArray
    unit_source: UnitSource = "stated"


class VideoFrame(NamedTuple):
    """A frame of a video, upright and downscaled like a photo."""

    time_s: float
    pixels: Pixels


type FrameReader = Callable[[FloatArray], Iterator[VideoFrame]]
"""Decodes the frames near the given ascending times, one at a time."""


@dataclass(kw_only=True)
class RawRecording:
    """A recording as decoded from its files.

    Attributes
    ----------
    fixes
        Any of `FIX_COLUMNS`, in file order.
    segment_starts
        The indices of the fixes at which the file starts a new segment.
    resumed_s
        The times at which recording resumed after a pause.
    started_s
        The time at which the rider started recording, if the file states it.
    sports
        For each activity, the index of its first fix and the file's name for its sport.
    is_simulated
        Whether the file has the column `SIMULATED_COLUMN`.
    read_frames
        Set for a video, and valid only while its files are open.
    """

    format: str
    clock: Clock
    fixes: Columns = field(default_factory=dict)
    accel: SensorSeries | None = None
    gravity: SensorSeries | None = None
    gyro: SensorSeries | None = None
    labels: list[Label] = field(default_factory=list)
    segment_starts: list[int] = field(default_factory=list)
    resumed_s: list[float] = field(default_factory=list)
    started_s: float = -np.inf
    sports: list[tuple[int, str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    is_simulated: bool = False
    read_frames: FrameReader | None = None


def parse_number(value: Any) -> float:
    """Convert a decoded `value` to a float, or to NaN if it is missing or not numeric."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return np.nan
