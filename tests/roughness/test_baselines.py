import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.feature_specs import BASELINE_BRI, BASELINE_MEAN_SQUARE
from geoannot.features.frames import extract_frames
from geoannot.preprocessing import create_ride_from_columns
from geoannot.roughness.baselines import fitting
from geoannot.roughness.baselines.estimators import SpeedLawRegressor, build_estimator
from geoannot.roughness.baselines.features import extract_baseline_features
from geoannot.roughness.baselines.registry import METHODS
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile


@pytest.mark.parametrize("speed_m_s", [3.0, 7.0])
def test_bri_of_rigid_bicycle_on_sine_equals_mean_absolute_slope(speed_m_s):
    time_s, height_m, wavelength_m = np.arange(0, 120, 0.01), 0.01, 3.0
    rad_s = 2 * np.pi * speed_m_s / wavelength_m
    fix_mask = np.where(np.arange(len(time_s)) % 100, np.nan, 1)
    columns = {"time": time_s, "lat": 50 + fix_mask * speed_m_s * time_s / 111_195, "lon": 6 * fix_mask}
    columns |= {"ax": 0 * time_s, "ay": 0 * time_s, "az": 9.81 + height_m * rad_s**2 * np.sin(rad_s * time_s)}
    ride = create_ride_from_columns(columns, file="sine.csv", mode=Mode.BICYCLE)

    features = extract_baseline_features(ride, extract_frames(ride))

    assert np.mean(features[BASELINE_BRI.name][20:-20]) == pytest.approx(
        4000 * height_m / wavelength_m, rel=0.03
    )
    assert np.mean(features[BASELINE_MEAN_SQUARE.name]) == pytest.approx(
        (height_m * rad_s**2) ** 2 / 2, rel=0.03
    )


@given(st.floats(0.05, 2), st.floats(0.3, 2), st.floats(0, 2))
def test_speed_law_recovers_coefficients(gain, exponent, offset):
    rms, speed = np.random.default_rng(0).uniform([[0.5], [3]], [[5], [8]], (2, 60))
    iri = gain * rms * (80 / 3.6 / speed) ** exponent + offset
    fitted = SpeedLawRegressor().fit(np.column_stack([rms, speed]), iri)
    assert fitted.coefficients_ == pytest.approx([gain, exponent, offset], abs=1e-4)


def test_hybrid_uses_previous_section_and_falls_back_to_base_forest():
    x = np.random.default_rng(0).uniform(1, 5, (400, 3))
    iri = x[:, 0] + x[:, 2]
    x[::10, 1:] = np.nan
    hybrid = build_estimator("trail-hybrid", 0)[0].fit(x[:300], iri[:300])
    x, iri = x[300:], iri[300:]
    predictions, base_predictions, is_first = (
        hybrid.predict(x),
        hybrid.base_.predict(x[:, :1]),
        np.isnan(x[:, 1]),
    )
    assert np.array_equal(predictions[is_first], base_predictions[is_first])
    assert np.std((predictions - iri)[~is_first]) < 0.5 * np.std((base_predictions - iri)[~is_first])


def test_folds_are_grouped_by_way_and_partition_examples():
    examples = fitting.load_simulated_examples(["scooter"])
    folds = list(examples.split_folds(0))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(examples)))
    assert not any(np.isin(examples.way[training], examples.way[test]).any() for training, test in folds)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_predictions_correlate_with_truth_and_are_equal_after_reload(method, tmp_path):
    examples = fitting.load_simulated_examples(["scooter"])
    training, test = (examples.take(rows) for rows in next(examples.split_folds(0, 3)))
    training = training.sample_systematically(400)
    fitted = fitting.fit_estimator(method, fitting.tune_estimator(method, training, 0), training)
    ModelFile(method=method, estimator=fitted).save(tmp_path / "model.npz")

    predictions = fitting.predict_iri(method, ModelFile.load(tmp_path / "model.npz").estimator, test.features)

    assert np.array_equal(predictions, fitting.predict_iri(method, fitted, test.features))
    assert np.corrcoef(predictions, test.iri_m_per_km)[0, 1] > 0.3
