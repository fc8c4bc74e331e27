"""The telemetry of one GoPro chapter, and joining chapters to recordings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Clock, Problem
from geoannot.readers.raw import FrameReader, RawRecording, SensorSeries, VideoFrame
from geoannot.readers.tabular.sensor_table import check_row_count

FORMAT = "gopro"
DOP_SCALE = 100
"""`GPSP` and the columns exported from it are the dilution of precision (DOP) times this."""

_FIX_2D, _FIX_3D = 2, 3
_MAX_DOP = 20
"""Above this, the error is typically over 50 m. A receiver that is still searching reports 99.99."""
_MAX_UTC_DEVIATION_S = 1.0
_MIN_CHAPTER_GAP_S = 0.3
"""A shorter gap between chapters is within the error of their UTC offsets."""
_MAX_CHAPTER_GAP_S = 5.0


@dataclass(kw_only=True)
class Telemetry:
    """One chapter, with all times on the camera's clock, whose epoch is arbitrary.

    Attributes
    ----------
    gps
        Every GPS row, with or without a fix: time, lat, lon, height, speed, fix_type and dop. The last two
        are NaN if unknown.
    utc_offset_s
        The Unix time of the epoch, from GPS; NaN if unknown.
    local_offset_s
        The same from the date that the user set in the camera, in an unknown time zone.
    """

    accel: SensorSeries | None = None
    gyro: SensorSeries | None = None
    gps: Columns = field(default_factory=dict)
    utc_offset_s: float = np.nan
    local_offset_s: float = np.nan
    read_frames: FrameReader | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def time_s(self) -> FloatArray:
        """The times of the accelerometer or, without it, of the GPS rows."""
        return self.accel.time_s if self.accel else self.gps["time"]


def find_valid_fixes(gps: Columns) -> np.ndarray:
    """Return the mask of the rows of `Telemetry.gps` that have a usable position."""
    return ~(gps["fix_type"] < _FIX_2D) & ~(gps["dop"] > _MAX_DOP)


def estimate_utc_offset_s(time_s: FloatArray, utc_s: FloatArray) -> float:
    """Return the median of `utc_s` minus `time_s`, or NaN if most rows do not agree on it."""
    offsets_s = (utc_s - time_s)[np.isfinite(utc_s - time_s)]
    if not len(offsets_s):
        return np.nan
    offset_s = float(np.median(offsets_s))
    return offset_s if np.median(np.abs(offsets_s - offset_s)) <= _MAX_UTC_DEVIATION_S else np.nan


def compute_gap_s(previous: Telemetry, following: Telemetry) -> float | None:
    """Return the duration that is missing between two chapters; None if GPS time shows them to be apart."""
    end_s = previous.time_s[-1] + _get_step_s(previous) + previous.utc_offset_s
    gap_s = float(following.time_s[0] + following.utc_offset_s - end_s)
    if abs(gap_s) > _MAX_CHAPTER_GAP_S:
        return None
    return gap_s if gap_s > _MIN_CHAPTER_GAP_S else 0.0


def join_chapters(chapters: Sequence[Telemetry]) -> RawRecording:
    """Join consecutive `chapters` to one recording, in UTC if any of them has a GPS time."""
    shifts_s = np.zeros(len(chapters))
    for index in range(1, len(chapters)):
        previous, following = chapters[index - 1], chapters[index]
        start_s = previous.time_s[-1] + _get_step_s(previous) + (compute_gap_s(previous, following) or 0)
        shifts_s[index] = shifts_s[index - 1] + start_s - following.time_s[0]
    utc_offsets_s = np.array([chapter.utc_offset_s for chapter in chapters]) - shifts_s
    clock = Clock.ELAPSED
    if np.isfinite(utc_offsets_s).any():
        clock, shifts_s = Clock.UTC, shifts_s + np.nanmedian(utc_offsets_s)
    elif np.isfinite(chapters[0].local_offset_s):
        clock, shifts_s = Clock.LOCAL, shifts_s + chapters[0].local_offset_s

    shifted = list(zip(chapters, shifts_s.tolist(), strict=True))
    problems = list(dict.fromkeys([*chapter.problems for chapter in chapters]))
    return RawRecording(
        format=FORMAT,
        clock=clock,
        fixes=_join_fixes(shifted, problems),
        accel=_join_series(shifted, lambda chapter: chapter.accel),
        gyro=_join_series(shifted, lambda chapter: chapter.gyro),
        problems=problems,
        read_frames=partial(_read_frames, readers)
        if (
            readers := [(chapter.read_frames, shift_s) for chapter, shift_s in shifted if chapter.read_frames]
        )
        else None,
    )


def _get_step_s(chapter: Telemetry) -> float:
    return float(np.median(np.diff(chapter.time_s[-100:]))) if len(chapter.time_s) > 1 else 0.0


def _join_series(
    shifted: list[tuple[Telemetry, float]], get_series: Callable[[Telemetry], SensorSeries | None]
) -> SensorSeries | None:
    parts = [(series, shift_s) for chapter, shift_s in shifted if (series := get_series(chapter))]
    if not parts:
        return None
    check_row_count(sum(len(series.time_s) for series, _ in parts))
    return SensorSeries(
        np.concatenate([series.time_s + shift_s for series, shift_s in parts]),
        np.concatenate([series.values for series, _ in parts], axis=1),
    )


def _join_fixes(shifted: list[tuple[Telemetry, float]], problems: list[Problem]) -> Columns:
    """Return the valid fixes, and count the others in `problems`. DOP has no unit, so it is no accuracy."""
    parts = [
        chapter.gps | {"time": chapter.gps["time"] + shift_s} for chapter, shift_s in shifted if chapter.gps
    ]
    if not parts:
        return {}
    gps = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    is_valid = find_valid_fixes(gps)
    if dropped_count := np.count_nonzero(~is_valid):
        message = (
            f"{dropped_count:,} of the camera's {len(is_valid):,} GPS rows were dropped, because they have "
            f"no satellite fix or a dilution of precision above {_MAX_DOP}. Switch the camera on outdoors, "
            "and wait until its GPS icon is solid white before you record."
        )
        problems.append(Problem("no_fix", message))
    if not is_valid.any():
        return {}
    gps["height"] = np.where(gps["fix_type"] < _FIX_3D, np.nan, gps["height"])
    return {name: gps[name][is_valid] for name in ("time", "lat", "lon", "speed", "height")}


def _read_frames(readers: list[tuple[FrameReader, float]], time_s: FloatArray) -> Iterator[VideoFrame]:
    for read_frames, shift_s in readers:
        for frame in read_frames(time_s - shift_s):
            yield frame._replace(time_s=frame.time_s + shift_s)
