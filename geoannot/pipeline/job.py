"""A job: the inputs, settings and output of a run, validated from options, keywords or a TOML file."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo

from geoannot.errors import UsageError
from geoannot.settings import (
    DEFAULT_OUTPUT_DIRECTORY,
    DEFAULT_STORE_DIRECTORY,
    MANIFEST_FILE,
    Mode,
    Settings,
)
from geoannot.storage.store import Store

FORMAT_VERSION = 1
_EXECUTOR_KEYS = frozenset({"workers", "scheduler"})
_PRIVATE_SETTINGS: Mapping[str, Any] = frozendict(private=True, privacy_radius_m=0.0, min_riders=1)


@dataclass(frozen=True, kw_only=True)
class Job:
    """The parameters of one run, with absolute paths. `geoannot.run` documents them."""

    rides: tuple[Path, ...]
    osm: Path | None = None
    out: Path = field(default_factory=DEFAULT_OUTPUT_DIRECTORY.absolute)
    store: Path = field(default_factory=DEFAULT_STORE_DIRECTORY.absolute)
    reference: Path | None = None
    dem: Path | None = None
    workers: int | None = None
    scheduler: str | None = None
    force: bool = False
    release_interval_days: float = 7.0
    settings: Settings = field(default_factory=Settings)

    @property
    def other_paths(self) -> list[Path]:
        """The files and directories of the job that are not rides."""
        return [path for path in (self.out, self.store, self.osm, self.reference, self.dem) if path]

    def to_options(self) -> dict[str, Any]:
        """Convert the job to the flat keys of a job file, which `make_job` accepts."""
        options = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "settings"}
        return options | vars(self.settings)

    def to_private(self) -> Job:
        """Return the job that writes everything, for the operator alone, into a directory of the store."""
        settings = replace(self.settings, **_PRIVATE_SETTINGS)
        return replace(self, out=Store(self.store).private_output, settings=settings)

    def validate_paths(self) -> None:
        """Raise `UsageError` if an input is missing, or the output directory contains private files."""
        for path in (*self.rides, self.osm, self.reference, self.dem):
            if path and not path.exists():
                raise UsageError(f"{path} does not exist.")
        for key, directory in (("out", self.out), ("store", self.store)):
            if directory.exists() and not directory.is_dir():
                raise UsageError(f"{key} must be a directory, and {directory} is a file.")
        out = self.out.resolve()
        exposed = [path for path in (*self.rides, self.store) if path.resolve().is_relative_to(out)]
        is_among_rides = any(out.is_relative_to(rides.resolve()) for rides in self.rides)
        if is_among_rides and not (out / MANIFEST_FILE).exists():
            exposed += out.glob("[!.]*")  # it is a rider's directory
        if exposed:
            raise UsageError(
                f"The output directory {self.out} is public, so it must not contain {exposed[0]}, which is "
                "private. Choose another output directory."
            )


def _resolve_path(value: Any, info: ValidationInfo) -> Any:
    """Resolve a path against the base directory, which is the validation context."""
    if not isinstance(value, str | os.PathLike):
        return value
    return Path(os.path.normpath(Path(str(info.context)) / Path(value).expanduser()))


def _resolve_model(value: Any, info: ValidationInfo) -> Any:
    """Resolve the path of a model file, and leave a method name unchanged."""
    path = _resolve_path(value, info)
    if not isinstance(path, Path):
        return value
    return str(path) if path.is_file() else os.fspath(value)


def _parse_date(value: Any) -> Any:
    value = datetime.fromisoformat(value) if isinstance(value, str) else value
    return value.date() if isinstance(value, datetime) else value


def _convert_to_tuple(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return (value,)
    return tuple(value) if isinstance(value, Iterable) else value


_FROM_NUMPY = BeforeValidator(lambda value: value.item() if hasattr(value, "dtype") else value)
type _Integer = Annotated[int, _FROM_NUMPY]
type _Number = Annotated[float, _FROM_NUMPY]
type _Tuple[Item] = Annotated[tuple[Item, ...], BeforeValidator(_convert_to_tuple)]
type _Path = Annotated[Path, BeforeValidator(_resolve_path)]
type _Model = Annotated[str, BeforeValidator(_resolve_model)]
type _Date = Annotated[date, BeforeValidator(_parse_date)]
type _Mode = Annotated[Mode, BeforeValidator(lambda value: Mode(str(value).lower()))]


def _declare_option(expected: str, **constraints: Any) -> Any:
    return Field(None, description=expected, **constraints)


class JobOptions(BaseModel):
    """The type of each job file key. A description completes the error message "KEY must be ..."."""

    model_config = ConfigDict(strict=True, extra="forbid")

    rides: _Tuple[_Path] = _declare_option("a path or a list of paths")
    osm: _Path = _declare_option("a path")
    out: _Path = _declare_option("a path")
    store: _Path = _declare_option("a path")
    reference: _Path = _declare_option("a path")
    dem: _Path = _declare_option("a path")
    workers: _Integer = _declare_option("an integer of at least 1", ge=1)
    scheduler: str = _declare_option("a string")
    release_interval_days: _Number = _declare_option("a number of at least 0", ge=0, allow_inf_nan=False)
    mode: _Mode = _declare_option(f"one of {', '.join(Mode)}")
    since: _Date = _declare_option("a date written as YYYY-MM-DD")
    until: _Date = _declare_option("a date written as YYYY-MM-DD")
    privacy_radius_m: _Number = _declare_option("a number")
    min_riders: _Integer = _declare_option("an integer")
    excluded_ways: _Tuple[_Integer] = _declare_option("a list of OSM way ids")
    iri_class_limits_m_per_km: _Tuple[_Number] = _declare_option("a list of 4 numbers")
    smoothness_limits_m_s2: _Tuple[_Number] = _declare_option("a list of 4 numbers")
    roughness_model: _Model = _declare_option("a method name or a model file")
    surface_model: _Model = _declare_option("a method name or a model file")
    photo_model: _Model = _declare_option("a method name or a model file")
    columns: Mapping[str, str] = _declare_option("a table of headers")
    title: str = _declare_option("a string")
    simulated: Annotated[bool, _FROM_NUMPY] = _declare_option("true or false")
    private: Annotated[bool, _FROM_NUMPY] = _declare_option("true or false")
    force: Annotated[bool, _FROM_NUMPY] = _declare_option("true or false")


def make_job(
    options: Mapping[str, Any], *, job_file: Path | None = None, base_directory: Path | None = None
) -> Job:
    """Build a job from flat `options`, which override those of `job_file`.

    A value of None counts as absent. Paths in `options` are relative to `base_directory`, by default the
    working directory.
    """
    overrides = _validate_options(options, base_directory or Path.cwd())
    defaults = _read_job_file(job_file) if job_file else {}
    if overrides.keys() & _EXECUTOR_KEYS:
        defaults = {key: value for key, value in defaults.items() if key not in _EXECUTOR_KEYS}
    merged = defaults | overrides
    if not merged.get("rides"):
        raise UsageError("rides is required: `geoannot run RIDES --osm city.osm.pbf`, or a job file key.")
    if merged.keys() >= _EXECUTOR_KEYS:
        raise UsageError("workers and scheduler are mutually exclusive. Set only one.")
    if merged.get("privacy_radius_m") == 0:
        merged.setdefault("min_riders", 1)
    if merged.get("private"):
        merged |= _PRIVATE_SETTINGS
        # The `out` of a public job file is a public directory.
        if "out" not in overrides and not (defaults.get("private") and "out" in defaults):
            merged["out"] = Store(merged.get("store", DEFAULT_STORE_DIRECTORY.absolute())).private_output
    merged["columns"] = frozendict(merged.get("columns", {}))
    settings = Settings(
        **{item.name: merged.pop(item.name) for item in fields(Settings) if item.name in merged}
    )
    return Job(**merged, settings=settings)


def _read_job_file(path: Path) -> dict[str, Any]:
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if (version := options.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise UsageError(f"This geoannot reads format_version {FORMAT_VERSION}, got {version!r}.")
        options = {key.lower().replace("-", "_"): value for key, value in options.items()}
        return _validate_options(options, path.absolute().parent)
    except (OSError, ValueError, UsageError) as error:
        raise UsageError(f"Cannot use the job file {path}: {error}") from error


def _validate_options(options: Mapping[str, Any], base_directory: Path) -> dict[str, Any]:
    """Convert the `options` that are not None to their types, resolving paths against `base_directory`."""
    # The command line spells this key without its unit.
    options = {
        "privacy_radius_m" if key == "privacy_radius" else key: value for key, value in options.items()
    }
    keys = JobOptions.model_fields
    for key in sorted(options.keys() - keys.keys()):
        hint = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(key, keys, 1))
        raise UsageError(f"There is no setting called {key}.{hint}")
    provided = {key: value for key, value in options.items() if value is not None}
    try:
        validated = JobOptions.model_validate(provided, context=base_directory)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise UsageError(f"{key} must be {keys[key].description}, got {provided[key]!r}.") from error
    return {key: getattr(validated, key) for key in provided}
