"""The file format of trained models: a NumPy ``.npz`` archive, with skops for scikit-learn estimators.

No part of a file is a pickle, so loading one runs no code from it. Since format version 2, a file also
names no geoannot module, so that classes can move: an estimator of ours is stored as the dictionary
``{"type_tag": ..., "state": ...}``, and `restore_estimator` converts it back, given the classes.
"""

import copy
import io
import json
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
lazy import skops.io
lazy from sklearn.pipeline import Pipeline

from geoannot.core.arrays import Columns
from geoannot.errors import UsageError
from geoannot.storage.files import write_atomically

FORMAT_VERSION = 2

_TRUSTED_TYPE_PREFIXES = (
    "sklearn.tree._tree.Tree",
    "sklearn._loss.",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.model_selection._split.",
)
"""The internal types of trees and neural networks, which skops does not trust by default."""
_VERSION_1_TYPE_TAGS = frozendict(
    {
        "geoannot.roughness.papers.estimators.SpeedLawRegressor": "speed-law-regressor",
        "geoannot.roughness.papers.estimators.HybridRegressor": "hybrid-regressor",
        "geoannot.surface.papers.deep.DeepClassifier": "deep-classifier",
    }
)
"""The type tag of each class path that version 1 stored. These paths are never imported."""
_SKOPS_SCHEMA_MEMBER = "schema.json"
_READ_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile)


@runtime_checkable
class StorableEstimator(Protocol):
    """An estimator class of geoannot that a model file can hold, alone or as a step of a `Pipeline`.

    Both attributes are part of the file format, so changing either requires a migration.

    Attributes
    ----------
    TYPE_TAG
        The identifier of the class in files.
    STORED_ATTRIBUTES
        The instance attributes that make up the fitted state. Their values may contain only built-in
        types, arrays and scikit-learn objects.
    """

    TYPE_TAG: ClassVar[str]
    STORED_ATTRIBUTES: ClassVar[tuple[str, ...]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFile:
    """A trained model.

    Attributes
    ----------
    method
        The name of the method that uses the model.
    arrays
        The parameters of a model that needs no estimator.
    metadata
        JSON values: classes, settings and scores.
    estimator
        A fitted scikit-learn estimator, or None. After `load`, pass it through `restore_estimator`.
        Loading one imports scikit-learn, which takes about 1 s, so the built-in models have none.
    """

    method: str
    arrays: Columns = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    estimator: Any = None

    def save(self, path: Path) -> None:
        """Write the model to `path` atomically, in the current format version."""
        header = {"format_version": FORMAT_VERSION, "method": self.method, "facts": self.metadata}
        members: dict[str, Any] = {**self.arrays, "_header": np.array(json.dumps(header))}
        if self.estimator is not None:
            members["_estimator"] = np.frombuffer(_serialize_estimator(self.estimator), np.uint8)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, **members)

    @staticmethod
    def load(path: Path) -> ModelFile:
        """Read the model at `path`, of any format version up to `FORMAT_VERSION`.

        Raises
        ------
        UsageError
            If the file is not a model, has a later format version, or contains an untrusted type.
        """
        try:
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(str(arrays.pop("_header")))
            version = header["format_version"]
            if version > FORMAT_VERSION:
                raise UsageError(
                    f"The model file {path} has format version {version}, but this version of geoannot "
                    f"reads up to {FORMAT_VERSION}. Upgrade geoannot to use it."
                )
            estimator = None
            if "_estimator" in arrays:
                data = arrays.pop("_estimator").tobytes()
                estimator = _deserialize_estimator(_migrate_version_1(data) if version == 1 else data, path)
            return ModelFile(
                method=header["method"], arrays=arrays, metadata=header["facts"], estimator=estimator
            )
        except _READ_ERRORS as error:
            raise UsageError(f"The file {path} is not a model that `geoannot train` wrote.") from error


def restore_estimator(estimator: Any, types: Iterable[type[StorableEstimator]]) -> Any:
    """Return `estimator` with each tagged state replaced by an instance of the matching one of `types`.

    An estimator without tagged states is equivalent to its result. The argument is not modified.

    Raises
    ------
    UsageError
        If a type tag matches none of `types`, or a state does not have the attributes of its class.
    """
    types_by_tag = {estimator_type.TYPE_TAG: estimator_type for estimator_type in types}

    def decode_step(step: Any) -> Any:
        if not isinstance(step, dict):
            return step
        tag, state = step.get("type_tag", ""), step.get("state", {})
        if tag not in types_by_tag:
            raise UsageError(
                f"The model file contains an estimator of type {tag!r}, expected one of "
                f"{sorted(types_by_tag)}. Train the model again."
            )
        estimator_type = types_by_tag[tag]
        if set(state) != set(estimator_type.STORED_ATTRIBUTES):
            raise UsageError(
                f"The model file contains a {tag} with the attributes {sorted(state)}, expected "
                f"{sorted(estimator_type.STORED_ATTRIBUTES)}. Train the model again."
            )
        instance = object.__new__(estimator_type)
        vars(instance).update(state)
        return instance

    return _map_steps(decode_step, estimator)


def _map_steps(function: Callable[[Any], Any], estimator: Any) -> Any:
    """Apply `function` to `estimator` or, if it is a `Pipeline`, to each step of a shallow copy."""
    if not isinstance(estimator, Pipeline):
        return function(estimator)
    pipeline = copy.copy(estimator)
    pipeline.steps = [(name, _map_steps(function, step)) for name, step in estimator.steps]
    return pipeline


def _encode_step(step: Any) -> Any:
    if not isinstance(step, StorableEstimator):
        return step
    return {
        "type_tag": step.TYPE_TAG,
        "state": {name: getattr(step, name) for name in step.STORED_ATTRIBUTES},
    }


def _serialize_estimator(estimator: Any) -> bytes:
    data: bytes = skops.io.dumps(_map_steps(_encode_step, estimator))
    for name in skops.io.get_untrusted_types(data=data):
        if not name.startswith(_TRUSTED_TYPE_PREFIXES):
            raise TypeError(
                f"estimator contains a {name}, which must implement StorableEstimator to be saved."
            )
    return data


def _deserialize_estimator(data: bytes, path: Path) -> Any:
    type_names = skops.io.get_untrusted_types(data=data)
    for name in type_names:
        if not name.startswith(_TRUSTED_TYPE_PREFIXES):
            raise UsageError(f"The model file {path} contains the untrusted type {name}, and was not loaded.")
    return skops.io.loads(data, trusted=type_names)


def _migrate_version_1(data: bytes) -> bytes:
    """Replace each geoannot object in the skops archive `data` with its tagged state.

    Only the JSON schema of the archive is rewritten. The result is then audited like any other file.
    """
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == _SKOPS_SCHEMA_MEMBER:
                content = json.dumps(json.loads(content, object_hook=_migrate_skops_node)).encode()
            target.writestr(name, content)
    return output.getvalue()


def _migrate_skops_node(node: dict[str, Any]) -> dict[str, Any]:
    tag = _VERSION_1_TYPE_TAGS.get(f"{node.get('__module__')}.{node.get('__class__')}")
    if tag is None:
        return node

    def create_node(type_name: str, loader: str, **fields: Any) -> dict[str, Any]:
        return {"__module__": "builtins", "__class__": type_name, "__loader__": loader, **fields}

    tag_node = create_node("str", "JsonNode", content=json.dumps(tag), is_json=True)
    key_types = create_node("list", "ListNode", content=[create_node("str", "TypeNode")] * 2)
    content = {"type_tag": tag_node, "state": node["content"]}
    return node | create_node("dict", "DictNode", content=content, key_types=key_types)
