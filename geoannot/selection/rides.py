"""Selecting the rides and passes that may be published, and assigning every file its status."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, expand_ranges
from geoannot.core.file_status import FileStatus, FileUse
from geoannot.core.grouping import count_distinct_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import Passes
from geoannot.core.ride import PHOTO_POSITION_ADVICE, Problem, Usable
from geoannot.core.timeseries import DAY_S
from geoannot.selection.households import find_households, format_rider_notes
from geoannot.selection.photos import attach_photos
from geoannot.selection.privacy import find_hidden_passes
from geoannot.selection.recordings import PAIRED, ResolvedRide, resolve_rides
from geoannot.selection.records import RideMeasurement, TaskResults
from geoannot.selection.sidewalks import mask_sidewalk_passes
from geoannot.settings import Settings
from geoannot.storage.source_history import SourceHistory

type _Ride = ResolvedRide[RideMeasurement]

_MIN_MATCHED_FRACTION = 0.8
"""Below this fraction of matched fixes, a ride gets the problem ``partly_outside_map``."""

_OUTSIDE_MAP = Problem("outside_map", "The ride lies outside the map extract, or away from all its streets.")
_NOT_RIDDEN = Problem("not_ridden", "The ride is too short or too slow: stops and pushing are not measured.")
_UNDATED = Problem("undated", "The ride has no date, so it cannot be assigned to the period being mapped.")
_OUT_OF_PERIOD = Problem("out_of_period", "The ride started outside the period being mapped.")
_ALL_PRIVATE = Problem(
    "all_private", "The entire ride is hidden: it is near where its rider starts, ends or stays."
)
_ALL_WITHHELD = Problem(
    "all_withheld", "All streets of the ride are withheld until enough other riders have ridden them."
)
_OUTLIER = Problem(
    "outlier",
    "The vibration of the ride contradicts that of other riders on the same streets, so it gives no "
    "roughness. Check that the phone is clamped firmly.",
)
_PHOTO_NOT_LOCATED = Problem(
    "photo_unplaced", "Neither the position nor the time of the photo matches one of its rider's rides."
)
_PHOTO_WITHOUT_POSITION = Problem(
    "photo_unplaced",
    f"The photo has no position, and no time that matches one of its rider's rides. {PHOTO_POSITION_ADVICE}",
)


@dataclass(frozen=True)
class Selection:
    """The passes that may be published, and the status of each file.

    Attributes
    ----------
    ride_statuses
        The status of each ride in `passes`, indexed by `Passes.ride`.
    other_statuses
        The statuses of photos, paired tracks and skipped files.
    any_matched
        Whether any ride was matched to a street, published or not.
    is_simulated
        Whether any ride in `ride_statuses` is simulated.
    ridden_km
        The matched length of each ride, by its fingerprint.
    published_km, hidden_km, withheld_km
        The length of street that is published, that lies only in privacy zones, and that is withheld.
    notes
        Remarks on the riders, for the operator.
    pending_rider_count
        The number of riders who would gain a published pass if all unreleased sources were released.
    """

    passes: Passes
    ride_statuses: list[FileStatus]
    other_statuses: list[FileStatus]
    any_matched: bool
    is_simulated: bool
    ridden_km: dict[str, float]
    published_km: float
    hidden_km: float
    withheld_km: float
    notes: tuple[str, ...]
    pending_rider_count: int = 0

    def list_statuses(self, rejected_rides: Iterable[int] = ()) -> tuple[FileStatus, ...]:
        """List all statuses by rider and file, adding the problem ``outlier`` to `rejected_rides`."""
        statuses = list(self.ride_statuses)
        for index in rejected_rides:
            statuses[index] = statuses[index]._replace(problems=(_OUTLIER, *statuses[index].problems))
        return tuple(sorted(statuses + self.other_statuses, key=lambda status: status[:2]))


def select_passes(
    results: TaskResults[RideMeasurement],
    network: Network,
    settings: Settings,
    secret: bytes,
    history: SourceHistory,
) -> Selection:
    """Exclude duplicates, rides of other periods, privacy zones and sections with too few riders."""
    all_rides = resolve_rides(results, history)
    rides, statuses = _select_rides(all_rides, settings)
    statuses += [
        FileStatus(task.source.rider, file, "skipped", (problem,), path=task.source.path)
        for task, result in results
        for file, problem in result.skipped
    ]
    passes, photo_statuses = _add_photos(_concatenate_passes(rides), network, results, rides, settings)

    # A household is one rider from here on. With privacy off, each directory is taken at face value.
    metadata_by_rider = defaultdict(list)
    for ride in all_rides:
        if not ride.exclusion:
            metadata_by_rider[ride.rider].append(ride.metadata)
    households = find_households(metadata_by_rider) if settings.privacy_radius_m else {}
    household_names = np.array([households.get(ride.rider, ride.rider) for ride in rides], object)
    passes = replace(
        passes, rider=np.unique(household_names, return_inverse=True)[1].astype(np.int32)[passes.ride]
    )

    owners = _group_by_owner(results, rides, history, households)
    is_visible = ~find_hidden_passes(
        passes, network, owners, radius_m=settings.privacy_radius_m, secret=secret
    )
    is_published = is_visible & ~_find_withheld_passes(passes, network, is_visible, settings)
    masks = (np.ones(len(passes), bool), is_visible, is_published)
    ride_km = (
        np.column_stack([sum_by_group(passes.ride, passes.length_m * mask, len(rides)) for mask in masks])
        / 1000
    )
    _, from_m, to_m = network.get_section_spans(passes.sections)
    total_km, visible_km, published_km = (
        float((to_m - from_m)[np.unique(passes.section_row[mask])].sum()) / 1000 for mask in masks
    )
    return Selection(
        passes=mask_sidewalk_passes(passes.take(is_published), network),
        ride_statuses=[
            _create_ride_status(ride, *km) for ride, km in zip(rides, ride_km.tolist(), strict=True)
        ],
        other_statuses=statuses + photo_statuses,
        any_matched=any(ride.value.passes for ride in all_rides),
        is_simulated=any(ride.metadata.is_simulated for ride in rides),
        ridden_km={
            ride.metadata.fingerprint: round(float(ride.value.passes.length_m.sum()) / 1000, 3)
            for ride in all_rides
            if ride.value.passes is not None and not ride.exclusion
        },
        published_km=published_km,
        hidden_km=total_km - visible_km,
        withheld_km=visible_km - published_km,
        notes=tuple(format_rider_notes(metadata_by_rider, households)),
    )


def _select_rides(rides: list[_Ride], settings: Settings) -> tuple[list[_Ride], list[FileStatus]]:
    """Return the `rides` that count, in an order independent of file names, and the others' statuses."""
    selected, statuses = [], []
    for ride in rides:
        if problems := _get_skip_reasons(ride, settings):
            is_paired = ride.exclusion is not None and ride.exclusion.code == PAIRED
            statuses.append(_create_status(ride, "paired" if is_paired else "skipped", problems))
        else:
            selected.append(ride)
    return sorted(selected, key=lambda ride: (ride.rider, ride.metadata.fingerprint)), statuses


