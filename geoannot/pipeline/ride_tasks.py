"""The two cached tasks that a run distributes with Dask: reading a source, and matching its rides.

A source has three types of cache entry: its reading result; the track and windows of each ride, which
remain valid when the map changes; and its matching result on one network.
"""

import itertools
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from geoannot.core.network import Network
from geoannot.core.passes import Windows
from geoannot.core.ride import Ride, Usable
from geoannot.errors import RideError
from geoannot.osm.cells import find_cells
from geoannot.osm.serialization import open_network
from geoannot.pipeline.reading import ReadOptions, read_recordings
from geoannot.readers.discovery import Source
from geoannot.selection.privacy import find_private_locations
from geoannot.selection.records import RideMeasurement, SourceResult, SourceTask
from geoannot.settings import Settings
from geoannot.storage import cache
from geoannot.storage.store import Store
from geoannot.surface.photos import PhotoClassifier
from geoannot.surface.photos.abstention import DOWNLOAD_FAILED, EXTRA_MISSING, is_extra_installed

# Only workers import these, so the main process starts them 0.3 s sooner.
lazy from geoannot.matching import match
lazy from geoannot.matching.diagnosis import explain_unmatched_fixes
lazy from geoannot.pipeline.ride_stages import estimate_passes, extract_windows

MeasuredSource = SourceResult[RideMeasurement]
_READING_RESULT = "reading"


@dataclass(frozen=True)
class _CachedRide:
    """A ride without its motion, and the windows extracted from that motion."""

    ride: Ride
    windows: Windows | None


@dataclass(frozen=True, kw_only=True)
class TaskContext:
    """The parameters that all tasks of a run share, and the cache paths that follow from them.

    Attributes
    ----------
    reading_key, matching_key
        The keys of the code and settings that each stage depends on.
    network_entry
        The cache entry of the network; None until it has been selected.
    run_id
        Identifies the run to `PhotoClassifier`.
    has_photos_extra
        Whether the process that computed `reading_key` has the extra ``photos``. A worker may still lack it.
    """

    store: Store
    settings: Settings
    reading_key: str
    matching_key: str
    network_entry: Path | None = None
    run_id: UUID = field(default_factory=uuid4)
    has_photos_extra: bool = field(default_factory=is_extra_installed)

    @property
    def result_name(self) -> str:
        """The name of the final entry: the matching result, or without a network the reading result."""
        return self.matching_key + self.network_entry.name if self.network_entry else _READING_RESULT

    def get_entry_path(self, task: SourceTask, name: str | int) -> Path:
        """Return the path of the entry `name` of `task`. The entry of a ride is named by its index."""
        return self.store.get_rider_cache(task.source.rider) / cache.compute_key(
            self._compute_key(task), name
        )

    def list_entry_paths(self, task: SourceTask, result: MeasuredSource) -> list[Path]:
        """List the paths of all entries that belong to `result`."""
        directory, key = self.store.get_rider_cache(task.source.rider), self._compute_key(task)
        result_names = [_READING_RESULT, self.result_name] if self._is_cacheable(result) else []
        names = [*result_names, *range(len(result.rides))]
        return [directory / cache.compute_key(key, name) for name in names]

    def load_result(self, task: SourceTask, name: str) -> MeasuredSource | None:
        """Load the result `name` of `task`, or return None if it is not cached."""
        return cache.load_entry(self.get_entry_path(task, name), MeasuredSource) if task.content_key else None

    def save_result(self, task: SourceTask, name: str, result: MeasuredSource) -> None:
        """Cache `result` as the entry `name` of `task`, unless a later run must retry its photos."""
        if self._is_cacheable(result):
            cache.save_entry(self.get_entry_path(task, name), replace(result, was_read=False))

    def _is_cacheable(self, result: MeasuredSource) -> bool:
        transient_problems = (DOWNLOAD_FAILED, EXTRA_MISSING) if self.has_photos_extra else (DOWNLOAD_FAILED,)
        return not any(photo.problem in transient_problems for photo in result.photos)

    def _compute_key(self, task: SourceTask) -> str:
        # Names are part of the key: problems quote them, and some apps identify a sensor only by file name.
        source = task.source
        file_names = [path.name for path in source.files]
        tracks = [
            (index, [(self._compute_key(other), other_index) for other, other_index in candidates])
            for index, candidates in task.candidate_tracks.items()
        ]
        return cache.compute_key(
            self.reading_key, task.content_key, source.rider, source.name, file_names, source.mode, tracks
        )


