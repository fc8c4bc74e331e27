"""Define the layers of the tiles at each zoom level."""

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import compute_offsets, expand_ranges
from geoannot.core.osm_tags import BASE_MAP_GROUPS, get_highway_group
from geoannot.core.schemas import COLUMNS, Result
from geoannot.publish.tiles.attributes import (
    Attribute,
    compute_class_attributes,
    encode_dictionary,
    encode_mask,
    encode_values,
    group_features,
    take_attributes,
)
from geoannot.publish.tiles.lines import Lines, extract_line_coordinates
from geoannot.publish.tiles.pyramid import DETAIL_ZOOM, MAX_ZOOM, MIN_ZOOM, Layer
from geoannot.settings import Settings
from geoannot.storage.geoparquet import decode_geometries

_SECTION_VALUE_COLUMNS = tuple(name for name, column in COLUMNS.items() if column.tile_scope == "all")
EDGE_VALUE_COLUMNS = (
    *_SECTION_VALUE_COLUMNS,
    *(name for name, column in COLUMNS.items() if column.tile_scope == "edges"),
)
_DETAIL_ZOOMS = range(DETAIL_ZOOM, MAX_ZOOM + 1)
_MIN_PATH_ZOOM = 12
"""The lowest zoom level with paths, and with the names of major streets."""
_STREET_RANKS = tuple(reversed(BASE_MAP_GROUPS))
"""The values of the tile attribute ``kind``, in drawing order."""


def build_edge_layers(edges: pa.Table, lines: Lines, settings: Settings, *, min_zoom: int) -> list[Layer]:
    """Build the layer ``edges`` from the table `edges`, merging its `lines` by class below `DETAIL_ZOOM`."""
    classes = compute_class_attributes(edges, settings)
    groups, group_classes = group_features(classes)
    attributes = encode_values(edges, EDGE_VALUE_COLUMNS) | classes
    return [
        Layer("edges", range(min_zoom, DETAIL_ZOOM), lines.merge_groups(groups), group_classes),
        Layer("edges", _DETAIL_ZOOMS, lines, attributes, ("edge_id", *classes)),
    ]


def build_ridden_layers(result: Result) -> list[Layer]:
    """Build the layers ``edges`` and ``sections`` of `result`.

    Merged lines consist of sections, so that a short rough part of a long edge is visible at every zoom
    level. From `DETAIL_ZOOM`, an edge with a section of another class has the attribute ``varies``, and its
    sections are in the layer ``sections``.
    """
    edges, sections, network = result.edges, result.sections, result.network
    edge_row = np.searchsorted(result.edge_indices, network.get_section_edges(result.section_indices))
    section_coordinates = network.get_coordinates(*network.get_section_spans(result.section_indices))
    section_lines = Lines.from_lon_lat(*section_coordinates, np.arange(len(sections)))
    edge_lines = Lines.from_lon_lat(*extract_line_coordinates(decode_geometries(edges)))

    # The two tables are classified together so that their codes are comparable.
    names = [name for name in edges.column_names if name in sections.column_names]
    combined = pa.concat_tables([edges.select(names), sections.select(names)])
    groups, classes = group_features(compute_class_attributes(combined, result.settings))
    edge_groups, section_groups = np.split(groups, [len(edges)])
    is_varying = np.bincount(edge_row[section_groups != edge_groups[edge_row]], minlength=len(edges)) > 0

    edge_attributes = encode_values(edges, EDGE_VALUE_COLUMNS) | take_attributes(classes, edge_groups)
    edge_attributes["varies"] = encode_mask(is_varying)
    section_attributes = encode_values(sections, _SECTION_VALUE_COLUMNS) | take_attributes(
        classes, section_groups
    )
    varying_lines = section_lines.select_features(is_varying[edge_row])
    overview_zooms = range(_compute_min_zoom(section_lines), DETAIL_ZOOM)
    return [
        Layer("edges", overview_zooms, section_lines.merge_groups(section_groups), classes),
        Layer("edges", _DETAIL_ZOOMS, edge_lines, edge_attributes, ("edge_id", "varies", *classes)),
        Layer("sections", _DETAIL_ZOOMS, varying_lines, section_attributes, ("edge_id", *classes)),
    ]


def _compute_min_zoom(lines: Lines) -> int:
    """Return `MIN_ZOOM`, or the lower zoom level at which `lines` span half a tile and fit a phone."""
    extent = np.ptp([lines.x, lines.y], axis=1).max() if len(lines) else 0
    return int(np.clip(-np.log2(2 * extent + 1e-9), 0, MIN_ZOOM))


def build_base_layers(result: Result, *, min_zoom: int) -> list[Layer]:
    """Build the layer ``streets``, of edges that are not entirely published, and ``names``, for labels."""
    network, edges = result.network, result.street_indices
    point_counts = np.diff(network.edge_points)[edges]
    _, points = expand_ranges(network.edge_points[edges], point_counts)
    lon_lat = np.column_stack([network.lon[points], network.lat[points]])
    lines = Lines.from_lon_lat(lon_lat, compute_offsets(point_counts), np.arange(len(edges)))

    highway = encode_dictionary(network.get_way_column("highway", edges))
    # None is last, so that the code -1 selects it.
    highway_groups = np.array(
        [get_highway_group(value, BASE_MAP_GROUPS) for value in (*highway.values, None)]
    )
    rank = Attribute((len(_STREET_RANKS) - 1 - highway_groups)[highway.codes], _STREET_RANKS)
    published_counts = np.bincount(network.get_section_edges(result.section_indices), minlength=len(network))
    is_incomplete = published_counts[edges] < np.diff(network.edge_sections)[edges]
    street_lines = lines.select_features(is_incomplete).merge_groups(rank.codes)
    street_attributes = {"kind": Attribute(np.arange(len(_STREET_RANKS)), _STREET_RANKS)}
    road_lines = street_lines.select_features(np.not_equal(_STREET_RANKS, "path"))

    name = encode_dictionary(network.get_way_column("name", edges))
    name_groups, name_attributes = group_features({"kind": rank, "name": name})
    name_lines = lines.select_features(name.codes >= 0).merge_groups(name_groups)
    major_name_lines = name_lines.select_features(
        name_attributes["kind"].codes == _STREET_RANKS.index("major")
    )
    return [
        Layer("streets", range(min_zoom, _MIN_PATH_ZOOM), road_lines, street_attributes),
        Layer("streets", range(_MIN_PATH_ZOOM, MAX_ZOOM + 1), street_lines, street_attributes),
        Layer("names", range(_MIN_PATH_ZOOM, DETAIL_ZOOM), major_name_lines, name_attributes),
        Layer("names", _DETAIL_ZOOMS, name_lines, name_attributes),
    ]
