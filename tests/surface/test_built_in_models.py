"""The built-in models on their own training data. tests/training scores them on held-out riders."""

import numpy as np
import pytest

from geoannot.errors import RideError
from geoannot.surface.base import get_labels_at
from geoannot.surface.registry import load_model
from tests.surface.factories import (
    ACCEL_COLUMNS,
    create_ride,
    create_vibration_columns,
    drop_gyroscope,
    read_labelled_columns,
    rotate_columns,
    splice_recordings,
)

UNPAVED = ["gravel", "ground", "grass"]


def predict_probabilities(name, *recordings):
    model = load_model(name)
    windows = (model.method.extract_features(create_ride(c, model.method.mode)) for c in recordings)
    return [model.predict_probabilities(recording_windows) for recording_windows in windows]


def predict_labels(name, *recordings):
    class_index = np.vstack(predict_probabilities(name, *recordings)).argmax(axis=1)
    return np.array(load_model(name).classes)[class_index]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("bicycle-surface", "bicycle/lueneburg-b/11"),
        ("bicycle-surface", "bicycle/sensebox-b/02"),
        ("scooter-sidewalk", "scooter/day-02-08/012"),
        ("walk-surface", "walk/subject-3/03"),
    ],
)
def test_probabilities_are_invariant_to_device_rotation(shared, name, file):
    columns = read_labelled_columns(shared, file)
    expected = predict_probabilities(name, columns)
    for seed in range(3):
        np.testing.assert_allclose(
            predict_probabilities(name, rotate_columns(columns, seed)), expected, atol=0.02
        )


def test_walk_probabilities_are_invariant_to_mirroring(shared):
    columns = read_labelled_columns(shared, "walk/subject-3/03")
    mirrored = columns | {name: -columns[name] for name in ("ax", "gy", "gz")}
    np.testing.assert_allclose(
        predict_probabilities("walk-surface", mirrored),
        predict_probabilities("walk-surface", columns),
        atol=0.02,
    )


def test_walk_model_works_without_gyroscope(shared):
    columns = read_labelled_columns(shared, "walk/subject-4/01")
    expected = predict_labels("walk-surface", columns)
    assert np.mean(predict_labels("walk-surface", drop_gyroscope(columns)) == expected) > 0.8


def test_walk_model_requires_gravity():
    columns = create_vibration_columns()
    columns["az"] -= columns["az"].mean()
    with pytest.raises(RideError) as raised:
        predict_probabilities("walk-surface", columns)
    assert raised.value.code == "no_gravity"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["lueneburg-b/01", "lueneburg-b/02", "lueneburg-b/03"], ["asphalt"]),
        (["lueneburg-b/11", "lueneburg-b/12", "lueneburg-b/14"], UNPAVED),
        (["sensebox-b/01"], ["asphalt"]),
        (["sensebox-a/01"], UNPAVED),
        (["sensebox-a/03"], ["sett"]),
    ],
)
def test_ride_on_one_surface_is_not_normalized_to_another(shared, files, expected):
    recordings = [read_labelled_columns(shared, f"bicycle/{file}") for file in files]
    assert np.isin(predict_labels("bicycle-surface", *recordings), expected).mean() > 0.75


@pytest.mark.parametrize("gain", [0.6, 1, 1.6])
def test_pocket_ride_on_several_surfaces_is_classified_at_any_gain(shared, gain):
    model = load_model("bicycle-surface")
    recordings = [read_labelled_columns(shared, f"bicycle/lueneburg-b/{index:02}") for index in range(1, 17)]
    is_separated, is_correct, confidence = [], [], []
    for seed in range(5):
        columns = splice_recordings(recordings, seed)
        ride = create_ride(columns | {name: gain * columns[name] for name in ACCEL_COLUMNS})
        windows = model.method.extract_features(ride)
        probabilities = model.predict_probabilities(windows)
        expected = get_labels_at(ride, windows.time_s)
        probabilities, is_asphalt = probabilities[expected != ""], expected[expected != ""] == "asphalt"
        predicted = np.array(model.classes)[probabilities.argmax(axis=1)]
        is_separated.extend((predicted == "asphalt") == is_asphalt)
        is_correct.extend(np.where(is_asphalt, predicted == "asphalt", np.isin(predicted, UNPAVED)))
        confidence.extend(probabilities.max(axis=1))
    assert np.mean(is_separated) > 0.8
    # In a pocket, rough unpaved surfaces are often taken for sett, so those errors must not be confident.
    assert np.mean(is_correct) > 0.6
    assert np.mean(np.array(confidence)[~np.array(is_correct)] >= 0.9) < 0.02
