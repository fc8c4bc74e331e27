import numpy as np
import pytest

from geoannot.roughness import broadband
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile
from geoannot.training.roughness import broadband as training
from geoannot.training.roughness.synthetic import generate_synthetic_batch


def test_fit_recovers_power_law_despite_setup_gains():
    rng, batches = np.random.default_rng(0), []
    for _ in range(4):
        batch = generate_synthetic_batch(Mode.BICYCLE, rng)
        passes = batch.passes
        level = broadband.compute_log_level(passes) + np.tile([0.4, -0.4], 3)[passes.ride]
        batches.append(batch._replace(truth=np.column_stack([1.5 + 0.6 * level, level])))
    parameters = dict(zip(broadband.PARAMETER_NAMES, training.fit_parameters(batches).T, strict=True))
    assert parameters["exponent"] == pytest.approx([0.6, 1], abs=1e-4)
    assert parameters["intercept"] == pytest.approx([1.5, 0], abs=0.1)
    assert parameters["setup_variance"] == pytest.approx([0.24**2, 0.4**2], rel=0.1)
    assert parameters["noise_variance"] == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_small_rebuild_writes_increasing_law(tmp_path, monkeypatch):
    monkeypatch.setattr(broadband, "MODEL_PATH", tmp_path / "broadband.npz")
    monkeypatch.setattr(training, "FLEET_COUNTS", {Mode.BICYCLE: 2})
    training.rebuild_models(tmp_path)
    _, exponent, *variances = ModelFile.load(broadband.MODEL_PATH).arrays["bicycle"].T
    assert (exponent > 0.3).all()
    assert (np.array(variances) > 0).all()
