import json
import re

import osmium
import pytest
import shapely
from lxml import etree

from benchmarks.suggestions import read_fixes, read_objects
from geoannot.analysis.tag_suggestions import INCOMPLETE_WAY_REASON
from geoannot.core.schemas import CREDIT
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.publish.osm import write_suggestions
from tests.ascii_maps import AsciiMap
from tests.publish.factories import create_result, create_street_map


def read_tasks(directory):
    *lines, last = (directory / "osm" / "maproulette.geojsonl").read_bytes().split(b"\n")
    assert last == b""
    assert all(line.startswith(b"\x1e{") for line in lines)
    return [json.loads(line[1:]) for line in lines]


def test_fix_has_the_maproulette_cooperative_work_format(tmp_path):
    street_map = create_street_map({"name": "Line\u2028[break](x)"})
    result = create_result(street_map.network, {1: {"riders": [3, 3, 0, 3, 3, 3]}})
    assert write_suggestions(result, tmp_path)["tasks"]["fix"] == 1
    [task] = read_tasks(tmp_path)
    change = {"id": "way/1", "operations": [{"operation": "setTags", "data": {"surface": "asphalt"}}]}
    assert task["cooperativeWork"] == {
        "meta": {"version": 2, "type": 1},
        "operations": [{"operationType": "modifyElement", "data": change}],
    }
    [feature] = task["features"]
    assert feature["properties"]["@id"] == "way/1"
    assert feature["properties"]["evidence"].startswith(
        "3 riders measured this 300 m way, most recently in 2025-06."
    )
    assert CREDIT in feature["properties"]["credit"]
    # The geometry equals the published edge, which excludes the unridden section.
    published = shapely.from_wkb(result.edges["geometry"][0].as_py())
    assert shapely.hausdorff_distance(shapely.geometry.shape(feature["geometry"]), published, 0.1) < 1e-6


@pytest.mark.parametrize(("simulated", "upload"), [(False, "false"), (True, "never")])
def test_simulated_suggestions_are_flagged_and_cannot_be_uploaded(tmp_path, simulated, upload):
    street_map = create_street_map()
    write_suggestions(
        create_result(
            street_map.network,
            {1: {}},
            extract=street_map.write_extract(tmp_path / "a.osm"),
            simulated=simulated,
        ),
        tmp_path,
    )
    properties = read_tasks(tmp_path)[0]["features"][0]["properties"]
    assert properties["simulated"] == properties["evidence"].startswith("SIMULATED") == simulated
    root = etree.parse(tmp_path / "osm" / "suggestions.osm").getroot()
    assert (root.get("upload"), root.xpath("way/@action")) == (upload, ["modify"])
    assert ("SIMULATED" in root[0].text) == simulated


def test_josm_file_changes_only_the_suggested_tags_of_a_real_extract(tmp_path):
    network = load_network(DEMO_EXTRACT)
    ways = {way: {} for way in network.ways["osm_way_id"].to_pylist()[::3]}
    counts = write_suggestions(create_result(network, ways, extract=DEMO_EXTRACT), tmp_path)
    fixes = {("w", way): tags for way, tags in read_fixes(tmp_path).items()}
    before, after = read_objects(DEMO_EXTRACT), read_objects(tmp_path / "osm" / "suggestions.osm")
    assert counts["josm_ways"] == len(fixes) > 20
    assert set(after) == {*fixes, *(("n", node) for way in fixes for node in before[way][1])}
    for name, actual in after.items():
        version, geometry, tags = before[name]
        assert not tags.keys() & fixes.get(name, {}).keys()
        assert actual == (version, geometry, tags | fixes.get(name, {}))


