import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from PIL import Image
from scipy.special import softmax
from sklearn.datasets import load_sample_images

from geoannot.core.osm_tags import PAVED, SURFACES
from geoannot.core.ride import Clock, Photo
from geoannot.errors import UsageError
from geoannot.readers.formats.photo import read_photo
from geoannot.storage.model_file import ModelFile
from geoannot.surface.baselines.photo import FEATURE_NAMES, extract_block_features, predict_forest
from geoannot.surface.photos import DINOV2, FOREST, TEXTURE, classify_photo, dinov2
from geoannot.surface.photos.softmax import fit_calibrated_softmax, fit_softmax
from tests.photos import require_photos_extra


def classify_image(pixels, model=TEXTURE):
    photo = Photo(
        file="a", lon=math.nan, lat=math.nan, time_s=math.nan, clock=Clock.NONE, pixels=np.asarray(pixels)
    )
    return classify_photo(photo, model=model)


def read_crops(shared, surface, count):
    paths = sorted((shared / "labelled/photos" / surface).iterdir())[:count]
    return [Image.fromarray(read_photo(path.read_bytes(), file="a").pixels) for path in paths]


def read_scene(shared, number):
    return read_photo((shared / f"formats/jpeg_exif/DSCN00{number}.jpg").read_bytes(), file="a").pixels


@pytest.fixture(params=[TEXTURE, pytest.param(DINOV2, marks=pytest.mark.slow)])
def linear_model(request):
    if request.param == DINOV2:
        require_photos_extra()
    return request.param


def test_built_in_model_matches_the_current_features(shared, linear_model):
    crops = [*read_crops(shared, surface, 5) for surface in SURFACES]
    predicted = [classify_image(crop, linear_model).argmax() for crop in crops]
    # Chance is 1/6. The texture model cannot fit both crops and scenes as well as DINOv2 does.
    assert np.mean(predicted == np.repeat(range(6), 5)) >= (0.8 if linear_model == DINOV2 else 0.6)


def test_prediction_is_invariant_to_upscaling(shared):
    crops = [*read_crops(shared, surface, 6) for surface in SURFACES]
    upscaled = [crop.resize((5 * crop.width, 5 * crop.height), Image.Resampling.BICUBIC) for crop in crops]
    expected = [classify_image(crop).argmax() for crop in crops]
    assert np.equal([classify_image(image).argmax() for image in upscaled], expected).mean() > 0.9


@pytest.mark.slow
def test_default_model_classifies_a_scene_by_its_path(shared):
    require_photos_extra()
    probabilities = classify_image(read_scene(shared, 12), None)
    assert probabilities[~np.isin(SURFACES, list(PAVED))].sum() > 0.8


def test_trees_have_low_confidence(shared, linear_model):
    assert np.ptp(classify_image(read_scene(shared, 10), linear_model)) < 0.3


def test_photos_of_other_subjects_give_no_evidence(linear_model):
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        images = [np.asarray(portrait), *load_sample_images().images]
    max_range = 0 if linear_model == DINOV2 else 0.3
    assert max(np.ptp(classify_image(image, linear_model)) for image in images) <= max_range


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_constant_image_has_uniform_probabilities(grey, linear_model):
    assert np.ptp(classify_image(np.full((300, 400, 3), grey, np.uint8), linear_model)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(4, 4, 3), (4, 768, 3), (768, 4, 3)])
def test_default_model_accepts_extreme_shapes(shape):
    require_photos_extra()
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert classify_image(pixels, None).sum() == pytest.approx(1)


@pytest.mark.slow
def test_dinov2_model_of_the_release_predicts_the_same(shared):
    require_photos_extra()
    path = Path(__file__).parents[1] / "compatibility/3a8143f-photo-dinov2.npz"
    expected = [0.0692, 0.1703, 0.0655, 0.44216, 0.07607, 0.17677]
    assert classify_image(read_scene(shared, 12), str(path)) == pytest.approx(expected, abs=1e-3)


