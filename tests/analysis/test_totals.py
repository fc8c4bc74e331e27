import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.analysis.totals import compute_totals
from tests.ascii_maps import AsciiMap
from tests.publish.factories import create_result

# Nine parallel streets of ten sections each.
STREET_MAP = AsciiMap(
    "\n".join(f"{letter}-{letter.lower()}" for letter in "ABCDEFGHI"),
    [letter + letter.lower() for letter in "ABCDEFGHI"],
    cell_m=250,
    row_m=60,
)


@pytest.mark.parametrize(
    ("highway", "expected"),
    [
        ("primary_link", "Main roads"),
        ("living_street", "Local streets"),
        ("pedestrian", "Footways and paths"),
        ("trunk", "Motorways and others"),
        ("busway", "Motorways and others"),
    ],
)
def test_streets_are_totalled_by_highway_group(highway, expected):
    network = AsciiMap("A--B", {"AB": {"highway": highway}}).network
    assert [total.name for total in compute_totals(create_result(network, {1: {}})).highway_groups] == [
        expected
    ]


@given(seed=st.integers(0, 10_000))
def test_totals_count_each_length_once(seed):
    rng = np.random.default_rng(seed)
    ways = {
        way: {
            "iri_m_per_km": rng.choice([None, 2, 5, 7, 12], 10).tolist(),
            "riders": rng.integers(0, 3, 10).tolist(),
        }
        for way in range(1, 8)
    }
    result = create_result(STREET_MAP.network, ways)
    totals = compute_totals(result)
    assert totals.streets.total_km == pytest.approx(STREET_MAP.network.length_m.sum() / 1000)
    assert sum(row.total_km for row in totals.highway_groups) == pytest.approx(totals.streets.total_km)
    assert sum(row.total_km for row in totals.surfaces) == pytest.approx(
        totals.paved.total_km + totals.unpaved.total_km
    )
    assert totals.clearly_poor_km <= totals.streets.poor_km + 1e-9 <= totals.possibly_poor_km + 2e-9
