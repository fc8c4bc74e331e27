from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.feature_specs import (
    SIDEWALK_PROBABILITY,
    SURFACE_LABEL,
    SURFACE_PROBABILITIES,
    SURFACE_TEXTURE,
)
from geoannot.core.osm_tags import SURFACES
from geoannot.core.ride import Label
from geoannot.features.frames import extract_frames
from geoannot.settings import Mode
from geoannot.surface.inference import infer_surface_features
from tests.surface.factories import create_ride, create_vibration_columns, read_labelled_columns


def infer_from_noise(mode=Mode.BICYCLE, model=None):
    ride = create_ride(create_vibration_columns(), mode)
    return infer_surface_features(ride, extract_frames(ride), model=model)


@pytest.mark.parametrize(
    ("mode", "expected_specs"),
    [
        (Mode.BICYCLE, [SURFACE_TEXTURE, SURFACE_PROBABILITIES]),
        (Mode.SCOOTER, [SURFACE_TEXTURE, SIDEWALK_PROBABILITY]),
        (Mode.CAR, [SURFACE_TEXTURE]),
        (Mode.WALK, [SURFACE_TEXTURE]),
    ],
)
def test_features_depend_on_the_mode(mode, expected_specs):
    assert infer_from_noise(mode).keys() == {spec.name for spec in expected_specs}


@given(
    duration_s=st.floats(2.5, 20),
    rate_hz=st.floats(21, 400),
    rms_m_s2=st.floats(0.02, 8),
    mode=st.sampled_from(list(Mode)),
)
def test_any_recording_has_finite_features_and_valid_probabilities(duration_s, rate_hz, rms_m_s2, mode):
    ride = create_ride(create_vibration_columns(duration_s, rate_hz=rate_hz, rms_m_s2=rms_m_s2), mode)
    frames = extract_frames(replace(ride, unsteady_s=()))
    features = infer_surface_features(ride, frames, model=None)
    assert features[SURFACE_TEXTURE.name].shape == (len(frames), len(SURFACE_TEXTURE.columns))
    for values in features.values():
        assert (values.dtype, len(values)) == (np.float32, len(frames))
        assert np.isfinite(values).all()
    if SURFACE_PROBABILITIES.name in features:
        np.testing.assert_allclose(features[SURFACE_PROBABILITIES.name].sum(axis=1), 1, atol=1e-5)


def test_rider_labels_are_one_hot_encoded():
    labels = Label(0, 10, "Fine gravel"), Label(10, 20, "lovely")
    ride = replace(create_ride(create_vibration_columns()), labels=labels)
    frames = extract_frames(ride)
    one_hot = infer_surface_features(ride, frames, model=None)[SURFACE_LABEL.name]
    assert (one_hot[frames.time_s < 10] == (np.array(SURFACES) == "gravel")).all()
    assert np.isnan(one_hot[frames.time_s >= 10]).all()


def test_model_for_another_mode_does_not_replace_the_built_in_model():
    np.testing.assert_array_equal(
        infer_from_noise(model="scooter-sidewalk")[SURFACE_PROBABILITIES.name],
        infer_from_noise()[SURFACE_PROBABILITIES.name],
    )


def test_shin_sensor_separates_grass_from_firm_ground(shared):
    ride = create_ride(read_labelled_columns(shared, "walk/subject-4/01"), Mode.WALK)
    features = infer_surface_features(ride, extract_frames(replace(ride, unsteady_s=())), model=None)
    grass_column = SURFACES.index("grass")
    is_grass = features[SURFACE_LABEL.name][:, grass_column] == 1
    grass_probability = features[SURFACE_PROBABILITIES.name][:, grass_column]
    assert grass_probability[is_grass].mean() > 5 * grass_probability[~is_grass].mean()
