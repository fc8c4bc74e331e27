import json
from fractions import Fraction

import numpy as np
import pytest
import skops.io
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from geoannot.errors import UsageError
from geoannot.roughness.baselines.estimators import HybridRegressor, SpeedLawRegressor
from geoannot.storage.model_file import FORMAT_VERSION, ModelFile, restore_estimator
from geoannot.surface.baselines.deep import DeepClassifier

FEATURES = np.random.default_rng(0).uniform(1, 5, (30, 2))


class UntaggedRegressor(RegressorMixin, BaseEstimator):
    pass


def write_model_file(path, *, version, estimator_data=None):
    header = {"format_version": version, "method": "test", "facts": {}}
    members = {"_estimator": np.frombuffer(estimator_data, np.uint8)} if estimator_data else {}
    np.savez(path, _header=np.array(json.dumps(header)), **members)
    return path


def create_pipeline():
    return make_pipeline(StandardScaler(with_mean=False), SpeedLawRegressor()).fit(FEATURES, FEATURES[:, 0])


def test_arrays_and_metadata_round_trip(tmp_path):
    ModelFile(method="test", arrays={"weights": FEATURES}, metadata={"ways": 3}).save(tmp_path / "model.npz")
    loaded = ModelFile.load(tmp_path / "model.npz")
    assert (loaded.method, loaded.metadata, loaded.estimator) == ("test", {"ways": 3}, None)
    np.testing.assert_equal(loaded.arrays, {"weights": FEATURES})


def test_pipeline_step_round_trips_without_modifying_original(tmp_path):
    pipeline = create_pipeline()
    ModelFile(method="test", estimator=pipeline).save(tmp_path / "model.npz")
    restored = restore_estimator(ModelFile.load(tmp_path / "model.npz").estimator, [SpeedLawRegressor])
    np.testing.assert_array_equal(restored.predict(FEATURES), pipeline.predict(FEATURES))


def test_version_1_pipeline_step_is_migrated(tmp_path, monkeypatch):
    pipeline = create_pipeline()
    with monkeypatch.context() as patch:
        patch.setattr(SpeedLawRegressor, "__module__", "geoannot.roughness.papers.estimators")
        path = write_model_file(tmp_path / "model.npz", version=1, estimator_data=skops.io.dumps(pipeline))
    restored = restore_estimator(ModelFile.load(path).estimator, [SpeedLawRegressor])
    np.testing.assert_array_equal(restored.predict(FEATURES), pipeline.predict(FEATURES))


def test_saving_untagged_estimator_fails(tmp_path):
    with pytest.raises(TypeError, match="UntaggedRegressor"):
        ModelFile(method="test", estimator=UntaggedRegressor()).save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
@pytest.mark.parametrize("estimator", [Fraction(1, 2), UntaggedRegressor(), HybridRegressor()])
def test_untrusted_type_is_rejected(tmp_path, version, estimator):
    path = write_model_file(tmp_path / "model.npz", version=version, estimator_data=skops.io.dumps(estimator))
    with pytest.raises(UsageError, match=f"untrusted type .*{type(estimator).__name__}"):
        ModelFile.load(path)


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
def test_corrupt_estimator_is_usage_error(tmp_path, version):
    path = write_model_file(tmp_path / "model.npz", version=version, estimator_data=b"truncated")
    with pytest.raises(UsageError, match="is not a model"):
        ModelFile.load(path)


def test_later_format_version_is_rejected(tmp_path):
    with pytest.raises(UsageError, match=f"format version {FORMAT_VERSION + 1}"):
        ModelFile.load(write_model_file(tmp_path / "model.npz", version=FORMAT_VERSION + 1))


def test_restore_rejects_unexpected_tag_or_attributes():
    stored = {"type_tag": SpeedLawRegressor.TYPE_TAG, "state": {"weights_": np.zeros(3)}}
    with pytest.raises(UsageError, match="of type 'speed-law-regressor'"):
        restore_estimator(stored, [DeepClassifier])
    with pytest.raises(UsageError, match="weights_"):
        restore_estimator(stored, [SpeedLawRegressor])
