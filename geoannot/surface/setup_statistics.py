"""The feature statistics of each rider on each surface, to which the bicycle classifiers are fitted."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.osm_tags import SURFACES
from geoannot.surface.base import LabelledWindows

_MIN_WINDOW_COUNT, _HALF_RELIABILITY_WINDOW_COUNT = 10, 40


class SurfaceStatistics(NamedTuple):
    """The features of one rider on one of `SURFACES`. `reliability` approaches 1 with the window count."""

    surface: int
    reliability: float
    mean: FloatArray
    covariance: FloatArray


def compute_surface_statistics(recordings: Sequence[LabelledWindows]) -> list[list[SurfaceStatistics]]:
    """Compute, for each rider of `recordings`, the statistics of each surface with enough moving windows.

    A rider without such a surface is omitted. A feature that is NaN in any of the windows has NaN statistics.
    """
    recordings_by_rider = defaultdict(list)
    for recording in recordings:
        recordings_by_rider[recording.rider].append(recording)
    return [cells for group in recordings_by_rider.values() if (cells := _compute_rider_statistics(group))]


def _compute_rider_statistics(recordings: Sequence[LabelledWindows]) -> list[SurfaceStatistics]:
    features = np.concatenate([r.windows.features[r.windows.is_moving] for r in recordings])
    labels = np.concatenate([r.labels[r.windows.is_moving] for r in recordings])
    cells = []
    for surface, name in enumerate(SURFACES):
        rows = features[labels == name]
        if len(rows) >= _MIN_WINDOW_COUNT:
            reliability = len(rows) / (len(rows) + _HALF_RELIABILITY_WINDOW_COUNT)
            cells.append(SurfaceStatistics(surface, reliability, rows.mean(axis=0), np.cov(rows.T)))
    return cells
