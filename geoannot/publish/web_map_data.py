"""Build the map's data other than tiles: legends, totals, the street name index and repair segments."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely

from geoannot.analysis.repair_segments import RepairSegment, RepairSegments
from geoannot.core.arrays import compute_offsets
from geoannot.core.grouping import sum_by_group
from geoannot.core.schemas import SHARED_COLUMNS, Result
from geoannot.publish import palette
from geoannot.publish.edge_points import compute_representative_points
from geoannot.publish.tiles.attributes import (
    MIN_SURFACE_CONFIDENCE,
    RIDER_CLASS_MINIMA,
    compute_class_attributes,
    encode_dictionary,
    group_features,
)
from geoannot.publish.tiles.pyramid import DETAIL_ZOOM
from geoannot.settings import IRI_CLASSES, Settings

MAX_LISTED_SEGMENTS = 30
_NAME_CELL_DEGREES = 0.02
_COORDINATE_DECIMALS = 6
_UNCERTAINTY_LABELS = frozendict(
    iri_unsure="one rider, or a wide interval",
    surface_unsure=f"the surface is under {MIN_SURFACE_CONFIDENCE:.0%} likely",
)


def build_page_data(result: Result, segments: RepairSegments) -> dict[str, Any]:
    """Build the JSON value of the page's ``DATA`` from `result` and its repair `segments`."""
    return {
        "detailZoom": DETAIL_ZOOM,
        "unriddenColour": palette.UNRIDDEN_COLOUR,
        "unmeasuredColour": palette.UNMEASURED_COLOUR,
        "iriLimits": result.settings.iri_class_limits_m_per_km,
        "uncertaintyLabels": dict(_UNCERTAINTY_LABELS),
        "cardColumns": [
            {
                "name": column.name,
                "label": column.label,
                "unit": column.unit,
                "decimals": column.display_decimals,
            }
            for column in SHARED_COLUMNS
            if column.label
        ],
        "colourings": _build_colourings(result.settings),
        "totals": _compute_class_totals(result),
        "streetNames": _build_name_index(result),
        "repairSegments": [
            _serialize_segment(segment) for segment in segments.select_worst(MAX_LISTED_SEGMENTS)
        ],
    }


def build_edge_index(result: Result) -> dict[str, list[Any]]:
    """Build the columns of the page's ``EDGE_INDEX``, which locates edges whose tiles are not loaded."""
    lon, lat = compute_representative_points(result).round(5).T.tolist()
    return result.edges.select(["edge_id", "name"]).to_pydict() | {"lon": lon, "lat": lat}


def _serialize_segment(segment: RepairSegment) -> dict[str, Any]:
    line = shapely.transform(segment.geometry, lambda lon_lat: lon_lat.round(_COORDINATE_DECIMALS))
    [midpoint] = shapely.get_coordinates(line.interpolate(0.5, normalized=True)).round(_COORDINATE_DECIMALS)
    return vars(segment) | {"geometry": line.__geo_interface__, "midpoint": midpoint.tolist()}


def _build_classes(*columns: Iterable[Any]) -> list[dict[str, Any]]:
    """Build legend entries from `columns` of attribute values, colours, labels and, optionally, ranges."""
    keys = ("value", "colour", "label", "range")
    return [dict(zip(keys, row, strict=False)) for row in zip(*columns, strict=True)]


