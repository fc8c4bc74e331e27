import json
import re

import geopandas
import pyarrow.parquet as pq
import pytest

from tests.ascii_maps import AsciiMap

STREETS = AsciiMap("A-------B-------C\n\n\n\n        D", {"ABC": {"name": "High Street"}, "BD": {}})
DISTANT_STREETS = AsciiMap("A-----B", ["AB"], origin=(9, 45))


@pytest.fixture
def extract(tmp_path):
    return STREETS.write_extract(tmp_path / "streets.osm.pbf")


def test_match_writes_both_tables_and_skips_invalid_files(cli, tmp_path, extract):
    matched_count = STREETS.write_track(tmp_path / "a.csv", "ABD")
    unmatched_count = DISTANT_STREETS.write_track(tmp_path / "b.csv", "AB")
    (tmp_path / "bad.gpx").write_bytes(b"\x00\x01 not a track")
    result = cli("match", "a.csv", "bad.gpx", "b.csv", "--osm", extract, "--out", "out")
    assert result.status == 0
    assert "Skipped bad.gpx" in result.err
    assert re.search(r"b\.csv.* no street", result.err)

    fixes = pq.read_table("out/fixes.parquet").to_pydict()
    assert fixes["file"] == ["a.csv"] * matched_count + ["b.csv"] * unmatched_count
    assert [fixes["osm_way_id"][row] for row in (0, matched_count - 1, matched_count)] == [1, 2, None]
    routes = geopandas.read_parquet("out/routes.parquet")
    assert routes["edge_id"].tolist() == ["w1n65", "w2n66"]
    assert routes.to_crs(25832).length.tolist() == pytest.approx([160, 80], abs=8)
    assert json.loads(pq.read_schema("out/routes.parquet").metadata[b"geo"])["version"] == "1.1.0"


def test_match_ignores_its_output_and_the_extract_as_inputs(cli, tmp_path, extract):
    STREETS.write_track(tmp_path / "a.csv", "ABD")
    results = [cli("match", ".", "--osm", extract, "--out", ".") for _ in range(2)]
    assert results[0] == results[1]
    assert not results[1].err


def test_match_without_result_fails_and_writes_nothing(cli, tmp_path, extract):
    DISTANT_STREETS.write_track(tmp_path / "distant.csv", "AB")
    assert cli("match", "distant.csv", "--osm", extract, "--out", "out").status == 1
    assert cli("match", "distant.csv", "--osm", "none.osm.pbf", "--out", "out").status == 2
    assert cli("match", "distant.csv", "--osm", extract, "--out", "distant.csv").status == 2
    assert not (tmp_path / "out").exists()
