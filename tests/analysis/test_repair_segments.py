import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geoannot.analysis.repair_segments import MIN_SEGMENT_LENGTH_M, RepairSegments, select_first_per_street
from tests.ascii_maps import AsciiMap
from tests.publish.factories import COVERAGE_ONLY, create_result

STREET_MAP = AsciiMap(
    """
    A-----B-----C
    |     |     |
    D-----E-----F
    |           |
    G-----------H
    """,
    {
        "AB": {"name": "Top Street"},
        "CB": {"name": "Top Street"},
        "DEF": {"name": "Middle Street"},
        "GH": {"highway": "track", "surface": "gravel"},
        "ADG": {"name": "West Lane"},
        "CFH": {"name": "East Lane"},
        "BE": {"highway": "steps"},
    },
    cell_m=50,
)


def find_segments(ways, **settings):
    return RepairSegments(create_result(STREET_MAP.network, ways, **settings)).select_worst(100)


def test_ways_with_one_name_join_regardless_of_direction():
    [segment] = find_segments({1: {"iri_m_per_km": 7}, 2: {"iri_m_per_km": 9, "measuring_riders": 2}})
    assert (segment.name, segment.iri_class, segment.rider_count, segment.osm_way_id) == (
        "Top Street",
        "poor",
        2,
        2,
    )
    assert (segment.length_m, segment.iri_m_per_km, segment.iri_low) == pytest.approx((600, 8, 8 / 1.2), 0.01)
    assert set(segment.location.split(" to ")) == {"West Lane", "East Lane"}
    assert segment.geometry.geom_type == "LineString"


def test_other_streets_and_unridden_gaps_split_segments():
    segments = find_segments({1: {"riders": [3, 3, 0, 3, 3, 3]}, 5: {}})
    assert sorted((s.name, round(s.length_m, -1)) for s in segments) == [
        ("Top Street", 100),
        ("Top Street", 150),
        ("West Lane", 200),
    ]


def test_rough_part_is_neither_diluted_nor_split_by_one_better_section():
    first, second = find_segments({3: {"iri_m_per_km": [14, 14, 9, 14, *[7] * 8]}})
    assert (round(first.length_m), first.iri_class, round(second.length_m)) == (200, "very_poor", 400)
    assert select_first_per_street([first, second]) == [first]


def test_single_rough_section_does_not_rank_first():
    segments = find_segments({1: {"iri_m_per_km": [2, 2, 20, 2, 2, 2]}, 3: {"iri_m_per_km": 7}})
    assert [segment.name for segment in segments] == ["Middle Street", "Top Street"]


def test_uncertainty_lowers_the_rank_and_is_reported():
    segments = find_segments(
        {
            1: {"iri_m_per_km": 20, "measuring_riders": 1},
            3: {"iri_m_per_km": 9, "interval_factor": 1.6},
            4: {"iri_m_per_km": 25},
            5: {"iri_m_per_km": 8},
            6: {"iri_m_per_km": 5.5},
            7: {"iri_m_per_km": 30},
        }
    )
    assert [(segment.name, segment.assessment) for segment in segments] == [
        ("West Lane", "Clearly poor or worse"),
        ("Middle Street", "Probably poor"),
        ("Top Street", "One rider only"),
        ("East Lane", "Possibly poor"),
        ("Unnamed track", "Unpaved, so rough by nature"),
    ]


def test_classes_use_the_configured_limits():
    [segment] = find_segments({3: {"iri_m_per_km": 3}}, iri_class_limits_m_per_km=(0.5, 1, 1.5, 2))
    assert (segment.iri_class, segment.assessment) == ("very_poor", "Clearly very poor")


def test_distant_streets_with_one_name_are_distinct():
    street_map = AsciiMap(
        "AB" + " " * 20 + "CD", {way: {"name": "High Street"} for way in ("AB", "CD")}, cell_m=200
    )
    assert (
        len(
            select_first_per_street(
                RepairSegments(create_result(street_map.network, {1: {}, 2: {}})).select_worst(5)
            )
        )
        == 2
    )


@pytest.mark.parametrize("ways", [{}, {1: COVERAGE_ONLY}])
def test_no_measurements_give_no_segments(ways):
    assert find_segments(ways) == []


def test_cached_records_equal_freshly_built_records():
    result = create_result(STREET_MAP.network, {way: {"iri_m_per_km": 4 + way} for way in range(1, 7)})
    segments = RepairSegments(result)
    paved = segments.select_worst(2, mask=~segments.is_unpaved)
    assert segments.select_worst(100) == RepairSegments(result).select_worst(100)
    assert segments.select_worst(1)[0] is paved[0]


@given(seed=st.integers(0, 10_000))
def test_segments_are_connected_and_disjoint(seed):
    rng = np.random.default_rng(seed)
    ways = {
        way: {"iri_m_per_km": rng.lognormal(1.6, 0.7, 12).tolist(), "riders": rng.integers(0, 9, 12).tolist()}
        for way in (1, 2, 3, 5, 6)
    }
    result = create_result(STREET_MAP.network, ways)
    segments = RepairSegments(result).select_worst(100)
    assert all(s.length_m >= MIN_SEGMENT_LENGTH_M and s.geometry.geom_type == "LineString" for s in segments)
    assert all(s.iri_low < s.iri_m_per_km < s.iri_high for s in segments)
    lines = [segment.geometry for segment in segments]
    assert shapely.union_all(lines).length == pytest.approx(shapely.length(lines).sum())
    assert sum(s.length_m for s in segments) <= result.sections["length_m"].to_numpy().sum() + 1e-6
