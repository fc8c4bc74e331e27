import gzip

import pytest

from geoannot import GeoannotError, load_network
from geoannot.osm.cells import find_cells
from geoannot.osm.clip import read_ways_near


def encode_extract(way_count=60, *, attributes=lambda way_id: 'version="2"', end=""):
    nodes = "".join(
        f'<node id="{index}" version="1" lat="52.{index:04}" lon="13.4"/>'
        for index in range(1, way_count + 2)
    )
    ways = "".join(
        f'<way {attributes(way_id)} id="{way_id}"><nd ref="{way_id}"/><nd ref="{way_id + 1}"/>'
        '<tag k="highway" v="residential"/></way>\n'
        for way_id in range(1, way_count + 1)
    )
    return f'<osm version="0.6">{nodes}{ways}{end}</osm>'.encode()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_ways_deleted_in_josm_are_omitted(tmp_path, compress):
    path = tmp_path / "map.osm"
    actions = {2: "action='delete'", 3: 'action="modify"'}
    path.write_bytes(compress(encode_extract(3, attributes=lambda way_id: actions.get(way_id, ""))))
    network = load_network(path)
    assert network.ways["osm_way_id"].to_pylist() == [1, 3]
    assert read_ways_near(path, find_cells(network.lon, network.lat))[0]["osm_way_id"].to_pylist() == [1, 3]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [('version="1"', None), ('version="2"', 2), ('version="1" timestamp="2020-01-01T00:00:00Z"', 1)],
)
def test_version_1_without_a_timestamp_on_every_way_is_fake(tmp_path, attributes, expected):
    (path := tmp_path / "map.osm").write_bytes(encode_extract(attributes=lambda _: attributes))
    assert set(load_network(path).ways["version"].to_pylist()) == {expected}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_extract(end="<remark> runtime error: Query timed out. </remark>"), "incomplete: Overpass"),
        (b'<osm version="0.6"><way id="1"><nd ref="1" lat="52" lon="13"/></way></osm>', "'out geom'"),
        (b'<osm version="1" generator="OSMnx"></osm>', "OSMnx 1"),
        (b'{"elements": []}', "JSON"),
        (b"PK\x03\x04", "zip archive"),
        (gzip.compress(encode_extract())[:-40], "damaged"),
    ],
    ids=range(6),
)
def test_other_exports_are_named(tmp_path, content, message):
    (path := tmp_path / "map.osm").write_bytes(content)
    with pytest.raises(GeoannotError, match=message):
        load_network(path)
