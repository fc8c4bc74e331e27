"""Read the Neukölln rides, whose labels are in a separate table, as recordings for the bicycle model."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from geoannot.core.osm_tags import SURFACE_OF
from geoannot.errors import UsageError
from geoannot.operations.surface_windows import WindowedRecording, read_windowed_sources
from geoannot.readers.discovery import find_sources
from geoannot.surface.registry import get_method

HELD_OUT_DAYS = frozenset(
    {date(2021, 7, 27), date(2021, 9, 20), date(2021, 9, 28), date(2021, 10, 13), date(2021, 10, 17)}
)
"""The UTC days that the built-in model is never trained on. Together they have every label of the set."""

_MAX_LABEL_DISTANCE_S = 2.0


def read_neukoelln_recordings(method_name: str, directory: Path) -> list[WindowedRecording]:
    """Read the rides of all days in `directory` into the windows of `method_name`, with their labels."""
    content = read_windowed_sources(find_sources([directory / "rides"]), get_method(method_name))
    return attach_labels(content.recordings, directory)


def attach_labels(recordings: Sequence[WindowedRecording], directory: Path) -> list[WindowedRecording]:
    """Label each window of `recordings` as the nearest fix is labelled in `directory`.

    A label that is not a key of `SURFACE_OF`, such as ``concrete:plates``, is retained. It is not a class,
    so training ignores it.

    Raises
    ------
    UsageError
        If `directory` has no ``labels.csv.gz``.
    """
    labels_path = directory / "labels.csv.gz"
    if not labels_path.is_file():
        raise UsageError(f"The file {labels_path} does not exist. The built-in bicycle model requires it.")
    fixes_by_ride = dict(list(pd.read_csv(labels_path, dtype={"ride": str}).fillna("").groupby("ride")))
    labelled = []
    for recording in recordings:
        fixes = fixes_by_ride[Path(recording.file).name.partition(".")[0]].sort_values("time")
        fix_time_s, time_s = fixes["time"].to_numpy(), recording.windows.time_s
        nearest = np.searchsorted((fix_time_s[1:] + fix_time_s[:-1]) / 2, time_s)
        labels = np.array([SURFACE_OF.get(label, label) for label in fixes["surface"]], object)[nearest]
        labels[np.abs(fix_time_s[nearest] - time_s) > _MAX_LABEL_DISTANCE_S] = ""
        labelled.append(replace(recording, labels=labels, rider=str(directory)))
    return labelled


def is_held_out(recording: WindowedRecording) -> bool:
    """Return whether `recording` starts on one of `HELD_OUT_DAYS`."""
    return datetime.fromtimestamp(recording.start_s, UTC).date() in HELD_OUT_DAYS
