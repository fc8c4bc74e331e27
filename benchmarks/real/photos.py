"""The default photo model on real street scenes, leaving out each source, beside the paper's forest.

Only the crops and the sources outside `TEST_SOURCES` influenced the model's settings. The forest is the
built-in one, which was trained on crops alone. An abstention counts as an error.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED_DATA
from geoannot.errors import UsageError
from geoannot.surface.photos import DEFAULT, FOREST, get_photo_method, load_photo_model
from geoannot.training.photos import read_built_in_photos
from geoannot.training.photos.evaluation import compare_families, compare_surfaces, predict_out_of_fold
from geoannot.training.photos.fitting import extract_photo_features

TEST_SOURCES = ("kth", "rtk", "ubc")
_MEASURES = (
    ("paved or unpaved, balanced accuracy", compare_families, "balanced_accuracy", 0.9),
    ("paved or unpaved, correct at confidence >= 0.9", compare_families, "confident_accuracy", 0.9),
    ("surface, balanced accuracy", compare_surfaces, "balanced_accuracy", None),
    ("surface, correct at confidence >= 0.9", compare_surfaces, "confident_accuracy", 0.9),
)


def score_dataset(dataset):
    photos = dataset.photos
    scene_rows = np.flatnonzero([Path(source).parent.name == "scenes" for source in photos.source])
    scenes = photos.select_rows(scene_rows)
    forest, forest_model = get_photo_method(FOREST), load_photo_model(FOREST)
    probabilities = {
        "geoannot": predict_out_of_fold(dataset, seed=0)[scene_rows],
        "baseline": np.array([forest.predict_probabilities(forest_model, image) for image in scenes.images]),
    }
    is_test = np.isin([Path(source).name for source in scenes.source], TEST_SOURCES)
    subsets = (
        ("7 sources", np.ones(len(scenes), bool), "each source; 4 of them chose the settings"),
        ("3 test sources", is_test, "each source; none chose the settings"),
    )
    rows = []
    for name, mask, held_out in subsets:
        for measure, compare, key, goal in _MEASURES:
            values = {
                column: compare(scenes.surface[mask], predicted[mask]).compute_scores()[key]
                for column, predicted in probabilities.items()
            }
            data = f"{mask.sum()} street photos, {name}"
            rows.append({"data": data, "measure": measure, **values, "goal": goal, "held out": held_out})
    return rows


def measure_rows():
    try:
        get_photo_method(DEFAULT).require_dependencies()
    except UsageError as error:
        print(f"Skipped the photos. {error}", file=sys.stderr)
        return []
    photos = read_built_in_photos(DEFAULT, SHARED_DATA / "labelled")
    return score_dataset(extract_photo_features(DEFAULT, photos, seed=0))
