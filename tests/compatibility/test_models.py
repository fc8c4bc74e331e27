"""Models that commit 3a8143f trained must load, and must predict what that commit predicted."""

import io
import json
import zipfile
from importlib.util import find_spec

import numpy as np
import pyarrow.parquet as pq
import pytest

from geoannot.roughness.baselines.estimators import STORABLE_TYPES
from geoannot.storage.model_file import FORMAT_VERSION, ModelFile, restore_estimator
from geoannot.surface.baselines.deep import DeepClassifier
from tests.conftest import skip_or_fail

ROUGHNESS_METHODS = ("car-linear", "trail-hybrid", "whole-body-vibration")
SURFACE_METHODS = (
    *("bicycle-forest", "bicycle-surface", "photo-forest", "photo-surface"),
    *("scooter-cnn-1s", "scooter-sidewalk", "walk-surface"),
)

# The archive records one version of scikit-learn. The tests check that later ones predict the same.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def read_format_version(path):
    with np.load(path) as archive:
        return json.loads(str(archive["_header"]))["format_version"]


def read_skops_schema(path):
    with np.load(path) as archive:
        if "_estimator" not in archive:
            return b""
        with zipfile.ZipFile(io.BytesIO(archive["_estimator"].tobytes())) as skops_archive:
            return skops_archive.read("schema.json")


def resave_model(path):
    """Load and restore the model at `path`, save it in the current format, and return the new path."""
    model, new_path = ModelFile.load(path), path.with_stem("resaved")
    estimator = restore_estimator(model.estimator, [*STORABLE_TYPES, DeepClassifier])
    ModelFile(method=model.method, arrays=model.arrays, metadata=model.metadata, estimator=estimator).save(
        new_path
    )
    assert (read_format_version(path), read_format_version(new_path)) == (1, FORMAT_VERSION)
    assert b"geoannot" not in read_skops_schema(new_path)
    return new_path


@pytest.fixture
def expected_predictions(release_directory):
    return json.loads((release_directory / "expected.json").read_text())


def test_every_archived_model_is_tested(release_directory):
    names = {path.stem for path in (release_directory / "models").iterdir()}
    assert names == {*ROUGHNESS_METHODS, *SURFACE_METHODS}


@pytest.mark.parametrize("method", ROUGHNESS_METHODS)
def test_roughness_model_predicts_expected_iri(method, release_directory, expected_predictions):
    expected, original_path = expected_predictions[method], release_directory / "models" / f"{method}.npz"
    for path in (original_path, resave_model(original_path)):
        model = ModelFile.load(path)
        iri = restore_estimator(model.estimator, STORABLE_TYPES).predict(np.array(expected["features"]))
        assert model.method == method
        assert iri == pytest.approx(expected["iri_m_per_km"], rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("method", SURFACE_METHODS)
def test_surface_model_predicts_expected_classes(
    method, release_directory, expected_predictions, cli, tmp_path
):
    if method == "scooter-cnn-1s" and find_spec("torch") is None:
        skip_or_fail("needs the extra deep")
    expected, original_path = expected_predictions[method], release_directory / "models" / f"{method}.npz"
    input_path = release_directory / "inputs" / ("grass.png" if "photo" in method else "vibration.csv.gz")
    for path in (original_path, resave_model(original_path)):
        output_path = tmp_path / f"{path.stem}.parquet"
        assert cli("classify", input_path, "--model", path, "--out", output_path).status == 0
        actual = pq.read_table(output_path).to_pydict()
        for column, values in expected.items():
            assert actual[column] == (values if column == "label" else pytest.approx(values, abs=1e-4))
