import csv
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import geopandas
import geoparquet_validator
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import rasterio.warp
import shapely
from lxml import etree

from geoannot.core.schemas import CREDIT, LICENCE
from geoannot.publish import write_outputs
from geoannot.publish.palette import IRI_COLOURS
from geoannot.publish.raster import MIN_PIXEL_BUDGET, write_raster
from geoannot.publish.spreadsheet import write_spreadsheet
from tests.ascii_maps import AsciiMap
from tests.publish.factories import COVERAGE_ONLY, create_result

FILE_NAMES = [
    "assets",
    "edges.csv",
    "edges.gpkg",
    "edges.parquet",
    "edges.pmtiles",
    "index.html",
    "osm",
    "report.html",
    "roughness.tif",
    "sections.parquet",
]
STREET_MAP = AsciiMap(
    """
    A--B--C
       |
       D--E
    """,
    {"ABC": {"name": "Königstraße"}, "BD": {}, "DE": {}},
    cell_m=50,
)
WAYS = {1: {"iri_m_per_km": [8, 8, 8, 2, 2, 2], "riders": [3, 3, 3, 3, 0, 3]}, 2: COVERAGE_ONLY}


@pytest.fixture(scope="module")
def result():
    return create_result(replace(STREET_MAP.network, extract_date="2025-03-04"), WAYS, simulated=True)


