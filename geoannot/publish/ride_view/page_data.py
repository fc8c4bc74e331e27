"""Build the JSON data of the page of rides: sections, bumps and the surrounding streets."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.geodesy import compute_cell_keys, wrap_longitude
from geoannot.core.network import Network
from geoannot.core.osm_tags import MAIN_ROADS, PATHS
from geoannot.core.ride import Clock, Problem
from geoannot.publish import palette
from geoannot.publish.ride_view.profile import DrawnRide, MissingReason
from geoannot.settings import IRI_CLASS_LIMITS_M_PER_KM, IRI_CLASSES

MAX_BUMPS = 10
MAX_STREET_EDGES = 60_000

_UNITS_PER_DEGREE = 200_000
"""Coordinates are integers in these units, which resolve about 0.5 m."""
_SIMPLIFY_DEGREES = 1e-5
_STREET_CELL_DEGREES = (0.005, 0.002, 0.0005)
"""Streets are drawn in the cells next to a track, with the largest size that meets `MAX_STREET_EDGES`."""


def build_page_data(
    rides: Sequence[DrawnRide], network: Network | None, format_problem: Callable[[Problem], str]
) -> dict[str, Any]:
    """Build the JSON value of the page's ``DATA``."""
    # Longitudes are continuous around this one, so that a ride can cross the antimeridian.
    central_lon = float(rides[0].profile.route.network.lon[0])
    iri_ranges = palette.format_range_labels(IRI_CLASS_LIMITS_M_PER_KM)
    return {
        "unitsPerDegree": _UNITS_PER_DEGREE,
        "unmeasuredColour": palette.UNMEASURED_COLOUR,
        "streetColour": palette.UNRIDDEN_COLOUR,
        "iriLimits": IRI_CLASS_LIMITS_M_PER_KM,
        "iriClasses": [
            {"label": palette.format_label(name), "colour": palette.IRI_COLOURS[name], "range": iri_range}
            for name, iri_range in zip(IRI_CLASSES, iri_ranges, strict=True)
        ],
        "surfaceClasses": [
            {"label": palette.format_label(name), "colour": colour}
            for name, colour in palette.SURFACE_COLOURS.items()
        ],
        "missingReasons": [reason.value for reason in MissingReason],
        "rides": [_serialize_ride(ride, central_lon, format_problem) for ride in rides],
        "streets": _serialize_streets(network, rides, central_lon) if network else [],
    }


def _serialize_ride(
    ride: DrawnRide, central_lon: float, format_problem: Callable[[Problem], str]
) -> dict[str, Any]:
    metadata, profile = ride.metadata, ride.profile
    network, sections, shocks = profile.route.network, profile.sections, profile.shocks
    lines = network.get_linestrings(*network.get_section_spans(np.arange(len(sections["end_m"]))))
    worst = np.argsort(-shocks.peak_m_s2, kind="stable")[:MAX_BUMPS]
    return {
        "file": metadata.file,
        "mode": profile.route.ride.mode,
        "startS": metadata.start_s if metadata.clock.dated else None,
        "isUtc": metadata.clock is Clock.UTC,
        "durationS": metadata.duration_s,
        "problems": list(map(format_problem, metadata.problems)),
        "sections": {
            "line": _encode_lines(lines, central_lon),
            "endM": np.rint(sections["end_m"]).astype(int).tolist(),
            "speedKmH": _round_values(3.6 * sections["speed_m_s"], 0),
            "iri": _round_values(sections["iri_m_per_km"], 2),
            "iriLow": _round_values(sections["iri_low"], 1),
            "iriHigh": _round_values(sections["iri_high"], 1),
            "surface": _encode_categories(sections["surface"], list(palette.SURFACE_COLOURS)),
            "surfaceConfidence": _round_values(sections["surface_confidence"], 2),
            "missingReason": _encode_categories(sections["missing_reason"], list(MissingReason)),
            "name": sections["name"].tolist(),
        },
        "bumpCount": len(shocks),
        "bumps": [
            {
                "lon": round(central_lon + wrap_longitude(shocks.lon[row] - central_lon), 6),
                "lat": round(shocks.lat[row], 6),
                "alongM": round(profile.shock_along_m[row]),
                "peakMS2": round(shocks.peak_m_s2[row], 1),
                "contrast": round(shocks.contrast[row]),
                "speedKmH": round(3.6 * shocks.speed_m_s[row]),
            }
            for row in worst
        ],
    }


