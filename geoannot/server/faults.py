"""Describing a failure of the server to its operator, who may see paths."""

import errno
import re
import shutil
from pathlib import Path

from loky import BrokenProcessPool

from geoannot.errors import GeoannotError
from geoannot.pipeline.job import Job

# SQLite, GDAL and Arrow report a full disk in their own exception types, without an errno.
_DISK_FULL_PATTERN = re.compile(r"No space left on device|disk is full|Disk quota exceeded", re.IGNORECASE)


def is_disk_full(error: BaseException) -> bool:
    """Return whether `error` reports that a disk, a quota or a file size limit is exhausted."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    return _DISK_FULL_PATTERN.search(str(error)) is not None


def format_fault(error: Exception, job: Job) -> str:
    """Describe `error` with its remedy. A full disk is named by a directory of `job` that is on it."""
    if isinstance(error, GeoannotError):
        return str(error).replace("run again with --force", "restart `geoannot serve` with --force")
    if isinstance(error, BrokenProcessPool):
        return "The process of the run was killed, possibly because memory ran out."
    if is_disk_full(error):
        # A failed write has no file name.
        path = getattr(error, "filename", None) or min((job.out, job.store, *job.rides), key=_get_free_bytes)
        return f"The disk that contains {path} is full. Free some space on it."
    if isinstance(error, OSError):
        return str(error)
    return f"geoannot failed, which is a bug to report: {type(error).__name__}: {error}"


def _get_free_bytes(path: Path) -> float:
    return shutil.disk_usage(path).free if path.exists() else float("inf")
