import json

import duckdb
import geopandas
import geoparquet_validator
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geoannot.storage.geoparquet import (
    BBOX_FIELD,
    decode_geometries,
    is_geoparquet,
    read_geoparquet,
    write_geoparquet,
)

LINE = shapely.LineString([(6, 50), (6.1, 50.2)])
MULTI_LINE = shapely.MultiLineString([[(-7, -51), (-7.1, -51)], [(-7.2, -51), (-7.3, -51.5)]])


def create_table(geometries):
    wkb = pa.array(shapely.to_wkb(np.array(geometries, object)), pa.binary())
    return pa.table({"n": np.arange(len(geometries)), "geometry": wkb})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


@pytest.mark.parametrize("geometries", [[], [LINE], [LINE, MULTI_LINE], [LINE, None]])
def test_validator_geopandas_and_duckdb_accept_the_file(path, geometries):
    write_geoparquet(create_table(geometries), path, sort=False)

    # The validator contains the official 1.1 metadata schema, and also checks the data against the metadata.
    report = geoparquet_validator.check(str(path))
    assert geoparquet_validator.failed(report, "core") + geoparquet_validator.failed(report, "covering") == []
    assert sum(outcome["status"] == "pass" for outcome in report["outcomes"]) > 5
    frame = geopandas.read_parquet(path)
    assert (frame.crs.to_string(), list(frame.geometry)) == ("OGC:CRS84", geometries)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        rows = database.execute("select st_astext(geometry) from read_parquet(?)", [str(path)]).fetchall()
    assert [shapely.from_wkt(wkt) for (wkt,) in rows] == geometries


def test_file_metadata_and_covering_are_exact(path):
    write_geoparquet(create_table([LINE, MULTI_LINE]), path, metadata={"credit": "© somebody"})
    metadata = pq.read_metadata(path).metadata
    geo = json.loads(metadata[b"geo"])
    assert (geo["version"], metadata[b"credit"].decode()) == ("1.1.0", "© somebody")
    assert geo["columns"]["geometry"]["geometry_types"] == ["LineString", "MultiLineString"]
    assert geo["columns"]["geometry"]["bbox"] == [-7.3, -51.5, 6.1, 50.2]
    assert list(geopandas.read_parquet(path, bbox=(5, 49, 7, 51)).n) == [0]


def test_field_types_nullability_and_descriptions_are_preserved(path):
    schema = pa.schema(
        [
            pa.field("n", pa.int32(), nullable=False, metadata={"description": "The row index"}),
            pa.field("geometry", pa.binary(), nullable=False, metadata={"description": "The line"}),
        ]
    )
    write_geoparquet(create_table([LINE]).cast(schema), path)
    assert pq.read_schema(path).remove_metadata().equals(schema.append(BBOX_FIELD), check_metadata=True)


def test_empty_table_has_no_bounds(path):
    write_geoparquet(create_table([]), path)
    assert "bbox" not in json.loads(pq.read_metadata(path).metadata[b"geo"])["columns"]["geometry"]


@given(seed=st.integers(0, 1000), side=st.sampled_from([2, 4, 16]))
def test_sorted_rows_follow_a_continuous_curve(tmp_path_factory, seed, side):
    path = tmp_path_factory.mktemp("sorted") / "table.parquet"
    points = shapely.points(np.random.default_rng(seed).permutation(list(np.ndindex(side, side))))
    write_geoparquet(create_table(points), path)
    table = pq.read_table(path)
    assert (decode_geometries(table) == points[table["n"].to_numpy()]).all()
    steps = np.diff(shapely.get_coordinates(decode_geometries(table)), axis=0)
    assert (np.abs(steps).sum(axis=1) == 1).all()


def test_rows_without_bounds_sort_last(path):
    write_geoparquet(create_table([None, shapely.LineString(), LINE]), path)
    assert pq.read_table(path)["n"].to_pylist() == [2, 0, 1]


def test_reader_preserves_nullable_integers_and_omits_the_covering(path):
    table = create_table([LINE, None]).append_column("osm_way_id", pa.array([2**53 + 1, None]))
    write_geoparquet(table, path)
    frame = read_geoparquet(path)
    assert is_geoparquet(path)
    assert (list(frame.columns), list(frame.geometry)) == (table.column_names, [LINE, None])
    assert pa.array(frame["osm_way_id"]).to_pylist() == [2**53 + 1, None]


def test_reader_returns_the_crs_and_a_stored_index(path):
    geopandas.GeoDataFrame({"id": ["a"]}, geometry=[LINE], crs=3067).set_index("id").to_parquet(path)
    frame = read_geoparquet(path)
    assert (frame.crs.to_epsg(), list(frame["id"])) == (3067, ["a"])


def test_reader_rejects_plain_parquet(path):
    pq.write_table(create_table([LINE]), path)
    assert not is_geoparquet(path)
    with pytest.raises(ValueError, match="geo metadata"):
        read_geoparquet(path)
