"""``classify``: the surface in recordings and photos, without a map."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from geoannot.core.arrays import FloatArray
from geoannot.core.osm_tags import FAMILY_OF, SURFACES
from geoannot.core.ride import Problem, SkippedFile
from geoannot.core.schemas import FORMAT_VERSION
from geoannot.errors import RideError, UsageError
from geoannot.operations.surface_windows import WindowedRecording, read_windowed_sources
from geoannot.readers.discovery import Source, find_sources
from geoannot.selection.records import PhotoResult
from geoannot.settings import Mode
from geoannot.storage.files import write_atomically
from geoannot.storage.model_file import ModelFile
from geoannot.surface import photos
from geoannot.surface.base import Model
from geoannot.surface.baselines.fusion import fuse_windows
from geoannot.surface.photos.abstention import NO_STREET
from geoannot.surface.registry import BICYCLE, BUILT_IN, METHODS, load_model

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "label": pa.string(),
        "confidence": pa.float64(),
        "time_s": pa.float64(),
        "model": pa.string(),
    },
    metadata={"geoannot_format_version": str(FORMAT_VERSION)},
)

_NO_MODEL = Problem("no_model", "The mode of the recording has no built-in model. Select one with --model.")


class Prediction(NamedTuple):
    """The class probabilities of one file's windows, or of one photo.

    `time_s` holds the window centres on the file's clock; `start_s` and `end_s` count from its first sample.
    `has_label` is false for a photo that shows no street.
    """

    file: str
    model: str
    classes: Sequence[str]
    probabilities: FloatArray
    time_s: FloatArray
    start_s: FloatArray
    end_s: FloatArray
    has_label: bool = True

    def to_table(self) -> pa.Table:
        """Convert to the columns of `SCHEMA`, followed by the probability of each class as ``p_<class>``."""
        row_count = len(self.time_s)
        labels = np.array(self.classes)[self.probabilities.argmax(axis=1)]
        columns = {
            "file": pa.repeat(self.file, row_count),
            "start_s": pa.array(self.start_s, from_pandas=True),
            "end_s": pa.array(self.end_s, from_pandas=True),
            "label": labels if self.has_label else pa.nulls(row_count, pa.string()),
            "confidence": self.probabilities.max(axis=1).astype(np.float64),
            "time_s": pa.array(self.time_s, from_pandas=True),
            "model": pa.repeat(self.model, row_count),
        }
        for name, column in zip(self.classes, self.probabilities.T.astype(np.float32), strict=True):
            columns[f"p_{name}"] = column
        return pa.table(columns)


@dataclass
class Classification:
    """The predictions in the order of their file names, the skipped files, and the duplicates.

    `abstentions` are the photos to which the model gave no label.
    """

    predictions: list[Prediction] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    duplicates: list[tuple[str, Problem]] = field(default_factory=list)
    abstentions: list[SkippedFile] = field(default_factory=list)

    def write_parquet(self, path: Path) -> None:
        """Write a row for each window or photo to `path`."""
        tables = [SCHEMA.empty_table(), *(prediction.to_table() for prediction in self.predictions)]
        with write_atomically(path) as temporary_path:
            pq.write_table(pa.concat_tables(tables, promote_options="default"), temporary_path)


def can_overwrite(path: Path) -> bool:
    """Return whether `path` is absent, empty or an earlier result of ``classify``."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return True
    try:
        return pq.read_schema(path).names[: len(SCHEMA)] == SCHEMA.names
    except OSError, pa.ArrowException:
        return False