def _get_skip_reasons(ride: _Ride, settings: Settings) -> tuple[Problem, ...]:
    """Return why `ride` does not count, the main reason first; empty if it counts."""
    if ride.exclusion:
        return (ride.exclusion,)
    if ride.value.passes is None:
        return ride.metadata.problems
    if not len(ride.value.passes):
        if (cause := ride.value.unmatched_cause) and cause.code == "poor_gps":
            return (cause,)
        return (_NOT_RIDDEN if ride.value.matched_fraction > 0 else _OUTSIDE_MAP,)
    if settings.since or settings.until:
        if not ride.metadata.clock.dated:
            return (_UNDATED,)
        if not _is_in_period(np.array(ride.metadata.start_s), settings):
            return (_OUT_OF_PERIOD,)
    return ()


def _is_in_period(time_s: FloatArray, settings: Settings) -> BoolArray:
    first_s, last_s = (
        datetime.combine(day, time(), UTC).timestamp()
        for day in (settings.since or date.min, settings.until or date.max)
    )
    return (time_s >= first_s) & (time_s < last_s + DAY_S)


def _concatenate_passes(rides: list[_Ride]) -> Passes:
    """Concatenate the passes of `rides`. If one track serves several recordings, its passes count once."""
    passes = Passes.from_rides([(ride.rider, p) for ride in rides if (p := ride.value.passes) is not None])
    indices_by_track = defaultdict(list)
    for index, ride in enumerate(rides):
        if ride.partner:
            indices_by_track[ride.partner].append(index)
    is_unique = np.ones(len(passes), bool)
    for indices in (indices for indices in indices_by_track.values() if len(indices) > 1):
        _, rows = expand_ranges(np.searchsorted(passes.ride, indices), np.bincount(passes.ride)[indices])
        rows = rows[np.argsort(-passes.measured_m[rows], kind="stable")]
        is_unique[np.delete(rows, np.unique(passes.start_s[rows], return_index=True)[1])] = False
    if not is_unique.all():
        passes = passes.take(is_unique)
    is_dated = np.array([ride.metadata.clock.dated for ride in rides], bool)
    return replace(passes, start_s=np.where(is_dated[passes.ride], passes.start_s, np.nan))


