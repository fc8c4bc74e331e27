import numpy as np
import pytest

from geoannot.core.feature_specs import (
    BASELINE_MAXIMA,
    BASELINE_SPEED_MOMENTS,
    PHOTO_PROBABILITIES,
    WHEELBASE_ECHO,
)
from geoannot.core.passes import Windows
from geoannot.features.pooling import pool_passes
from geoannot.training.roughness.synthetic import build_straight_route, build_straight_street
from tests.roughness.factories import create_ride


@pytest.fixture
def passes():
    """Two passes of 4 s, over windows whose values are their index, except for a NaN at index 7."""
    ride = create_ride(np.zeros(800))
    route = build_straight_route(ride, build_straight_street(np.array([0, 20.0, 40])), 5 * ride.track.time_s)
    values = np.array([*range(7), np.nan], np.float32)
    features = {
        WHEELBASE_ECHO.name: values,
        BASELINE_SPEED_MOMENTS.name: np.column_stack([values, -values]),
        BASELINE_MAXIMA.name: np.column_stack([values, -values, values]),
    }
    return pool_passes(
        route, Windows(time_s=np.arange(8) + 0.5, speed_m_s=np.full(8, 5.0), features=features)
    )


def test_aggregation_of_spec_selects_mean_or_maximum(passes):
    assert passes.get_feature(WHEELBASE_ECHO) == pytest.approx([1.5, 5], abs=0.01)
    assert passes.get_feature(BASELINE_SPEED_MOMENTS, "squared_speed_m2_s2") == pytest.approx(
        [-1.5, -5], abs=0.01
    )
    assert passes.get_feature(BASELINE_MAXIMA).tolist() == [[3, 0, 3], [6, -4, 6]]


def test_absent_feature_is_nan_until_replaced(passes):
    assert not passes.has_feature(PHOTO_PROBABILITIES)
    np.testing.assert_array_equal(passes.get_feature(PHOTO_PROBABILITIES), np.full((2, 6), np.nan))
    replaced = passes.replace_feature(PHOTO_PROBABILITIES, np.eye(2, 6, dtype=np.float32))
    assert replaced.get_feature(PHOTO_PROBABILITIES, "sett").tolist() == [0, 1]
    assert not passes.has_feature(PHOTO_PROBABILITIES)


def test_undeclared_column_is_rejected(passes):
    with pytest.raises(ValueError, match="got 'height_m'"):
        passes.get_feature(BASELINE_MAXIMA, "height_m")