def _build_colourings(settings: Settings) -> dict[str, Any]:
    """Build the legend of each colouring of the map, keyed by its value of ``colour`` in the URL."""
    surfaces, agreements = palette.SURFACE_COLOURS, palette.AGREEMENT_COLOURS
    rider_ranges = zip(RIDER_CLASS_MINIMA, palette.RIDER_LIMITS, strict=False)
    rider_labels = [str(high) if low == high else f"{low}–{high}" for low, high in rider_ranges]
    rider_labels.append(f"{RIDER_CLASS_MINIMA[-1]} or more")
    column_colourings = {
        scale.key: {
            "name": column.label,
            "description": scale.description,
            "attribute": scale.attribute,
            "uncertaintyAttribute": scale.uncertainty_attribute,
            "unknownLabel": "Ridden, not measured",
            "classes": _build_classes(
                range(len(scale.class_labels)),
                palette.CLASS_COLOURS,
                scale.class_labels,
                palette.format_range_labels(scale.get_limits(settings)),
            ),
        }
        for column in SHARED_COLUMNS
        if (scale := column.scale)
    }
    return {
        "iri": {
            "name": "Roughness",
            "description": "Estimated International Roughness Index (IRI), m/km",
            "attribute": "iri_class",
            "uncertaintyAttribute": "iri_unsure",
            "unknownLabel": "Ridden, not measured",
            "classes": _build_classes(
                IRI_CLASSES,
                palette.CLASS_COLOURS,
                map(palette.format_label, IRI_CLASSES),
                palette.format_range_labels(settings.iri_class_limits_m_per_km),
            ),
        },
        **column_colourings,
        "surface": {
            "name": "Surface",
            "description": "What the rides show the street to be made of",
            "attribute": "surface",
            "uncertaintyAttribute": "surface_unsure",
            "unknownLabel": "Ridden, surface unknown",
            "classes": _build_classes(surfaces, surfaces.values(), map(palette.format_label, surfaces)),
        },
        "riders": {
            "name": "Riders",
            "description": "How many different people rode each street",
            "attribute": "riders_from",
            "classes": _build_classes(RIDER_CLASS_MINIMA, palette.RIDER_COLOURS, rider_labels),
        },
        "osm": {
            "name": "OSM",
            "description": "The surface that the rides show, against OpenStreetMap’s tag",
            "attribute": "agreement",
            "uncertaintyAttribute": "surface_unsure",
            "unknownLabel": "Ridden, nothing to compare",
            "classes": _build_classes(
                agreements, agreements.values(), ("Agrees", "No tag in OSM", "Disagrees")
            ),
        },
    }


def _compute_class_totals(result: Result) -> list[dict[str, Any]]:
    """Sum the length of each combination of classes, from which the page totals any filter."""
    attributes = compute_class_attributes(result.sections, result.settings)
    groups, group_attributes = group_features(
        {name: attribute for name, attribute in attributes.items() if name not in _UNCERTAINTY_LABELS}
    )
    group_km = sum_by_group(groups, result.sections["length_m"].to_numpy()) / 1000
    return [
        {"km": round(km, 4)}
        | {
            name: values[codes[group]]
            for name, (codes, values) in group_attributes.items()
            if codes[group] >= 0
        }
        for group, km in enumerate(group_km.tolist())
    ]


def _build_name_index(result: Result) -> list[list[Any]]:
    """Return [name, west, south, east, north] for each street name and grid cell.

    Grouping by cell separates distant streets that have the same name.
    """
    network = result.network
    codes, names = encode_dictionary(network.get_way_column("name", result.street_indices))
    edges, codes = result.street_indices[codes >= 0], codes[codes >= 0]
    starts, ends = (
        np.column_stack([network.lon[points], network.lat[points]])
        for points in (network.edge_points[edges], network.edge_points[edges + 1] - 1)
    )
    column, row = ((starts + 180) // _NAME_CELL_DEGREES).astype(np.int64).T
    keys = codes << 32 | column << 16 | row
    order = np.argsort(keys)
    offsets = compute_offsets(np.unique(keys, return_counts=True)[1])[:-1]
    corners = [ufunc.reduceat(ufunc(starts, ends)[order], offsets) for ufunc in (np.minimum, np.maximum)]
    boxes = np.hstack(corners).round(5).tolist()
    return [[names[code], *box] for code, box in zip(codes[order][offsets].tolist(), boxes, strict=True)]
