"""Privacy zones: hide a rider's passes near the locations where they start, end, pause or stay."""

import hashlib
import math
from collections.abc import Iterable

import numpy as np
lazy import shapely

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, expand_ranges
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.network import Network
from geoannot.core.passes import Passes
from geoannot.core.ride import Track

_MIN_STAY_S = 300.0
_STAY_RADIUS_M = 80.0
"""The drift of a stationary GPS position indoors."""
_STAY_CHECK_FRACTIONS = (1.0, 0.75, 0.5, 0.25)
"""The fractions of `_MIN_STAY_S` at which the distance is tested. Those below 1 exclude laps."""
_STAY_CELL_DEGREES = 0.0002
"""About 20 m. A stay contributes one location for each cell."""
_MAX_ACCURATE_FIX_M = 30.0

# Changing a constant below moves every zone, and two releases with different zones reveal more than one.
_BASE_RADIUS_M, _BASE_MAX_SHIFT_M = 200, 100
"""The maximum shift for radii from `_BASE_RADIUS_M` up to twice that. It doubles when the radius does."""
_RING_AREA_FRACTION = 0.84
"""Shifts are uniform over this outer fraction of the disc, so each is at least 0.4 of the maximum."""
_WAVE_COUNT = 32
_MAX_WAVENUMBER_PER_M = 1 / 200
"""The limit on each component of a wave vector, in radians. Shifts 600 m apart are uncorrelated."""
_EARTH_RADIUS_M = math.degrees(METRES_PER_DEGREE)

_QUERY_MARGIN = 1.01
"""Enlarges the bounding boxes to cover the error of the equirectangular approximation."""


def find_private_locations(track: Track) -> FloatArray:
    """Return a (lon, lat) row for each location where `track` starts, ends, has a long gap or stays."""
    if not len(track):
        return np.empty((0, 2))
    # The first fix may have a large error, and the first accurate one is then nearer to the true start.
    accurate = np.flatnonzero(~(track.accuracy_m > _MAX_ACCURATE_FIX_M))
    after_gap = np.flatnonzero(np.diff(track.time_s) >= _MIN_STAY_S) + 1 if track.timed else track.breaks
    endpoints = [[0, len(track) - 1], accurate[:1], accurate[-1:]]
    fixes = np.unique(np.concatenate([*endpoints, after_gap - 1, after_gap, _find_stay_points(track)]))
    return np.column_stack([track.lon[fixes], track.lat[fixes]])


def _find_stay_points(track: Track) -> IntArray:
    """Find fixes from which `track` stays within `_STAY_RADIUS_M` for `_MIN_STAY_S`; one for each cell."""
    lon, lat, time_s = track.lon, track.lat, track.time_s
    fixes = np.flatnonzero(time_s <= time_s[-1] - _MIN_STAY_S)
    for fraction in _STAY_CHECK_FRACTIONS:
        later = np.searchsorted(time_s, time_s[fixes] + fraction * _MIN_STAY_S).clip(max=len(track) - 1)
        fixes = fixes[compute_distance_m(lon[fixes], lat[fixes], lon[later], lat[later]) < _STAY_RADIUS_M]
        if not len(fixes):
            return fixes
    cell = np.rint(lon[fixes] / _STAY_CELL_DEGREES) + 1j * np.rint(lat[fixes] / _STAY_CELL_DEGREES)
    return fixes[np.unique(cell, return_index=True)[1]]


def compute_privacy_zones(
    locations: FloatArray, *, radius_m: float, secret: bytes
) -> tuple[FloatArray, float]:
    """Compute circular zones that each cover `radius_m` around one of the (lon, lat) `locations`.

    A centre is its location plus a shift derived from `secret`. The shift is a smooth function of position
    only: all rides from one location get the same shift, whoever rides, so averaging over rides or releases
    does not remove it. Knowing one location reveals nothing about the shift 600 m away.

    Returns
    -------
    centres, zone_radius_m
        A (lon, lat) row for each location, and the radius of every zone.
    """
    # With a shift proportional to radius_m, two releases with different radii would reveal the location.
    max_shift_m = _BASE_MAX_SHIFT_M * 2.0 ** math.floor(math.log2(radius_m / _BASE_RADIUS_M))
    # A hash replaces NumPy's generators, which may change between versions while the zones must not.
    stream = hashlib.shake_256(secret + repr(max_shift_m).encode()).digest(_WAVE_COUNT * 32)
    uniform = np.frombuffer(stream, "<i4").reshape(4, 2 * _WAVE_COUNT) / 2**31

    # Random Fourier features of the Earth-centred coordinates give two smooth standard normal fields.
    lon, lat = np.radians(locations.T)
    xyz_m = _EARTH_RADIUS_M * np.column_stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    )
    phase = xyz_m @ uniform[:3] * _MAX_WAVENUMBER_PER_M + np.pi * uniform[3]
    east, north = np.cos(phase).reshape(-1, 2, _WAVE_COUNT).sum(axis=2).T * np.sqrt(2 / _WAVE_COUNT)

    # Map the fields to a uniform distribution over an annulus, so that a centre is never its location.
    shift_m = max_shift_m * np.sqrt(1 - _RING_AREA_FRACTION * np.exp(-(east**2 + north**2) / 2))
    shift = np.column_stack([east / np.cos(lat), north]) * (shift_m / np.hypot(east, north))[:, None]
    return locations + shift / METRES_PER_DEGREE, radius_m + max_shift_m


def find_hidden_passes(
    passes: Passes,
    network: Network,
    riders: Iterable[tuple[FloatArray, IntArray]],
    *,
    radius_m: float,
    secret: bytes,
) -> BoolArray:
    """Select the passes whose section may intersect a privacy zone of their own rider.

    Parameters
    ----------
    passes, network
        The passes, sorted by ride, and the network that they were matched to.
    riders
        For each rider, their private (lon, lat) locations and the indices of their rides.
    radius_m, secret
        As for `compute_privacy_zones`. With a `radius_m` of 0, no pass is hidden.
    """
    is_hidden = np.zeros(len(passes), bool)
    if radius_m == 0 or not len(passes):
        return is_hidden
    edge, from_m, to_m = network.get_section_spans(passes.sections)
    lon, lat = network.interpolate_positions(edge, (from_m + to_m) / 2).T
    half_length_m = (to_m - from_m) / 2
    midpoints = shapely.points(lon, lat)

    for locations, rides in riders:
        start, end = np.searchsorted(passes.ride, [rides, rides + 1])
        _, rows = expand_ranges(start, end - start)
        sections, section_index = np.unique(passes.section_row[rows], return_inverse=True)
        centres, zone_radius_m = compute_privacy_zones(locations, radius_m=radius_m, secret=secret)
        query_radius_m = (zone_radius_m + half_length_m[sections].max(initial=0)) * _QUERY_MARGIN
        degree_scale = np.column_stack([np.cos(np.radians(centres[:, 1])), np.ones(len(centres))])
        half_size_degrees = query_radius_m / METRES_PER_DEGREE / degree_scale
        boxes = shapely.box(*(centres - half_size_degrees).T, *(centres + half_size_degrees).T)
        zone, candidate = shapely.STRtree(midpoints[sections]).query(boxes)
        section = sections[candidate]
        distance_m = compute_distance_m(lon[section], lat[section], *centres[zone].T)
        intersects = distance_m < zone_radius_m + half_length_m[section]
        is_hidden[rows] |= np.bincount(candidate[intersects], minlength=len(sections))[section_index] > 0
    return is_hidden
