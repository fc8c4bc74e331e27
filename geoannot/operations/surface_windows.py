"""Reading recordings into the windows of a vibration method."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Photo, Problem, Ride, SkippedFile
from geoannot.errors import RideError
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.readers.archives import escape_file_name
from geoannot.readers.discovery import Source
from geoannot.selection.recordings import PAIRED, resolve_rides
from geoannot.selection.records import PhotoResult
from geoannot.surface.base import Method, WindowFeatures, get_labels_at, require_motion

_SENSOR_SUFFIX = re.compile(r"@([\w-]+)(?=[^/@]*$)")
_SENSORS_DISJOINT = Problem(
    "sensors_apart", "The sensors have no window in common. They must share one clock."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowedRecording:
    """A ride reduced to its windows.

    Attributes
    ----------
    rider
        The path of the rider's directory; for a loose file, of its parent directory.
    start_s
        The time of the first sample, on the ride's clock.
    labels
        The label of each window; empty where there is none.
    sensors
        The names of the sensors whose features are concatenated, for a method that joins several.
    """

    file: str
    rider: str
    start_s: float
    windows: WindowFeatures
    labels: NDArray[Any]
    sensors: tuple[str, ...] = ()

    @classmethod
    def from_ride(cls, ride: Ride, method: Method, *, rider: str) -> Self:
        """Extract the windows of `ride`. Raise `RideError` if `method` cannot use it."""
        motion, windows = require_motion(ride), method.extract_features(ride)
        return cls(
            file=ride.file,
            rider=rider,
            start_s=motion.time_s[0],
            windows=windows,
            labels=get_labels_at(ride, windows.time_s),
        )


@dataclass
class WindowedSources:
    """The content of some sources. `photos` is keyed by rider, and `duplicates` are also in `recordings`."""

    recordings: list[WindowedRecording] = field(default_factory=list)
    photos: dict[str, list[PhotoResult]] = field(default_factory=lambda: defaultdict(list))
    skipped: list[SkippedFile] = field(default_factory=list)
    duplicates: list[tuple[str, Problem]] = field(default_factory=list)


def get_rider_directory(source: Source) -> str:
    """Return the rider's directory of `source`. Loose files in different directories get different riders."""
    directories = source.path.absolute().parents
    return str(
        next(
            (path for path in directories if escape_file_name(path.name) == source.rider != ""),
            directories[0],
        )
    )


def read_windowed_sources(
    sources: Sequence[Source],
    method: Method,
    *,
    classify_photo: Callable[[Photo], FloatArray] | None = None,
    columns: Mapping[str, str] = frozendict(),
    worker_count: int | None = None,
) -> WindowedSources:
    """Read `sources` in the mode of `method`, retaining their windows and no raw samples."""
    options = ReadOptions(
        extract_ride=partial(_extract_windows, method=method), classify_photo=classify_photo, columns=columns
    )
    sources = [replace(source, mode=method.mode) for source in sources]
    results = read_sources(sources, options, worker_count=worker_count)
    content = WindowedSources()
    for task, result in results:
        content.skipped += result.skipped
        content.photos[get_rider_directory(task.source)] += result.photos
    sensor_recordings: dict[tuple[str, str], list[WindowedRecording]] = defaultdict(list)
    for ride in resolve_rides(results):
        file = ride.metadata.file
        if isinstance(ride.value, Problem):
            is_paired = ride.exclusion and ride.exclusion.code == PAIRED
            content.skipped += [] if is_paired else [SkippedFile(file, ride.value)]
            continue
        if ride.exclusion:
            content.duplicates.append((file, ride.exclusion))
        recording = replace(ride.value, rider=get_rider_directory(ride.source))
        if method.joins_sensors and (sensor := _SENSOR_SUFFIX.search(file)):
            key = recording.rider, _SENSOR_SUFFIX.sub("", file)
            sensor_recordings[key].append(replace(recording, sensors=(sensor[1].lower(),)))
        else:
            content.recordings.append(recording)
    for (_, file), parts in sensor_recordings.items():
        joined = reduce(_join_sensors, sorted(parts, key=lambda part: part.sensors))
        if len(joined.labels):
            content.recordings.append(replace(joined, file=file))
        else:
            content.skipped.append(SkippedFile(file, _SENSORS_DISJOINT))
    return content


def _extract_windows(ride: Ride, method: Method) -> WindowedRecording | Problem:
    try:
        return WindowedRecording.from_ride(ride, method, rider="")
    except RideError as error:
        return Problem(error.code, error.message)


def _join_sensors(first: WindowedRecording, second: WindowedRecording) -> WindowedRecording:
    """Concatenate the features of two sensors, over the windows that they have in common."""
    a, b = first.windows, second.windows
    time_s, rows_a, rows_b = np.intersect1d(a.time_s, b.time_s, return_indices=True)
    features = np.hstack([a.features[rows_a], b.features[rows_b]])
    return replace(
        first,
        windows=replace(a, time_s=time_s, features=features, is_moving=a.is_moving[rows_a]),
        labels=np.where(first.labels[rows_a] == "", second.labels[rows_b], first.labels[rows_a]),
        sensors=first.sensors + second.sensors,
    )
