"""Surface classification from photos: the table of methods, and model loading.

Implementations are imported lazily, so listing the methods is fast.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from uuid import UUID, uuid4

from geoannot.errors import RideError, UsageError
lazy from geoannot.core.arrays import FloatArray
lazy from geoannot.core.ride import Photo, Problem
lazy from geoannot.storage.model_file import ModelFile
lazy from geoannot.surface.baselines.photo import ForestPhotoMethod
lazy from geoannot.surface.photos.abstention import DOWNLOAD_FAILED, EXTRA_MISSING, NO_STREET
lazy from geoannot.surface.photos.base import PhotoMethod
lazy from geoannot.surface.photos.linear import LinearPhotoMethod
lazy from geoannot.surface.photos.scenes import ScenePhotoMethod

DINOV2, TEXTURE, FOREST = "photo-dinov2", "photo-surface", "photo-forest"
DEFAULT = DINOV2
BUILT_IN_DIRECTORY = Path(__file__).with_name("models")

_logger = logging.getLogger(__name__)

type _PhotoMethodFactory = Callable[[], PhotoMethod]


@dataclass(frozen=True)
class PhotoMethodSpec:
    """A row of `METHODS`. `create_method` imports and returns the implementation, which fits and predicts."""

    description: str
    create_method: _PhotoMethodFactory


# Each factory is a lambda, because evaluating a lazily imported name would import its module.
METHODS = frozendict(
    {
        DINOV2: PhotoMethodSpec(
            "Photos: DINOv2's features (the default); needs the extra `photos` and downloads 88 MB once",
            lambda: ScenePhotoMethod(),
        ),
        TEXTURE: PhotoMethodSpec(
            "Photos: colour and texture at four scales; needs no extra, but is often wrong on whole scenes",
            lambda: LinearPhotoMethod(),
        ),
        FOREST: PhotoMethodSpec(
            "Photos: eight features, a random forest and votes over blocks (Verstockt et al. 2013)",
            lambda: ForestPhotoMethod(),
        ),
    }
)


@cache
def get_photo_method(name: str) -> PhotoMethod:
    """Return the implementation of `name`, which is a key of `METHODS`."""
    return METHODS[name].create_method()


def load_photo_model(model: str | None) -> ModelFile:
    """Load `model`: a method name, the path of a file that ``geoannot train`` wrote, or None for `DEFAULT`.

    Raises
    ------
    UsageError
        If the file does not exist or is not a photo model, or if its backbone is unavailable.
    """
    model = model or DEFAULT
    path = BUILT_IN_DIRECTORY / f"{model}.npz" if model in METHODS else Path(model)
    if not path.is_file():
        raise UsageError(f"The photo model {model} is neither a file nor one of {', '.join(METHODS)}.")
    return _load_cached_model(path.resolve(), path.stat().st_mtime_ns)


@cache
def _load_cached_model(path: Path, _mtime_ns: int) -> ModelFile:
    file = ModelFile.load(path)
    if file.method not in METHODS:
        raise UsageError(f"The file {path} contains a {file.method} model, which does not classify photos.")
    get_photo_method(file.method).require_dependencies()
    return file


def classify_photo(photo: Photo, *, model: str | None = None) -> FloatArray:
    """Predict the probability of each of `SURFACES` for `photo`, under equal priors.

    The probabilities are uniform, or nearly so, if `photo` shows no street. `model` is as in
    `load_photo_model`.
    """
    file = load_photo_model(model)
    return get_photo_method(file.method).predict_probabilities(file, photo.pixels)


@dataclass(frozen=True)
class PhotoClassifier:
    """`classify_photo` for one run, which abstains if the default model is unavailable.

    Attributes
    ----------
    model
        As in `load_photo_model`. A model that is selected explicitly must be available.
    run_id
        Shared by the copies that workers receive, so that a process attempts the download once in a run.
    """

    model: str | None = None
    run_id: UUID = field(default_factory=uuid4)

    def __call__(self, photo: Photo) -> FloatArray:
        """Return the probabilities of `SURFACES`, or raise `RideError` with the reason for abstaining."""
        if not self.model and (problem := _find_default_model_problem(self.run_id)):
            raise RideError(*problem)
        probabilities = classify_photo(photo, model=self.model)
        if probabilities.min() == probabilities.max():
            raise RideError(*NO_STREET)
        return probabilities


@lru_cache(maxsize=1)
def _find_default_model_problem(_run_id: UUID) -> Problem | None:
    try:
        get_photo_method(DEFAULT).require_dependencies()
    except UsageError as error:
        if isinstance(error.__cause__, ImportError):
            return EXTRA_MISSING
        _logger.warning("%s", error)
        return DOWNLOAD_FAILED
    return None
