"""A preprocessed recording or photo, in SI units and on one clock, whatever its file format."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.geodesy import compute_distance_m
from geoannot.settings import Mode

SPEED_HALF_WINDOW_S = 2.5
"""Speed from positions is a central difference over this time on each side, which averages GPS error."""


def _create_empty_indices() -> IntArray:
    return np.empty(0, np.int64)


class Usable(StrEnum):
    """The best use of a recording."""

    ROUGHNESS = "roughness"
    COVERAGE = "coverage"
    NOTHING = "nothing"

    @property
    def rank(self) -> int:
        """The order of the uses; higher is more useful."""
        return ("nothing", "coverage", "roughness").index(self)


class Clock(StrEnum):
    """The epoch of a recording's times."""

    UTC = "utc"  # the Unix epoch
    LOCAL = "local"  # the Unix epoch, but in an unknown time zone
    TIME_OF_DAY = "time_of_day"  # midnight of an unknown day
    ELAPSED = "elapsed"  # an unknown moment
    NONE = "none"  # there are no times

    @property
    def dated(self) -> bool:
        return self in (Clock.UTC, Clock.LOCAL)


class Problem(NamedTuple):
    """A defect of a file: a stable `code`, and a `message` that a volunteer can act on."""

    code: str
    message: str


class Label(NamedTuple):
    """A surface label that the rider recorded for a time interval."""

    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """GPS fixes in time order.

    Attributes
    ----------
    time_s
        Strictly increasing, or all NaN where the file has no times.
    speed_m_s, accuracy_m
        As reported by the receiver; NaN where missing.
    height_m
        Likewise, or None where the file has no heights.
    breaks
        The indices of fixes that follow a pause. The path from the previous fix is unknown.
    input_fix
        For each fix in the file, its index here, or -1 where it was dropped. None if none was dropped.
    """

    time_s: FloatArray
    lon: FloatArray
    lat: FloatArray
    speed_m_s: FloatArray
    accuracy_m: FloatArray
    height_m: FloatArray | None = None
    breaks: IntArray = field(default_factory=_create_empty_indices)
    input_fix: IntArray | None = None

    def __len__(self) -> int:
        return len(self.lon)

    @property
    def timed(self) -> bool:
        return len(self) > 0 and not np.isnan(self.time_s[0])

    @cached_property
    def ground_speed_m_s(self) -> FloatArray:
        """The speed at each fix: the receiver's if reported, else from the neighbouring positions."""
        has_speed = np.isfinite(self.speed_m_s)
        if not self.timed or len(self) < 2 or has_speed.all():
            return self.speed_m_s
        index, time_s = np.arange(len(self)), self.time_s
        before = np.minimum(np.searchsorted(time_s, time_s - SPEED_HALF_WINDOW_S), index - 1).clip(0)
        after = np.searchsorted(time_s, time_s + SPEED_HALF_WINDOW_S, "right") - 1
        after = np.maximum(after, index + 1).clip(max=len(self) - 1)
        moved_m = compute_distance_m(self.lon[before], self.lat[before], self.lon[after], self.lat[after])
        return np.where(has_speed, self.speed_m_s, moved_m / (time_s[after] - time_s[before]))

    def interpolate_speed(self, time_s: FloatArray) -> FloatArray:
        """Interpolate the ground speed at `time_s`; NaN outside the track and during a pause."""
        if not self.timed:
            return np.full(len(time_s), np.nan)
        return np.interp(time_s, *self._speed_curve, left=np.nan, right=np.nan)

    @cached_property
    def _speed_curve(self) -> tuple[FloatArray, FloatArray]:
        time_s, speed_m_s = self.time_s, self.ground_speed_m_s
        ends = np.union1d(np.flatnonzero(np.diff(time_s) > 2 * SPEED_HALF_WINDOW_S) + 1, self.breaks)
        if not len(ends):
            return time_s, speed_m_s
        # Many loggers record no fixes at a stop, so only the mean speed across a gap is known.
        starts = ends - 1
        span_s = time_s[ends] - time_s[starts]
        mean_m_s = (
            compute_distance_m(self.lon[starts], self.lat[starts], self.lon[ends], self.lat[ends]) / span_s
        )
        mean_m_s[np.isin(ends, self.breaks)] = np.nan
        margin_s = np.minimum(1.0, span_s / 4)
        inner_s = np.column_stack([time_s[starts] + margin_s, time_s[ends] - margin_s]).ravel()
        positions = np.repeat(ends, 2)
        return np.insert(time_s, positions, inner_s), np.insert(speed_m_s, positions, np.repeat(mean_m_s, 2))


