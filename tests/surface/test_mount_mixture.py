import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.osm_tags import SURFACES
from geoannot.storage.model_file import ModelFile
from geoannot.surface.base import LabelledWindows, Model, TrainingSet, WindowFeatures
from geoannot.surface.registry import BICYCLE, get_method, load_model
from tests.surface.factories import create_ride, create_vibration_columns

# The level and the slope on a handlebar.
FEATURES_BY_SURFACE = {
    "asphalt": (0.7, 0.1),
    "sett": (2.4, 0.65),
    "paving_stones": (1.45, 0.2),
    "gravel": (1.4, 0.65),
}


def create_windows(means, *, seed=0, window_count=60):
    """Create `window_count` consecutive windows around each of `means`."""
    features = np.repeat(np.array(means, np.float32), window_count, axis=0)
    features += np.random.default_rng(seed).normal(0, 0.15, features.shape)
    time_s = np.arange(len(features), dtype=float)
    return WindowFeatures(time_s=time_s, features=features, is_moving=time_s >= 0, rate_hz=100)


def predict_labels(model, windows):
    return np.array(SURFACES)[model.predict_probabilities(windows).argmax(axis=1)]


@pytest.mark.parametrize("surface", FEATURES_BY_SURFACE)
def test_recording_of_one_surface_is_named(surface):
    labels = predict_labels(load_model(BICYCLE), create_windows([FEATURES_BY_SURFACE[surface]]))
    assert np.mean(labels == surface) > 0.9


@pytest.mark.parametrize("level_offset", [-0.5, 0, 0.5])
def test_ride_on_several_surfaces_calibrates_its_level(level_offset):
    surfaces = ["asphalt", "sett", "asphalt", "gravel", "asphalt"]
    windows = create_windows(np.add([FEATURES_BY_SURFACE[name] for name in surfaces], [level_offset, 0]))
    assert np.mean(predict_labels(load_model(BICYCLE), windows) == np.repeat(surfaces, 60)) > 0.9


def test_level_alone_gives_no_confident_choice_between_paving_stones_and_gravel():
    probabilities = load_model(BICYCLE).predict_probabilities(create_windows([(1.4, np.nan)]))
    assert probabilities.max() < 0.6


@given(
    level=st.floats(-5, 6),
    slope=st.floats(-4, 4) | st.just(np.nan),
    window_count=st.integers(1, 40),
)
def test_probabilities_are_a_distribution_for_any_features(level, slope, window_count):
    windows = create_windows([(level, slope)], window_count=window_count)
    probabilities = load_model(BICYCLE).predict_probabilities(windows)
    assert probabilities.shape == (window_count, len(SURFACES))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("rate_hz", [15.01, 19.6, 47, 48.5, 400])
def test_strong_vibration_is_sett_at_any_sample_rate(rate_hz):
    model = load_model(BICYCLE)
    # White noise above 50 Hz is outside the measured band, so its RMS is raised to keep the level.
    rms_m_s2 = 10 * max(1, rate_hz / 100) ** 0.5
    ride = create_ride(create_vibration_columns(rate_hz=rate_hz, rms_m_s2=rms_m_s2))
    assert set(predict_labels(model, model.method.extract_features(ride))) == {"sett"}


@pytest.mark.parametrize("has_slope", [True, False])
def test_training_adapts_to_a_setup_with_another_gain(has_slope):
    def create_recordings(rider, offset):
        return [
            LabelledWindows(rider, create_windows([np.add(features, offset)]), np.full(60, surface))
            for surface, features in FEATURES_BY_SURFACE.items()
        ]

    method, recordings = get_method(BICYCLE), create_recordings("user", [0.8, 0 if has_slope else np.nan])
    simulated = [*create_recordings(f"simulated-{offset}", [offset, 0]) for offset in (-0.3, 0, 0.3)]
    result = method.fit(
        TrainingSet(
            recordings=recordings, auxiliary_recordings=(), simulate_recordings=lambda: simulated, seed=0
        )
    )
    metadata = {"classes": result.classes, "sharpness": 1.0}
    model = Model(method, ModelFile(method=BICYCLE, arrays=result.arrays, metadata=metadata))
    asphalt = create_windows([(1.5, 0.1 if has_slope else np.nan)], seed=1)
    assert set(predict_labels(model, asphalt)) == {"asphalt"}
    assert "asphalt" not in predict_labels(load_model(BICYCLE), asphalt)
