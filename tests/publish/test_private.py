"""Test what the outputs state about being private, and about what they withhold."""

import csv
import json

import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
from lxml import etree, html
from pmtiles.reader import MemorySource, Reader

from geoannot.publish import write_outputs
from geoannot.publish.tiles import write_tiles
from tests.publish.factories import create_result, create_street_map

PRIVATE_SETTINGS = {"private": True, "min_riders": 1, "privacy_radius_m": 0}


def write_directory(directory, ways, **settings):
    directory.mkdir(exist_ok=True)
    write_outputs(create_result(create_street_map().network, ways, **settings), directory)
    return directory


def read_page_text(path):
    return " ".join(html.fromstring(path.read_text()).text_content().split())


def read_tile_metadata(path):
    return Reader(MemorySource(path.read_bytes())).metadata()


@pytest.mark.parametrize("is_private", [True, False])
def test_every_file_states_whether_it_is_private(tmp_path, is_private):
    write_directory(
        tmp_path, {1: {"riders": 9, "measuring_riders": 9}}, **PRIVATE_SETTINGS if is_private else {}
    )
    expected = json.dumps(is_private)
    for name in ("index.html", "report.html"):
        text = read_page_text(tmp_path / name)
        assert ("Private:" in text, "Do not share it" in text) == (is_private, is_private)
        assert ("Sections with fewer than 3 riders are withheld" in text) != is_private
    assert ('@top-center { content: "PRIVATE' in (tmp_path / "report.html").read_text()) == is_private
    for name in ("edges", "sections"):
        assert pq.read_schema(tmp_path / f"{name}.parquet").metadata[b"private"].decode() == expected
        assert pyogrio.read_info(tmp_path / "edges.gpkg", layer=name)["layer_metadata"]["private"] == expected
    with rasterio.open(tmp_path / "roughness.tif") as raster:
        assert raster.tags()["private"] == expected
    [row] = csv.DictReader((tmp_path / "edges.csv").read_text().splitlines())
    assert row.get("private", "false") == expected
    write_tiles(tmp_path / "edges.parquet", tmp_path / "retiled.pmtiles")
    for name in ("edges.pmtiles", "retiled.pmtiles"):
        assert read_tile_metadata(tmp_path / name).get("private", "false") == expected

    assert etree.parse(tmp_path / "osm/suggestions.osm").getroot().get("upload") == (
        "never" if is_private else "false"
    )
    assert ((tmp_path / "osm/maproulette.geojsonl").stat().st_size == 0) == is_private


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "at least 3 different people have ridden it, away from where they start"),
        ({"min_riders": 2, "privacy_radius_m": 0}, "at least 2 different people have ridden it. No section"),
        ({"min_riders": 1}, "nothing is published near where they start"),
        (PRIVATE_SETTINGS, "No street has a usable ride."),
    ],
)
def test_empty_pages_give_the_reason(tmp_path, settings, expected):
    write_directory(tmp_path, {}, **settings)
    assert expected in read_page_text(tmp_path / "index.html")
    assert expected in read_page_text(tmp_path / "report.html")
