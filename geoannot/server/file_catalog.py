"""The volunteers' files: every change to the rides directory, and the index that mirrors it."""

import os
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from geoannot.errors import GeoannotError
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import list_jobs
from geoannot.pipeline.withdrawal import record_withdrawal, take_output_offline
from geoannot.readers.archives import is_hidden
from geoannot.server.faults import is_disk_full
from geoannot.server.rider_directory import RiderDirectory, ValidatedFile
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.files import PARTIAL_PREFIX
from geoannot.storage.staging import read_manifest
from geoannot.storage.upload_index import UploadIndex

MARKER_FILE = ".geoannot-rides"
"""A file that distinguishes a rides directory without rides from an empty mount point."""


class RidesUnavailableError(GeoannotError):
    """The rides directory is missing or empty, although the campaign has used it."""


class FileCatalog:
    """The first rides directory of `job`, and its `index`. The methods may be called from any thread."""

    def __init__(self, job: Job, database: CampaignDatabase) -> None:
        self._job, self._database, self._root = job, database, job.rides[0]
        self.index = UploadIndex(database)
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._modified_ns: dict[str, int | None] = {}  # of each rider's directory, when it matched the index
        self.active_uploads: Counter[str] = Counter()

    def prepare_root(self) -> None:
        """Create the rides directory, unless the campaign has used it before and it is only unmounted."""
        if not self.is_available():
            has_vanished = (
                not self._root.exists() and self._root in self._database.store.load_rides_directories()
            )
            if has_vanished or self._has_had_files():
                return
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # an upload reports that the directory is full or read-only
            (self._root / MARKER_FILE).touch()
        # These uploads were in progress when a server was killed. None was acknowledged.
        for temporary_directory in self._root.glob(f"*/{PARTIAL_PREFIX}*"):
            shutil.rmtree(temporary_directory, ignore_errors=True)

    def is_available(self) -> bool:
        """Return whether the rides directory is present, as opposed to missing or an empty mount point."""
        try:
            with os.scandir(self._root) as entries:
                names = (entry.name for entry in entries)
                return any(
                    name == MARKER_FILE or not (is_hidden(name) or name == "lost+found") for name in names
                )
        except OSError:
            return False

    def require_available(self) -> None:
        if not self.is_available():
            raise RidesUnavailableError(
                f"The rides directory {self._root} is missing or empty, so uploads are refused and the map "
                f"is not updated. Mount it again. If it is meant to be empty, create {MARKER_FILE} in it."
            )

    def get_directory(self, rider: str) -> RiderDirectory:
        return RiderDirectory(self._root / rider)

    def synchronize_all(self) -> None:
        """Update the index of every participant from the rides directory, which must be available."""
        self.require_available()
        for participant in self._database.list_participants():
            self._synchronize_rider(participant.name)

    def synchronize_if_modified(self, rider: str) -> bool:
        """Update the index if another program changed the directory of `rider`. Return whether it did."""
        if self.active_uploads[rider] or self._modified_ns.get(rider, -1) == self._get_modified_ns(rider):
            return False
        return self.is_available() and self._synchronize_rider(rider)

    @contextmanager
    def stage_upload(self, rider: str, name: str) -> Iterator[Path]:
        """Yield a hidden path in the directory of `rider` to write the upload `name` to."""
        self.require_available()
        try:
            with self.get_directory(rider).stage_upload(name) as path:
                yield path
        finally:
            self._modified_ns[rider] = self._get_modified_ns(rider)

    def commit_files(self, rider: str, files: list[ValidatedFile]) -> list[tuple[str, bool]]:
        """Store and index the staged `files`. Return the name of each, and whether it is new."""
        with self._locks[rider]:
            self.require_available()
            committed = self.get_directory(rider).commit_files(files)
            rows = zip(committed, files, strict=True)
            self.index.add_files(
                rider, [(name, file.size_bytes, file.assessment) for (name, _), file in rows]
            )
        return committed

    def delete_file(self, rider: str, path: Path) -> None:
        """Delete the file at `path` of `rider` as a withdrawal, which also succeeds on a full disk."""
        store, directory = self._database.store, self.get_directory(rider)
        with self._locks[rider]:
            try:
                record_withdrawal(store)
            except (GeoannotError, OSError) as error:
                if not is_disk_full(error):
                    raise
                for output_directory in (self._job.out, self._job.to_private().out):
                    take_output_offline(output_directory)
            directory.delete_file(path)
            record_withdrawal(store)  # again, since a run may have listed the file after the first
            self.index.remove_file(rider, path.relative_to(directory.path).as_posix())
            self._modified_ns[rider] = self._get_modified_ns(rider)

    def _synchronize_rider(self, rider: str) -> bool:
        with self._locks[rider]:
            modified_ns, stats = self._get_modified_ns(rider), self.get_directory(rider).stat_files()
            self.require_available()
            is_changed = self.index.synchronize_files(rider, stats)
            self._modified_ns[rider] = modified_ns
        return is_changed

    def _get_modified_ns(self, rider: str) -> int | None:
        try:
            return (self._root / rider).stat().st_mtime_ns
        except OSError:
            return None

    def _has_had_files(self) -> bool:
        participants = self._database.list_participants()
        return any(self.index.get_totals(participant.name).file_count for participant in participants) or any(
            self._root in job.rides and (manifest.get("rides") or manifest.get("offline"))
            for job in list_jobs(self._database.store)
            if (manifest := read_manifest(job.out))
        )
