from importlib.util import find_spec

import numpy as np
import pytest

from geoannot.core.feature_specs import BAND_CURVATURE
from geoannot.roughness import band_network
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile
from geoannot.training.roughness import band_network as training
from geoannot.training.roughness.synthetic import generate_synthetic_batch
from tests.conftest import skip_or_fail


def test_synthetic_batch_depends_only_on_seed():
    first, second = (generate_synthetic_batch(Mode.BICYCLE, np.random.default_rng(3)) for _ in range(2))
    np.testing.assert_array_equal(
        first.passes.get_feature(BAND_CURVATURE), second.passes.get_feature(BAND_CURVATURE)
    )
    assert first.passes.has_feature(BAND_CURVATURE)
    assert len(first.truth) == len(first.passes) > 100


@pytest.mark.slow
def test_small_rebuild_outperforms_constant_prediction(tmp_path, monkeypatch):
    if find_spec("torch") is None:
        skip_or_fail("needs the extra deep")
    monkeypatch.setattr(band_network, "MODEL_DIRECTORY", tmp_path)
    monkeypatch.setattr(
        training, "SYNTHETIC_BATCH_COUNTS", dict.fromkeys(training.SYNTHETIC_BATCH_COUNTS, 12)
    )
    monkeypatch.setattr(training, "FLEET_BATCH_COUNTS", dict.fromkeys(training.FLEET_BATCH_COUNTS, 1))
    training.rebuild_models(tmp_path)

    models = {family: ModelFile.load(tmp_path / f"{family}.npz").arrays for family in band_network.FAMILIES}
    for mode in (Mode.BICYCLE, Mode.CAR):
        batches = [generate_synthetic_batch(mode, np.random.default_rng(seed)) for seed in range(4)]
        predictions = [band_network.predict_bands(batch.passes, models=models)[0, 0] for batch in batches]
        truth = np.concatenate([batch.truth[:, 0] for batch in batches])
        assert np.nanstd(np.concatenate(predictions) - truth) < 0.8 * truth.std()
