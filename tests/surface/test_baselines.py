import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
lazy from scipy.signal import lfilter

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.errors import RideError, UsageError
from geoannot.storage.model_file import ModelFile, restore_estimator
from geoannot.surface.registry import get_method
from tests.conftest import skip_or_fail
from tests.surface.factories import ACCEL_COLUMNS, create_ride, create_vibration_columns, drop_gyroscope
lazy from geoannot.surface.baselines.deep import DeepClassifier


@pytest.fixture
def networks():
    if not find_spec("torch"):
        skip_or_fail("needs the extra `deep`")
    return import_module("geoannot.surface.baselines.networks")


def test_bicycle_features_are_statistics_of_the_magnitude():
    columns = create_vibration_columns(20)
    windows = get_method("bicycle-forest").extract_features(create_ride(columns))
    accel = np.array([columns[name][:500] for name in ACCEL_COLUMNS])
    magnitude = np.linalg.norm(accel - accel.mean(axis=1, keepdims=True), axis=0)
    energy = np.sum(np.abs(np.fft.fft(magnitude)) ** 2) / len(magnitude)
    expected = [*(f(magnitude) for f in (np.mean, np.max, np.min, np.std, np.linalg.norm)), energy]
    assert windows.time_s[[0, 1, -1]] == pytest.approx([2.5, 3.5, 17.5])
    assert windows.features[0] == pytest.approx(expected, rel=0.01)


def test_scooter_signal_is_gravity_aligned_filtered_and_excludes_gravity():
    columns = create_vibration_columns(12, rate_hz=200, rms_m_s2=0.002)
    time_s = columns["time"]
    vertical = np.sin(2 * np.pi * 2 * time_s) + np.sin(2 * np.pi * 33 * time_s)
    columns["az"] -= GRAVITY_M_S2
    for name, up_component in zip(ACCEL_COLUMNS, (0.48, -0.6, 0.64), strict=True):
        columns[name] += up_component * (GRAVITY_M_S2 + vertical)
    window = get_method("scooter-svm-3s").extract_features(create_ride(columns)).features[1].reshape(60, 6)
    np.testing.assert_allclose(window[:, 2], np.sin(2 * np.pi * 2 * np.arange(60) / 20), atol=0.03)
    np.testing.assert_allclose(window[:, :2], 0, atol=0.03)


def test_scooter_baseline_requires_gyroscope():
    with pytest.raises(RideError) as raised:
        get_method("scooter-svm-1s").extract_features(create_ride(drop_gyroscope(create_vibration_columns())))
    assert raised.value.code == "no_gyroscope"


def test_walking_features_match_the_published_equations():
    columns = create_vibration_columns(8)
    axes = np.array([columns[name][:515] for name in ACCEL_COLUMNS])
    magnitude = np.linalg.norm(axes, axis=0)
    kalman, variance = [magnitude[0]], 0.0
    for measurement in magnitude[1:]:
        gain = (variance + 1e-5) / (variance + 1e-5 + 0.01)
        kalman.append(kalman[-1] + gain * (measurement - kalman[-1]))
        variance = (1 - gain) * (variance + 1e-5)
    low_pass = lfilter([0.1], [1, -0.9], magnitude - magnitude[0]) + magnitude[0]
    signals = [*axes, magnitude, np.convolve(magnitude, np.full(10, 0.1), "valid"), low_pass, kalman]
    expected = [*(f(s) for s in signals for f in (np.mean, np.std)), np.abs(np.fft.fft(magnitude)).std()]
    windows = get_method("walk-network").extract_features(create_ride(columns))
    assert windows.features[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_walking_network_has_the_published_parameter_count(networks):
    network = networks.build_network("dense", feature_count=15, class_count=5)
    assert sum(weights.numel() for weights in network.parameters()) == 16_000 + 800_800 + 4_005


@pytest.mark.slow
@pytest.mark.usefixtures("networks")
@pytest.mark.parametrize("architecture", ["cnn", "lstm", "lstm-cnn", "dense"])
def test_network_fits_and_round_trips_through_a_model_file(architecture, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.choice(["road", "sidewalk"], 160)
    rows = rng.standard_normal((160, 120)) + 2 * (labels == "road")[:, None]
    network = DeepClassifier(architecture, epochs=8, batch_size=12).fit(rows[:120], labels[:120])
    ModelFile(method="scooter-cnn-1s", estimator=network).save(tmp_path / "model.npz")
    loaded = restore_estimator(ModelFile.load(tmp_path / "model.npz").estimator, [DeepClassifier])
    assert loaded.score(rows[120:], labels[120:]) > 0.9
    np.testing.assert_array_equal(loaded.predict_proba(rows), network.predict_proba(rows))


def test_missing_pytorch_error_names_the_extra(monkeypatch):
    network = DeepClassifier("cnn", epochs=1, batch_size=6)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UsageError, match=r"pip install .*\[deep\]"):
        network.fit(np.zeros((2, 120)), ["road", "sidewalk"])