@pytest.mark.parametrize(
    ("stripped", "reason"),
    [("way", "has no version numbers"), ("node", "nodes or their version numbers"), (None, "extract file")],
)
def test_way_without_exact_source_data_is_omitted_with_a_reason(tmp_path, stripped, reason):
    extract = create_street_map().write_extract(tmp_path / "a.osm")
    extract.write_text(re.sub(f'(<{stripped} id="\\d+") version="1"', r"\1", extract.read_text()))
    counts = write_suggestions(
        create_result(load_network(extract), {1: {}}, extract=stripped and extract), tmp_path
    )
    [(actual_reason, count)] = counts["josm_left_out"].items()
    assert (reason in actual_reason, count, counts["josm_ways"]) == (True, 1, 0)
    assert read_objects(tmp_path / "osm" / "suggestions.osm") == {}
    assert f"{actual_reason}: way 1." in (tmp_path / "osm" / "suggestions.osm").read_text()
    assert "cooperativeWork" in read_tasks(tmp_path)[0]


def test_nodes_retain_their_versions_and_tags(tmp_path):
    extract = create_street_map().write_extract(tmp_path / "a.osm")
    tree = etree.parse(extract)
    tree.find("node").set("version", "7")
    etree.SubElement(tree.find("node"), "tag", k="note", v='</node> "é"\n')
    tree.write(extract)
    write_suggestions(create_result(load_network(extract), {1: {}}, extract=extract), tmp_path)
    before, after = read_objects(extract), read_objects(tmp_path / "osm" / "suggestions.osm")
    assert after.pop(("w", 1))[2] == before.pop(("w", 1))[2] | {"surface": "asphalt"}
    assert after == before
    assert after["n", ord("A")][0] == 7


def test_invalid_xml_character_omits_only_its_way(tmp_path):
    street_map = AsciiMap("A--B--C", {"AB": {"note": "a\x07b"}, "BC": {"note": '<"&>\n\t--'}})
    extract = street_map.write_extract(tmp_path / "a.osm.pbf")
    write_suggestions(create_result(load_network(extract), {1: {}, 2: {}}, extract=extract), tmp_path)
    objects = read_objects(tmp_path / "osm" / "suggestions.osm")
    assert ("w", 1) not in objects
    assert objects["w", 2][2]["note"] == '<"&>\n\t--'


def test_invalid_xml_character_in_a_node_tag_omits_only_its_way(tmp_path):
    street_map = AsciiMap("A--B--C", ["AB", "BC"])
    extract = tmp_path / "tagged.osm.pbf"
    with osmium.SimpleWriter(extract) as writer:
        for element in osmium.FileProcessor(street_map.write_extract(tmp_path / "a.osm")):
            writer.add(element.replace(tags={"note": "a\x07b"}) if element.id == ord("A") else element)
    summary = write_suggestions(
        create_result(load_network(extract), {1: {}, 2: {}}, extract=extract), tmp_path
    )
    assert summary["josm_left_out"] == {"a tag has a character that XML cannot hold": 1}
    assert set(read_objects(tmp_path / "osm" / "suggestions.osm")) == {
        ("w", 2),
        ("n", ord("B")),
        ("n", ord("C")),
    }


def test_incomplete_way_gets_no_fix(tmp_path):
    street_map = create_street_map(nodes="ABZ")
    result = create_result(street_map.network, {1: {}}, extract=street_map.write_extract(tmp_path / "a.osm"))
    assert write_suggestions(result, tmp_path)["josm_left_out"] == {INCOMPLETE_WAY_REASON: 1}
    [task] = read_tasks(tmp_path)
    assert "cooperativeWork" not in task
    assert INCOMPLETE_WAY_REASON in task["features"][0]["properties"]["evidence"]
    assert read_objects(tmp_path / "osm" / "suggestions.osm") == {}


def test_both_files_are_valid_and_empty_without_rides(tmp_path):
    assert not any(
        write_suggestions(create_result(create_street_map().network, {}), tmp_path)["tasks"].values()
    )
    assert read_tasks(tmp_path) == []
    assert read_objects(tmp_path / "osm" / "suggestions.osm") == {}
