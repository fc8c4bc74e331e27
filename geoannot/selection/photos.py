"""Assign each photo to a pass of the rider who took it, by position or by time."""

from dataclasses import replace

import numpy as np
lazy import shapely

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.feature_specs import PHOTO_PROBABILITIES
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.grouping import sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import Passes
from geoannot.core.timeseries import DAY_S

_MAX_DISTANCE_M = 25.0
"""A photo farther than this from its rider's passes shows another location."""
_TIME_TOLERANCE_S = 2.0
_UTC_OFFSETS_H = np.array([*range(-12, 15), -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5])
_MIN_SOLAR_OFFSET_H, _MAX_SOLAR_OFFSET_H = -1.5, 3
"""The exclusive range of civil time minus mean solar time."""


def attach_photos(
    passes: Passes,
    network: Network,
    *,
    rider: IntArray,
    lon: FloatArray,
    lat: FloatArray,
    time_s: FloatArray,
    probabilities: FloatArray,
    is_local_time: BoolArray | None = None,
) -> tuple[Passes, BoolArray]:
    """Add the feature `PHOTO_PROBABILITIES` to `passes`: the mean over each pass's photos, or NaN.

    A photo is assigned only to a pass of its own rider, so hiding a pass hides its photos too.

    Parameters
    ----------
    passes, network
        The passes, and the network that they were matched to.
    rider, lon, lat, time_s, probabilities
        A row for each photo, with NaN for a missing value.
    is_local_time
        For each photo, whether `time_s` is local time with an unknown UTC offset. By default all are UTC.

    Returns
    -------
    passes, is_assigned
        The passes, and for each photo whether it was assigned to one.
    """
    pass_row = np.full(len(rider), -1)
    is_local_time = np.zeros(len(rider), bool) if is_local_time is None else is_local_time
    for rider_index in np.intersect1d(rider, passes.rider):
        rider_rows, photos = np.flatnonzero(passes.rider == rider_index), np.flatnonzero(rider == rider_index)
        rider_passes = replace(passes, features={}).take(rider_rows)
        time_match = _match_by_time(rider_passes, network, time_s[photos], is_local_time[photos])
        position_match = _match_by_position(rider_passes, network, lon[photos], lat[photos], time_match)
        match = np.where(np.isnan(lon[photos]), time_match, position_match)
        pass_row[photos] = np.where(match >= 0, rider_rows[match], -1)

    is_assigned = pass_row >= 0
    if not is_assigned.any():
        return passes, is_assigned
    order = np.lexsort(probabilities[is_assigned].T)  # makes the sums independent of the file order
    pass_row, probabilities = pass_row[is_assigned][order], probabilities[is_assigned][order]
    # A photo that shows no surface has uniform probabilities, and must not dilute an informative one.
    weight = np.ptp(probabilities, axis=1, keepdims=True) + 1e-6
    totals = sum_by_group(pass_row, weight * probabilities)[pass_row]
    feature = np.full((len(passes), probabilities.shape[1]), np.nan, np.float32)
    feature[pass_row] = totals / totals.sum(axis=1, keepdims=True)
    return passes.replace_feature(PHOTO_PROBABILITIES, feature), is_assigned


def _match_by_time(
    passes: Passes, network: Network, time_s: FloatArray, is_local_time: BoolArray
) -> IntArray:
    """Return the row of the pass in progress at each of `time_s`, or -1.

    Each day's local times get the UTC offset that matches the most photos, if that offset is unique and
    matches at least half of them.
    """
    order = np.argsort(passes.start_s, kind="stable")
    start_s, end_s = passes.start_s[order], passes.end_s[order]

    def find_passes(utc_s: FloatArray) -> IntArray:
        previous = (np.searchsorted(start_s, utc_s, "right") - 1).clip(0)
        is_during = (utc_s >= start_s[previous] - _TIME_TOLERANCE_S) & (
            utc_s <= end_s[previous] + _TIME_TOLERANCE_S
        )
        return np.where(is_during, order[previous], -1)

    match = np.where(is_local_time, -1, find_passes(time_s))
    solar_offset_h = (_UTC_OFFSETS_H - network.lon[network.edge_points[passes.edge[0]]] / 15 + 12) % 24 - 12
    is_plausible = (solar_offset_h > _MIN_SOLAR_OFFSET_H) & (solar_offset_h < _MAX_SOLAR_OFFSET_H)
    utc_offsets_s = 3600 * _UTC_OFFSETS_H[is_plausible | (_UTC_OFFSETS_H == 0)]  # a camera may be set to UTC
    photo_day = np.floor(time_s / DAY_S)
    for day in np.unique(photo_day[is_local_time & np.isfinite(photo_day)]):
        mask = is_local_time & (photo_day == day)
        candidates = find_passes(time_s[mask] - utc_offsets_s[:, None])
        match_counts = (candidates >= 0).sum(axis=1)
        second_count, max_count = np.sort(match_counts)[-2:]
        if max_count > second_count and 2 * max_count >= mask.sum():
            match[mask] = candidates[match_counts.argmax()]
    return match


def _match_by_position(
    passes: Passes, network: Network, lon: FloatArray, lat: FloatArray, time_match: IntArray
) -> IntArray:
    """Return the row of a pass within `_MAX_DISTANCE_M`: `time_match`, else the nearest, else -1."""
    located = np.flatnonzero(np.isfinite(lon))
    points = shapely.points(lon[located], lat[located])
    lines = network.get_linestrings(*network.get_section_spans(passes.sections))
    radius_degrees = _MAX_DISTANCE_M / METRES_PER_DEGREE / np.cos(np.radians(lat[located]))
    point, section = shapely.STRtree(lines).query(points, "dwithin", distance=radius_degrees)
    endpoints = shapely.get_coordinates(shapely.shortest_line(points[point], lines[section]))
    distance_m = compute_distance_m(*endpoints[::2].T, *endpoints[1::2].T)
    is_near = distance_m <= _MAX_DISTANCE_M
    photo, section, distance_m = located[point[is_near]], section[is_near], distance_m[is_near]

    is_time_match = (time_match[photo] >= 0) & (passes.section_row[time_match[photo]] == section)
    first_pass = np.unique(passes.section, return_index=True)[1]
    candidate = np.where(is_time_match, time_match[photo], first_pass[section])
    order = np.lexsort((section, distance_m, ~is_time_match))
    photo, best = np.unique(photo[order], return_index=True)
    match = np.full(len(lon), -1)
    match[photo] = candidate[order][best]
    return match
