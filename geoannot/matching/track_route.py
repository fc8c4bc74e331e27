"""A route without a map: the track of a ride serves as its own street network."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import BoolArray, FloatArray, compute_offsets
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.network import WAYS_SCHEMA, Network
from geoannot.core.ride import SPEED_HALF_WINDOW_S, Ride, Track
from geoannot.core.route import Route

_MAX_STATIONARY_SPEED_M_S = 0.4
"""A lower speed is GPS drift at a stop, and adds no distance."""
_MIN_GAP_S, _MIN_GAP_M = 60.0, 200.0
"""The path between two fixes is unknown if they are further apart than both of these."""
_MAX_DRIFT_M = 50.0
_MIN_EDGE_LENGTH_M = 10.0


def build_track_route(ride: Ride) -> Route:
    """Build a route along the track of `ride`, on a network with one edge for each continuous part of it.

    The network has no tags and no spatial index, so nothing can be matched to it. The route is empty if the
    track does not move.
    """
    track = ride.track
    if len(track) < 2:
        return Route.empty(ride, Network.empty())
    step_m, is_first = _measure_steps(track)
    part = np.cumsum(is_first) - 1
    is_edge = np.bincount(part, step_m) >= _MIN_EDGE_LENGTH_M
    if not is_edge.any():
        return Route.empty(ride, Network.empty())
    fix_edge = np.where(is_edge, np.cumsum(is_edge) - 1, -1)[part]
    is_matched = fix_edge >= 0
    along_m = np.cumsum(step_m * is_matched)

    points = np.flatnonzero(is_matched & (is_first | (step_m > 0)))
    edge = np.arange(is_edge.sum())
    edge_points = compute_offsets(np.bincount(fix_edge[points]))
    ways = [{"osm_way_id": -1 - index, "complete": False, "tags": [], "node_ids": []} for index in edge]
    network = replace(
        Network.empty(),
        ways=pa.Table.from_pylist(ways, WAYS_SCHEMA),
        edge_way=edge,
        edge_junctions=np.arange(2 * len(edge)).reshape(-1, 2),
        edge_points=edge_points,
        is_crossing=np.zeros(len(edge), bool),
        lon=track.lon[points],
        lat=track.lat[points],
        node_id=-1 - points,
        along_m=along_m[points] - along_m[is_first][part[points]],
    )
    return Route(
        ride=ride,
        network=network,
        edge=edge,
        from_m=np.zeros(len(edge)),
        to_m=network.length_m,
        certainty=np.ones(len(edge)),
        segment=edge,
        fix_traversal=fix_edge,
        fix_along_m=np.where(is_matched, along_m, np.nan),
    )


def _measure_steps(track: Track) -> tuple[FloatArray, BoolArray]:
    """Return the distance ridden to each fix from the previous one, and which fixes start a new part."""
    step_m = compute_distance_m(track.lon[:-1], track.lat[:-1], track.lon[1:], track.lat[1:])
    is_gap = np.zeros(len(step_m), bool)
    if track.timed:
        step_s = np.diff(track.time_s)
        is_gap = (step_s > _MIN_GAP_S) & (step_m > _MIN_GAP_M)
        # GPS error lengthens the path through frequent fixes, but averages out of the speed.
        speed_m_s = (track.ground_speed_m_s[:-1] + track.ground_speed_m_s[1:]) / 2
        integrated_m = np.where(speed_m_s > _MAX_STATIONARY_SPEED_M_S, speed_m_s * step_s, 0)
        corrected_m = np.where(step_s <= 2 * SPEED_HALF_WINDOW_S, integrated_m, step_m)
        # A ride is at least as long as its distance from the start, unless the reported speed is wrong.
        radius_m = compute_distance_m(track.lon[0], track.lat[0], track.lon, track.lat).max()
        if corrected_m.sum() >= radius_m / 2 - _MAX_DRIFT_M:
            step_m = corrected_m
    is_first = np.append(True, is_gap)
    is_first[track.breaks] = True
    return np.where(is_first, 0, np.append(0, step_m)), is_first
