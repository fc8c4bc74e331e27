import json
from importlib.util import find_spec

import numpy as np
import pyarrow.parquet as pq
import pytest

from geoannot.storage.model_file import ModelFile
from geoannot.surface import registry
from geoannot.surface.registry import BUILT_IN
from geoannot.training import surface
from geoannot.training.request import TrainingRequest
from geoannot.training.surface.evaluation import ALL_WINDOWS_ROW, RIDER_MEAN_ROW
from tests.conftest import skip_or_fail
from tests.surface.factories import create_vibration_columns, write_columns

pytestmark = pytest.mark.slow


def write_labelled_recordings(directory, rms_by_label, *, rider_count=3, suffix=""):
    for rider in range(rider_count):
        for index, (label, rms_m_s2) in enumerate(rms_by_label.items()):
            columns = create_vibration_columns(rms_m_s2=rms_m_s2, seed=10 * rider + index, label=label)
            write_columns(directory / f"rider-0{rider}" / f"{index}{suffix}.csv", columns)
    return directory


def find_row(rows, row_name):
    return next(row for row in rows if row["left_out"] == row_name)


@pytest.mark.parametrize(
    ("name", "row_name", "min_scores"),
    [
        ("bicycle-surface", RIDER_MEAN_ROW, {"balanced_accuracy": 0.8, "per_recording": 0.85}),
        ("scooter-sidewalk", ALL_WINDOWS_ROW, {"balanced_accuracy": 0.965, "alone": 0.965}),
        ("walk-surface", RIDER_MEAN_ROW, {"balanced_accuracy": 0.8}),
    ],
)
def test_built_in_method_generalizes_to_held_out_riders(shared, tmp_path, name, row_name, min_scores):
    rows = surface.evaluate_method(
        name, TrainingRequest(data=(shared / "labelled" / name.split("-")[0],)), tmp_path
    )
    scores = find_row(rows, row_name)
    assert all(scores[key] >= value for key, value in min_scores.items()), scores
    assert scores["confidence"] < scores["balanced_accuracy"] + 0.05
    assert (tmp_path / f"{name}.png").is_file()


def test_rebuild_reproduces_the_built_in_models(shared, tmp_path, monkeypatch):
    package_directory = registry.BUILT_IN_DIRECTORY
    monkeypatch.setattr(registry, "BUILT_IN_DIRECTORY", tmp_path)
    surface.rebuild_models(shared / "labelled")
    for name in BUILT_IN.values():
        expected, rebuilt = (ModelFile.load(path / f"{name}.npz") for path in (package_directory, tmp_path))
        assert rebuilt.metadata["classes"] == expected.metadata["classes"]
        for key in {"contrasts", "means"} & set(expected.arrays):
            np.testing.assert_allclose(rebuilt.arrays[key], expected.arrays[key], atol=0.1)


def test_evaluation_holds_out_entire_riders(tmp_path):
    # Each rider's classes are separable, and are the reverse of the other rider's.
    for rider, labels in enumerate((["asphalt", "sett"], ["sett", "asphalt"])):
        for label, rms_m_s2 in zip(labels, (0.5, 3), strict=True):
            columns = create_vibration_columns(rms_m_s2=rms_m_s2, label=label)
            write_columns(tmp_path / "data" / f"rider-0{rider}" / f"{label}.csv", columns)
    rows = surface.evaluate_method("bicycle-forest", TrainingRequest(data=(tmp_path / "data",)), tmp_path)
    assert find_row(rows, RIDER_MEAN_ROW)["balanced_accuracy"] == 0


@pytest.mark.parametrize(
    ("name", "rms_by_label", "expected"),
    [
        ("bicycle-forest", {"Asphalt": 0.5, "compacted": 3}, "gravel"),
        ("bicycle-surface", {"asphalt": 0.5, "sett": 3}, "sett"),
        ("bicycle-forest-road", {"asphalt": 0.5, "dirt": 3}, "unpaved"),
        ("scooter-svm-2s", {"road": 0.5, "sidewalk": 3}, "sidewalk"),
        ("scooter-forest-1s", {"road": 0.5, "sidewalk": 3}, "sidewalk"),
        ("walk-surface", {"tiles": 1, "sand": 3}, "sand"),
    ],
)
def test_method_trains_evaluates_and_classifies_by_name(cli, tmp_path, name, rms_by_label, expected):
    data_directory = write_labelled_recordings(tmp_path / "data", rms_by_label)
    rows = [json.loads(line) for line in cli("evaluate", name, data_directory, "--json").out.splitlines()]
    assert find_row(rows, RIDER_MEAN_ROW)["balanced_accuracy"] > 0.85
    assert cli("train", name, data_directory).status == 0
    model = f"{name}.npz" if name in BUILT_IN.values() else name
    ride_path = write_columns(tmp_path / "new.csv", create_vibration_columns(rms_m_s2=3, seed=99))
    assert cli("classify", ride_path, "--model", model, "--out", "out.parquet").status == 0
    assert np.mean(pq.read_table("out.parquet")["label"].to_numpy() == expected) > 0.9


def test_walking_baseline_joins_several_sensors(cli, tmp_path):
    if not find_spec("torch"):
        skip_or_fail("needs the extra `deep`")
    write_labelled_recordings(tmp_path / "data", {"hard": 1, "grass": 1}, suffix="@hip")
    write_labelled_recordings(tmp_path / "data", {"hard": 1, "grass": 3}, suffix="@ankle")
    assert cli("train", "walk-network", "data").status == 0
    hip = write_columns(tmp_path / "walk@hip.csv", create_vibration_columns(seed=98))
    ankle = write_columns(
        tmp_path / "walk@ankle.csv", create_vibration_columns(rms_m_s2=3, seed=99, start_s=0.3)
    )

    assert cli("classify", hip, ankle, "--model", "walk-network", "--out", "out.parquet").status == 0
    table = pq.read_table("out.parquet")
    assert set(table["label"].to_pylist()) == {"grass"}
    assert set(table["file"].to_pylist()) == {(tmp_path / "walk.csv").as_posix()}
    result = cli("classify", hip, "--model", "walk-network", "--out", "out.parquet")
    assert result.status == 1
    assert "NAME@ankle.csv, NAME@hip.csv" in result.err


@pytest.mark.parametrize(
    ("command", "rms_by_label", "rider_count", "expected_message"),
    [
        ("train", {None: 1}, 2, "No recording has a `label` column"),
        ("train", {"bumpy": 1}, 2, "not OSM surface values: bumpy"),
        ("train", {"asphalt": 1}, 2, "at least 2 classes"),
        ("evaluate", {"asphalt": 1, "sett": 3}, 1, "at least 2 with labels, got 1"),
    ],
)
def test_unusable_data_is_reported(cli, tmp_path, command, rms_by_label, rider_count, expected_message):
    data_directory = write_labelled_recordings(tmp_path / "data", rms_by_label, rider_count=rider_count)
    result = cli(command, "bicycle-forest", data_directory)
    assert result.status == 1
    assert expected_message in result.err
