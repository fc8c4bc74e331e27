"""Cache entries: a payload followed by its checksum, named by a key of everything that it depends on."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from geoannot.storage.files import PARTIAL_PREFIX, compute_checksum, write_atomically

CHECKSUM_BYTES = 16
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_ENTRY_NAME = re.compile(rf"[0-9a-f]{{32}}|{re.escape(PARTIAL_PREFIX)}.*")


def compute_key(*parts: Any) -> str:
    """Compute a key for `parts`, whose ``repr`` must be the same in every process."""
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def compute_content_key(paths: Iterable[Path]) -> str:
    """Compute a key for the content of the files at `paths`."""
    return compute_key(*map(compute_checksum, paths))


def compute_stat_signature(paths: Iterable[Path]) -> str:
    """Compute a key that changes whenever one of `paths` is written, without reading the files."""
    stats = [(str(path), path.stat()) for path in paths]
    return compute_key([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats])


@cache
def compute_code_key(*components: str, exclude: tuple[str, ...] = ()) -> str:
    """Compute a key for the code and data files of `components`, such as ``"osm"`` or ``"settings.py"``.

    `components` and the files in `exclude` are relative to the package directory, which is the default.
    The key is also the format version of the entries that this code writes.
    """
    roots = [_PACKAGE_DIRECTORY / component for component in components or [""]]
    files = [*(root.rglob("*.*") if root.is_dir() else [root]) for root in roots]
    paths = set(files) - {_PACKAGE_DIRECTORY / name for name in exclude}
    return compute_content_key(sorted(path for path in paths if "__pycache__" not in path.parts))


@contextmanager
def write_entry(path: Path) -> Iterator[Path]:
    """Yield a temporary path for the payload, then append its checksum and rename it to `path`.

    The checksum replaces an fsync: an entry that a power failure truncated is rebuilt.
    """
    with write_atomically(path, durable=False) as temporary_path:
        yield temporary_path
        checksum = compute_checksum(temporary_path)
        with temporary_path.open("ab") as file:
            file.write(checksum)


def is_entry_valid(path: Path) -> bool:
    """Return whether the entry at `path` exists and matches its checksum, without loading it."""
    if not path.is_file() or path.stat().st_size <= CHECKSUM_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(-CHECKSUM_BYTES, os.SEEK_END)
        return file.read() == compute_checksum(path, skip_last_bytes=CHECKSUM_BYTES)


def save_entry(path: Path, value: Any) -> None:
    """Write `value`, which may contain dataclasses, paths and NumPy arrays, as a MessagePack entry."""
    with write_entry(path) as temporary_path:
        temporary_path.write_bytes(msgspec.msgpack.encode(value, enc_hook=_encode_value))


def load_entry[Value](path: Path, value_type: type[Value]) -> Value | None:
    """Read the `value_type` that `save_entry` wrote, or return None if the entry is missing or damaged."""
    try:
        data = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    payload = data[:-CHECKSUM_BYTES]
    if xxhash.xxh3_128_digest(payload) != data[-CHECKSUM_BYTES:]:
        return None
    return msgspec.msgpack.decode(payload, type=value_type, dec_hook=_decode_value)


def prune_entries(directory: Path, in_use: Collection[Path | None], *, suffix: str = "") -> None:
    """Remove the entries under `directory` that are not in `in_use`. Other files are not removed."""
    for path in list(directory.iterdir()) if directory.is_dir() else ():
        if path in in_use or not _ENTRY_NAME.fullmatch(path.name.removesuffix(suffix)):
            continue
        if not path.is_dir():
            path.unlink(missing_ok=True)
            continue
        prune_entries(path, in_use, suffix=suffix)
        if not any(path.iterdir()):
            path.rmdir()


def _encode_value(value: Any) -> Any:
    if isinstance(value, Path):
        return os.fsencode(value)
    return value.item() if isinstance(value, np.generic) else (value.dtype.str, value.shape, value.tobytes())


def _decode_value(value_type: type, encoded: Any) -> Any:
    if value_type is Path:
        return Path(os.fsdecode(encoded))
    dtype, shape, data = encoded
    # Copied, because Numba would compile each kernel a second time for read-only arrays.
    return np.ndarray(shape, dtype, data).copy()
