import numpy as np
import pytest
from pyproj import Geod

from geoannot.core.geodesy import compute_cell_keys, compute_distance_m


@pytest.mark.parametrize(("lon", "lat"), [(6.08, 50.77), (179.999, -16.8), (15.6, 78.2)])
def test_distance_matches_great_circle(lon, lat):
    end_lon, end_lat, _ = Geod(a=6_371_000, f=0).fwd(lon, lat, 60, 2000)
    assert compute_distance_m(lon, lat, end_lon, end_lat) == pytest.approx(2000, abs=0.01)


def test_cell_keys_wrap_at_antimeridian_and_differ_between_cells():
    lon, lat = np.array([180.05, -179.95, 179.95, -0.05, 0.05, 0.05]), np.array([1, 1, 1, 1, 1, -1]) / 20
    keys = compute_cell_keys(lon, lat, 0.1)
    assert keys[0] == keys[1]
    assert len(set(keys)) == 5