def _serialize_streets(network: Network, rides: Sequence[DrawnRide], central_lon: float) -> list[Any]:
    """Return [name, relative width, line] for each run of consecutive edges of a way near `rides`."""
    edges = _select_surrounding_edges(network, rides)
    if not len(edges):
        return []
    is_first = (np.diff(edges, prepend=-2) != 1) | (np.diff(network.edge_way[edges], prepend=-1) != 0)
    is_first[1:] |= network.edge_junctions[edges[1:], 0] != network.edge_junctions[edges[:-1], 1]
    lon_lat, offsets = network.get_coordinates(edges, np.zeros(len(edges)), network.length_m[edges])
    lines = shapely.linestrings(lon_lat, indices=np.repeat(np.cumsum(is_first) - 1, np.diff(offsets)))
    names, highways = (
        network.get_way_column(key, edges[is_first]).to_pylist() for key in ("name", "highway")
    )
    widths = [3 if highway in MAIN_ROADS else 1 if highway in PATHS else 2 for highway in highways]
    return list(zip(names, widths, _encode_lines(lines, central_lon), strict=True))


def _select_surrounding_edges(network: Network, rides: Sequence[DrawnRide]) -> IntArray:
    """Return the sorted indices of at most `MAX_STREET_EDGES` edges that have a point near `rides`."""
    tracks = [ride.profile.route.network for ride in rides]
    lon, lat = (
        np.concatenate([track.lon for track in tracks]),
        np.concatenate([track.lat for track in tracks]),
    )
    for degrees in _STREET_CELL_DEGREES:
        rows = np.unique(compute_cell_keys(lon, lat, degrees), return_index=True)[1]
        keys = [
            compute_cell_keys(lon[rows] + east, lat[rows] + north, degrees)
            for east, north in product((-degrees, 0, degrees), repeat=2)
        ]
        points = np.flatnonzero(np.isin(compute_cell_keys(network.lon, network.lat, degrees), keys))
        edges = np.unique(np.searchsorted(network.edge_points, points, "right") - 1)
        edges = edges[~network.is_crossing[edges]]
        if len(edges) <= MAX_STREET_EDGES:
            break
    return edges[:MAX_STREET_EDGES]


def _encode_lines(lines: NDArray[Any], central_lon: float) -> list[list[int]]:
    """Encode each of `lines` as [lon, lat, lon, ...], each point relative to the one before, in any line."""
    lon_lat, line = shapely.get_coordinates(shapely.simplify(lines, _SIMPLIFY_DEGREES), return_index=True)
    lon_lat[:, 0] = central_lon + wrap_longitude(lon_lat[:, 0] - central_lon)
    deltas = (
        np.diff(np.rint(lon_lat * _UNITS_PER_DEGREE).astype(np.int64), axis=0, prepend=0).ravel().tolist()
    )
    return [
        deltas[start:end] for start, end in pairwise(2 * np.searchsorted(line, np.arange(len(lines) + 1)))
    ]


def _round_values(values: FloatArray, decimals: int) -> list[float | None]:
    """Round `values`, and replace those that JSON cannot represent with None."""
    return np.where(np.isfinite(values), values.astype(np.float64).round(decimals), np.array(None)).tolist()


def _encode_categories(values: NDArray[Any], categories: list[Any]) -> list[int | None]:
    indices = {category: index for index, category in enumerate(categories)}
    return [indices.get(value) for value in values]
