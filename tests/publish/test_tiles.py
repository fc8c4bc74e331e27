"""Decode the tiles with GDAL, which is independent of the writer, or with mapbox-vector-tile."""

import gzip

import geopandas
import mapbox_vector_tile
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from pmtiles.reader import MemorySource, Reader, all_tiles

from geoannot.core.osm_tags import SURFACES
from geoannot.errors import GeoannotError
from geoannot.publish.tiles import pyramid, write_result_tiles, write_tiles
from geoannot.settings import IRI_CLASS_LIMITS_M_PER_KM, IRI_CLASSES
from tests.ascii_maps import AsciiMap
from tests.publish.factories import COVERAGE_ONLY, create_result

ZOOMS = range(8, 16)


def create_frame(lines, **columns):
    return geopandas.GeoDataFrame({"edge_id": range(len(lines)), **columns}, geometry=list(lines), crs=4326)


def create_grid_edges(side, *, step=0.0007, seed=0):
    """Create a jittered grid of edges with random values, so that few edges can be merged."""
    rng = np.random.default_rng(seed)
    nodes = np.stack(np.mgrid[:side, :side], axis=-1) + rng.uniform(-0.3, 0.3, (side, side, 2))
    nodes = nodes * step + (9.16, 45.45)
    pairs = [
        np.stack([a, b], axis=2).reshape(-1, 2, 2)
        for a, b in ((nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1]))
    ]
    lines = shapely.linestrings(np.concatenate(pairs))
    iri = rng.lognormal(1.3, 0.5, len(lines))
    return create_frame(
        lines,
        iri_m_per_km=iri,
        iri_class=np.array(IRI_CLASSES)[np.searchsorted(IRI_CLASS_LIMITS_M_PER_KM, iri)],
        surface=rng.choice(SURFACES, len(lines)),
        riders=rng.integers(1, 12, len(lines)),
    )


@pytest.fixture
def build_archive(tmp_path):
    def write_frame(edges):
        edges.to_parquet(tmp_path / "edges.parquet")
        write_tiles(tmp_path / "edges.parquet", tmp_path / "edges.pmtiles")
        return tmp_path / "edges.pmtiles"

    return write_frame


def read_layer(archive, zoom, layer="edges"):
    return pyogrio.read_dataframe(archive, layer=layer, ZOOM_LEVEL=zoom)


def read_tiles(archive):
    return dict(all_tiles(MemorySource(archive.read_bytes())))


def decode_features(archive, zoom, layer="edges"):
    tiles = [
        mapbox_vector_tile.decode(gzip.decompress(t))
        for (z, *_), t in read_tiles(archive).items()
        if z == zoom
    ]
    return [feature for tile in tiles for feature in tile.get(layer, {"features": []})["features"]]


def compute_visible_fraction(expected, drawn, zoom, *, pixels=1):
    """Return the fraction of the `expected` lines whose midpoint is within `pixels` of a `drawn` line."""
    midpoints = expected.to_crs(3857).interpolate(0.5, normalized=True)
    tree = shapely.STRtree(shapely.get_parts(drawn.geometry))
    return len(set(tree.query(midpoints, "dwithin", pixels * 40_075_017 / 512 / 2**zoom)[0])) / len(expected)


def test_every_edge_has_its_values_from_zoom_14(build_archive):
    edges = create_grid_edges(25)
    archive = build_archive(edges)
    for zoom in (14, 15):
        features = read_layer(archive, zoom).dissolve("edge_id")
        assert list(features.index) == list(edges.edge_id)
        assert list(features.surface) == list(edges.surface)
        assert features.iri_m_per_km.to_numpy() == pytest.approx(edges.iri_m_per_km, abs=0.051)
        assert (
            shapely.hausdorff_distance(features.geometry.array, edges.to_crs(3857).geometry.array).max() < 1.5
        )
    assert all("edge_id" not in feature["properties"] for feature in decode_features(archive, 13))


