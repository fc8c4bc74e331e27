import numpy as np
import pytest
import rasterio
import rasterio.warp
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.errors import UsageError
from geoannot.reference.elevation import compute_gradient_percent, validate_dem
from tests.ascii_maps import AsciiMap

MAP = AsciiMap(
    """
    A---B---C---D---E
    |
    F
    """,
    {"AB": {}, "CB": {"bridge": "no"}, "CD": {"bridge": "viaduct"}, "DE": {"tunnel": "yes"}, "FA": {}},
    cell_m=25,
)


def write_plane(
    path, *, east_slope=0.05, crs="EPSG:25832", pixel_size=5.0, size_px=200, offset_px=0, edit=None, **options
):
    """Write a DEM centred on `MAP` that rises by `east_slope` to the east and by 2% to the north."""
    [x], [y] = rasterio.warp.transform(
        "EPSG:4326", crs, *([degrees] for degrees in MAP.convert_to_lon_lat(200, 0))
    )
    west, north = x - pixel_size * (size_px / 2 - offset_px), y + pixel_size * size_px / 2
    transform = rasterio.Affine(pixel_size, 0, west, 0, -pixel_size, north)
    row, column = np.indices((size_px, size_px)).reshape(2, -1) + 0.5
    lon, lat = rasterio.warp.transform(crs, "EPSG:4326", west + pixel_size * column, north - pixel_size * row)
    east_m = (np.array(lon) - MAP.origin[0]) * METRES_PER_DEGREE * np.cos(np.radians(MAP.origin[1]))
    north_m = (np.array(lat) - MAP.origin[1]) * METRES_PER_DEGREE
    heights_m = (300 + east_slope * east_m + 0.02 * north_m).reshape(size_px, size_px)
    with rasterio.open(
        path, "w", "GTiff", size_px, size_px, 1, crs, transform, "float32", **options
    ) as raster:
        raster.write(edit(raster, heights_m) if edit else heights_m, 1)
    return path


def compute_edge_gradients(path):
    network = MAP.network
    return compute_gradient_percent(
        path, network, np.arange(len(network)), np.zeros(len(network)), network.length_m
    )


@pytest.mark.parametrize(
    ("crs", "pixel_size"), [("EPSG:25832", 5), ("EPSG:4326", 1 / 3600), ("EPSG:3035", 25)]
)
def test_gradient_has_way_direction_and_is_nan_on_bridges_and_tunnels(tmp_path, crs, pixel_size):
    gradients = compute_edge_gradients(write_plane(tmp_path / "a.tif", crs=crs, pixel_size=pixel_size))
    assert gradients == pytest.approx([5, -5, np.nan, np.nan, 2], abs=0.01, nan_ok=True)


@given(slope=st.floats(-0.2, 0.2), from_m=st.floats(0, 99), to_m=st.floats(0, 99))
def test_any_interval_on_a_plane_has_its_slope(tmp_path_factory, slope, from_m, to_m):
    path = write_plane(tmp_path_factory.mktemp("dem") / "a.tif", east_slope=slope, pixel_size=30, size_px=30)
    [gradient] = compute_gradient_percent(
        path, MAP.network, np.array([0]), np.array([from_m]), np.array([to_m])
    )
    expected = 100 * slope * np.sign(to_m - from_m)
    assert abs(to_m - from_m) < 0.01 or gradient == pytest.approx(expected, abs=0.02)


def test_raster_with_multiple_tiles(tmp_path):
    gradients = compute_edge_gradients(write_plane(tmp_path / "a.tif", pixel_size=0.8, size_px=600))
    assert gradients[[0, 1, 4]] == pytest.approx([5, -5, 2], 0.01)


def test_scaled_values_in_feet_are_converted_to_metres(tmp_path):
    def convert_to_tenths_of_feet(raster, heights_m):
        raster.scales, raster.units = [0.1], ["US survey foot"]
        return heights_m / 0.03048

    gradients = compute_edge_gradients(write_plane(tmp_path / "a.tif", edit=convert_to_tenths_of_feet))
    assert gradients[0] == pytest.approx(5, 0.01)


@pytest.mark.parametrize(("fill_value", "nodata"), [(0, 0), (-32768, None), (np.nan, None)])
def test_no_data_pixels_give_nan(tmp_path, fill_value, nodata):
    def insert_no_data(_, heights_m):
        return np.where(heights_m < 302, fill_value, heights_m)

    gradients = compute_edge_gradients(write_plane(tmp_path / "a.tif", edit=insert_no_data, nodata=nodata))
    assert gradients[:2] == pytest.approx([np.nan, -5], abs=0.01, nan_ok=True)


def test_edges_outside_the_raster_give_nan(tmp_path):
    gradients = compute_edge_gradients(write_plane(tmp_path / "a.tif", offset_px=70))
    assert gradients[:2] == pytest.approx([np.nan, -5], 0.01, nan_ok=True)


@pytest.mark.parametrize("function", [validate_dem, compute_edge_gradients])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.tif", "does not exist"),
        ("text.tif", "not a georeferenced"),
        ("picture.png", "not a georeferenced"),
        ("grid.asc", "coordinate system"),
    ],
)
def test_invalid_raster_raises_usage_error(tmp_path, function, name, message):
    (tmp_path / "text.tif").write_text("not a raster")
    Image.new("L", (9, 9)).save(tmp_path / "picture.png")
    (tmp_path / "grid.asc").write_text("ncols 1\nnrows 1\nxllcorner 5\nyllcorner 5\ncellsize 2\n7\n")
    with pytest.raises(UsageError, match=message):
        function(tmp_path / name)


def test_raster_of_another_area_is_valid_but_gives_no_gradients(tmp_path):
    path = write_plane(tmp_path / "a.tif", offset_px=5000)
    validate_dem(path)
    with pytest.raises(UsageError, match="covers none"):
        compute_edge_gradients(path)
