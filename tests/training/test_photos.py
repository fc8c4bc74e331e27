import numpy as np
import pytest
from PIL import Image

from geoannot.core.osm_tags import PAVED, SURFACES
from geoannot.errors import GeoannotError
from geoannot.readers.formats.photo import read_photo
from geoannot.storage.model_file import ModelFile
from geoannot.surface.photos import DINOV2, FOREST, TEXTURE, classify_photo
from geoannot.training import photos
from geoannot.training.photos.datasets import PhotoSet, parse_label, read_photo_set
from geoannot.training.photos.evaluation import compare_families, compare_surfaces
from geoannot.training.request import TrainingRequest
from tests.photos import require_photos_extra
from tests.surface.factories import create_vibration_columns, write_columns

COLOUR_BY_DIRECTORY = frozendict(
    {"Grass": (70, 150, 50), "paving stones": (150, 150, 155), "mud": (160, 110, 70), "holiday": (0, 0, 255)}
)


def create_noise_image(colour, rng, side_px=48):
    return (rng.uniform(0.6, 1, (side_px, side_px, 1)) * colour).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """Three crops of five originals in each directory, a corrupt photo and a text file."""
    directory, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, colour in COLOUR_BY_DIRECTORY.items():
        (directory / name).mkdir()
        for original in range(5):
            tinted_colour = np.multiply(colour, (0.8 + 0.1 * original, 1, 1.2 - 0.1 * original))
            for crop in range(3):
                image = Image.fromarray(create_noise_image(tinted_colour, rng))
                image.save(directory / name / f"{original}-{crop}.png")
    (directory / "mud/corrupt.jpg").write_bytes(b"\xff\xd8\xff\xe0 truncated")
    (directory / "mud/notes.txt").write_text("wet")
    return directory


def test_directory_names_label_photos_and_skipped_files_are_logged(photo_directory, caplog):
    surfaces, counts = np.unique(read_photo_set([photo_directory]).surface, return_counts=True)
    assert surfaces.tolist() == ["grass", "ground", "paving_stones"]
    assert counts.tolist() == [15, 15, 15]
    assert "corrupt.jpg" in caplog.text
    assert "holiday" in caplog.text


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("compacted", {"gravel"}),
        ("paved", PAVED),
        ("unpaved", {"gravel", "grass", "ground"}),
        ("sett;paving_stones", {"sett", "paving_stones"}),
        ("sett;holiday", set()),
        ("sett;", set()),
    ],
)
def test_label_allows_a_set_of_surfaces(label, expected):
    assert set(np.array(SURFACES)[parse_label(label)]) == expected


def test_any_allowed_surface_is_correct_and_an_abstention_is_an_error():
    labels = np.array(["unpaved", "sett;paving_stones", "asphalt", "asphalt;gravel"])
    probabilities = np.array([np.eye(6)[5], np.eye(6)[0], np.full(6, 1 / 6), np.eye(6)[3]])
    surfaces, families = compare_surfaces(labels, probabilities), compare_families(labels, probabilities)
    assert (surfaces.true_labels == surfaces.predicted_labels).tolist() == [True, False, False, True]
    assert (families.true_labels == families.predicted_labels).tolist() == [True, True, False]
    assert surfaces.compute_scores()["confident_accuracy"] == pytest.approx(2 / 3)


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    """Three sources of scenes with set-valued labels: a blue sky above a street."""
    directory, rng = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0)
    for source in "abc":
        for label, colour in {"unpaved": (160, 110, 70), "Sett; paving stones": (150, 150, 155)}.items():
            (directory / source / label).mkdir(parents=True)
            for index in range(3):
                pixels = create_noise_image(np.multiply(colour, rng.uniform(0.9, 1.1)), rng, 330)[:200]
                pixels[:80] = (90, 140, 250)
                Image.fromarray(pixels).save(directory / source / label / f"{index}.png")
    return directory


