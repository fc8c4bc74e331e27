"""The reasons for which a photo is no evidence. This module imports nothing slow."""

from importlib.util import find_spec

from geoannot.core.ride import Problem

EXTRA_MISSING = Problem(
    "photos_extra_missing",
    "The photo is not used, because the computer that makes the map lacks geoannot's extra `photos`. "
    "To install it, run in geoannot's directory: pip install '.[photos]'",
)
DOWNLOAD_FAILED = Problem(
    "photo_model_unavailable",
    "The photo is not used yet, because facebook/dinov2-small could not be downloaded from huggingface.co. "
    "The next run tries again.",
)
NO_STREET = Problem(
    "no_street", "The photo is not used, because no street surface was recognised in its lower centre."
)

_EXTRA_MODULES = ("huggingface_hub", "safetensors", "torch")


def is_extra_installed() -> bool:
    """Return whether the packages of the extra ``photos`` are installed, without importing them."""
    try:
        return all(map(find_spec, _EXTRA_MODULES))
    except ImportError:  # an import hook may raise instead of returning None
        return False
