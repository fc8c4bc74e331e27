"""Assemble the published tables, their geometry and the manifest from the consensus estimates."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from geoannot.consensus import estimate_all
from geoannot.core import schemas
from geoannot.core.arrays import Columns, FloatArray, IntArray, compute_offsets
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import MODES, Passes
from geoannot.core.schemas import Manifest, PublicSettings, Result
from geoannot.reference.survey import Reference
from geoannot.settings import IRI_CLASSES, Settings
from geoannot.version import __version__
lazy from geoannot.reference.elevation import compute_gradient_percent

_MAP_CELL_DEGREES = 0.01
"""The map covers the cells of this height that contain a published section, and their eight neighbours."""
_CELL_KEY_STRIDE = 2**20


def build_result(
    passes: Passes,
    network: Network,
    settings: Settings,
    *,
    extract: Path | None = None,
    reference: Reference | None = None,
    dem: Path | None = None,
    surface_overrides: dict[str, str] | None = None,
) -> Result:
    """Run every estimator on `passes`, and build the published tables and the manifest.

    Parameters
    ----------
    passes, network, settings, reference
        As for `geoannot.consensus.estimate_all`.
    extract
        The OSM file of `network`, which is passed on in `Result.extract`.
    dem
        A digital elevation model. Without it, ``gradient_percent`` is null.
    surface_overrides
        The operator's surface overrides: OSM values by edge id.
    """
    estimates = estimate_all(
        passes, network, settings, reference=reference, surface_overrides=surface_overrides
    )

    edge, from_m, to_m = network.get_section_spans(passes.sections)
    edge_row = np.searchsorted(passes.edges, edge)
    section_m = to_m - from_m
    edge_m = sum_by_group(edge_row, section_m, len(passes.edges))
    sections = {**estimate.sections for estimate in estimates.values()}
    sections |= {"from_m": from_m, "to_m": to_m, "length_m": section_m}
    sections["geometry"] = shapely.to_wkb(network.get_linestrings(edge, from_m, to_m))
    edges = {**estimate.edges for estimate in estimates.values()}
    edges |= {"length_m": edge_m, "covered_share": edge_m / network.length_m[passes.edges]}
    edges["geometry"] = shapely.to_wkb(_merge_section_geometries(network, passes.sections))
    if dem:
        sections["gradient_percent"] = gradient = compute_gradient_percent(dem, network, edge, from_m, to_m)
        edges["gradient_percent"] = average_by_group(edge_row, gradient, section_m, len(passes.edges))

    manifest = Manifest(
        format_version=schemas.FORMAT_VERSION,
        geoannot_version=__version__,
        title=settings.title,
        simulated=settings.simulated,
        credit=schemas.CREDIT,
        licence=schemas.LICENCE,
        extract_date=network.extract_date,
        settings=_get_public_settings(settings),
        riders=len(np.unique(passes.rider)),
        rides=len(np.unique(passes.ride)),
        modes=sorted(str(MODES[mode]) for mode in np.unique(passes.mode[passes.measured_m > 0])),
        km_ridden=round(float(section_m.sum()) / 1000, 3),
        km_measured=round(float(section_m[np.isfinite(sections["iri_m_per_km"])].sum()) / 1000, 3),
        roughness=estimates["roughness"].summary,
        surface=estimates["surface"].summary,
    )
    midpoints = network.interpolate_positions(edge, (from_m + to_m) / 2)
    return Result(
        edges=_build_table(schemas.EDGES, edges, network, passes.edges, settings),
        sections=_build_table(schemas.SECTIONS, sections, network, edge, settings),
        edge_indices=passes.edges,
        section_indices=passes.sections,
        street_indices=_find_base_map_edges(network, midpoints, passes.edges),
        network=network,
        extract=extract,
        settings=settings,
        manifest=manifest,
        rejected_rides=tuple(np.unique(passes.ride[estimates["roughness"].passes["is_rejected"]]).tolist()),
    )


def _merge_section_geometries(network: Network, sections: IntArray) -> np.ndarray:
    """Merge the sorted `sections` of each edge into a LineString, or a MultiLineString if there are gaps."""
    edge, from_m, to_m = network.get_section_spans(sections)
    first = np.flatnonzero((np.diff(sections, prepend=-2) != 1) | (np.diff(edge, prepend=-1) != 0))
    last = np.append(first, len(sections))[1:] - 1
    parts = network.get_linestrings(edge[first], from_m[first], to_m[last])
    _, edge_row, part_counts = np.unique(edge[first], return_inverse=True, return_counts=True)
    geometry = parts[compute_offsets(part_counts)[:-1]]
    is_multipart = part_counts[edge_row] > 1
    if is_multipart.any():
        shapely.multilinestrings(parts[is_multipart], indices=edge_row[is_multipart], out=geometry)
    return geometry


def _build_table(
    schema: pa.Schema, columns: Columns, network: Network, edge: IntArray, settings: Settings
) -> pa.Table:
    """Round `columns`, add the IRI class and the OSM attributes of each row's `edge`, and apply `schema`."""
    columns = columns | {
        name: column.astype(np.float64).round(schemas.COLUMNS[name].decimals)
        for name, column in columns.items()
        if column.dtype.kind == "f" and name in schemas.COLUMNS
    }
    iri = columns["iri_m_per_km"]
    iri_class = np.array(IRI_CLASSES, object)[np.searchsorted(settings.iri_class_limits_m_per_km, iri)]
    iri_class[np.isnan(iri)] = None
    columns["iri_class"] = iri_class
    arrays = {name: network.get_way_column(name, edge) for name in ("osm_way_id", "name", "highway")}
    arrays |= {"edge_id": network.get_edge_ids(edge), "osm_surface": network.get_way_column("surface", edge)}
    arrays["gradient_percent"] = pa.nulls(len(edge), pa.float64())
    arrays |= {
        field.name: pa.array(columns[field.name], field.type, from_pandas=True)
        for field in schema
        if field.name in columns
    }
    return pa.Table.from_arrays([arrays[name] for name in schema.names], schema=schema)


