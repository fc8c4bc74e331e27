"""File system primitives: atomic writes, fsync, checksums and locks."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
lazy import filelock

PARTIAL_PREFIX = ".geoannot-partial-"
"""The prefix of every temporary file and directory, by which those of a killed process are found."""

_CHUNK_BYTES = 1 << 18


def create_temporary_name() -> str:
    """Create a unique, hidden name for a temporary file or directory."""
    return f"{PARTIAL_PREFIX}{secrets.token_hex(8)}"


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    With `durable`, the content survives a power failure once the block has ended. Turn it off only for
    files that can be rebuilt and are verified when read.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(create_temporary_name() + path.suffix)
    try:
        yield temporary_path
        if durable:
            fsync_path(temporary_path)
        temporary_path.replace(path)
        if durable:
            fsync_path(path.parent)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write, as on a full disk, names no file
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def fsync_path(path: Path) -> None:
    """Flush the file or directory at `path` to the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def compute_checksum(path: Path, *, skip_last_bytes: int = 0) -> bytes:
    """Compute the XXH3-128 checksum of the file at `path`, without its last `skip_last_bytes`."""
    checksum, size_bytes = xxhash.xxh3_128(), path.stat().st_size - skip_last_bytes
    with path.open("rb") as file:
        for offset in range(0, size_bytes, _CHUNK_BYTES):
            checksum.update(file.read(min(_CHUNK_BYTES, size_bytes - offset)))
    return checksum.digest()


@contextmanager
def acquire_lock(path: Path, *, log_message: Callable[[str], None]) -> Iterator[None]:
    """Acquire an exclusive lock on `path`, calling `log_message` if another process holds it.

    The operating system releases the lock if this process dies.
    """
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log_message(f"Waiting for another run that is using {path.parent}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