@dataclass(frozen=True, eq=False, kw_only=True)
class Motion:
    """Accelerometer samples in time order, without repeated readings.

    Attributes
    ----------
    accel_m_s2, gyro_rad_s
        Shape (3, samples), float32, along the device's own axes.
    gravity_m_s2
        Likewise: the phone's own estimate, stored only where there is no gyroscope.
    vertical_m_s2
        The acceleration along the vertical, minus gravity, float32.
    rate_hz
        The true sample rate between gaps.
    has_gravity
        Whether `accel_m_s2` includes gravity. If not, the vertical may be an estimate.
    breaks
        The indices of samples that follow a gap.
    """

    time_s: FloatArray
    accel_m_s2: FloatArray
    vertical_m_s2: FloatArray
    rate_hz: float
    has_gravity: bool
    gyro_rad_s: FloatArray | None = None
    gravity_m_s2: FloatArray | None = None
    breaks: IntArray = field(default_factory=_create_empty_indices)

    def __len__(self) -> int:
        return len(self.time_s)


type Intervals = tuple[tuple[float, float], ...]


def is_in_intervals(time_s: FloatArray, intervals: Intervals) -> BoolArray:
    """Return which of `time_s` lie in any of `intervals`, which are sorted and disjoint."""
    return np.searchsorted(np.ravel(intervals), time_s, "right") % 2 == 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Ride:
    """One recording.

    Attributes
    ----------
    file
        The display name; a member of an archive is ``export.zip/activities/1.fit``.
    format
        The name of the file format or app, such as ``gpx``.
    mode
        The mode of travel that the recording was assessed for.
    clock
        The epoch of all its times.
    track
        The GPS fixes; empty without GPS.
    motion
        The accelerometer samples; None without an accelerometer.
    usable
        The best use of the recording: ``roughness``, ``coverage`` or ``nothing``.
    problems
        The defects that were found, each with a code and a message.
    labels
        The surface labels that the rider recorded.
    is_simulated
        Whether ``geoannot simulate`` wrote the recording.
    in_vehicle_s
        The (start, end) intervals spent in a motor vehicle, which are excluded.
    unsteady_s
        The intervals whose vibration does not measure the street, as with a phone loose in a pocket.
        They still count as coverage.
    pocket_s
        The parts of `unsteady_s` with the phone in a pedalling rider's pocket. Their vibration still shows
        the type of surface.
    """

    file: str
    format: str
    mode: Mode
    clock: Clock
    track: Track
    motion: Motion | None
    usable: Usable
    problems: tuple[Problem, ...] = ()
    labels: tuple[Label, ...] = ()
    is_simulated: bool = False
    in_vehicle_s: Intervals = ()
    unsteady_s: Intervals = ()
    pocket_s: Intervals = ()


Pixels = NDArray[np.uint8]
"""Shape (height, width, 3), in RGB."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Photo:
    """A photo, which is never published.

    Attributes
    ----------
    lon, lat, time_s
        From the EXIF data; NaN where missing.
    clock
        `Clock.UTC`, `Clock.LOCAL` without a time zone, or `Clock.NONE`.
    pixels
        Upright, and downscaled to the size that the classifiers need.
    """

    file: str
    lon: float
    lat: float
    time_s: float
    clock: Clock
    pixels: Pixels


PHOTO_POSITION_ADVICE = (
    "Android removes the position from photos that are uploaded in a browser: put them in a zip file first, "
    "or copy them by cable. Also check that the camera app may use the location."
)

GRAVITY_M_S2 = 9.80665


class SkippedFile(NamedTuple):
    """A file that contains nothing usable, and the reason."""

    file: str
    problem: Problem