def test_folds_hold_out_complete_sources(scene_directory):
    photo_set = read_photo_set([scene_directory], max_photos_per_directory=2)
    assert set(photo_set.surface) == {"unpaved", "sett;paving_stones"}
    assert photo_set.images[0].shape == (200, 330, 3)
    sources = [photo_set.source[fold].tolist() for fold in photo_set.create_folds(seed=0)]
    assert sources == [[str(scene_directory / name)] * 4 for name in "abc"]


@pytest.mark.slow
@pytest.mark.parametrize("method", [DINOV2, TEXTURE, FOREST])
def test_train_and_evaluate_accept_scenes_with_set_valued_labels(method, scene_directory, tmp_path):
    if method == DINOV2:
        require_photos_extra()
    request = TrainingRequest(data=(scene_directory,))
    photos.train_model(method, request, tmp_path / "model.npz")
    photo = read_photo((scene_directory / "a/unpaved/0.png").read_bytes(), file="a")
    assert SURFACES[classify_photo(photo, model=str(tmp_path / "model.npz")).argmax()] not in PAVED
    if method == FOREST:  # evaluation is the same code for all methods, and this one is the fastest
        assert photos.evaluate_method(method, request, tmp_path)[-1]["balanced_accuracy"] > 0.9


def test_photos_of_one_surface_are_rejected(photo_directory):
    with pytest.raises(GeoannotError, match="at least 2 surfaces, got 1"):
        read_photo_set([photo_directory / "mud"])


def test_crops_of_one_original_are_in_one_fold(photo_directory):
    folds = np.array(read_photo_set([photo_directory]).create_folds(seed=0))
    assert (folds.sum(axis=0) == 1).all()
    assert not np.ptp(folds.argmax(axis=0).reshape(-1, 3), axis=1).any()


def test_sample_weights_balance_surfaces_within_an_image_size():
    sides_px = np.repeat([30, 200, 30, 200], [450, 50, 50, 450])
    photo_set = PhotoSet(
        images=[np.empty((side, side, 0)) for side in sides_px],
        osm_value=np.repeat(["grass", "sett"], 500),
        source=np.full(1000, "a"),
    )
    is_small = sides_px == 30
    is_grass = photo_set.osm_value[is_small] == "grass"
    assert np.average(is_grass, weights=photo_set.sample_weight[is_small]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("method", [TEXTURE, FOREST])
def test_train_classify_and_evaluate(method, photo_directory, tmp_path):
    request = TrainingRequest(data=(photo_directory,))
    photos.train_model(method, request, tmp_path / "model.npz")
    for name, expected in (("mud", "ground"), ("Grass", "grass"), ("paving stones", "paving_stones")):
        photo = read_photo((photo_directory / name / "2-0.png").read_bytes(), file="a")
        assert SURFACES[classify_photo(photo, model=str(tmp_path / "model.npz")).argmax()] == expected
    rows = photos.evaluate_method(method, request, tmp_path)
    assert rows[-1]["classes"] == "on-road or off-road"
    assert rows[0]["balanced_accuracy"] > 0.7
    assert (tmp_path / f"{method}.png").stat().st_size


@pytest.mark.slow
def test_fusion_trains_and_evaluates_on_recordings_and_photos(photo_directory, tmp_path):
    for rider in (1, 2):
        for label, rms_m_s2 in (("grass", 3), ("paving_stones", 1)):
            columns = create_vibration_columns(rms_m_s2=rms_m_s2, seed=10 * rider + rms_m_s2, label=label)
            write_columns(tmp_path / f"rides/rider-0{rider}/{label}.csv", columns)
    request = TrainingRequest(data=(tmp_path / "rides", photo_directory))
    photos.train_model(photos.FUSION, request, tmp_path / "fusion.npz")
    methods = [ModelFile.load(tmp_path / name).method for name in ("fusion.npz", "fusion-photos.npz")]
    assert methods == ["bicycle-forest", FOREST]
    rows = photos.evaluate_method(photos.FUSION, request, tmp_path)
    assert [row["sensor"] for row in rows[::2]] == ["vibration", "photo", "fused"]
    assert rows[4]["balanced_accuracy"] > 0.9