def _find_base_map_edges(network: Network, positions: FloatArray, published_edges: IntArray) -> IntArray:
    """Find the edges in the cells around the published (lon, lat) `positions`, and the `published_edges`.

    The area depends only on published positions, so it reveals no hidden one.
    """
    if not len(positions):
        return published_edges
    # An integer aspect ratio keeps the cells nearly square and their borders fixed between runs.
    width_degrees = _MAP_CELL_DEGREES * round(1 / np.cos(np.radians(np.median(positions[:, 1]))))

    def compute_cell_keys(lon: FloatArray, lat: FloatArray) -> IntArray:
        column, row = np.floor(lon / width_degrees), np.floor(lat / _MAP_CELL_DEGREES)
        return (column * _CELL_KEY_STRIDE + row).astype(np.int64)

    neighbour_offsets = [east * _CELL_KEY_STRIDE + north for east in (-1, 0, 1) for north in (-1, 0, 1)]
    cells = np.unique(compute_cell_keys(*positions.T))[:, None] + neighbour_offsets
    start = network.edge_points[:-1]
    is_inside = (
        np.isin(compute_cell_keys(network.lon[start], network.lat[start]), cells) & ~network.is_crossing
    )
    is_inside[published_edges] = True
    return np.flatnonzero(is_inside)


def _get_public_settings(settings: Settings) -> PublicSettings:
    return PublicSettings(
        mode=str(settings.mode),
        since=f"{settings.since:%Y-%m}" if settings.since else None,
        until=f"{settings.until:%Y-%m}" if settings.until else None,
        privacy_radius_m=float(settings.privacy_radius_m),
        min_riders=settings.min_riders,
        iri_class_limits_m_per_km=list(settings.iri_class_limits_m_per_km),
        smoothness_limits_m_s2=list(settings.smoothness_limits_m_s2),
    )
