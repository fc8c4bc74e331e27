import numpy as np
import pytest

from tests.ascii_maps import AsciiMap
from tests.osm.factories import get_edge_ids

DIAGRAM = """
       a-----b
       |     |
       |     |
    P--Q     R--S
       |     |
       |  e--c
       d--f
"""
AREA_TAGS = {"highway": "pedestrian", "area": "yes"}


def list_crossings(ways, **options):
    network = AsciiMap(DIAGRAM, ways, **options).network
    points = network.edge_points[:-1][network.is_crossing]
    return [chr(network.node_id[point]) + chr(network.node_id[point + 1]) for point in points]


@pytest.mark.parametrize("origin", [(6.08, 50.77), (179.999, -16.8), (15.6, 78.2)])
def test_crossing_connects_entrances(origin):
    assert list_crossings({"PQ": {}, "RS": {}, "QabRcefdQ": AREA_TAGS}, origin=origin) == ["QR"]


def test_crossings_do_not_change_other_edges():
    ring, area = (
        AsciiMap(DIAGRAM, {"QabRcefdQ": tags, "PQ": {}, "RS": {}}).network for tags in ({}, AREA_TAGS)
    )
    assert get_edge_ids(area) == ["w1n81", "w1n82", "w1n81b2", "w2n80", "w3n82"]
    np.testing.assert_array_equal(area.length_m[~area.is_crossing], ring.length_m)
    assert area.ways["node_ids"].equals(ring.ways["node_ids"])


@pytest.mark.parametrize(
    "ways",
    [
        {"PQ": {}, "RS": {}, "QabRcefdQ": {"highway": "pedestrian"}},
        {"PQRS": {}, "QabRcefdQ": AREA_TAGS},
        {"PQ": {}, "Rz": {}, "QabRcefdQ": AREA_TAGS},
        {"PQ": {}, "RS": {}, "QabRzdQ": AREA_TAGS},
        {"PQ": {}, "RS": {}, "QabRc": AREA_TAGS},
        {"PQ": {}, "RS": {}, "QdfecRcefdQ": AREA_TAGS},
    ],
    ids=["not an area", "way across", "one entrance", "missing node", "open boundary", "zero area"],
)
def test_no_crossing_is_generated(ways):
    assert list_crossings(ways) == []
