"""The built-in networks, on synthetic data with held-out seeds."""

import numpy as np
import pytest

from geoannot.core.feature_specs import BROADBAND_LEVEL, ENVELOPE
from geoannot.roughness import band_network
from geoannot.roughness.band_network import predict_bands
from tests.roughness.factories import generate_mixed_passes


@pytest.fixture(scope="module")
def passes():
    return generate_mixed_passes()


def test_prediction_of_ride_is_independent_of_other_rides(passes, monkeypatch):
    monkeypatch.setattr(band_network, "_BLOCK_PASS_COUNT", 50)
    batched = predict_bands(passes)[0, 0]
    assert np.isfinite(batched[passes.measured_m > 0]).all()
    for ride in np.unique(passes.ride):
        single = predict_bands(passes.take(passes.ride == ride))[0, 0]
        assert single == pytest.approx(batched[passes.ride == ride], abs=1e-4, nan_ok=True)


def test_envelope_correction_is_bounded_and_preserves_ride_mean(passes):
    def predict_log_iri(envelope_ratio):
        envelope = passes.get_feature(BROADBAND_LEVEL, "magnitude_m_s2")[:, None].copy()
        envelope[5] *= envelope_ratio
        return predict_bands(passes.replace_feature(ENVELOPE, envelope))[0, 0]

    assert (
        0.2
        < (predict_log_iri(1.5) - predict_log_iri(1))[5]
        < (predict_log_iri(1000) - predict_log_iri(1))[5]
        < 0.5
    )
    assert np.nansum((predict_log_iri(1.5) - predict_log_iri(1)) * passes.measured_m) == pytest.approx(
        0, abs=0.01
    )
