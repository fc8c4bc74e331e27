"""Clipping an extract to the rides does not change the network near them."""

import re
from pathlib import Path

import numpy as np
import osmium
import pytest

from geoannot import osm
from geoannot.errors import GeoannotError
from geoannot.matching import match
from geoannot.osm import DEMO_EXTRACT, clip, load_network
from tests.ascii_maps import AsciiMap
from tests.osm.factories import assert_networks_equal, get_edge_ids

# A character is 2 km. BaDC leaves the clipped area, and DE joins it far outside.
REGION = AsciiMap(
    """
    ABa           D  C   P-Q
    bc
                  E-F    R
    """,
    ["AB", "BaDC", "DE", "EF", "Bcb", "PQ", "PR"],
    cell_m=2000,
    origin=(6.03, 50.77),
)
OFFSHORE = AsciiMap("A-----B", ["AB"], origin=(3, 55))


@pytest.fixture
def force_clipping(monkeypatch):
    monkeypatch.setattr(osm, "_MAX_UNCLIPPED_BYTES", 0)


@pytest.mark.parametrize("name", ["region.osm.pbf", "region.osm", "region.osm.bz2"])
def test_distant_ways_are_omitted_but_still_split_edges(tmp_path, name):
    network = load_network(REGION.write_extract(tmp_path / name), near=REGION.generate_ride("AB"))
    assert get_edge_ids(network) == ["w1n65", "w2n66", "w2n68", "w3n68", "w5n66"]
    np.testing.assert_array_equal(network.length_m[:3], REGION.network.length_m[:3])


def test_chunk_size_does_not_change_network(monkeypatch):
    monkeypatch.setattr(clip, "_CHUNK_BYTES", 1)
    ride = AsciiMap("A-B", ["AB"], origin=(24.94, 60.17)).generate_ride("AB")
    assert_networks_equal(load_network(DEMO_EXTRACT, near=[ride]), load_network(DEMO_EXTRACT))


@pytest.mark.parametrize("seed", range(12))
def test_clipped_and_unclipped_random_networks_give_same_route(tmp_path, seed):
    rng = np.random.default_rng(seed)
    letters = list("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
    origin = [(179.99, -16.8), (-0.01, 0.01), (15.6, 78.2), (-70.6, -33.4)][seed % 4]
    ways = [
        "ABC",
        *("".join(rng.choice(letters, rng.integers(2, 5), replace=False)) for _ in range(25)),
    ]
    region = AsciiMap("", ways, origin=origin)
    region.positions_m = dict(zip(letters, map(tuple, rng.uniform(-40_000, 40_000, (52, 2))), strict=True))
    region.positions_m |= {"A": (0, 0), "B": (900, 100), "C": (1500, -600)}
    ride = region.generate_ride("ABC", noise_m=3, seed=seed)
    network = load_network(region.write_extract(tmp_path / "region.osm.pbf"), near=ride)
    assert len(network) < len(region.network)
    assert match(ride, network).stretches().equals(match(ride, region.network).stretches())


def test_unsorted_file_with_negative_ids_and_deleted_ways_is_read(tmp_path):
    (tmp_path / "edited.osm").write_text(
        """<osm version="0.6">
        <way id="-5"><nd ref="-4"/><nd ref="-3"/><tag k="highway" v="path"/></way>
        <way id="7"><nd ref="2"/><nd ref="1"/><nd ref="9"/><tag k="highway" v="path"/></way>
        <way id="6" visible="false"><nd ref="2"/><nd ref="1"/><tag k="highway" v="path"/></way>
        <way id="8" action="delete"><tag k="highway" v="path"/></way><node id="9"/>
        <node id="2" lon="6.081" lat="50.77"/><node id="1" lon="6.08" lat="50.77"/>
        <node id="-3" lon="6.082" lat="50.77"/><node id="-4" lon="6.083" lat="50.77"/>
        </osm>"""
    )
    network = load_network(tmp_path / "edited.osm", near=REGION.generate_ride("AB"))
    assert get_edge_ids(network) == ["w-5n-4", "w7n2"]
    assert_networks_equal(network, load_network(tmp_path / "edited.osm"))


def test_network_is_empty_far_from_all_streets(tmp_path):
    network = load_network(DEMO_EXTRACT, near=OFFSHORE.generate_ride("AB"), cache=tmp_path)
    assert (len(network), network.extract_date) == (0, "2019-04-17")
    assert match(OFFSHORE.generate_ride("AB"), network).fixes()["osm_way_id"].null_count == len(
        OFFSHORE.generate_ride("AB").track
    )
    assert len(load_network(DEMO_EXTRACT, cache=tmp_path))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (DEMO_EXTRACT.read_bytes()[:100_000], "damaged"),
        (DEMO_EXTRACT.read_bytes() + bytes(99), "damaged"),
        (b"<html>404</html>", "not an OpenStreetMap extract"),
        (b'<osm version="0.6"><node id="1" lon="6" lat="50"/></osm>', "no streets"),
    ],
    ids=["truncated", "padded", "html", "no ways"],
)
def test_invalid_extract_error_names_file_and_reason(tmp_path, content, reason):
    (tmp_path / "region.osm.pbf").write_bytes(content)
    with pytest.raises(GeoannotError, match=f"region.osm.pbf .*{reason}"):
        load_network(tmp_path / "region.osm.pbf", near=OFFSHORE.generate_ride("AB"))