@pytest.fixture(scope="module")
def output_directory(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("output_directory")
    write_outputs(result, directory)
    return directory


def read_csv_rows(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_write_outputs_returns_the_final_manifest_without_modifying_the_result(result, tmp_path):
    original_manifest = deepcopy(result.manifest)
    manifest = write_outputs(result, tmp_path)
    assert result.manifest == original_manifest
    assert manifest.pop("osm_suggestions").keys() == {"tasks", "josm_ways", "josm_left_out"}
    assert manifest == original_manifest
    assert sorted(path.name for path in tmp_path.iterdir()) == FILE_NAMES


def test_importing_one_writer_does_not_import_the_others():
    script = "import sys, geoannot.publish.spreadsheet; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"geopandas", "jinja2", "pyogrio", "rasterio", "geoannot.analysis"}.isdisjoint(modules)


@pytest.mark.parametrize("name", ["edges", "sections"])
def test_parquet_matches_the_table_and_its_schema(result, output_directory, name):
    table = pq.read_table(output_directory / f"{name}.parquet")
    descriptor = json.loads((Path(__file__).parents[2] / "schemas" / f"{name}.json").read_text())
    assert [(f.name, str(f.type)) for f in table.schema] == [
        (f["name"], f["arrow_type"]) for f in descriptor["fields"]
    ]
    order = [(key, "ascending") for key in descriptor["primaryKey"]]
    assert table.drop_columns("bbox").sort_by(order).equals(getattr(result, name).sort_by(order))
    assert (
        geoparquet_validator.failed(geoparquet_validator.check(str(output_directory / f"{name}.parquet")))
        == []
    )


def test_every_table_has_attribution_and_the_simulated_flag(output_directory):
    with rasterio.open(output_directory / "roughness.tif") as raster:
        metadata_sets = [raster.tags(), *read_csv_rows(output_directory / "edges.csv")]
    for name in ("edges", "sections"):
        metadata_sets.append(pyogrio.read_info(output_directory / "edges.gpkg", layer=name)["layer_metadata"])
        metadata_sets.append(
            {
                k.decode(): v.decode()
                for k, v in pq.read_metadata(output_directory / f"{name}.parquet").metadata.items()
            }
        )
    expected = {"credit": CREDIT, "licence": LICENCE, "extract_date": "2025-03-04", "simulated": "true"}
    assert all(expected.items() <= metadata.items() for metadata in metadata_sets)


def test_output_is_independent_of_time_and_existing_files(result, output_directory, tmp_path):
    write_outputs(create_result(STREET_MAP.network, {3: {}}), tmp_path)
    write_outputs(result, tmp_path)
    assert read_files(tmp_path) == read_files(output_directory)
    assert pyogrio.get_gdal_config_option("OGR_CURRENT_DATE") is None


@pytest.mark.parametrize("ways", [{}, {1: COVERAGE_ONLY}])
def test_files_are_valid_without_measurements(tmp_path, ways):
    result = create_result(STREET_MAP.network, ways)
    write_outputs(result, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILE_NAMES
    for frame in (
        geopandas.read_parquet(tmp_path / "edges.parquet"),
        geopandas.read_file(tmp_path / "edges.gpkg", layer="edges"),
        pd.read_csv(tmp_path / "edges.csv"),
    ):
        assert len(frame) == len(result.edges)
        assert frame["iri_m_per_km"].isna().all()
    with rasterio.open(tmp_path / "roughness.tif") as raster:
        assert raster.read(1, masked=True).count() == 0


def test_geopackage_promotes_all_edges_to_multi_lines(result, output_directory):
    frame = geopandas.read_file(output_directory / "edges.gpkg", layer="edges")
    assert set(frame.geom_type) == {"MultiLineString"}
    assert list(shapely.get_num_geometries(frame.geometry)) == [1, 2, 1]
    assert shapely.equals(frame.geometry.to_numpy(), shapely.from_wkb(result.edges["geometry"])).all()
    assert list(frame["iri_class"].fillna("")) == ["poor", "very_good", ""]
    assert pyogrio.read_info(output_directory / "edges.gpkg", layer="sections")["features"] == len(
        result.sections
    )


def test_each_geopackage_layer_has_a_default_style_with_every_class(output_directory):
    with closing(sqlite3.connect(output_directory / "edges.gpkg")) as database:
        styles = database.execute(
            "select table_name, styleQML from layer_styles join gpkg_geometry_columns"
            " on table_name = f_table_name and column_name = f_geometry_column where useAsDefault"
            " and f_table_schema = '' order by update_time"  # the query that QGIS runs
        ).fetchall()
    assert sorted(name for name, _ in styles) == ["edges", "sections"]
    style = etree.fromstring(styles[0][1])
    assert style.xpath("//category/@value") == [*IRI_COLOURS, ""]
    assert style.xpath("//category/@symbol") == style.xpath("//symbol/@name")


def test_csv_is_readable_by_csv_module_and_pandas(result, output_directory):
    rows, frame = read_csv_rows(output_directory / "edges.csv"), pd.read_csv(output_directory / "edges.csv")
    assert [row["edge_id"] for row in rows] == list(frame["edge_id"]) == result.edges["edge_id"].to_pylist()
    assert [row["name"] for row in rows] == ["Königstraße", "Königstraße", ""]
    assert [row["iri_m_per_km"] for row in rows] == ["8", "2", ""]
    points = shapely.points(frame["lon"], frame["lat"])
    assert shapely.dwithin(points, shapely.from_wkb(result.edges["geometry"]), 2e-6).all()


@pytest.mark.parametrize(
    "name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "a;=1", "a\n=1", '";=1', "＝1"]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula(tmp_path, name, delimiter):
    street_map = AsciiMap("A--B", {"AB": {"name": name, "surface": name}}, origin=(-70, -30))
    write_spreadsheet(create_result(street_map.network, {1: {"gradient_percent": -3}}), tmp_path / "a.csv")
    [row] = read_csv_rows(tmp_path / "a.csv")
    assert row["name"].replace("'", "") == name
    assert float(row["gradient_percent"]) == -3
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell.lstrip() for cells in csv.reader(file, delimiter=delimiter) for cell in cells]
    assert [c for c in cells if c.startswith(tuple("=+-@＝")) and not c[1:].replace(".", "").isdigit()] == []
    assert not row["name"].lstrip().startswith(tuple("=+-@＝"))


def sample_iri(path, street_map, east_m, north_m):
    with rasterio.open(path) as raster:
        [x], [y] = rasterio.warp.transform(
            "EPSG:4326", raster.crs, *([c] for c in street_map.convert_to_lon_lat(east_m, north_m))
        )
        return next(raster.sample([(x, y)], masked=True))[0]


def test_raster_has_values_only_on_measured_streets(output_directory):
    values = [
        sample_iri(output_directory / "roughness.tif", STREET_MAP, *position)
        for position in ((70, 0), (170, 0), (225, 0), (150, -60))
    ]
    assert values == [8, 2, np.ma.masked, np.ma.masked]


def test_distant_rides_give_a_small_cloud_optimised_raster(tmp_path):
    street_map = AsciiMap("AB", ["AB", "CD"], cell_m=200)
    street_map.positions_m |= {"C": (350_000, -350_000), "D": (350_200, -350_000)}
    write_raster(
        create_result(street_map.network, {1: {"iri_m_per_km": 4}, 2: {"iri_m_per_km": 9}}),
        tmp_path / "a.tif",
    )
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.width * raster.height <= MIN_PIXEL_BUDGET
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.overviews(1)
        assert set(
            raster.read(
                1, masked=True, out_shape=(100, 100), resampling=rasterio.enums.Resampling.average
            ).compressed()
        ) == {4, 9}
    assert sample_iri(tmp_path / "a.tif", street_map, 350_100, -350_000) == 9