def classify_files(
    paths: Sequence[Path],
    *,
    models: Sequence[str] = (),
    mode: Mode = Mode.BICYCLE,
    fuse: bool = False,
    ignore: Sequence[Path] = (),
    columns: Mapping[str, str] = frozendict(),
    worker_count: int | None = None,
) -> Classification:
    """Classify the recordings and photos under `paths`, except those in `ignore`.

    Each recording is classified alone, so its result does not depend on the other recordings.

    Parameters
    ----------
    models
        Names or files: at most one for vibration and one for photos. By default the mode selects one.
    fuse
        Whether a window takes the class of a photo taken during it, if the photo is more confident.
    """
    vibration_model, photo_model = _split_models(models)
    sources_by_model: dict[str | None, list[Source]] = defaultdict(list)
    for source in find_sources(paths, mode=mode, ignore=ignore):
        sources_by_model[vibration_model or BUILT_IN.get(source.mode)].append(source)

    result, photo_classifier = Classification(), photos.PhotoClassifier(photo_model)
    for name, sources in sources_by_model.items():
        model = load_model(name or BICYCLE)
        content = read_windowed_sources(
            sources,
            model.method,
            classify_photo=photo_classifier,
            columns=columns,
            worker_count=worker_count,
        )
        result.skipped += content.skipped
        result.duplicates += content.duplicates
        for recording in content.recordings:
            if problem := _find_incompatibility(recording, model) if name else _NO_MODEL:
                result.skipped.append(SkippedFile(recording.file, problem))
            else:
                fused_photos = [
                    photo for photo in content.photos[recording.rider] if fuse and not photo.problem
                ]
                result.predictions.append(_predict_recording(recording, model, fused_photos))
        for photo in [*rider_photos for rider_photos in content.photos.values()]:
            if photo.problem:
                result.abstentions.append(SkippedFile(photo.file, photo.problem))
            if photo.problem in (None, NO_STREET):
                result.predictions.append(_create_photo_prediction(photo, photo_model))
    result.predictions.sort(key=lambda prediction: prediction.file)
    return result


def _create_photo_prediction(photo: PhotoResult, model: str | None) -> Prediction:
    probabilities = np.full(len(SURFACES), 1 / len(SURFACES)) if photo.problem else photo.probabilities
    time_s, start_s, end_s = np.array([[photo.time_s], [0.0], [0.0]])
    method = photos.load_photo_model(model).method
    return Prediction(
        photo.file, method, SURFACES, probabilities[None], time_s, start_s, end_s, has_label=not photo.problem
    )


def _split_models(models: Sequence[str]) -> tuple[str | None, str | None]:
    """Validate `models`, and return the one for vibration and the one for photos."""
    selected: dict[bool, str] = {}
    for model in models:
        is_file = model not in {*METHODS, *photos.METHODS} and Path(model).is_file()
        is_for_photos = (ModelFile.load(Path(model)).method if is_file else model) in photos.METHODS
        (photos.load_photo_model if is_for_photos else load_model)(model)
        if selected.setdefault(is_for_photos, model) != model:
            raise UsageError(f"--model takes one model for vibration and one for photos, got {list(models)}.")
    return selected.get(False), selected.get(True)


def _find_incompatibility(recording: WindowedRecording, model: Model) -> Problem | None:
    try:
        model.validate_recording(recording.windows, sensors=recording.sensors)
    except RideError as error:
        return Problem(error.code, error.message)
    return None


def _predict_recording(
    recording: WindowedRecording, model: Model, fused_photos: Sequence[PhotoResult]
) -> Prediction:
    probabilities = model.predict_probabilities(recording.windows)
    time_s, half_window_s = recording.windows.time_s, model.method.window_s / 2
    bounds_s = time_s - half_window_s, time_s + half_window_s
    if fused_photos:
        photo_time_s = np.array([photo.time_s for photo in fused_photos])
        photo_probabilities = [photo.probabilities for photo in fused_photos] @ _map_surfaces(model.classes)
        probabilities = fuse_windows(*bounds_s, probabilities, photo_time_s, photo_probabilities)
    start_s, end_s = ((bound_s - recording.start_s).clip(0).round(3) for bound_s in bounds_s)
    return Prediction(recording.file, model.file.method, model.classes, probabilities, time_s, start_s, end_s)


def _map_surfaces(classes: Sequence[str]) -> FloatArray:
    """Return the indicator matrix from `SURFACES` to `classes`, which are surfaces or families."""
    return np.array(
        [[name in (surface, FAMILY_OF[surface]) for name in classes] for surface in SURFACES], float
    )
