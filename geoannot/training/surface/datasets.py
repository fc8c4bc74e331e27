"""Read labelled recordings into the windows of a vibration method."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from geoannot.errors import GeoannotError
from geoannot.operations.surface_windows import WindowedRecording, read_windowed_sources
from geoannot.readers.discovery import find_sources
from geoannot.surface.registry import METHODS, get_method

_logger = logging.getLogger(__name__)


def read_labelled_recordings(
    method_name: str, paths: Sequence[Path], *, class_by_label: Mapping[str, str] | None = None
) -> list[WindowedRecording]:
    """Read the recordings under `paths`, and convert their labels to the classes of `method_name`.

    `class_by_label` overrides the mapping in the method's `MethodSpec`.

    Raises
    ------
    GeoannotError
        If no window has a usable label, or the recordings have different sensors.
    """
    class_by_label = class_by_label or METHODS[method_name].class_by_label
    recordings, unmapped_labels = [], set()
    content = read_windowed_sources(find_sources(paths), get_method(method_name))
    for file, problem in content.skipped:
        _logger.warning("Skipped %r: %s", file, problem.message)
    for recording in content.recordings:
        labels = recording.labels
        if class_by_label:
            unmapped_labels |= set(labels) - {"", *class_by_label}
            labels = np.array([class_by_label.get(label, "") for label in labels], object)
        recordings.append(replace(recording, labels=labels))

    if not any(any(recording.labels) for recording in recordings):
        message = f"No recording has a `label` column that {method_name} can use."
        if unmapped_labels:
            message += f" These labels are not OSM surface values: {', '.join(sorted(unmapped_labels))}."
        raise GeoannotError(message)
    if len(sensor_sets := {recording.sensors for recording in recordings}) > 1:
        names = "; ".join(sorted(", ".join(sensors) or "unnamed" for sensors in sensor_sets))
        raise GeoannotError(f"Every recording must have the same sensors, got these sets: {names}.")
    return recordings