def test_merged_lines_retain_their_length_and_every_class(build_archive):
    edges = create_grid_edges(20)
    archive = build_archive(edges)
    assert read_layer(archive, 11).length.sum() == pytest.approx(edges.to_crs(3857).length.sum(), rel=0.03)
    for zoom in ZOOMS:
        drawn = read_layer(archive, zoom)
        for (iri_class, surface), expected in edges[edges.riders >= 5].groupby(["iri_class", "surface"]):
            same_class = drawn[
                (drawn.iri_class == iri_class) & (drawn.surface == surface) & (drawn.riders_from >= 5)
            ]
            assert compute_visible_fraction(expected, same_class, zoom) == 1


def test_adjacent_edges_of_one_class_merge_into_one_line(build_archive):
    ends = 9.1 + np.arange(41) * 0.0001
    lines = [shapely.LineString([(ends[i], 45.4), (ends[i + 1], 45.4)][:: (-1) ** i]) for i in range(40)]
    [feature] = decode_features(
        build_archive(create_frame(lines, iri_class="good").sample(frac=1, random_state=0)), 8
    )
    assert feature["geometry"]["type"] == "LineString"
    assert len(feature["geometry"]["coordinates"]) == 2


def test_tiny_rough_edge_is_drawn_last_at_every_zoom(build_archive):
    edges = create_grid_edges(6).assign(iri_class="fine", iri_m_per_km=2.0)
    edges.loc[0, ["iri_class", "iri_m_per_km"]] = "awful", 20.0
    edges.loc[0, "geometry"] = shapely.LineString([(9.161, 45.451), (9.161, 45.451001)])
    archive = build_archive(edges)
    for zoom in ZOOMS:
        assert (
            compute_visible_fraction(edges[:1], read_layer(archive, zoom).query("iri_class == 'awful'"), zoom)
            == 1
        )
    assert decode_features(archive, 8)[-1]["properties"]["iri_class"] == "awful"


def test_no_segment_has_zero_length(build_archive):
    archive = build_archive(create_grid_edges(12, step=0.00005))
    for feature in (feature for zoom in ZOOMS for feature in decode_features(archive, zoom)):
        for part in shapely.get_parts(shapely.geometry.shape(feature["geometry"])):
            assert np.diff(part.coords, axis=0).any(axis=1).all()


def test_oversized_tiles_retain_the_network_and_the_roughest_edges(build_archive, monkeypatch):
    monkeypatch.setattr(pyramid, "MAX_TILE_BYTES", 9000)
    edges = create_grid_edges(50, step=0.0014)
    archive = build_archive(edges)
    assert max(map(len, read_tiles(archive).values())) <= 9000
    assert read_layer(archive, 14).edge_id.nunique() == len(edges)
    for zoom in (8, 10):
        drawn = read_layer(archive, zoom)
        assert compute_visible_fraction(edges, drawn, zoom, pixels=2) > 0.99
        worst = "iri_class == 'very_poor'"
        assert compute_visible_fraction(edges.query(worst), drawn.query(worst), zoom, pixels=2) == 1


def test_oversized_tile_at_zoom_14_drops_values_but_no_edge(build_archive, monkeypatch):
    monkeypatch.setattr(pyramid, "MAX_TILE_BYTES", 500)
    edges = create_grid_edges(10, step=0.0001)
    features = [feature["properties"] for feature in decode_features(build_archive(edges), 14)]
    assert {feature["edge_id"] for feature in features} == set(edges.edge_id)
    assert all("iri_class" in feature and "iri_m_per_km" not in feature for feature in features)


