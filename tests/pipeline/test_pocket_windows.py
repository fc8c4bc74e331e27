import numpy as np
import pytest

from geoannot.core.feature_specs import ENVELOPE, POCKET_LENGTH, SURFACE_PROBABILITIES
from geoannot.pipeline.ride_stages import extract_windows
from geoannot.settings import Settings
from tests.preprocessing.factories import add_pocket_swing, create_ride
from tests.readers.factories import START_S, create_ride_columns


@pytest.mark.slow
def test_pocket_windows_have_surface_but_no_roughness_features():
    ride = create_ride(add_pocket_swing(create_ride_columns(345), start_s=180))
    windows = extract_windows(ride, Settings())
    is_pocket = windows.features[POCKET_LENGTH.name] > 0
    assert not is_pocket[windows.time_s < START_S + 170].any()
    assert np.count_nonzero(is_pocket) > 150
    assert np.isfinite(windows.features[SURFACE_PROBABILITIES.name]).all()
    assert np.isnan(windows.features[ENVELOPE.name]).all(axis=(1, 2)).tolist() == is_pocket.tolist()
