"""Detecting rider directories that belong to one household, and directories that hold several people."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
lazy from scipy.spatial import KDTree

from geoannot.core.arrays import FloatArray
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.ride import Clock
from geoannot.preprocessing.metadata import RideMetadata

type RidesByRider = Mapping[str, Sequence[RideMetadata]]

_LOOSE_FILES = "the loose files"
HOME_RADIUS_M = 35.0
"""Endpoints this close to each other are one address, given the GPS error at the start of a ride."""
MAX_HOUSEHOLD_SIZE = 4
"""A home of more directories than this is a public place, unless all of them recorded with one device."""
_MAX_RIDES_PER_RIDER = 200
"""Bounds the pairwise comparison of one rider's endpoints."""
_HOME_HOUR_BONUS = 0.5
"""An endpoint scores 1, and this much more if it starts a morning ride or ends an afternoon one."""
_MIN_RELATIVE_HOME_SCORE = 0.75
"""An endpoint is a home if it scores this fraction of the rider's best."""
_MIN_SIMULTANEOUS_DISTANCE_M = 1000.0
"""Two recordings that are this far apart at one time are of two people."""


def find_households(rides_by_rider: RidesByRider) -> dict[str, str]:
    """Map each rider to the first name among the riders who share their home.

    A home is where most of a rider's rides start or end, with a bonus for morning departures and afternoon
    arrivals, which distinguishes it from a workplace.
    """
    homes = {rider: _find_homes(rides) for rider, rides in sorted(rides_by_rider.items())}
    riders = [*[rider] * len(points) for rider, points in homes.items()]
    if len(set(riders)) < 2:
        return {rider: rider for rider in homes}

    members = {rider: {rider} for rider in homes}
    devices = {rider: _get_main_device(rides_by_rider[rider]) for rider in set(riders)}
    points_m = _convert_to_earth_centred_m(np.concatenate(list(homes.values())))
    for indices in KDTree(points_m).query_ball_point(points_m, HOME_RADIUS_M):
        neighbours = {riders[index] for index in indices}
        merged = {*members[rider] for rider in neighbours}
        # Without a limit, chains of neighbours join a dense district into one household.
        is_one_person = merged == neighbours and len({devices[rider] for rider in merged}) == 1
        if len(merged) <= MAX_HOUSEHOLD_SIZE or is_one_person:
            members.update(dict.fromkeys(merged, merged))
    return {rider: min(members[rider]) for rider in homes}


def _find_homes(rides: Sequence[RideMetadata]) -> FloatArray:
    """Return the (lon, lat) rows of the endpoints of `rides` that are likely homes."""
    located = sorted(
        (ride for ride in rides if ride.positions_by_fraction), key=lambda ride: ride.fingerprint
    )
    endpoints = np.array([*_list_endpoints(ride) for ride in located[:_MAX_RIDES_PER_RIDER]]).reshape(-1, 3)
    lon, lat, weight = endpoints.T
    if len(located) == 1:  # a single ride starts at home more often than not, at any hour
        weight[0] = 1 + _HOME_HOUR_BONUS
    score = (compute_distance_m(lon[:, None], lat[:, None], lon, lat) < HOME_RADIUS_M) @ weight
    return endpoints[score >= _MIN_RELATIVE_HOME_SCORE * score.max(initial=0), :2]


def _list_endpoints(ride: RideMetadata) -> Iterator[tuple[float, float, float]]:
    """Yield the longitude, latitude and score of the start and the end of `ride`."""
    for index, time_s in ((0, ride.start_s), (-1, ride.end_s)):
        _, lon, lat = ride.positions_by_fraction[index]
        is_home_hour = False
        if time_s is not None and ride.clock is not Clock.ELAPSED:
            solar_hour = (time_s / 3600 + (lon / 15 if ride.clock is Clock.UTC else 0)) % 24
            is_home_hour = (3 <= solar_hour < 12) == (index == 0)
        yield lon, lat, 1 + _HOME_HOUR_BONUS * is_home_hour


def _get_main_device(rides: Sequence[RideMetadata]) -> tuple[str, float]:
    """Return the most frequent format and sample rate of `rides`."""
    counts = Counter((ride.format, round(ride.accel_rate_hz or 0, 1)) for ride in rides)
    return max(sorted(counts), key=counts.__getitem__)


def _convert_to_earth_centred_m(lon_lat: FloatArray) -> FloatArray:
    lon, lat = np.radians(lon_lat.T)
    unit_vectors = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.degrees(METRES_PER_DEGREE) * unit_vectors


def format_rider_notes(rides_by_rider: RidesByRider, households: Mapping[str, str]) -> Iterator[str]:
    """Name the directories that count as one rider, or that hold several people or simulated rides."""
    members = defaultdict(list)
    for rider, household in sorted(households.items()):
        members[household].append(rider or _LOOSE_FILES)
    if groups := [", ".join(riders) for riders in members.values() if len(riders) > 1]:
        yield f"Counted as one rider, since their rides start or end at one address: {'; '.join(groups)}."
    for rider, rides in sorted(rides_by_rider.items()):
        if simultaneous := find_simultaneous_rides(rides):
            first, second, distance_m = simultaneous
            yield (
                f"Several people count as one rider in {rider or _LOOSE_FILES}: {first.file} and "
                f"{second.file} were {distance_m / 1000:,.1f} km apart at the same time. "
                "Give each person a directory."
            )
    all_rides = [*rides for rides in rides_by_rider.values()]
    simulated_files = sorted(ride.file for ride in all_rides if ride.is_simulated)
    if 0 < len(simulated_files) < len(all_rides):
        yield (
            f"{len(simulated_files):,} of {len(all_rides):,} recordings are simulated, such as "
            f"{simulated_files[0]}. Remove them from a campaign of real rides."
        )


def find_simultaneous_rides(rides: Sequence[RideMetadata]) -> tuple[RideMetadata, RideMetadata, float] | None:
    """Find two of one rider's `rides` that are far apart at the same time, and their distance in metres."""
    dated = [ride for ride in rides if ride.clock is Clock.UTC and ride.positions_by_time]
    for first, second in pairwise(sorted(dated, key=lambda ride: (ride.positions_by_time[0][0], ride.file))):
        # Both are sampled at multiples of a power of two seconds, so overlapping rides have times in common.
        positions = {time_s: (lon, lat) for time_s, lon, lat in first.positions_by_time}
        pairs = [
            (*positions[key], lon, lat) for key, lon, lat in second.positions_by_time if key in positions
        ]
        if (
            pairs
            and (distance_m := compute_distance_m(*np.array(pairs).T).max()) > _MIN_SIMULTANEOUS_DISTANCE_M
        ):
            return first, second, float(distance_m)
    return None
