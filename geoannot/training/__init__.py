"""Train and evaluate the roughness, surface and photo methods, which are looked up by name."""

import difflib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from geoannot.errors import UsageError

FAMILIES = ("roughness", "surface", "photos")
"""Each defines ``METHODS``, ``train_model``, ``evaluate_method`` and ``rebuild_models``."""
# The local classifier's prior is derived from the bicycle model, so it is rebuilt after the families.
_REBUILD_ORDER = (*FAMILIES, "roughness.band_network", "roughness.broadband", "surface.local_prior")


def list_methods() -> dict[str, str]:
    """Return the description of every method, by name."""
    return {**family.METHODS for family in map(_import_submodule, FAMILIES)}


def get_family(method: str) -> ModuleType:
    """Return the subpackage that trains and evaluates `method`, or raise `UsageError` if there is none."""
    for family in map(_import_submodule, FAMILIES):
        if method in family.METHODS:
            return family
    hint = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(method, list_methods(), 1))
    raise UsageError(f"There is no method called {method}.{hint} `geoannot train` lists them.")


def rebuild_built_in(labelled_directory: Path, *, log_message: Callable[[str], None]) -> None:
    """Retrain every built-in model from `labelled_directory`, overwriting its file in the package."""
    for name in _REBUILD_ORDER:
        log_message(f"Rebuilding: {name}")
        _import_submodule(name).rebuild_models(labelled_directory)


def _import_submodule(name: str) -> ModuleType:
    return import_module(f"geoannot.training.{name}")
