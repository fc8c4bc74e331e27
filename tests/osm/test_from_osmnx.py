import osmnx
import pytest

from geoannot.errors import UsageError
from geoannot.matching import match
from geoannot.osm import load_network
from tests.ascii_maps import AsciiMap

STREETS = AsciiMap(
    """
    A----B----C----D
         |    |
         |    |
         E----F
    """,
    {"DCBA": {"name": "High Street"}, "BEFC": {"oneway": "yes"}},
)


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("transform", [lambda graph: graph, osmnx.project_graph, osmnx.convert.to_undirected])
def test_graph_and_extract_give_same_route(tmp_path, simplify, transform):
    graph = transform(
        osmnx.graph_from_xml(STREETS.write_extract(tmp_path / "streets.osm"), simplify=simplify)
    )
    ride = STREETS.generate_ride("ABEFCD", noise_m=2)
    actual, expected = (
        match(ride, network).stretches() for network in (load_network(graph), STREETS.network)
    )
    columns = ["osm_way_id", "edge_id", "name", "forward"]
    assert actual.select(columns).to_pylist() == expected.select(columns).to_pylist()
    assert actual["length_m"].to_numpy() == pytest.approx(expected["length_m"].to_numpy(), abs=0.1)


def test_merged_ways_keep_only_common_tags(tmp_path):
    streets = AsciiMap("A----B----C", {"AB": {"name": "One"}, "BC": {"name": "Two"}})
    network = load_network(osmnx.graph_from_xml(streets.write_extract(tmp_path / "streets.osm")))
    assert network.ways.select(["osm_way_id", "name", "highway", "complete"]).to_pylist() == [
        {"osm_way_id": 1, "name": None, "highway": "residential", "complete": False}
    ]
    assert network.length_m == pytest.approx([200], abs=0.1)


def test_other_source_type_raises_usage_error():
    with pytest.raises(UsageError, match="osmnx graph"):
        load_network(42)
