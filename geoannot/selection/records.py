"""The inputs and results of per-source tasks. They contain no raw accelerometer samples."""

from dataclasses import dataclass, field
from typing import NamedTuple

from geoannot.core.arrays import FloatArray
from geoannot.core.passes import Passes
from geoannot.core.ride import Problem, Ride, SkippedFile
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.readers.discovery import Source


class RecordingId(NamedTuple):
    """A recording, identified by the name of its source and its position among that source's rides."""

    source_name: str
    ride_index: int


@dataclass(frozen=True)
class SourceTask:
    """The input of one task.

    Attributes
    ----------
    content_key
        The key of the source's content, if it is known without reading the source.
    candidate_tracks
        Empty for a reading task. For a pairing task, it maps the index of each recording that lacks GPS to
        the (task, ride index) pairs of the tracks that may belong to it.
    """

    source: Source
    content_key: str | None = None
    candidate_tracks: dict[int, list[tuple[SourceTask, int]]] = field(default_factory=dict)


@dataclass(frozen=True)
class RideResult[Value]:
    """One ride of a source.

    Attributes
    ----------
    value
        What the command extracted from the ride.
    partner
        For a ride paired from two files, the recording that provided the track.
    track
        A recording without acceleration, retained for pairing by commands that have no cache.
    """

    metadata: RideMetadata
    value: Value
    partner: RecordingId | None = None
    track: Ride | None = None


@dataclass(frozen=True)
class PhotoResult:
    """One photo of a source.

    Attributes
    ----------
    probabilities
        The probability of each of `SURFACES`. Empty if the photo was not classified.
    problem
        Why the model abstained, in which case the photo is no evidence.
    is_video_frame
        Whether it is a frame of the video `file`, which has the status of a ride and none as a photo.
    """

    file: str
    lon: float
    lat: float
    time_s: float
    is_local_time: bool
    probabilities: FloatArray
    problem: Problem | None = None
    is_video_frame: bool = False


@dataclass(frozen=True)
class SourceResult[Value]:
    """The result of one task.

    Attributes
    ----------
    content_key
        None if the result is not cached, as after a failure whose cause may be transient.
    was_read
        Whether the source was read, as opposed to loaded from the cache.
    """

    rides: tuple[RideResult[Value], ...] = ()
    photos: tuple[PhotoResult, ...] = ()
    skipped: tuple[SkippedFile, ...] = ()
    content_key: str | None = None
    was_read: bool = False


type TaskResults[Value] = list[tuple[SourceTask, SourceResult[Value]]]
"""The reading tasks of all sources with their results, followed by the pairing tasks with theirs."""


@dataclass(frozen=True)
class RideMeasurement:
    """What a run extracts from one ride.

    Attributes
    ----------
    private_locations
        The (lon, lat) rows at which the ride starts, ends or stays.
    cells
        The map cells that the ride touches.
    matched_fraction
        The fraction of its fixes that is matched to the network.
    unmatched_cause
        The most frequent reason why a fix is not matched, if any is not.
    passes
        None until the ride is matched, and for a ride that is not usable.
    """

    private_locations: FloatArray
    cells: tuple[tuple[int, int], ...]
    matched_fraction: float = 0.0
    unmatched_cause: Problem | None = None
    passes: Passes | None = None


def create_failed_result[Value](source: Source, problem: Problem) -> SourceResult[Value]:
    """Create the result of a task that skipped all of `source` because of `problem`."""
    return SourceResult(skipped=(SkippedFile(source.name, problem),))