def read_source_task(task: SourceTask, context: TaskContext) -> MeasuredSource:
    """Read the source of `task` and extract the windows of its rides, unless the result is cached."""
    task = _add_content_key(task)
    return context.load_result(task, _READING_RESULT) or _read_and_cache(task, context)


def match_source_task(task: SourceTask, context: TaskContext) -> MeasuredSource:
    """Match the rides of `task` and estimate their passes, reading the source first if that is not cached."""
    assert context.network_entry is not None
    task = _add_content_key(task)
    if cached := context.load_result(task, context.result_name):
        return cached
    result = read_source_task(task, context)
    rides = list(result.rides)
    for index, ride in enumerate(rides):
        if ride.metadata.usable != Usable.NOTHING:
            cached_ride = _load_ride(task, index, context)
            route = match(cached_ride.ride, _open_cached_network(context.network_entry))
            measurement = replace(
                ride.value,
                matched_fraction=float(np.mean(route.fix_traversal >= 0)),
                unmatched_cause=next((cause for _, cause in explain_unmatched_fixes(route)), None),
                passes=estimate_passes(route, cached_ride.windows),
            )
            rides[index] = replace(ride, value=measurement)
    result = replace(result, rides=tuple(rides))
    context.save_result(task, context.result_name, result)
    return result


def _read_and_cache(task: SourceTask, context: TaskContext) -> MeasuredSource:
    ride_indices = itertools.count()

    def measure_ride(ride: Ride) -> RideMeasurement:
        cached_ride = _CachedRide(replace(ride, motion=None), extract_windows(ride, context.settings))
        cache.save_entry(context.get_entry_path(task, next(ride_indices)), cached_ride)
        cells = () if ride.usable is Usable.NOTHING else find_cells(ride.track.lon, ride.track.lat)
        return RideMeasurement(find_private_locations(ride.track), tuple(sorted(cells)))

    options = ReadOptions(
        extract_ride=measure_ride,
        classify_photo=PhotoClassifier(context.settings.photo_model, context.run_id),
        classifies_video_frames=context.has_photos_extra,
        columns=context.settings.columns,
    )
    result = read_recordings(task, options, lambda other, index: _load_ride(other, index, context).ride)
    # A file that was missing or still being copied must not be cached as a bad file.
    if result.skipped and _hash_source(task.source) != task.content_key:
        raise RideError("unreadable", "The file changed while it was being read. The next run will use it.")
    result = replace(result, content_key=task.content_key)
    context.save_result(task, _READING_RESULT, result)
    return result


def _load_ride(task: SourceTask, index: int, context: TaskContext) -> _CachedRide:
    """Load ride `index` of `task` from the cache, reading the source again if the entry is damaged."""
    load_entry = partial(cache.load_entry, context.get_entry_path(task, index), _CachedRide)
    if (cached_ride := load_entry()) is None:
        _read_and_cache(task, context)
        cached_ride = load_entry()
    assert cached_ride is not None
    return cached_ride


def _add_content_key(task: SourceTask) -> SourceTask:
    return replace(task, content_key=task.content_key or _hash_source(task.source))


def _hash_source(source: Source) -> str:
    try:
        return cache.compute_content_key(source.files)
    except OSError as error:
        raise RideError("unreadable", f"The file cannot be opened: {error.strerror}.") from error


@lru_cache(maxsize=1)
def _open_cached_network(entry: Path) -> Network:
    return open_network(entry)