def test_null_values_are_omitted_and_uncertainty_is_flagged(build_archive):
    nan = np.nan
    edges = create_frame(
        create_grid_edges(2).geometry,
        iri_m_per_km=[nan, 3.0, 3.0, 12.0],
        iri_low=[nan, 2.8, 1.5, 11.0],
        iri_high=[nan, 4.0, 4.0, 20.0],
        surface=[None, "sett", "sett", "paved"],
        surface_confidence=[nan, 0.5, 0.9, 0.9],
        osm_surface=["sett", None, "asphalt", "asphalt"],
        riders=[1, 2, nan, 40],
    )
    properties = {
        f["properties"]["edge_id"]: f["properties"] for f in decode_features(build_archive(edges), 14)
    }
    assert properties[0] == {"edge_id": 0, "osm_surface": "sett", "riders": 1, "riders_from": 1}
    assert [properties[i]["iri_class"] for i in (1, 2, 3)] == ["good", "good", "very_poor"]
    assert [i for i in range(4) if "iri_unsure" in properties[i]] == [2]
    assert (
        "iri_unsure"
        in decode_features(build_archive(edges[3:].assign(measuring_riders=1)), 8)[0]["properties"]
    )
    assert [i for i in range(4) if "surface_unsure" in properties[i]] == [1]
    assert [properties[i]["agreement"] for i in (1, 2, 3)] == ["untagged", "differs", "agrees"]


def test_output_is_independent_of_column_types_and_name_case(build_archive):
    edges = create_grid_edges(6)
    expected = build_archive(edges).read_bytes()
    other = edges.astype({"surface": "category", "riders": float}).rename(columns=str.upper)
    assert build_archive(other.set_geometry("GEOMETRY").assign(remark="x")).read_bytes() == expected


def test_projected_crs_is_transformed(build_archive):
    edges = create_grid_edges(4)
    assert compute_visible_fraction(edges, read_layer(build_archive(edges.to_crs(32632)), 15), 15) == 1


def test_plain_parquet_gives_the_same_archive_as_geoparquet(build_archive, tmp_path):
    edges = create_grid_edges(4)
    edges.to_wkb().rename(columns=str.upper).to_parquet(tmp_path / "plain.parquet")
    write_tiles(tmp_path / "plain.parquet", tmp_path / "plain.pmtiles")
    assert (tmp_path / "plain.pmtiles").read_bytes() == build_archive(edges).read_bytes()


def test_crs_without_a_transformation_is_reported(build_archive):
    edges = create_grid_edges(2).set_crs('LOCAL_CS["site",UNIT["metre",1]]', allow_override=True)
    with pytest.raises(GeoannotError, match="CRS that cannot be transformed"):
        build_archive(edges)


def test_multi_lines_rings_heights_and_missing_geometry_are_accepted(build_archive):
    wkts = [
        "MULTILINESTRING ((9 45, 9.001 45), (9.002 45, 9.003 45))",
        "LINESTRING (9 45.001, 9.001 45.001, 9 45.002, 9 45.001)",
        "LINESTRING Z (9 45.003 100, 9.001 45.003 101)",
        "LINESTRING EMPTY",
        None,
    ]
    edges = create_frame(shapely.from_wkt(wkts))
    archive = build_archive(edges)
    assert set(read_layer(archive, 14).edge_id) == {0, 1, 2}
    assert read_layer(archive, 13).length.sum() == pytest.approx(edges.to_crs(3857).length.sum(), rel=0.01)


def test_edge_across_the_antimeridian_does_not_span_the_world(build_archive):
    archive = build_archive(create_frame([shapely.LineString([(179.999, -16.8), (-179.999, -16.8)])]))
    assert {x for zoom, x, _ in read_tiles(archive) if zoom == 15} == {0, 2**15 - 1}


def test_empty_table_gives_a_valid_archive(build_archive):
    archive = build_archive(create_grid_edges(2)[:0])
    reader = Reader(MemorySource(archive.read_bytes()))
    assert (reader.header()["min_zoom"], reader.header()["max_zoom"]) == (8, 15)
    assert "OpenStreetMap" in reader.metadata()["attribution"]
    assert reader.metadata()["licence"] == "ODbL-1.0"
    assert read_layer(archive, 14).empty


