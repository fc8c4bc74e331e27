"""Build results from specified values, so that the writers are tested independently of the estimators."""

import numpy as np
import pyarrow as pa
import shapely

from geoannot.core import schemas
from geoannot.settings import IRI_CLASSES, Settings
from tests.ascii_maps import AsciiMap

DEFAULTS = {
    "iri_m_per_km": 3.0,
    "interval_factor": 1.2,
    "vibration_m_s2": None,
    "surface": "asphalt",
    "surface_confidence": 0.98,
    "riders": 3,
    "measuring_riders": 3,
    "passes": 5,
    "last_month": "2025-06",
    "match_certainty": 0.99,
    "gradient_percent": None,
}
COVERAGE_ONLY = {"iri_m_per_km": None, "surface": None, "surface_confidence": None, "measuring_riders": 0}


def create_result(network, ways, *, extract=None, **settings):
    """Create a result from `ways`, which maps a way id to the column values that differ from `DEFAULTS`.

    A list specifies one value for each section of the way. A section with 0 riders is omitted. The interval
    is the IRI divided and multiplied by ``interval_factor``. An edge has the values of its first section.
    """
    settings = Settings(**settings)
    all_sections = np.arange(network.edge_sections[-1])
    edge, from_m, to_m = network.get_section_spans(all_sections)
    way_id = network.get_way_column("osm_way_id", edge).to_numpy()
    rows = {}
    for way, columns in sorted(ways.items()):
        for index, section in enumerate(all_sections[way_id == way]):
            row = DEFAULTS | {k: v[index] if isinstance(v, list) else v for k, v in columns.items()}
            if iri := row["iri_m_per_km"]:
                row |= {"iri_low": iri / row["interval_factor"], "iri_high": iri * row["interval_factor"]}
                row["iri_class"] = IRI_CLASSES[np.searchsorted(settings.iri_class_limits_m_per_km, iri)]
            if row["riders"]:
                rows[section] = row
    section = np.array(list(rows), np.int64)
    edge, from_m, to_m = edge[section], from_m[section], to_m[section]
    lines = network.get_linestrings(edge, from_m, to_m)
    columns = {name: network.get_way_column(name, edge) for name in ("osm_way_id", "name", "highway")}
    columns |= {"edge_id": network.get_edge_ids(edge), "osm_surface": network.get_way_column("surface", edge)}
    columns |= {"from_m": from_m, "to_m": to_m, "length_m": to_m - from_m, "geometry": shapely.to_wkb(lines)}
    specified_columns = {name: [row.get(name) for row in rows.values()] for name in schemas.SECTIONS.names}
    sections = pa.table(specified_columns | columns, schema=schemas.SECTIONS)

    ridden_edges, first_rows, edge_row = np.unique(edge, return_index=True, return_inverse=True)
    length_m = np.bincount(edge_row, to_m - from_m)
    merged = [
        shapely.line_merge(shapely.multilinestrings(lines[edge == e]), directed=True).wkb
        for e in ridden_edges
    ]
    columns = {name: sections[name].take(first_rows) for name in sections.column_names}
    columns |= {
        "length_m": length_m,
        "covered_share": length_m / network.length_m[ridden_edges],
        "geometry": merged,
    }
    return schemas.Result(
        edges=pa.table(columns, schema=schemas.EDGES),
        sections=sections,
        edge_indices=ridden_edges,
        section_indices=section,
        street_indices=np.arange(len(network) if rows else 0),
        network=network,
        extract=extract,
        settings=settings,
        manifest={
            "riders": 3,
            "rides": 5,
            "km_measured": 0.8,
            "modes": [settings.mode],
            "roughness": {"scale_note": "The scale is specified."},
        },
    )


def create_street_map(tags=None, nodes="AB"):
    """Create a map with one way of six sections."""
    return AsciiMap("A-----B", {nodes: tags or {}}, cell_m=50)
