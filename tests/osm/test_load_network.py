import bz2
import gzip

import osmium
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.errors import GeoannotError, UsageError
from geoannot.matching import match
from geoannot.osm import DEMO_EXTRACT, load_network, prepare_network
from geoannot.osm.serialization import open_network
from tests.ascii_maps import AsciiMap
from tests.osm.factories import assert_networks_equal, get_edge_ids

STREETS = AsciiMap(
    "A--B--C--D\n   E  F", {"ABCD": {"name": "High Street", "surface": "sett"}, "BE": {}, "EFC": {}}
)


def test_ways_keep_attributes_and_are_split_at_junctions():
    assert STREETS.network.ways.to_pylist()[0] == {
        "osm_way_id": 1,
        "version": 1,
        "complete": True,
        "name": "High Street",
        "highway": "residential",
        "surface": "sett",
        "tags": [("highway", "residential"), ("name", "High Street"), ("surface", "sett")],
        "node_ids": [65, 66, 67, 68],
    }
    assert get_edge_ids(STREETS.network) == ["w1n65", "w1n66", "w1n67", "w2n66", "w3n69"]
    assert STREETS.network.length_m == pytest.approx([60, 60, 60, 20, 80], abs=0.02)


@given(
    st.text(
        st.characters(exclude_categories=["Cs", "Cc", "Cn", "Co"]) | st.sampled_from(' ,=%"@\n'), max_size=20
    )
)
def test_tag_text_is_preserved(text):
    streets = AsciiMap("A-B", {"AB": {"name": text, f"k{text}": "%20%"}})
    assert dict(streets.network.ways["tags"][0].as_py()) == {
        "highway": "residential",
        "name": text,
        f"k{text}": "%20%",
    }


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, None])
def test_format_is_detected_from_content(tmp_path, compress):
    content = STREETS.write_extract(tmp_path / ("a.osm" if compress else "a.osm.pbf")).read_bytes()
    (tmp_path / "map (1)").write_bytes((compress or bytes)(content))
    assert_networks_equal(load_network(tmp_path / "map (1)"), STREETS.network)


def test_way_is_split_at_missing_nodes():
    network = AsciiMap("A--B   C--D  E", ["yABxCD", "Ez"]).network
    assert get_edge_ids(network) == ["w1n65", "w1n67"]
    assert network.ways.select(["complete", "node_ids"]).to_pylist() == [
        {"complete": False, "node_ids": list(b"yABxCD")}
    ]


def test_loops_and_repeated_nodes_get_distinct_edge_ids():
    network = AsciiMap("A--B--E\n   C--D", ["AABCDBE"]).network
    assert get_edge_ids(network) == ["w1n65", "w1n66", "w1n66b2"]


@pytest.mark.parametrize(
    "tags",
    [{"highway": "proposed"}, {"highway": "platform"}, {"highway": "corridor"}, {"indoor": "yes"}],
    ids=str,
)
def test_excluded_ways_neither_become_edges_nor_split_streets(tags):
    assert get_edge_ids(AsciiMap("A--B--C\n   D", {"ABC": {}, "BD": tags}).network) == ["w1n65"]


def test_unsorted_file_with_negative_ids_is_read(tmp_path):
    (tmp_path / "edited.osm").write_text(
        """<osm version="0.6">
        <way id="7" version="2"><nd ref="2"/><nd ref="1"/><tag k="highway" v="path"/></way>
        <way id="-5"><nd ref="2"/><nd ref="-3"/><tag k="highway" v="path"/></way>
        <way id="7" version="3"><nd ref="1"/><nd ref="2"/><tag k="highway" v="track"/></way>
        <way id="8"><tag k="highway" v="path"/></way>
        <node id="2" lon="6.001" lat="50"/><node id="1" lon="6" lat="50"/><node id="-3" lon="6.002" lat="50"/>
        </osm>"""
    )
    network = load_network(tmp_path / "edited.osm")
    assert get_edge_ids(network) == ["w-5n2", "w7n1"]
    assert network.ways["version"].to_pylist() == [None, 3]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "damaged"),
        (b"<html>404</html>", "not an OpenStreetMap extract"),
        (DEMO_EXTRACT.read_bytes()[:100_000], "damaged"),
        (b'<osm version="0.6"><node id="1" lon="6" lat="50"/></osm>', "no streets"),
        (
            b'<osm version="0.6"><way id="1"><nd ref="1"/><tag k="highway" v="path"/></way></osm>',
            "no streets",
        ),
    ],
    ids=["empty", "html", "truncated", "no ways", "no nodes"],
)
def test_invalid_extract_error_names_file_and_reason(tmp_path, content, reason):
    (tmp_path / "city.osm.pbf").write_bytes(content)
    with pytest.raises(GeoannotError, match=f"city.osm.pbf .*{reason}"):
        load_network(tmp_path / "city.osm.pbf")


def test_missing_extract_raises_usage_error(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        load_network(tmp_path / "none.osm.pbf", cache=tmp_path)


def test_cache_preserves_network_and_route(tmp_path):
    assert_networks_equal(load_network(DEMO_EXTRACT, cache=tmp_path), load_network(DEMO_EXTRACT))
    ride, cached = (
        STREETS.generate_ride("ABEF", noise_m=2),
        load_network(STREETS.write_extract(tmp_path / "a.osm"), cache=tmp_path),
    )
    assert match(ride, cached).stretches().equals(match(ride, STREETS.network).stretches())


def test_cache_key_depends_on_content_not_name(tmp_path):
    entry = prepare_network(STREETS.write_extract(tmp_path / "a.osm"), tmp_path)
    mtime_ns = entry.stat().st_mtime_ns
    assert prepare_network(STREETS.write_extract(tmp_path / "b.osm"), tmp_path) == entry
    assert entry.stat().st_mtime_ns == mtime_ns
    assert prepare_network(AsciiMap("A-B", ["AB"]).write_extract(tmp_path / "a.osm"), tmp_path) != entry


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-99], lambda data: data[:999] + b"XXXX" + data[1003:]]
)
def test_damaged_entry_is_rebuilt(tmp_path, corrupt):
    entry = prepare_network(STREETS.write_extract(tmp_path / "a.osm"), tmp_path)
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert_networks_equal(open_network(prepare_network(tmp_path / "a.osm", tmp_path)), STREETS.network)


def test_demo_network_matches_pyosmium():
    ways = {way["osm_way_id"]: way for way in load_network(DEMO_EXTRACT).ways.to_pylist()}
    for way in osmium.FileProcessor(DEMO_EXTRACT, osmium.osm.WAY):
        if row := ways.pop(way.id, None):
            assert (row["version"], dict(row["tags"])) == (way.version, dict(way.tags))
            assert row["node_ids"] == [node.ref for node in way.nodes]
    assert not ways
