"""Evaluate the fusion of Verstockt et al. 2013 on random pairs of a window and a photo of one surface.

No public rides have both vibration and photos. Random pairing makes the two sensors' errors independent,
which they may not be on a real street.
"""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from geoannot.core.osm_tags import SURFACES
from geoannot.errors import GeoannotError
from geoannot.surface.baselines.fusion import select_more_confident
from geoannot.training.photos.evaluation import predict_out_of_fold, report_scores
from geoannot.training.photos.fitting import PhotoFeatures
from geoannot.training.request import Scores, TrainingRequest
from geoannot.training.surface.datasets import read_labelled_recordings
from geoannot.training.surface.fitting import predict_held_out_riders


def evaluate_fusion(
    fusion_name: str,
    vibration_method_name: str,
    photo_dataset: PhotoFeatures,
    request: TrainingRequest,
    output_directory: Path,
) -> list[Scores]:
    """Score each sensor and their fusion, on held-out riders and held-out groups of photos."""
    recordings = read_labelled_recordings(vibration_method_name, request.data)
    predictions = predict_held_out_riders(vibration_method_name, recordings, seed=request.seed)
    labels = np.concatenate([prediction.recording.labels for prediction in predictions]).astype(str)
    vibration_probabilities = np.vstack(
        [
            softmax(p.isolated_log_likelihoods, axis=1) @ (np.array(p.classes)[:, None] == SURFACES)
            for p in predictions
        ]
    )
    photo_labels = photo_dataset.photos.surface
    has_photo = np.isin(labels, photo_labels)
    if not has_photo.any():
        raise GeoannotError(
            f"The recordings ({', '.join(sorted(set(labels) - {''}))}) and the photos "
            f"({', '.join(np.unique(photo_labels))}) have no surface in common."
        )
    labels, vibration_probabilities = labels[has_photo], vibration_probabilities[has_photo]

    photo_index, rng = np.empty(len(labels), np.int64), np.random.default_rng(request.seed)
    for surface in np.unique(labels):
        is_surface = labels == surface
        photo_index[is_surface] = rng.choice(np.flatnonzero(photo_labels == surface), is_surface.sum())
    photo_probabilities = predict_out_of_fold(photo_dataset, seed=request.seed)[photo_index]
    probabilities_by_sensor = {
        "vibration": vibration_probabilities,
        "photo": photo_probabilities,
        "fused": select_more_confident(vibration_probabilities, photo_probabilities),
    }
    return [
        {"sensor": sensor, **row}
        for sensor, probabilities in probabilities_by_sensor.items()
        for row in report_scores(labels, probabilities, output_directory / f"{fusion_name}-{sensor}.png")
    ]
