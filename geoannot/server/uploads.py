"""Receiving an upload: enforce the limits, write it to the disk, and only then acknowledge it."""

import asyncio
import errno
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from loky import BrokenProcessPool
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from geoannot.errors import GeoannotError, UsageError
from geoannot.pipeline.job import Job
from geoannot.readers.discovery import read_rider_mode
from geoannot.server.background import WorkerProcess
from geoannot.server.faults import format_fault, is_disk_full
from geoannot.server.file_catalog import FileCatalog
from geoannot.server.rider_directory import accept_unread_upload, sanitize_file_name, validate_upload
from geoannot.storage.upload_index import Rejection, UploadTotals

_GB = 10**9
_LARGE_FILE_BYTES = _GB // 20
_DISK_FULL = (
    "The server's disk is full, so the file was not stored. Tell the organiser, and send it again later."
)

_logger = logging.getLogger("geoannot.server")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The upload limits for one volunteer. A year of daily one-hour rides at 200 Hz is about 15 GB of CSV."""

    file_bytes: int = 8 * _GB
    volunteer_bytes: int = 50 * _GB
    volunteer_files: int = 100_000
    concurrent_uploads: int = 8
    read_timeout_s: float = 120.0
    reserved_disk_bytes: int = _GB // 2  # left free, so that runs can still publish


class UploadResult(NamedTuple):
    """The `name`, `new` and `recordings` of each stored file, and the reasons for those not stored."""

    files: list[dict[str, Any]]
    rejections: list[Rejection]


class UploadService:
    """Stores uploads through `catalog`, and records those that fail.

    Attributes
    ----------
    fault
        The operator's description of the server fault that made the last upload fail, if one did.
    """

    def __init__(self, job: Job, catalog: FileCatalog, limits: Limits) -> None:
        self._job, self._catalog, self._limits = job, catalog, limits
        # Separate workers, so that an account export does not delay single rides.
        self._small_file_worker, self._large_file_worker = WorkerProcess(), WorkerProcess()
        self.fault: str | None = None

    def close(self) -> None:
        self._small_file_worker.close()
        self._large_file_worker.close()

    async def store_upload(
        self, request: Request, rider: str, name: str, *, authorize: Callable[[], object]
    ) -> UploadResult:
        """Store the body of `request` as the file `name` of `rider`.

        `authorize` is called just before the commit, and raises if the sender's link has been revoked.
        """
        name, active_uploads = sanitize_file_name(name), self._catalog.active_uploads
        await run_in_threadpool(self._catalog.synchronize_if_modified, rider)
        if active_uploads[rider] >= self._limits.concurrent_uploads:
            message = f"Send at most {self._limits.concurrent_uploads} files at once."
            raise HTTPException(429, message, {"Retry-After": "5"})
        active_uploads[rider] += 1
        try:
            result = await self._receive_and_commit(request, rider, name, authorize)
        except (HTTPException, GeoannotError, BrokenProcessPool, OSError) as error:
            await run_in_threadpool(self._catalog.require_available)
            http_error = error if isinstance(error, HTTPException) else self._convert_fault(error)
            rejection = Rejection(name, name, f"http_{http_error.status_code}", http_error.detail)
            with suppress(GeoannotError):  # the disk of the database may be the one that is full
                await run_in_threadpool(self._catalog.index.replace_rejections, rider, name, [rejection])
            raise http_error from None
        finally:
            active_uploads[rider] -= 1
        self.fault = None
        await run_in_threadpool(self._catalog.index.replace_rejections, rider, name, result.rejections)
        return result

    def _convert_fault(self, error: Exception) -> HTTPException:
        """Report `error` to the operator, and return the response for the volunteer."""
        if isinstance(error, BrokenProcessPool):
            return HTTPException(500, "Reading the file failed, and it was not stored. Try again.")
        self.fault = format_fault(error, self._job)
        _logger.error("An upload was not stored: %s", self.fault)
        if is_disk_full(error):
            return HTTPException(507, _DISK_FULL)
        if isinstance(error, UsageError):
            return HTTPException(409, "The settings for your rides are invalid. Tell the organiser.")
        return HTTPException(500, "The server cannot store the file. Tell the organiser.")

    async def _receive_and_commit(
        self, request: Request, rider: str, name: str, authorize: Callable[[], object]
    ) -> UploadResult:
        directory, settings = self._catalog.get_directory(rider), self._job.settings
        totals = await run_in_threadpool(self._catalog.index.get_totals, rider)
        with self._catalog.stage_upload(rider, name) as path:
            await self._receive_body(request, totals, path)
            settings = replace(settings, mode=read_rider_mode(directory.path, settings.mode))
            is_large = path.stat().st_size > _LARGE_FILE_BYTES
            worker = self._large_file_worker if is_large else self._small_file_worker
            try:
                files, rejections = await worker.run_function(partial(validate_upload, path, settings))
            except BrokenProcessPool:
                files, rejections = await worker.run_function(partial(accept_unread_upload, path)), []
            await run_in_threadpool(authorize)
            committed = await run_in_threadpool(self._catalog.commit_files, rider, files)
        reports = [
            {"name": stored_name, "new": is_new, "recordings": file.reports}
            for file, (stored_name, is_new) in zip(files, committed, strict=True)
        ]
        return UploadResult(reports, rejections)

    async def _receive_body(self, request: Request, totals: UploadTotals, path: Path) -> None:
        self._enforce_limits(totals, int(request.headers.get("content-length", 0)))
        chunks = request.stream()
        try:
            with path.open("wb") as file:
                while chunk := await asyncio.wait_for(anext(chunks, b""), self._limits.read_timeout_s):
                    self._enforce_limits(totals, file.tell() + len(chunk), written_bytes=file.tell())
                    await run_in_threadpool(file.write, chunk)
        except (ClientDisconnect, TimeoutError) as error:
            raise HTTPException(
                408, "The upload was interrupted. It is safe to send the file again."
            ) from error

    def _enforce_limits(self, totals: UploadTotals, size_bytes: int, *, written_bytes: int = 0) -> None:
        limits, root = self._limits, self._job.rides[0]
        if size_bytes > limits.file_bytes:
            raise HTTPException(
                413,
                f"A file may have at most {limits.file_bytes / _GB:g} GB. For a GoPro video, send "
                "the .LRV file from the same card: it is much smaller, and has the same measurements.",
            )
        if (
            totals.size_bytes + size_bytes > limits.volunteer_bytes
            or totals.file_count >= limits.volunteer_files
        ):
            raise HTTPException(
                413,
                f"One volunteer may store at most {limits.volunteer_bytes / _GB:g} GB in "
                f"{limits.volunteer_files:,} files. Delete some first.",
            )
        if shutil.disk_usage(root).free - (size_bytes - written_bytes) < limits.reserved_disk_bytes:
            raise OSError(errno.ENOSPC, "Less than the reserved space would remain", str(root))