def test_command_writes_an_archive(cli, tmp_path):
    create_grid_edges(3).to_parquet("edges.parquet")
    call = cli("tiles", "edges.parquet", "--out", "new/city.pmtiles", "--min-zoom", 5)
    assert (call.status, call.out) == (0, "")
    assert "12 edges" in call.err
    assert {zoom for zoom, *_ in read_tiles(tmp_path / "new/city.pmtiles")} == set(range(5, 16))
    assert cli("tiles", "edges.parquet", "--out", "edges.parquet").status == 2
    assert cli("tiles", "absent.parquet", "--out", "city.pmtiles").status == 2


def create_wkb_column(wkt):
    return [shapely.from_wkt(wkt).wkb]


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        (None, "not a GeoParquet file"),
        ({"edge_id": [1]}, "no column geometry"),
        ({"geometry": create_wkb_column("LINESTRING (0 0, 1 1)")}, "no column edge_id"),
        ({"edge_id": [1], "geometry": [b"junk"]}, "not valid WKB"),
        ({"edge_id": [1], "geometry": create_wkb_column("POINT (1 1)")}, "not lines"),
        (
            {"edge_id": [1], "geometry": create_wkb_column("LINESTRING (5e5 5e6, 6e5 5e6)")},
            "not longitude and latitude",
        ),
        (
            {"edge_id": [1], "geometry": create_wkb_column("LINESTRING (0 0, 1 1)"), "riders": ["many"]},
            "column riders",
        ),
        (
            {"edge_id": range(300), "geometry": create_wkb_column("LINESTRING (0 0, 170 1)") * 300},
            "the limit is 100",
        ),
    ],
)
def test_invalid_table_is_reported_and_the_existing_archive_is_unchanged(cli, tmp_path, columns, reason):
    (tmp_path / "old.pmtiles").write_text("old")
    (tmp_path / "edges.parquet").write_text("edge_id,geometry\n")
    if columns:
        pq.write_table(pa.table(columns), "edges.parquet")
    call = cli("tiles", "edges.parquet", "--out", "old.pmtiles")
    assert call.status == 1
    assert reason in call.err
    assert (tmp_path / "old.pmtiles").read_text() == "old"


def test_result_tiles_contain_varying_sections_and_unpublished_streets(tmp_path):
    street_map = AsciiMap(
        "A---B\n\nC---D\n\nE---F\n\nG---H",
        {"AB": {"name": "Mill Lane"}, "CD": {}, "EF": {}, "GH": {}},
        cell_m=50,
    )
    ways = {1: {"iri_m_per_km": [2.0, 2.0, 15.0, 2.0]}, 2: COVERAGE_ONLY, 3: {"riders": [1, 1, 0, 0]}}
    archive = tmp_path / "edges.pmtiles"
    write_result_tiles(create_result(street_map.network, ways), archive)

    edges = {f["properties"]["osm_way_id"]: f["properties"] for f in decode_features(archive, 14)}
    assert [way for way, edge in edges.items() if edge.get("varies")] == [1]
    assert set(edges) == {1, 2, 3}
    assert "iri_class" not in edges[2]
    assert sorted(set(read_layer(archive, 15, "sections").iri_m_per_km)) == [2, 15]
    assert all("very_poor" in set(read_layer(archive, zoom).iri_class) for zoom in range(8, 14))
    mercator_scale = np.cos(np.radians(street_map.origin[1]))
    assert read_layer(archive, 14, "streets").length.sum() * mercator_scale == pytest.approx(400, rel=0.01)
    assert set(read_layer(archive, 14, "names").name) == {"Mill Lane"}


def test_wide_area_gets_lower_zoom_levels(tmp_path):
    street_map = AsciiMap("AB" + " " * 3000 + "CD", ["AB", "CD"], cell_m=100)
    write_result_tiles(create_result(street_map.network, {1: {}, 2: {}}), tmp_path / "edges.pmtiles")
    assert min(zoom for zoom, *_ in read_tiles(tmp_path / "edges.pmtiles")) == 5