def _add_photos(
    passes: Passes,
    network: Network,
    results: TaskResults[RideMeasurement],
    rides: list[_Ride],
    settings: Settings,
) -> tuple[Passes, list[FileStatus]]:
    """Attach the photos of `results` to the `passes` of their riders, and return the status of each."""
    all_photos = [(task.source, photo) for task, result in results for photo in result.photos]
    problems = [
        photo.problem or (_PHOTO_WITHOUT_POSITION if np.isnan(photo.lon) else _PHOTO_NOT_LOCATED)
        for _, photo in all_photos
    ]
    indices = np.flatnonzero([photo.problem is None for _, photo in all_photos])
    located = set()
    if rides and len(indices):
        photos = [all_photos[index] for index in indices]
        rider_indices = {rider: index for index, rider in enumerate(sorted({ride.rider for ride in rides}))}
        time_s = np.array([photo.time_s for _, photo in photos])
        is_in_period = _is_in_period(time_s, settings) | np.isnan(time_s)
        passes, is_located = attach_photos(
            passes,
            network,
            rider=np.where(is_in_period, [rider_indices.get(source.rider, -1) for source, _ in photos], -1),
            lon=np.array([photo.lon for _, photo in photos]),
            lat=np.array([photo.lat for _, photo in photos]),
            time_s=time_s,
            probabilities=np.array([photo.probabilities for _, photo in photos]),
            is_local_time=np.array([photo.is_local_time for _, photo in photos]),
        )
        located = set(indices[is_located].tolist())
    return passes, [
        FileStatus(source.rider, photo.file, "photo", (), path=source.path)
        if index in located
        else FileStatus(source.rider, photo.file, "skipped", (problems[index],), path=source.path)
        for index, (source, photo) in enumerate(all_photos)
        if not photo.is_video_frame
    ]


def _group_by_owner(
    results: TaskResults[RideMeasurement],
    rides: list[_Ride],
    history: SourceHistory,
    households: Mapping[str, str],
) -> list[tuple[FloatArray, IntArray]]:
    """Return each household's private locations, and the indices of the rides of which it has a copy.

    Skipped and deleted recordings also reveal locations.
    """
    locations: dict[str, list[FloatArray]] = defaultdict(list)
    for task, result in results:
        rider = task.source.rider
        locations[households.get(rider, rider)] += [ride.value.private_locations for ride in result.rides]
    for (rider, _), lon_lat in history.deleted_locations.items():
        locations[households.get(rider, rider)].append(lon_lat)
    ride_indices = defaultdict(set)
    for index, ride in enumerate(rides):
        for rider in (copy.source.rider for copy in (ride, *ride.copies)):
            ride_indices[households.get(rider, rider)].add(index)
    return [
        (np.concatenate(locations[name]), np.array(sorted(indices))) for name, indices in ride_indices.items()
    ]


def _find_withheld_passes(
    passes: Passes, network: Network, is_visible: BoolArray, settings: Settings
) -> BoolArray:
    rows = passes.section_row
    rider_counts = count_distinct_by_group(rows[is_visible], passes.rider[is_visible], len(passes.sections))
    is_withheld = rider_counts[rows] < settings.min_riders
    if settings.excluded_ways:
        way_ids = network.get_way_column("osm_way_id", passes.edge).to_numpy()
        is_withheld |= np.isin(way_ids, settings.excluded_ways)
    return is_withheld


def _create_status(ride: _Ride, use: FileUse, problems: tuple[Problem, ...]) -> FileStatus:
    start_s = ride.metadata.start_s if ride.metadata.clock.dated else None
    return FileStatus(ride.rider, ride.metadata.file, use, problems, path=ride.source.path, start_s=start_s)


def _create_ride_status(ride: _Ride, ridden_km: float, visible_km: float, published_km: float) -> FileStatus:
    problems, measurement = ride.metadata.problems, ride.value
    if measurement.matched_fraction < _MIN_MATCHED_FRACTION and (cause := measurement.unmatched_cause):
        if cause.code == _OUTSIDE_MAP.code:
            problems = (*problems, cause._replace(code="partly_outside_map"))
        elif cause.code not in (problem.code for problem in problems):
            problems = (*problems, cause)
    if not published_km:
        problems = (_ALL_WITHHELD if visible_km else _ALL_PRIVATE, *problems)
    has_measured_pass = measurement.passes is not None and measurement.passes.measured_m.any()
    is_measured = has_measured_pass and ride.metadata.usable is Usable.ROUGHNESS
    return _create_status(ride, "roughness" if is_measured else "coverage", problems)._replace(
        published_km=round(published_km, 2), ridden_km=round(ridden_km, 2), visible_km=round(visible_km, 2)
    )