def test_softmax_identifies_classes_from_set_valued_labels_alone():
    rng = np.random.default_rng(0)
    true_class = rng.integers(3, size=600)
    features = np.eye(3)[true_class] * 4 + rng.normal(size=(600, 3))
    excluded_class = (true_class + rng.integers(1, 3, 600)) % 3
    weights, bias = fit_softmax(
        features, np.arange(3) != excluded_class[:, None], np.ones(600), l2_penalty=0.01
    )
    assert np.mean((features @ weights + bias).argmax(axis=1) == true_class) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_calibration_removes_confidence_that_held_out_folds_do_not_support(seed):
    rng = np.random.default_rng(seed)
    features, label_mask = rng.normal(size=(120, 100)), np.eye(3, dtype=bool)[rng.integers(3, size=120)]
    folds = [np.arange(120) % 4 == index for index in range(4)]

    def compute_mean_confidence(folds):
        weights, bias = fit_calibrated_softmax(
            features, label_mask, np.ones(120), folds, l2_penalty=0.01, is_similar_class=np.zeros(3, bool)
        )
        return softmax(rng.normal(size=(500, 100)) @ weights + bias, axis=1).max(axis=1).mean()

    assert compute_mean_confidence(folds) < 0.5 < 0.7 < compute_mean_confidence([])


@given(st.integers(4, 300), st.integers(4, 300), st.integers(1, 256), st.sampled_from([TEXTURE, FOREST]))
def test_any_image_has_valid_probabilities(height, width, level_count, model):
    pixels = np.random.default_rng(0).integers(level_count, size=(height, width, 3), dtype=np.uint8)
    probabilities = classify_image(pixels, model)
    assert probabilities.min() >= 0
    assert probabilities.sum() == pytest.approx(1)


def test_baseline_features_respond_as_published():
    def compute_mean_features(pixels):
        means = extract_block_features(pixels.astype(np.uint8)).mean(axis=0)
        return dict(zip(FEATURE_NAMES, means, strict=True))

    noise = np.random.default_rng(0).uniform(0.4, 1, (144, 144, 1))
    grass, mud, stone = (
        compute_mean_features(noise * colour) for colour in ((70, 160, 50), (150, 110, 80), (140, 143, 150))
    )
    grid = np.full((144, 144, 3), 180)
    grid[8::16] = grid[:, 8::16] = 40
    tiles, constant = compute_mean_features(grid), compute_mean_features(np.full((144, 144, 3), 120))
    assert grass["green"] > 2 > 0.1 > mud["green"]
    assert mud["mud"] > 0.9 > 0.1 > grass["mud"]
    assert min(stone["blue"], stone["gray"]) > 0.9 > 0.1 > max(mud["blue"], mud["gray"])
    assert tiles["hough"] == 2 > 0.5 > grass["hough"]
    assert grass["eoh"] > tiles["eoh"] > constant["eoh"]
    assert grass["energy"] > constant["energy"]
    assert grass["glcm"] > constant["glcm"]


def test_stored_forest_averages_the_leaves_of_trees_of_different_depths():
    # The first tree is a single leaf. The second splits on column 1, and then its right child on column 0.
    arrays = {
        "roots": np.array([0, 1]),
        "children": np.array([[0, 0], [2, 3], [2, 2], [4, 5], [4, 4], [5, 5]]),
        "feature": np.array([0, 1, 0, 0, 0, 0]),
        "threshold": np.array([0, 0.5, 0, 2, 0, 0]),
        "shares": np.array([[0.5, 0.5], [0, 0], [1, 0], [0, 0], [0.25, 0.75], [0, 1]]),
    }
    probabilities = predict_forest(arrays, np.array([[9, 0.5], [2, 0.6], [2.1, 0.6]]))
    assert probabilities.tolist() == [[0.75, 0.25], [0.375, 0.625], [0.25, 0.75]]


def test_forest_probability_is_the_fraction_of_block_votes(shared):
    pixels = np.array(read_crops(shared, "grass", 1)[0].resize((144, 144)))
    pixels[:48, :96] = 128
    assert classify_image(pixels, FOREST)[SURFACES.index("grass")] == pytest.approx(7 / 9, abs=0.03)


def test_invalid_model_raises_usage_error(tmp_path):
    pixels = np.zeros((9, 9, 3), np.uint8)
    ModelFile(method="bicycle-surface").save(tmp_path / "other.npz")
    with pytest.raises(UsageError, match="does not classify photos"):
        classify_image(pixels, str(tmp_path / "other.npz"))
    with pytest.raises(UsageError, match="photo-surface"):
        classify_image(pixels, "photo-best")


def test_missing_dependency_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UsageError, match=r"pip install .*\[photos\]"):
        dinov2.load_weights.__wrapped__()


def test_texture_model_imports_no_slow_package():
    code = """
import sys, numpy, types
from geoannot.surface.photos import classify_photo
classify_photo(types.SimpleNamespace(pixels=numpy.zeros((9, 9, 3), "uint8")), model="photo-surface")
print(*sorted({"torch", "huggingface_hub", "sklearn", "scipy.signal"} & set(sys.modules)))
"""
    process = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert process.stdout.split() == []
