"""Reading and pairing sources: the one path that ``run``, the other commands and the server share."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock, Photo, Problem, Ride, SkippedFile
from geoannot.errors import GeoannotError, RideError
from geoannot.pipeline.executors import Executor, InlineExecutor, LocalExecutor, run_tasks
from geoannot.pipeline.progress import NO_PROGRESS, Progress
from geoannot.preprocessing import read_source
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.preprocessing.pairing import pair_recordings
from geoannot.readers.discovery import Source
from geoannot.readers.tabular.headers import parse_column_mapping
from geoannot.selection.recordings import plan_pairing_tasks
from geoannot.selection.records import (
    PhotoResult,
    RecordingId,
    RideResult,
    SourceResult,
    SourceTask,
    TaskResults,
    create_failed_result,
)
from geoannot.surface.photos.abstention import DOWNLOAD_FAILED, EXTRA_MISSING

READING_STAGE, PAIRING_STAGE = "Reading rides", "Pairing files"

_MIN_PARALLEL_BYTES = 100_000_000
"""Smaller inputs are read in less time than worker processes take to start."""

_logger = logging.getLogger(__name__)

type TrackLoader = Callable[[SourceTask, int], Ride]


@dataclass(frozen=True, kw_only=True)
class ReadOptions[Value]:
    """What to extract from each source.

    Attributes
    ----------
    extract_ride
        Reduces a ride to the value that leaves the task.
    classify_photo
        Returns the surface probabilities of a photo, or abstains by raising `RideError`. Without it, photos
        are not classified.
    classifies_video_frames
        Whether to pass frames of videos to `classify_photo` too. Otherwise no frame is decoded.
    columns
        See `Settings.columns`.
    retains_tracks
        Whether to set `RideResult.track`.
    """

    extract_ride: Callable[[Ride], Value]
    classify_photo: Callable[[Photo], FloatArray] | None = None
    classifies_video_frames: bool = False
    columns: Mapping[str, str] = frozendict()
    retains_tracks: bool = False


def read_recordings[Value](
    task: SourceTask, options: ReadOptions[Value], load_track: TrackLoader | None = None
) -> SourceResult[Value]:
    """Read the source of `task`, one recording at a time. A pairing task requires `load_track`."""
    rides, photos, skipped = [], [], []

    def classify_frames(frames: Iterator[Photo]) -> None:
        for frame in frames:
            photos.append(replace(_create_photo_result(frame, options.classify_photo), is_video_frame=True))
            if photos[-1].problem in (DOWNLOAD_FAILED, EXTRA_MISSING):
                break

    # The reading task of the same source has already classified the frames that a pairing task would.
    has_frames = options.classifies_video_frames and not task.candidate_tracks
    items = read_source(
        task.source, columns=options.columns, on_video=classify_frames if has_frames else None
    )
    for item, partner in (
        _pair_rides(task, items, load_track)
        if task.candidate_tracks and load_track
        else ((item, None) for item in items)
    ):
        if isinstance(item, SkippedFile):
            skipped.append(item)
        elif isinstance(item, Photo):
            photos.append(_create_photo_result(item, options.classify_photo))
        else:
            track = item if options.retains_tracks and not item.motion else None
            rides.append(RideResult(RideMetadata.from_ride(item), options.extract_ride(item), partner, track))
    return SourceResult(tuple(rides), tuple(photos), tuple(skipped), was_read=True)


def _create_photo_result(photo: Photo, classify_photo: Callable[[Photo], FloatArray] | None) -> PhotoResult:
    result = PhotoResult(
        photo.file, photo.lon, photo.lat, photo.time_s, photo.clock is Clock.LOCAL, np.empty(0)
    )
    try:
        return replace(result, probabilities=classify_photo(photo)) if classify_photo else result
    except RideError as error:
        return replace(result, problem=Problem(error.code, error.message))


def _pair_rides(
    task: SourceTask, items: Iterator[Ride | Photo | SkippedFile], load_track: TrackLoader
) -> Iterator[tuple[Ride, RecordingId | None]]:
    """Yield each ride that has candidate tracks, paired, or unpaired with the reason as its first problem."""
    for index, ride in enumerate(item for item in items if isinstance(item, Ride)):
        if candidates := task.candidate_tracks.get(index):
            try:
                paired, selected = pair_recordings(ride, [load_track(*candidate) for candidate in candidates])
            except RideError as error:
                yield replace(ride, problems=(Problem(error.code, error.message), *ride.problems)), None
            else:
                track_task, track_index = candidates[selected]
                yield paired, RecordingId(track_task.source.name, track_index)


def isolate_failure[Value](
    function: Callable[[SourceTask], SourceResult[Value]], task: SourceTask
) -> SourceResult[Value]:
    """Call `function`, and turn a failure that is particular to the source of `task` into a skipped file."""
    try:
        return function(task)
    except RideError as error:
        return create_failed_result(task.source, Problem(error.code, error.message))
    except GeoannotError, OSError:
        raise
    except Exception as error:  # one unusual upload must not block all other rides
        _logger.exception("Unexpected error while processing %r", task.source.name)
        message = f"geoannot failed on the file, which is a bug to report: {type(error).__name__}: {error}"
        return create_failed_result(task.source, Problem("bug", message))


def run_source_tasks[Value](
    executor: Executor,
    calls: Sequence[tuple[Callable[[SourceTask], SourceResult[Value]], SourceTask]],
    *,
    stage: str,
    progress: Progress,
) -> list[SourceResult[Value]]:
    """Run (function, task) `calls` on `executor`. A source that crashes its worker is skipped."""
    if not calls:
        return []
    progress.begin_stage(stage, len(calls))
    results: dict[int, SourceResult[Value]] = {}

    def on_result(index: int, result: SourceResult[Value]) -> None:
        results[index] = result
        progress.complete_step()

    for index in run_tasks(executor, [partial(isolate_failure, *call) for call in calls], on_result):
        source = calls[index][1].source
        message = (
            "The worker process exited on every attempt to read the file "
            f"({_get_size_bytes(source) / 1e6:,.0f} MB), possibly out of memory. Split the file."
        )
        on_result(index, create_failed_result(source, Problem("crashed", message)))
    return [results[index] for index in range(len(calls))]


def read_sources[Value](
    sources: Sequence[Source], options: ReadOptions[Value], *, worker_count: int | None = None
) -> TaskResults[Value]:
    """Read and pair `sources` without a cache.

    By default, small inputs are read in this process, and large ones by one worker for each core.
    """
    parse_column_mapping(options.columns)  # an invalid mapping is a usage error, whatever the files contain
    is_small = len(sources) < 2 or sum(map(_get_size_bytes, sources)) < _MIN_PARALLEL_BYTES
    is_inline = is_small if worker_count is None else worker_count == 1
    executor = InlineExecutor() if is_inline else LocalExecutor(worker_count)
    read_task = partial(read_recordings, options=replace(options, retains_tracks=True))
    tasks = list(map(SourceTask, sources))
    calls = [(read_task, task) for task in tasks]
    outputs = run_source_tasks(executor, calls, stage=READING_STAGE, progress=NO_PROGRESS)
    results = list(zip(tasks, outputs, strict=True))

    rides_by_source = {task.source.name: result.rides for task, result in results}
    tasks, calls = plan_pairing_tasks(results), []
    for task in tasks:
        tracks = {
            RecordingId(other.source.name, index): rides_by_source[other.source.name][index].track
            for other, index in [*candidates for candidates in task.candidate_tracks.values()]
        }
        calls.append((partial(read_task, load_track=partial(_get_retained_track, tracks)), task))
    outputs = run_source_tasks(executor, calls, stage=PAIRING_STAGE, progress=NO_PROGRESS)
    return [*results, *zip(tasks, outputs, strict=True)]


def _get_retained_track(tracks: Mapping[RecordingId, Ride | None], task: SourceTask, index: int) -> Ride:
    track = tracks[RecordingId(task.source.name, index)]
    assert track is not None
    return track


def _get_size_bytes(source: Source) -> int:
    return sum(file.stat().st_size for file in source.files if file.is_file())
