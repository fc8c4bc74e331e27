"""The private store: a cache that can be rebuilt, and a persistent directory that cannot."""

import json
import os
import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import xxhash

from geoannot.errors import GeoannotError, UsageError
from geoannot.storage.files import PARTIAL_PREFIX, write_atomically

FORMAT_VERSION = 1
SECRET_BYTES = 32


@dataclass(frozen=True)
class Store:
    """The directory layout of a store. Use `Store.open` to validate or create one."""

    directory: Path

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Open the store in `directory`, creating it if it does not exist."""
        store = cls(Path(os.path.normpath(directory.absolute())))
        version_file = store.persistent_directory / "store.json"
        if not version_file.exists():
            store.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            for subdirectory in (store.persistent_directory, store.cache_directory):
                subdirectory.mkdir(mode=0o700, exist_ok=True)
                if not (subdirectory / ".gitignore").exists():
                    (subdirectory / ".gitignore").write_text("*\n")
            with write_atomically(version_file) as temporary_path:
                temporary_path.write_text(json.dumps({"format_version": FORMAT_VERSION}))
        if (version := read_json_object(version_file).get("format_version")) != FORMAT_VERSION:
            raise UsageError(
                f"The store {directory} has format_version {version}, from a newer geoannot. Upgrade."
            )
        store.cache_directory.mkdir(mode=0o700, exist_ok=True)
        return store

    @property
    def persistent_directory(self) -> Path:
        """The files that cannot be rebuilt, and need a backup."""
        return self.directory / "kept"

    @property
    def cache_directory(self) -> Path:
        """The files that a run rebuilds if they are missing or damaged."""
        return self.directory / "cache"

    @cached_property
    def ride_cache(self) -> Path:
        return self.cache_directory / "rides"

    def get_rider_cache(self, rider: str) -> Path:
        """Return the directory of all cache entries that derive from the files of `rider`."""
        return self.ride_cache / xxhash.xxh3_128_hexdigest(ascii(rider).encode())

    @property
    def network_cache(self) -> Path:
        return self.cache_directory / "networks"

    @property
    def status_export(self) -> Path:
        """The file statuses of the last run, as a table for spreadsheets."""
        return self.cache_directory / "files.csv"

    @property
    def content_index(self) -> Path:
        """The content key of each source by its stat signature, which saves hashing unchanged files."""
        return self.cache_directory / "stamps"

    @property
    def run_cache(self) -> Path:
        """The summary of the last run into each output directory."""
        return self.cache_directory / "runs"

    @property
    def private_output(self) -> Path:
        """The default output directory of a private run."""
        return self.cache_directory / "private-map"

    @property
    def job_history(self) -> Path:
        return self.persistent_directory / "jobs.json"

    @property
    def database(self) -> Path:
        return self.persistent_directory / "ledger.sqlite"

    @property
    def deletion_marker(self) -> Path:
        """The id of the latest deliberate deletion of a ride."""
        return self.persistent_directory / "deletion-pending"

    @property
    def lock_file(self) -> Path:
        return self.persistent_directory / "run.lock"

    def make_portable_path(self, path: Path) -> Path:
        """Make `path` relative to the store's parent if it is inside, so that it moves with the campaign."""
        parent = self.directory.parent
        return path.relative_to(parent) if path.is_relative_to(parent) else path

    def load_rides_directories(self) -> set[Path]:
        """Return the rides paths of the jobs that have published from this store."""
        jobs = read_json_object(self.job_history).get("jobs", []) if self.job_history.exists() else []
        return {self.directory.parent / path for job in jobs for path in job["rides"]}

    def load_secret(self) -> bytes:
        """Return the secret that shifts the privacy zones, creating it on first use. Requires the lock."""
        path = self.persistent_directory / "secret"
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.touch(mode=0o600)
                temporary_path.write_bytes(secrets.token_bytes(SECRET_BYTES))
        secret = path.read_bytes()
        if len(secret) != SECRET_BYTES:
            raise GeoannotError(
                f"{path} is damaged: it has {len(secret)} bytes, expected {SECRET_BYTES}. Restore it from a "
                "backup. Deleting it also works, but moves every privacy zone, and maps made with different "
                "secrets together narrow down riders' homes."
            )
        return secret

    def remove_temporary_files(self) -> None:
        """Remove the temporary files that a killed run left in the cache directory. Requires the lock."""
        for path in self.cache_directory.glob(f"{PARTIAL_PREFIX}*"):
            path.unlink()


def read_json_object(path: Path) -> dict[str, Any]:
    """Read one of the JSON files of a store."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise GeoannotError(f"{path} is damaged. Restore it from a backup, or delete it.") from error
