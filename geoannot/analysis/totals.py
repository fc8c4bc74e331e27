"""Sum street length by IRI class, surface and highway group, and find the longest unmeasured streets."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geoannot.analysis.repair_segments import (
    MIN_CONFIRMING_RIDERS,
    POOR_CLASS_INDEX,
    get_unpaved_mask,
    label_components,
    split_vertices_by_street,
)
from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import sum_by_group
from geoannot.core.osm_tags import PUBLISHED_SURFACES, REPORT_GROUPS
from geoannot.core.schemas import Result
from geoannot.settings import IRI_CLASSES

_COVERAGE_WEIGHTS = frozendict({"Cycleways": 1.0, "Main roads": 1.0, "Local streets": 0.5})
"""The weight of a metre of unmeasured street in each of `REPORT_GROUPS`. The other groups have none."""
_MIN_UNMEASURED_M = 100.0


class LengthTotal(NamedTuple):
    """The length of a group of streets in each of `IRI_CLASSES`, and the length without an IRI."""

    name: str | None
    class_km: list[float]
    unmeasured_km: float

    @property
    def measured_km(self) -> float:
        return sum(self.class_km)

    @property
    def poor_km(self) -> float:
        return sum(self.class_km[POOR_CLASS_INDEX:])

    @property
    def total_km(self) -> float:
        return self.measured_km + self.unmeasured_km


@dataclass(frozen=True, kw_only=True)
class Totals:
    """The length totals of a result.

    Attributes
    ----------
    streets, highway_groups
        All streets in the area of the map, and the same for each non-empty group of `REPORT_GROUPS`.
    paved, unpaved, one_rider, surfaces
        The ridden sections only. `surfaces` uses the measured surface; the name None means unknown.
    clearly_poor_km
        The length, measured by several riders, whose entire interval is poor or worse.
    possibly_poor_km
        The length whose interval is at least partly poor or worse.
    last_month
        The month of the latest dated ride.
    """

    streets: LengthTotal
    highway_groups: list[LengthTotal]
    paved: LengthTotal
    unpaved: LengthTotal
    one_rider: LengthTotal
    surfaces: list[LengthTotal]
    clearly_poor_km: float
    possibly_poor_km: float
    last_month: str | None


class UnmeasuredStreet(NamedTuple):
    """A named street, its unmeasured length, and the way of its longest unmeasured edge."""

    name: str
    length_m: float
    osm_way_id: int


def compute_totals(result: Result) -> Totals:
    """Sum the lengths of the sections and streets of `result`."""
    sections = result.sections
    length_km = sections["length_m"].to_numpy() / 1000
    rider_count = sections["measuring_riders"].to_numpy()
    class_index = _find_indices(sections["iri_class"], IRI_CLASSES)

    def sum_lengths(names: Collection[str | None], group: IntArray) -> list[LengthTotal]:
        width = len(IRI_CLASSES) + 1
        sums = sum_by_group(group * width + class_index, length_km, len(names) * width).reshape(-1, width)
        return [LengthTotal(name, row[:-1], row[-1]) for name, row in zip(names, sums.tolist(), strict=True)]

    street_group = _classify_highways(result.network.get_way_column("highway", result.street_indices))
    unmeasured_km = sum_by_group(street_group, _compute_unmeasured_m(result), len(REPORT_GROUPS)) / 1000
    ridden_by_group = sum_lengths(REPORT_GROUPS, _classify_highways(sections["highway"]))
    highway_groups = [
        total._replace(unmeasured_km=km) for total, km in zip(ridden_by_group, unmeasured_km, strict=True)
    ]
    [ridden] = sum_lengths([None], np.zeros(len(sections), int))
    paved, unpaved = sum_lengths(["paved", "unpaved"], get_unpaved_mask(result).astype(int))
    surfaces = sum_lengths(
        [*PUBLISHED_SURFACES, None], _find_indices(sections["surface"], PUBLISHED_SURFACES)
    )
    poor_limit = result.settings.iri_class_limits_m_per_km[POOR_CLASS_INDEX - 1]
    is_confirmed = rider_count >= MIN_CONFIRMING_RIDERS
    return Totals(
        streets=ridden._replace(unmeasured_km=unmeasured_km.sum()),
        highway_groups=[total for total in highway_groups if total.total_km],
        paved=paved,
        unpaved=unpaved,
        one_rider=sum_lengths([None, None], (rider_count == 1).astype(int))[1],
        surfaces=[total for total in surfaces if total.total_km],
        clearly_poor_km=length_km[(sections["iri_low"].to_numpy() > poor_limit) & is_confirmed].sum(),
        possibly_poor_km=length_km[sections["iri_high"].to_numpy() > poor_limit].sum(),
        last_month=pc.max(sections["last_month"]).as_py(),
    )


def find_unmeasured_streets(result: Result, *, max_count: int) -> list[UnmeasuredStreet]:
    """Return up to `max_count` named streets with the greatest weighted unmeasured length."""
    network = result.network
    ways = network.ways.select(["osm_way_id", "name", "highway"]).take(
        network.edge_way[result.street_indices]
    )
    group_weights = np.array([_COVERAGE_WEIGHTS.get(name, 0.0) for name in REPORT_GROUPS])
    weights = group_weights[_classify_highways(ways["highway"])]
    mask = (weights > 0) & np.asarray(ways["name"].is_valid())
    ways, unmeasured_m = ways.filter(mask), _compute_unmeasured_m(result)[mask]
    street_index = label_components(
        split_vertices_by_street(ways, network.edge_junctions[result.street_indices[mask]])
    )
    total_m = sum_by_group(street_index, unmeasured_m)
    ranking = np.argsort(-sum_by_group(street_index, unmeasured_m * weights[mask]), kind="stable")
    # Deduplicate by name, because the two carriageways of a street may be separate components.
    street_by_name: dict[str, UnmeasuredStreet] = {}
    for index in ranking[total_m[ranking] >= _MIN_UNMEASURED_M][: 3 * max_count]:
        [way] = ways.slice(np.argmax(unmeasured_m * (street_index == index)), 1).to_pylist()
        street_by_name.setdefault(
            way["name"], UnmeasuredStreet(way["name"], total_m[index], way["osm_way_id"])
        )
    return sorted(list(street_by_name.values())[:max_count], key=lambda street: -street.length_m)


def _compute_unmeasured_m(result: Result) -> FloatArray:
    """Return the length without an IRI for each of `result.street_indices`."""
    network = result.network
    is_measured = np.asarray(result.sections["iri_class"].is_valid())
    edges, from_m, to_m = network.get_section_spans(result.section_indices[is_measured])
    unmeasured_m = network.length_m - sum_by_group(edges, to_m - from_m, len(network))
    return unmeasured_m[result.street_indices].round(3)


def _classify_highways(highways: pa.Array | pa.ChunkedArray) -> IntArray:
    """Return the index in `REPORT_GROUPS` of each of `highways`."""
    group_of = {value: index for index, values in enumerate(REPORT_GROUPS.values()) for value in values}
    return np.array([*group_of.values(), len(REPORT_GROUPS) - 1])[_find_indices(highways, group_of)]


def _find_indices(column: pa.Array | pa.ChunkedArray, values: Collection[str]) -> IntArray:
    """Return the index in `values` of each element of `column`, or ``len(values)`` if it is absent."""
    return np.asarray(pc.index_in(column, pa.array(list(values))).fill_null(len(values)))
