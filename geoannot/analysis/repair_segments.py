"""Join adjacent rough sections of a street into segments long enough to repave, and rank them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geoannot.analysis.cross_streets import format_locations
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.osm_tags import ADJECTIVAL_HIGHWAYS, FAMILY_OF, PAVED, SURFACE_OF
from geoannot.core.schemas import Result
from geoannot.settings import IRI_CLASSES
from geoannot.storage.geoparquet import decode_geometries

MIN_SEGMENT_LENGTH_M = 75.0
"""Longer than any single section, so that a kerb or a drain cover cannot rank first."""
MIN_CONFIRMING_RIDERS = 2
MAX_STREET_GAP_M = 1000.0
"""Segments with the same name belong to different streets if they are at least this far from each other."""
POOR_CLASS_INDEX = IRI_CLASSES.index("poor")


@dataclass(frozen=True, kw_only=True)
class RepairSegment:
    """Adjacent sections of one street. Measurements are means weighted by length.

    Attributes
    ----------
    name
        The street's name or, unless `has_name`, a label such as "Unnamed cycleway".
    location
        The cross streets at the endpoints, such as "Mill Lane to High Street"; may be empty.
    iri_low, iri_high
        The means of the sections' interval limits. This assumes fully correlated errors, so the interval is
        conservative.
    surface
        The value with the greatest length, taken from OSM, or from the rides where the tag is missing or
        only ``paved``.
    rider_count
        The mean number of measuring riders, rounded down.
    assessment
        A phrase that states the certainty of the class, or the reason for a low rank.
    osm_way_id, edge_id
        The identifiers of the roughest section.
    edge_ids
        The identifiers of all edges that have a section in the segment.
    bounds
        West, south, east and north.
    geometry
        A line or multi-line. All other attributes are JSON values.
    """

    name: str
    has_name: bool
    location: str
    length_m: float
    iri_m_per_km: float
    iri_low: float
    iri_high: float
    iri_class: str
    surface: str | None
    is_unpaved: bool
    is_sett: bool
    rider_count: int
    last_month: str | None
    assessment: str
    osm_way_id: int
    edge_id: str
    edge_ids: tuple[str, ...]
    bounds: tuple[float, float, float, float]
    geometry: shapely.Geometry


class RepairSegments:
    """All repair segments of a result, as arrays with one element per segment.

    A `RepairSegment` record needs a geometry and cross streets, so records are built on demand and cached.
    """

    def __init__(self, result: Result) -> None:
        sections = result.sections
        section_is_unpaved = get_unpaved_mask(result)
        self.class_limits_m_per_km = result.settings.iri_class_limits_m_per_km
        self._network = result.network
        self._sections = sections.append_column("resolved_surface", _resolve_surface(result)).combine_chunks()
        self._section_segment = _assign_sections_to_segments(result, section_is_unpaved)
        self._records: dict[int, RepairSegment] = {}

        is_assigned = self._section_segment >= 0
        segment_index = self._section_segment[is_assigned]
        section_length_m = sections["length_m"].to_numpy()[is_assigned]

        def compute_mean(values: Any) -> FloatArray:
            return average_by_group(segment_index, np.asarray(values)[is_assigned], section_length_m)

        self.length_m = sum_by_group(segment_index, section_length_m)
        self.iri_m_per_km = compute_mean(sections["iri_m_per_km"])
        self.iri_low, self.iri_high = compute_mean(sections["iri_low"]), compute_mean(sections["iri_high"])
        self.rider_count = np.floor(compute_mean(sections["measuring_riders"]) + 1e-6).astype(np.int64)
        self.is_unpaved = compute_mean(section_is_unpaved) > 0.5
        self.is_sett = compute_mean(_get_surface_mask(result, SURFACE_OF, "sett")) > 0.5
        self.class_index = np.searchsorted(self.class_limits_m_per_km, self.iri_m_per_km)

    def select_worst(self, max_count: int, *, mask: BoolArray | None = None) -> list[RepairSegment]:
        """Return the `max_count` segments in `mask` that most need repaving, in order of priority.

        Poor segments that several riders measured rank first, then poor segments from one rider, then the
        other paved segments, then the unpaved. Each group is sorted by `iri_low`, which penalises
        uncertainty.
        """
        is_unconfirmed = self.rider_count < MIN_CONFIRMING_RIDERS
        order = np.lexsort(
            (-self.iri_low, is_unconfirmed, self.class_index < POOR_CLASS_INDEX, self.is_unpaved)
        )
        return self.get_records((order if mask is None else order[mask[order]])[:max_count])

    def get_records(self, indices: IntArray) -> list[RepairSegment]:
        """Return the records of the segments at `indices`."""
        if uncached := [index for index in indices.tolist() if index not in self._records]:
            tables = [
                self._sections.take(np.flatnonzero(self._section_segment == index)) for index in uncached
            ]
            lines = [shapely.line_merge(shapely.multilinestrings(decode_geometries(t))) for t in tables]
            locations = format_locations(self._network, lines, [t["name"][0].as_py() for t in tables])
            for index, sections, line, location in zip(uncached, tables, lines, locations, strict=True):
                self._records[index] = self._build_record(index, sections, line, location)
        return [self._records[index] for index in indices.tolist()]

    def _build_record(
        self, index: int, sections: pa.Table, line: shapely.Geometry, location: str
    ) -> RepairSegment:
        [roughest] = sections.slice(np.argmax(sections["iri_m_per_km"].to_numpy()), 1).to_pylist()
        surfaces, lengths_m = sections["resolved_surface"].to_pylist(), sections["length_m"].to_numpy()
        return RepairSegment(
            name=roughest["name"] or _format_unnamed_label(roughest["highway"]),
            has_name=bool(roughest["name"]),
            location=location,
            length_m=float(self.length_m[index]),
            iri_m_per_km=float(self.iri_m_per_km[index]),
            iri_low=float(self.iri_low[index]),
            iri_high=float(self.iri_high[index]),
            iri_class=IRI_CLASSES[self.class_index[index]],
            surface=max(
                dict.fromkeys(surfaces), key=lambda value: lengths_m[np.equal(surfaces, value)].sum()
            ),
            is_unpaved=bool(self.is_unpaved[index]),
            is_sett=bool(self.is_sett[index]),
            rider_count=int(self.rider_count[index]),
            last_month=pc.max(sections["last_month"]).as_py(),
            assessment=self._format_assessment(index),
            osm_way_id=roughest["osm_way_id"],
            edge_id=roughest["edge_id"],
            edge_ids=tuple(dict.fromkeys(sections["edge_id"].to_pylist())),
            bounds=line.bounds,
            geometry=line,
        )

    def _format_assessment(self, index: int) -> str:
        if self.is_unpaved[index]:
            return "Unpaved, so rough by nature"
        if self.rider_count[index] < MIN_CONFIRMING_RIDERS:
            return "One rider only"
        interval = [self.iri_low[index], self.iri_high[index]]
        min_class, max_class = np.searchsorted(self.class_limits_m_per_km, interval)
        if min_class >= POOR_CLASS_INDEX:
            return "Clearly very poor" if min_class > POOR_CLASS_INDEX else "Clearly poor or worse"
        if max_class >= POOR_CLASS_INDEX:
            return "Probably poor" if self.class_index[index] >= POOR_CLASS_INDEX else "Possibly poor"
        return "Clearly not poor"


def select_first_per_street(segments: list[RepairSegment]) -> list[RepairSegment]:
    """Return the first of `segments` on each street."""
    selected: list[RepairSegment] = []
    for segment in segments:
        if not any(_is_same_street(segment, other) for other in selected):
            selected.append(segment)
    return selected


def get_unpaved_mask(result: Result) -> BoolArray:
    """Return whether each section of `result` is unpaved."""
    return _get_surface_mask(result, FAMILY_OF, "unpaved")


def split_vertices_by_street(
    table: pa.Table, vertices: IntArray, partition: BoolArray | bool = False
) -> IntArray:
    """Renumber `vertices` so that rows of `table` share a vertex only within one street and `partition`.

    `vertices` contains the two endpoints of each row. A street is all ways with one ``name``, or a single
    unnamed way.
    """
    names = pc.coalesce(table["name"], table["osm_way_id"].cast(pa.string()))
    street_key = np.asarray(pc.index_in(names, pc.unique(names)), np.int64) * 2 + partition
    return np.unique(street_key[:, None] << 34 | vertices, return_inverse=True)[1].reshape(-1, 2)


def label_components(links: IntArray) -> IntArray:
    """Return the connected component of each row of `links`, which contains pairs of vertex indices."""
    vertex_count = links.max(initial=0) + 1
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(vertex_count, vertex_count))
    return connected_components(graph, directed=False)[1][links[:, 0]]


def _resolve_surface(result: Result) -> pa.ChunkedArray:
    """Return each section's OSM tag, or the measured surface where the tag is missing or less specific."""
    # The tag has precedence: broken asphalt can be classified as gravel, and must remain in the ranking.
    tagged, measured = result.sections["osm_surface"], result.sections["surface"]
    is_refined = pc.and_(pc.equal(tagged, "paved"), pc.is_in(measured, pa.array(sorted(PAVED))))
    return pc.coalesce(pc.if_else(is_refined, None, tagged), measured)


