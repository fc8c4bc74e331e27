"""The code and settings that the cached result of each stage depends on.

A test checks each list of components against the import graph.
"""

from pathlib import Path

from geoannot.settings import Settings
from geoannot.storage.cache import compute_code_key, compute_content_key, compute_key
from geoannot.surface.photos.abstention import is_extra_installed

_TASK_CODE = (
    *("core", "errors.py", "settings.py", "storage/cache.py", "storage/files.py", "storage/model_file.py"),
    *("pipeline/reading.py", "pipeline/ride_stages.py", "pipeline/ride_tasks.py", "selection/records.py"),
)
READING_CODE = (
    *_TASK_CODE,
    *("readers", "preprocessing", "features", "surface", "roughness/baselines/features.py"),
    *("roughness/iso_2631.py", "roughness/quarter_car.py", "osm/cells.py", "selection/privacy.py"),
)
MATCHING_CODE = (*_TASK_CODE, "matching", "features", "roughness")
OUTPUT_ONLY_CODE = ("core/schemas.py", "core/file_status.py")


def compute_model_keys(settings: Settings) -> dict[str, str | None]:
    """Return the name of each selected model, or its content key if it is a file."""
    models = {key: getattr(settings, key) for key in ("roughness_model", "surface_model", "photo_model")}
    return {
        key: compute_content_key([Path(model)]) if model and Path(model).is_file() else model
        for key, model in models.items()
    }


def compute_reading_key(settings: Settings) -> str:
    """Compute the key of the code and `settings` that reading and feature extraction depend on."""
    # All roughness baselines use the same features.
    models = compute_model_keys(settings) | {"roughness_model": bool(settings.roughness_model)}
    code_key = compute_code_key(*READING_CODE, exclude=OUTPUT_ONLY_CODE)
    # Without the extra, the default photo model abstains and videos give no frames, and that is cached.
    return compute_key(code_key, sorted(settings.columns.items()), models, is_extra_installed())


def compute_matching_key() -> str:
    """Compute the key of the code that matching, pooling and per-ride inference depend on."""
    return compute_code_key(*MATCHING_CODE, exclude=OUTPUT_ONLY_CODE)
