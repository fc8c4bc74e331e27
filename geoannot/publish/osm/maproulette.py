"""Write tag suggestions as MapRoulette tasks, in its line-by-line GeoJSON format (RFC 7464)."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from geoannot.analysis.tag_suggestions import SuggestionType, TagSuggestion
from geoannot.core.arrays import expand_ranges
from geoannot.core.schemas import FORMAT_VERSION, Result
from geoannot.publish.attribution import SIMULATED_WARNING, format_credit_line

RECORD_SEPARATOR = "\x1e"
"""Without this prefix on each line, MapRoulette parses the file as plain GeoJSON and discards the fixes."""
_COORDINATE_DECIMALS = 6


def write_maproulette(result: Result, suggestions: list[TagSuggestion], path: Path) -> None:
    """Write one task for each of `suggestions` to `path`, located on the published part of its way."""
    run_properties = {
        "simulated": result.settings.simulated,
        "credit": format_credit_line(result),
        "format_version": FORMAT_VERSION,
    }
    warning = f"{SIMULATED_WARNING} Do not edit OSM from this. " if result.settings.simulated else ""
    geometries = shapely.to_geojson(_build_published_geometries(result, suggestions))
    with path.open("w", encoding="ascii", newline="\n") as file:
        for suggestion, geometry in zip(suggestions, geometries, strict=True):
            element_id = f"way/{suggestion.way.osm_way_id}"
            properties = {
                "@id": element_id,
                "kind": suggestion.suggestion_type,
                "key": suggestion.key,
                "value": suggestion.value,
                "evidence": warning + suggestion.explanation,
                "riders": suggestion.way.rider_count,
                "highway": suggestion.way.tags["highway"],
                **run_properties,
            }
            feature = {"type": "Feature", "properties": properties, "geometry": json.loads(geometry)}
            task: dict[str, Any] = {"type": "FeatureCollection", "features": [feature]}
            if suggestion.suggestion_type is SuggestionType.FIX:
                task["cooperativeWork"] = _build_tag_fix(element_id, {suggestion.key: suggestion.value})
            file.write(f"{RECORD_SEPARATOR}{json.dumps(task, separators=(',', ':'), check_circular=False)}\n")


def _build_tag_fix(element_id: str, tags: dict[str, str]) -> dict[str, Any]:
    """Build the cooperative work that sets `tags` on the OSM element `element_id`."""
    change = {"id": element_id, "operations": [{"operation": "setTags", "data": tags}]}
    return {
        "meta": {"version": 2, "type": 1},
        "operations": [{"operationType": "modifyElement", "data": change}],
    }


def _build_published_geometries(result: Result, suggestions: list[TagSuggestion]) -> NDArray[Any]:
    """Join the published sections of each suggestion's way into a line, or a multi-line if there are gaps."""
    if not suggestions:
        return np.empty(0, object)
    network = result.network
    row_ranges = np.array([(s.way.section_rows.start, len(s.way.section_rows)) for s in suggestions])
    suggestion_index, rows = expand_ranges(*row_ranges.T)
    lon_lat, offsets = network.get_coordinates(*network.get_section_spans(result.section_indices[rows]))
    lon_lat, starts = lon_lat.round(_COORDINATE_DECIMALS), offsets[:-1]
    is_same_way = np.diff(suggestion_index, prepend=-1) == 0
    is_continuation = is_same_way & (lon_lat[starts] == lon_lat[starts - 1]).all(axis=1)
    point_line = np.repeat(np.cumsum(~is_continuation) - 1, np.diff(offsets))
    duplicate_points = starts[is_continuation]
    lines = shapely.linestrings(
        np.delete(lon_lat, duplicate_points, axis=0), indices=np.delete(point_line, duplicate_points)
    )
    multi_lines = shapely.multilinestrings(lines, indices=suggestion_index[~is_continuation])
    return np.where(
        shapely.get_num_geometries(multi_lines) == 1, shapely.get_geometry(multi_lines, 0), multi_lines
    )
