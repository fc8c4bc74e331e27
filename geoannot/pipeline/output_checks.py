"""Checks that a run does not reveal riders through its choice of output directory."""

import hashlib
from pathlib import Path

from geoannot.errors import UsageError
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import list_jobs
from geoannot.settings import DEFAULT_STORE_DIRECTORY
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store

_ZONES_FILE = ".geoannot-zones"


def validate_output_directory(job: Job, store: Store, secret: bytes) -> None:
    """Raise `UsageError` if `job` would expose a private output, or move the zones of a public one."""
    out = job.out.resolve()
    outputs = {other.out.resolve(): other.settings.private for other in list_jobs(store)}
    if job.settings.private:
        for directory in (out, *out.parents):
            manifest = read_manifest(directory)
            if not (manifest.get("private") if manifest else outputs.get(directory, True)):
                raise UsageError(
                    f"{directory} is a public output directory, so a private run must not write into it. "
                    "Choose another --out, or omit it."
                )
        return
    for directory, is_private in outputs.items():
        if is_private and directory != out and directory.is_relative_to(out) and read_manifest(directory):
            raise UsageError(
                f"The output directory {job.out} is public, and contains the private {directory}."
            )
    _validate_zone_id(job, secret)


def write_zone_id(output_directory: Path, secret: bytes) -> None:
    """Record in `output_directory` which `secret` determined its privacy zones."""
    (output_directory / _ZONES_FILE).write_text(_compute_zone_id(secret))


def _compute_zone_id(secret: bytes) -> str:
    return hashlib.sha256(b"zones" + secret).hexdigest()[:16]


def _validate_zone_id(job: Job, secret: bytes) -> None:
    """Prevent a run from another working directory, with another default store, from moving the zones."""
    path = job.out / _ZONES_FILE
    is_default_store = job.store == DEFAULT_STORE_DIRECTORY.absolute()
    if is_default_store and path.exists() and path.read_text() not in ("", _compute_zone_id(secret)):
        raise UsageError(
            f"{job.out} was published from another store, whose secret determines its privacy zones. Maps "
            "with different zones together narrow down where riders live, so select that store with --store. "
            f"If it is lost, or the map was never shared, delete {path}."
        )