def test_write_nodes_copies_versions_and_tags(monkeypatch, tmp_path):
    monkeypatch.setattr(clip, "_CHUNK_BYTES", 1)
    ids = set(load_network(DEMO_EXTRACT).node_id[::9].tolist())
    files = [osmium.io.File(str(tmp_path / name), "osm,add_metadata=version") for name in "ab"]
    with osmium.SimpleWriter(files[0]) as actual_writer, osmium.SimpleWriter(files[1]) as expected_writer:
        clip.write_nodes(DEMO_EXTRACT, ids, actual_writer)
        for node in osmium.FileProcessor(DEMO_EXTRACT, osmium.osm.NODE):
            if node.id in ids:
                expected_writer.add(node)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    assert (tmp_path / "a").read_text().count("<node") == len(ids)


def read_output_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


@pytest.mark.slow
def test_run_output_is_independent_of_clipping_and_earlier_runs(cli, monkeypatch, tmp_path):
    extract = REGION.write_extract(tmp_path / "region.osm.pbf")
    REGION.write_track(tmp_path / "a.csv", "ABc")
    REGION.write_track(tmp_path / "b.csv", "PQ")
    options = ("--osm", extract, "--min-riders", 1)
    assert cli("run", "a.csv", *options, "--out", "unclipped").status == 0
    monkeypatch.setattr(osm, "_MAX_UNCLIPPED_BYTES", 0)
    assert cli("run", "a.csv", "b.csv", *options, "--out", "clipped").status == 0
    assert read_output_files("clipped") != read_output_files("unclipped")
    assert cli("run", "a.csv", *options, "--out", "clipped").status == 0
    assert read_output_files("clipped") == read_output_files("unclipped")


@pytest.mark.usefixtures("force_clipping")
@pytest.mark.slow
def test_ride_outside_large_extract_is_reported(cli, tmp_path):
    extract = REGION.write_extract(tmp_path / "region.osm.pbf")
    OFFSHORE.write_track(tmp_path / "offshore.csv", "AB")
    result = cli("run", "offshore.csv", "--osm", extract)
    assert "outside the map" in result.out + result.err
    REGION.write_track(tmp_path / "a.csv", "AB")
    result = cli("match", "offshore.csv", "a.csv", "--osm", extract, "--out", "out")
    assert result.status == 0
    assert re.search(r"offshore\.csv.* no street", result.err)
