"""Aggregate the published sections by OSM way, the element to which tags belong."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geoannot.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.osm_tags import SURFACES, are_surfaces_incompatible
from geoannot.core.schemas import Result

MIN_CONFIDENCE = 0.9
"""The minimum ``surface_confidence`` of a confident section."""
MIN_RIDERS = 2
"""The minimum number of measuring riders of a confirmed section."""
FAMILY_VOTE_WEIGHT = 0.2
"""The relative vote of a section that has only a family, so that a family wins only over very few classes."""

_SURFACE_VALUES = (*SURFACES, "paved", "unpaved", None)
_UNKNOWN_INDEX = _SURFACE_VALUES.index(None)
_IS_INCOMPATIBLE = np.array(
    [[are_surfaces_incompatible(a, b) for b in _SURFACE_VALUES] for a in _SURFACE_VALUES]
)


@dataclass(slots=True)
class WayStatistics:
    """The aggregates of one way. Fractions are of its total length, and means are over the measured part.

    Attributes
    ----------
    way_index
        The row in the network's ways.
    section_rows
        The rows in the result's sections.
    is_complete
        Whether the extract contains all nodes of the way.
    surface
        The measured surface with the greatest confidence-weighted length, if any.
    confidence
        The mean confidence of the sections classified as `surface`.
    surface_fraction, confirmed_fraction
        The fraction classified as `surface`, and the fraction so classified with at least `MIN_CONFIDENCE`
        by at least `MIN_RIDERS`.
    incompatible_m, confirmed_incompatible_m
        The same two quantities, in metres, for surfaces that are incompatible with `surface`.
    rider_count
        The maximum number of measuring riders of any section.
    vibration_m_s2, vibration_fraction
        The mean vibration of the sections with at least `MIN_RIDERS`, and their fraction.
    """

    way_index: int
    section_rows: range
    osm_way_id: int
    tags: dict[str, str]
    is_complete: bool
    length_m: float
    surface: str | None
    confidence: float
    surface_fraction: float
    confirmed_fraction: float
    incompatible_m: float
    confirmed_incompatible_m: float
    rider_count: int
    vibration_m_s2: float
    vibration_fraction: float
    match_certainty: float
    last_month: str


def compute_way_statistics(result: Result) -> list[WayStatistics]:
    """Return the statistics of each way of `result` that has a measuring rider, in order of way id."""
    network, sections = result.network, result.sections
    way_indices, section_way, section_counts = np.unique(
        network.edge_way[network.get_section_edges(result.section_indices)],
        return_inverse=True,
        return_counts=True,
    )
    way_count = len(way_indices)
    way_length_m = np.maximum(sum_by_group(network.edge_way, network.length_m)[way_indices], 1e-9)
    length_m, rider_count = sections["length_m"].to_numpy(), sections["measuring_riders"].to_numpy()
    vibration = sections["vibration_m_s2"].to_numpy()
    confidence = np.nan_to_num(sections["surface_confidence"].to_numpy())
    surface_index = pc.index_in(sections["surface"], pa.array(_SURFACE_VALUES[:_UNKNOWN_INDEX]))
    surface_index = surface_index.fill_null(_UNKNOWN_INDEX).to_numpy()

    def sum_length_m(mask: BoolArray) -> FloatArray:
        return sum_by_group(section_way, length_m * mask, way_count)

    def compute_mean(values: FloatArray, mask: BoolArray) -> FloatArray:
        return average_by_group(section_way, values, length_m * mask, way_count, empty=0.0)

    votes = np.zeros((way_count, len(_SURFACE_VALUES)))
    vote_weights = np.where(surface_index < len(SURFACES), 1, FAMILY_VOTE_WEIGHT)
    np.add.at(votes, (section_way, surface_index), length_m * confidence * vote_weights)
    dominant_index = np.where(votes.any(axis=1), votes.argmax(axis=1), _UNKNOWN_INDEX)
    is_dominant = (surface_index != _UNKNOWN_INDEX) & (surface_index == dominant_index[section_way])
    is_incompatible = _IS_INCOMPATIBLE[surface_index, dominant_index[section_way]]
    is_confirmed = (confidence >= MIN_CONFIDENCE) & (rider_count >= MIN_RIDERS)
    has_vibration = ~np.isnan(vibration) & (rider_count >= MIN_RIDERS)

    offsets, ways = compute_offsets(section_counts), network.ways.take(way_indices)
    months, month_index = np.unique(np.array(sections["last_month"].fill_null(""), "U7"), return_inverse=True)
    tags = ways["tags"].combine_chunks()
    keys, values, tag_offsets = tags.keys.to_pylist(), tags.items.to_pylist(), tags.offsets.to_pylist()
    numeric_fields = [
        compute_mean(confidence, is_dominant),
        sum_length_m(is_dominant) / way_length_m,
        sum_length_m(is_dominant & is_confirmed) / way_length_m,
        sum_length_m(is_incompatible),
        sum_length_m(is_incompatible & is_confirmed),
        _compute_group_maxima(rider_count, offsets),
        compute_mean(vibration, has_vibration),
        sum_length_m(has_vibration) / way_length_m,
        average_by_group(section_way, sections["match_certainty"].to_numpy(), length_m, way_count),
    ]
    statistics = map(
        WayStatistics,
        way_indices.tolist(),
        [range(start, stop) for start, stop in pairwise(offsets.tolist())],
        ways["osm_way_id"].to_pylist(),
        [
            dict(zip(keys[start:stop], values[start:stop], strict=True))
            for start, stop in pairwise(tag_offsets)
        ],
        ways["complete"].to_pylist(),
        way_length_m.tolist(),
        [_SURFACE_VALUES[index] for index in dominant_index],
        *(field.tolist() for field in numeric_fields),
        months[_compute_group_maxima(month_index, offsets)].tolist(),
        strict=True,
    )
    return [way for way in statistics if way.rider_count]


def find_surface_changes(result: Result, way: WayStatistics) -> list[tuple[str, FloatArray]]:
    """Return each confident surface along `way`, in node order, with the (lon, lat) at which it starts."""
    sections = result.sections.slice(way.section_rows.start, len(way.section_rows))
    surfaces, confidences = sections["surface"].to_pylist(), sections["surface_confidence"].to_pylist()
    surface_by_row: dict[int, str] = {}
    current = None
    for row, surface, confidence in zip(way.section_rows, surfaces, confidences, strict=True):
        is_confident = surface and confidence >= MIN_CONFIDENCE
        if is_confident and (current is None or are_surfaces_incompatible(current, surface)):
            surface_by_row[row] = current = surface
    edges, from_m, _ = result.network.get_section_spans(result.section_indices[list(surface_by_row)])
    return list(
        zip(surface_by_row.values(), result.network.interpolate_positions(edges, from_m), strict=True)
    )


def _compute_group_maxima(values: IntArray, offsets: IntArray) -> IntArray:
    return np.maximum.reduceat(values, offsets[:-1]) if len(values) else values
