"""Convert the raw recordings of `geoannot.readers` into clean rides, and assess their quality."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from geoannot.core.arrays import Columns
from geoannot.core.ride import Photo, Problem, Ride, SkippedFile, Usable
from geoannot.errors import RideError
from geoannot.preprocessing.recording import preprocess_recording
from geoannot.preprocessing.video_frames import sample_frames
from geoannot.readers.archives import READ_ERRORS, Unpacker, escape_file_name
from geoannot.readers.discovery import Source, find_sources
from geoannot.readers.formats.tables import read_columns
from geoannot.readers.raw import RawRecording
from geoannot.readers.traversal import ReadResult, SourceReader, contains_account_export
from geoannot.settings import Mode

_NOT_SINGLE_FILE = Problem(
    "not_single_file", "The recording consists of several files. Send it as one zip file."
)
_NOT_A_RIDE = Problem("not_an_activity", "The file is a photo, and only rides are kept from an export.")


class ExportActivity(NamedTuple):
    """An activity of an account export: its decompressed `content`, or else the `problem` that excludes it.

    `file` is its display name, and `start_s` the Unix time of its start, if it is dated.
    """

    file: str
    content: bytes = b""
    problem: Problem | None = None
    start_s: float | None = None


def read_ride(
    path: Path | str, *, mode: Mode | str = Mode.BICYCLE, columns: Mapping[str, str] | None = None
) -> Ride:
    """Read and preprocess a recording in any supported format.

    Parameters
    ----------
    path
        A file, an archive or a directory. If it contains several recordings, the first of those with the
        highest `usable` is returned.
    mode
        The travel mode, which the quality assessment depends on: "bicycle", "scooter", "walk" or "car".
    columns
        A column mapping for headers that are not recognised. Each key is a column of the plain table,
        optionally with a unit, and each value is a header in the file: ``{"ax (g)": "Sensor 1"}``.

    Returns
    -------
    Ride
        Its `usable` and `problems` state what it can be used for, which may be nothing.

    Raises
    ------
    RideError
        If `path` contains no readable recording. `code` is that of the first skipped file.
    UsageError
        If `path` does not exist, or `columns` is invalid.
    """
    best_ride: Ride | None = None
    first_skipped: SkippedFile | None = None
    for source in find_sources([path], mode=Mode(mode)):
        for result in read_source(source, columns=columns):
            if isinstance(result, SkippedFile):
                first_skipped = first_skipped or result
            elif isinstance(result, Ride) and (not best_ride or result.usable.rank > best_ride.usable.rank):
                best_ride = result
    if best_ride:
        return best_ride
    if first_skipped:
        raise RideError(first_skipped.problem.code, f"{first_skipped.file}: {first_skipped.problem.message}")
    raise RideError("no_recording", f"{escape_file_name(str(path))} contains no recording.")


def read_source(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    on_video: Callable[[Iterator[Photo]], None] | None = None,
) -> Iterator[Ride | Photo | SkippedFile]:
    """Read and preprocess the contents of a source, one at a time.

    Parameters
    ----------
    source
        A result of `find_sources`.
    columns
        A column mapping, as for `read_ride`.
    on_video
        Called with the frames of each video, which are decoded only if it iterates over them.

    Yields
    ------
    Ride or Photo or SkippedFile
        An invalid file is yielded as a `SkippedFile`, and never raises.
    """
    # Unlike a loop variable, `map` releases each raw recording before its ride is processed.
    preprocess = partial(_preprocess_result, mode=source.mode, on_video=on_video)
    yield from map(preprocess, _read_raw_source(source, columns))


def create_ride_from_columns(columns: Columns, *, file: str, mode: Mode = Mode.BICYCLE) -> Ride:
    """Preprocess a plain table that is in memory.

    Parameters
    ----------
    columns
        The arrays of the plain table by column name, with times in seconds. They are not modified.
    file
        The display name of the ride.
    mode
        The travel mode.

    Returns
    -------
    Ride

    Raises
    ------
    RideError
        If `columns` contains neither positions nor acceleration, or its times are invalid.
    """
    return preprocess_recording(read_columns(columns), file=file, mode=mode)


def extract_export_activities(path: Path, *, mode: Mode = Mode.BICYCLE) -> Iterator[ExportActivity] | None:
    """Extract the activities from an archived account export.

    Parameters
    ----------
    path
        Any file.
    mode
        The travel mode. Activities of other sports are not usable.

    Returns
    -------
    iterator of ExportActivity, or None
        Every activity, usable or not. None if `path` is not an account export.
    """
    source = Source(path=path, name=escape_file_name(path.name), rider="", mode=mode, files=(path,))
    with suppress(RideError, *READ_ERRORS):
        if contains_account_export(source.list_items()[0], Unpacker(path.stat().st_size)):
            return (_create_activity(result, mode) for result in _read_raw_source(source, None))
    return None


def _read_raw_source(source: Source, columns: Mapping[str, str] | None) -> Iterator[ReadResult]:
    if source.problem:
        return iter([ReadResult(source.name, SkippedFile(source.name, source.problem))])
    unpacker = Unpacker(sum(file.stat().st_size for file in source.files if file.is_file()))
    return SourceReader(columns=columns, unpacker=unpacker).read_items(source.list_items())


def _preprocess_result(
    result: ReadResult, *, mode: Mode, on_video: Callable[[Iterator[Photo]], None] | None = None
) -> Ride | Photo | SkippedFile:
    if not isinstance(result.content, RawRecording):
        return result.content
    try:
        ride = preprocess_recording(result.content, file=result.file, mode=mode)
    except RideError as error:
        return SkippedFile(result.file, Problem(error.code, error.message))
    if on_video and result.content.read_frames:
        on_video(sample_frames(ride, result.content.read_frames))
    return ride


def _create_activity(result: ReadResult, mode: Mode) -> ExportActivity:
    ride = _preprocess_result(result, mode=mode)
    if not isinstance(ride, Ride):
        return ExportActivity(
            result.file, problem=ride.problem if isinstance(ride, SkippedFile) else _NOT_A_RIDE
        )
    start_s = (
        float(ride.track.time_s[0]) if ride.clock.dated and ride.track.timed and len(ride.track) else None
    )
    if ride.usable is Usable.NOTHING:
        return ExportActivity(result.file, problem=ride.problems[0], start_s=start_s)
    if result.stream is None:
        return ExportActivity(result.file, problem=_NOT_SINGLE_FILE, start_s=start_s)
    result.stream.seek(0)
    return ExportActivity(result.file, result.stream.read(), start_s=start_s)
