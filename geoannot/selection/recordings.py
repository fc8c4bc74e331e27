"""Pairing and deduplication across sources, shared by every command that reads rides."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from geoannot.core.ride import Problem, Usable
from geoannot.preprocessing.deduplication import find_duplicates
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.preprocessing.pairing import can_pair
from geoannot.readers.discovery import Source
from geoannot.selection.records import RecordingId, SourceTask, TaskResults
from geoannot.storage.source_history import SourceHistory, SourceKey

PAIRED, DUPLICATE = "paired", "repeat"
"""The problem codes of a recording that counts as part of another."""
_WITHDRAWN = Problem("withdrawn", "The recording is a copy of a ride that its rider has withdrawn.")


@dataclass(frozen=True)
class ResolvedRide[Value]:
    """A ride after pairing and deduplication. See `RideResult` for `value` and `partner`.

    Attributes
    ----------
    source_key, ride_index
        The persistent identity of the recording: its source, and its position among that source's rides.
    rider
        The rider for whom the ride counts.
    copies
        The duplicates of the ride, which are excluded in its favour.
    exclusion
        The reason why the recording does not count: `PAIRED`, `DUPLICATE` or ``withdrawn``.
    """

    source: Source
    source_key: SourceKey
    ride_index: int
    rider: str
    metadata: RideMetadata
    value: Value
    partner: RecordingId | None
    copies: tuple[ResolvedRide[Value], ...] = ()
    exclusion: Problem | None = None


def plan_pairing_tasks(results: TaskResults[Any]) -> list[SourceTask]:
    """Create a pairing task for each source that has a recording without GPS and candidate tracks for it."""
    tracks_by_rider: dict[str, list[tuple[SourceTask, int, RideMetadata]]] = defaultdict(list)
    for task, result in results:
        for index, ride in enumerate(result.rides):
            if not ride.metadata.accel_samples:
                tracks_by_rider[task.source.rider].append((task, index, ride.metadata))

    def find_candidates(rider: str, motion: RideMetadata) -> list[tuple[SourceTask, int]]:
        tracks = [track for track in tracks_by_rider[rider] if can_pair(motion, track[2])]
        # Two copies of one track must not make the pairing ambiguous.
        duplicates = find_duplicates([metadata for *_, metadata in tracks])
        return [track[:2] for position, track in enumerate(tracks) if position not in duplicates]

    pairing_tasks = []
    for task, result in results:
        candidate_tracks = {
            index: candidates
            for index, ride in enumerate(result.rides)
            if ride.metadata.gps_fixes < 2
            and (candidates := find_candidates(task.source.rider, ride.metadata))
        }
        if candidate_tracks:
            pairing_tasks.append(replace(task, candidate_tracks=candidate_tracks))
    return pairing_tasks


def get_source_key(task: SourceTask) -> SourceKey:
    """Return the persistent identity of the source of `task`."""
    return SourceKey(task.source.rider, task.content_key or "")


def get_modification_time_ns(source: Source) -> int:
    """Return the latest modification time of the files of `source`; 0 if they no longer exist."""
    return max((file.stat().st_mtime_ns for file in source.files if file.exists()), default=0)


def resolve_rides[Value](
    results: TaskResults[Value], history: SourceHistory | None = None
) -> list[ResolvedRide[Value]]:
    """List the rides of `results`, with paired rides replacing their motion halves, and flag duplicates.

    Of equally useful copies in several riders' directories, the first to arrive counts: by `history`, and
    without one by modification time.
    """
    withdrawn_copies = history.withdrawn_copies if history else frozenset()
    rides = [
        replace(ride, exclusion=_WITHDRAWN)
        if (ride.source_key, ride.ride_index) in withdrawn_copies
        else ride
        for ride in _apply_pairing(results)
    ]
    candidates = [index for index, ride in enumerate(rides) if not ride.exclusion]
    copies_by_original = defaultdict(list)
    for position, best in find_duplicates([rides[index].metadata for index in candidates]).items():
        copies_by_original[candidates[best]].append(candidates[position])

    def get_priority(index: int) -> tuple[bool, int]:
        ride = rides[index]
        arrival = (
            history.arrival_order.get(ride.source_key, 0)
            if history
            else get_modification_time_ns(ride.source)
        )
        return not ride.source.rider, arrival

    for best, copies in copies_by_original.items():
        equivalent = [
            best,
            *(i for i in copies if _is_equally_useful(rides[i].metadata, rides[best].metadata)),
        ]
        owner = rides[min(equivalent, key=get_priority)].source.rider
        original_index = next(index for index in equivalent if rides[index].source.rider == owner)
        group = [rides[index] for index in sorted([best, *copies], key=get_priority)]
        original = rides[original_index] = replace(
            rides[original_index],
            # A more useful copy among the loose files still belongs to whoever has the ride in a directory.
            rider=owner or group[0].source.rider,
            copies=tuple(ride for ride in group if ride is not rides[original_index]),
        )
        for index in {best, *copies} - {original_index}:
            if rides[index].metadata.usable is not Usable.NOTHING:
                # Volunteers see the statuses of their files, which must not name another rider's files.
                is_same_rider = original.source.rider == rides[index].source.rider
                name = original.metadata.file if is_same_rider else "one in another directory"
                problem = Problem(DUPLICATE, f"The recording is a duplicate of {name}.")
                rides[index] = replace(rides[index], exclusion=problem)
    return rides


def _is_equally_useful(copy: RideMetadata, best: RideMetadata) -> bool:
    return (
        copy.usable is best.usable and copy.accel_samples >= best.accel_samples and copy.clock is best.clock
    )


def _apply_pairing[Value](results: TaskResults[Value]) -> list[ResolvedRide[Value]]:
    motion_file_by_track = {
        ride.partner: ride.metadata.file for _, result in results for ride in result.rides if ride.partner
    }
    replaced = {
        RecordingId(task.source.name, index) for task, _ in results for index in task.candidate_tracks
    }
    rides = []
    for task, result in results:
        source = task.source
        # The result of a pairing task has only the rides that it replaces.
        for index, ride in zip(task.candidate_tracks or itertools.count(), result.rides, strict=False):
            recording_id = RecordingId(source.name, index)
            if recording_id in replaced and not task.candidate_tracks:
                continue
            motion_file = motion_file_by_track.get(recording_id)
            message = f"The recording provides the positions for {motion_file}."
            rides.append(
                ResolvedRide(
                    source=source,
                    source_key=get_source_key(task),
                    ride_index=index,
                    rider=source.rider,
                    metadata=ride.metadata,
                    value=ride.value,
                    partner=ride.partner,
                    exclusion=Problem(PAIRED, message) if motion_file else None,
                )
            )
    return rides