def _get_surface_mask(result: Result, group_of: Mapping[str, str], group: str) -> BoolArray:
    """Return whether `group_of` maps each section's resolved surface to `group`."""
    values = [value for value in group_of if group_of[value] == group]
    return pc.is_in(_resolve_surface(result), pa.array(values)).to_numpy()


def _format_unnamed_label(highway: str | None) -> str:
    suffix = " road" if highway in ADJECTIVAL_HIGHWAYS else ""
    return f"Unnamed {(highway or 'way').replace('_', ' ')}{suffix}"


def _is_same_street(a: RepairSegment, b: RepairSegment) -> bool:
    if a.name != b.name or not a.has_name:
        return a.osm_way_id == b.osm_way_id
    gap = shapely.get_coordinates(shapely.shortest_line(a.geometry, b.geometry))
    return bool(compute_distance_m(*gap.flat) < MAX_STREET_GAP_M)


def _assign_sections_to_segments(result: Result, is_unpaved: BoolArray) -> IntArray:
    """Return the segment index of each section, or -1 for a section in no segment.

    The classes are processed from worst to best. A component that is too short in one class joins its
    neighbours in the next, so a long street does not dilute a rough part, and no segment is a single section.
    """
    iri, length_m = result.sections["iri_m_per_km"].to_numpy(), result.sections["length_m"].to_numpy()
    vertices = _get_section_vertices(result, is_unpaved)
    is_available = ~np.isnan(iri) & np.asarray(
        pc.not_equal(result.sections["highway"].fill_null(""), "steps")
    )
    segment_index = np.full(len(iri), -1)
    for limit in (*reversed(result.settings.iri_class_limits_m_per_km), -np.inf):
        is_rough_vertex = np.zeros(vertices.size, bool)
        is_rough_vertex[vertices[is_available & (iri > limit)]] = True
        # This includes a single better section between two rough ones, which would be repaved with them.
        rows = np.flatnonzero(is_available & is_rough_vertex[vertices].all(axis=1))
        component = label_components(vertices[rows])
        is_long = sum_by_group(component, length_m[rows])[component] >= MIN_SEGMENT_LENGTH_M
        first_index = segment_index.max(initial=-1) + 1
        segment_index[rows[is_long]] = first_index + np.unique(component[is_long], return_inverse=True)[1]
        is_available[rows[is_long]] = False
    return segment_index


def _get_section_vertices(result: Result, is_unpaved: BoolArray) -> IntArray:
    """Return two vertex indices per section, shared where sections of one street and surface family meet."""
    network = result.network
    edges = network.get_section_edges(result.section_indices)
    boundaries = result.section_indices[:, None] + np.array([0, 1])
    is_junction = boundaries == network.edge_sections[edges[:, None] + np.array([0, 1])]
    vertices = np.where(is_junction, 2 * network.edge_junctions[edges].astype(np.int64), 2 * boundaries + 1)
    return split_vertices_by_street(result.sections, vertices, is_unpaved)
