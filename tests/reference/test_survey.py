import shutil

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geoannot.errors import UsageError
from geoannot.reference.survey import read_reference
from tests.ascii_maps import AsciiMap

# ABC is 400 m long, with a cycleway 8 m beside it and a side street.
MAP = AsciiMap(
    """
    E-------------------F
    A---------B---------C
    .
    .
    .
    .
    .
    .
    .
    .
    .
    .         D
    """,
    {"ABC": {}, "BD": {}, "EF": {"highway": "cycleway"}},
    row_m=8,
)


def create_line(from_m, to_m, north_m=-10):
    return shapely.LineString(
        [MAP.convert_to_lon_lat(from_m, north_m), MAP.convert_to_lon_lat(to_m, north_m)]
    )


def create_survey(lines, **columns):
    return geopandas.GeoDataFrame(columns, geometry=lines, crs=4326)


def read_iri_by_way(path):
    """Map each way id to the IRI of its surveyed sections, in order."""
    network = MAP.network
    reference = read_reference(path, network)
    way_id = network.get_way_column("osm_way_id", network.get_section_edges(reference.section)).to_numpy()
    return {way: list(reference.iri_m_per_km[way_id == way].round(2)) for way in set(way_id)}


def write_csv(tmp_path, text):
    (tmp_path / "survey.csv").write_text(text)
    return tmp_path / "survey.csv"


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "parquet"])
@pytest.mark.parametrize("crs", [4326, 25832, 31466])
def test_lines_snap_to_the_nearest_parallel_street(tmp_path, suffix, crs):
    frame = create_survey([create_line(0, 100), create_line(400, 100)], IRI=[2.0, 5.0]).to_crs(crs)
    path = tmp_path / f"survey.{suffix}"
    (frame.to_parquet if suffix == "parquet" else frame.to_file)(path)
    assert read_iri_by_way(path) == {1: [2, 2, 5, 5, 5, 5, 5, 5]}


def test_short_records_are_averaged_and_barely_covered_sections_are_omitted(tmp_path):
    lines = [create_line(start, start + 10) for start in range(0, 60, 10)]
    create_survey(lines, iri=[1, 2, 3, 4, 5, 9]).to_file(tmp_path / "a.gpkg")
    assert read_iri_by_way(tmp_path / "a.gpkg") == {1: [3]}


def test_way_id_selects_between_parallel_ways(tmp_path):
    create_survey([create_line(0, 100, -6)], iri=[4], osm_way_id=[3]).to_file(tmp_path / "a.gpkg")
    assert read_iri_by_way(tmp_path / "a.gpkg") == {3: [4, 4]}


@pytest.mark.parametrize("suffix", ["geojson", "parquet"])
def test_numbers_stored_as_text_and_rows_without_geometry(tmp_path, suffix):
    frame = create_survey([create_line(0, 50), None, create_line(9000, 9100)], iri=["2,5", "3", "4"])
    path = tmp_path / f"survey.{suffix}"
    (frame.to_parquet if suffix == "parquet" else frame.to_file)(path)
    assert read_iri_by_way(path) == {1: [2.5]}
    assert read_reference(path, MAP.network).record_count == 3


def test_parquet_without_geometry(tmp_path):
    pq.write_table(pa.table({"osm_way_id": [2, None, 1], "iri": [3, 4, None]}), tmp_path / "a.parquet")
    assert read_iri_by_way(tmp_path / "a.parquet") == {2: [3, 3]}


@pytest.mark.parametrize(
    "text",
    [
        "osm_way_id,iri_m_per_km\n2,2.5\n",
        "Survey 2025\n\nWay ID;IRI (m/km)\n2;2,5\n\n;\n",
        "way\tiri\nhttps://www.openstreetmap.org/way/2\t2.5\nw999\t7\n",
        "osm_id,IRI left,IRI right\n2,2,3\n",
        "osm_id,IRI left,IRI right\n2,-1,2.5\n",
        "way_id,IRI (in/mi)\n2,158.4\n",
        "way_id,iri,iri_class\n2,2,good\n2,3,good\n1,,\n3,0,\n",
    ],
)
def test_way_id_table_variants(tmp_path, text):
    assert read_iri_by_way(write_csv(tmp_path, text)) == {2: [2.5, 2.5]}


def test_table_of_end_points(tmp_path):
    (lon, lat), (end_lon, end_lat) = create_line(0, 100).coords
    rows = f"{lat},{lon},{end_lat},{end_lon},3\n0,0,{end_lat},{end_lon},9\n,,,,9\n"
    path = write_csv(tmp_path, f"Start Lat,Start Lon,Latitude (end),LongitudeEnd,IRI\n{rows}")
    assert read_iri_by_way(path) == {1: [3, 3]}


def test_shapefile_in_a_zipped_directory(tmp_path):
    (tmp_path / "May survey").mkdir()
    create_survey([create_line(0, 50)], iri=[3]).to_file(tmp_path / "May survey" / "a.shp")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path, "May survey")
    assert read_iri_by_way(tmp_path / "a.zip") == {1: [3]}


def test_table_with_wkt_geometry(tmp_path):
    assert read_iri_by_way(write_csv(tmp_path, f'WKT,iri\n"{create_line(0, 50).wkt}",3\n')) == {1: [3]}


@given(st.floats(0, 200), st.floats(0, 200))
def test_edge_interval_gives_half_covered_sections(tmp_path_factory, from_m, to_m):
    network = MAP.network
    edge_id, other_edge_id = network.get_edge_ids(np.array([0, 2]))
    text = f"edge_id,from_m,to_m,iri\n{edge_id},{from_m},{to_m},3\n{other_edge_id},,,4\n"
    reference = read_reference(write_csv(tmp_path_factory.mktemp("interval"), text), network)
    _, start_m, end_m = network.get_section_spans(np.arange(4))
    covered_fraction = (np.minimum(end_m, max(from_m, to_m)) - np.maximum(start_m, min(from_m, to_m))) / (
        end_m - start_m
    )
    assert list(reference.section[reference.record == 0]) == list(np.flatnonzero(covered_fraction >= 0.5))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("way_id,roughness\n2,3\n", "iri_m_per_km"),
        ("way_id,iri\n2,160\n1,95\n", "inches per mile"),
        ("way_id,iri,mean iri\n2,3,4\n", "Several columns"),
        ("way_id,iri\n2,rough\n", "'rough'"),
        ("way_id,iri\nHigh Street,3\n", "not the id"),
        ("street,iri\nHigh Street,3\n", "osm_way_id"),
        ("way_id,iri\n999,3\n", "same area"),
        ("way_id,iri\n2,0\n", "no IRI value"),
        ('wkt,iri\n"LINESTRING (300000 5600000, 300100 5600000)",3\n', "not degrees"),
    ],
)
def test_invalid_table_raises_usage_error_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_reference(write_csv(tmp_path, text), MAP.network)


@pytest.mark.parametrize("name", ["a.gpkg", "a.parquet", "a.geojson", "a.csv", "a.zip"])
def test_missing_or_damaged_file_raises_usage_error(tmp_path, name):
    with pytest.raises(UsageError, match="does not exist"):
        read_reference(tmp_path / name, MAP.network)
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(UsageError, match="cannot be used"):
        read_reference(tmp_path / name, MAP.network)
