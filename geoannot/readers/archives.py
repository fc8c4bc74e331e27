"""Read the members of zip, tar and gzip archives within size limits.

No file is ever written under a member's name. The limits are implemented here because the zip and tar layers
of fsspec do not limit expansion.
"""

import gzip
import io
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Self

from geoannot.core.ride import Problem
from geoannot.errors import RideError

MAX_FILE_BYTES = 4 << 30
"""The limit for one decompressed member."""
MAX_UNPACKED_BYTES = 32 << 30
MAX_EXPANSION_RATIO = 200
"""The limit for decompressed size over compressed size, summed over all depths. Recordings reach about 20."""
MAX_DEPTH = 4
MAX_MEMBERS = 200_000
SIGNATURE_BYTES = 512
"""The number of leading bytes that identify the format of a file."""

READ_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
"""The exceptions that reading a corrupt or unreadable file raises."""

_MIN_BUDGET_BYTES = 32 << 20
_MAX_IN_MEMORY_BYTES = 32 << 20
_SYSTEM_FILE_NAMES = ("__macosx", "thumbs.db", "desktop.ini")

type ArchiveFormat = Literal["zip", "gzip", "tar"]
type Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Item:
    """A file on disk or in an archive.

    Attributes
    ----------
    name
        The display name, with slashes: ``export.zip/activities/1.fit``.
    open
        Returns a seekable stream. A member can be opened only while its archive is open.
    """

    name: str
    open: Opener

    @classmethod
    def from_path(cls, path: Path, name: str) -> Self:
        return cls(name, partial(path.open, "rb"))  # type: ignore[arg-type]

    @property
    def directory(self) -> str:
        return self.name.rpartition("/")[0]


def escape_file_name(name: str) -> str:
    r"""Return `name` as valid Unicode, with each undecodable byte written like ``\xe9``."""
    return os.fsencode(name).decode(errors="backslashreplace")


def is_hidden(name: str) -> bool:
    """Return whether `name` is a hidden file, or a metadata file of an operating system or of Office."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILE_NAMES


def detect_archive_format(head: bytes) -> ArchiveFormat | None:
    """Return the archive format that `head`, the first `SIGNATURE_BYTES` of a file, indicates, if any."""
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    return "tar" if head[257:262] == b"ustar" else None


def create_read_problem(error: Exception) -> Problem:
    """Describe `error`, which is one of `READ_ERRORS`."""
    if isinstance(error, OSError) and error.strerror:
        return Problem("unreadable", f"The file cannot be read: {error.strerror}.")
    return Problem("damaged", "The archive is damaged or truncated. Export it again.")


def read_head(stream: IO[bytes]) -> bytes:
    """Return the first `SIGNATURE_BYTES` of `stream`, and rewind it."""
    head = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    return head


def read_bytes(stream: IO[bytes], *, max_bytes: int, format_name: str) -> bytes:
    """Read all of `stream`, or raise a `RideError` that names `format_name` if it exceeds `max_bytes`."""
    chunks, byte_count = [], 0
    while chunk := stream.read(8 << 20):
        chunks.append(chunk)
        if (byte_count := byte_count + len(chunk)) > max_bytes:
            raise RideError(
                "too_large", f"The file is larger than {max_bytes >> 20} MB, the limit for {format_name}."
            )
    return b"".join(chunks)


class Unpacker:
    """Opens the archives of one source, and enforces the limits on their total size and member count."""

    def __init__(self, compressed_bytes: int) -> None:
        budget_bytes = max(MAX_EXPANSION_RATIO * compressed_bytes, _MIN_BUDGET_BYTES)
        self._budget_bytes = min(budget_bytes, MAX_UNPACKED_BYTES)
        self._unpacked_bytes = self._member_count = 0

    @contextmanager
    def open_archive(
        self, archive_format: ArchiveFormat, name: str, stream: IO[bytes], *, depth: int
    ) -> Iterator[list[Item]]:
        """Yield the members of the archive in `stream`, sorted by name.

        Member names start with `name`, and the content of a gzip file is called `name` itself. `depth` is
        the number of enclosing archives.
        """
        if depth >= MAX_DEPTH:
            raise RideError("too_deep", f"The file is nested in more than {MAX_DEPTH} archives. Unpack them.")
        if archive_format == "gzip":
            with (
                gzip.GzipFile(fileobj=stream, mode="rb") as decompressed,
                _spool_stream(decompressed, self._reserve_bytes) as copy,  # type: ignore[arg-type]
            ):
                yield [Item(name, lambda: copy)]
        elif isinstance(stream, zipfile.ZipExtFile):  # each backward seek would decompress it again
            with (
                _spool_stream(stream) as copy,
                self.open_archive(archive_format, name, copy, depth=depth) as items,
            ):
                yield items
        elif archive_format == "zip":
            with _open_zip(stream) as archive:
                openers: dict[str, Opener] = {
                    member.filename: partial(self._open_zip_member, archive, member)
                    for member in archive.infolist()
                    if member.filename[-1:] not in "/\\"
                }
                yield self._create_items(name, openers)
        else:
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                openers = {
                    member.name: partial(self._open_tar_member, tar, member)
                    for member in islice(tar, MAX_MEMBERS + 1)
                    if member.isfile()
                }
                yield self._create_items(name, openers)

    def _create_items(self, archive_name: str, openers: dict[str, Opener]) -> list[Item]:
        self._member_count += len(openers)
        if self._member_count > MAX_MEMBERS:
            raise RideError(
                "too_many_files", f"The archive contains more than {MAX_MEMBERS:,} files. Send it in parts."
            )
        items = []
        for name, opener in openers.items():
            path = PurePosixPath(name.replace("\\", "/"))
            parts = [part for part in path.parts if part.strip("/") not in ("", "..")]
            if parts and not any(map(is_hidden, parts)):
                items.append(Item(escape_file_name("/".join([archive_name, *parts])), opener))
        return sorted(items, key=lambda item: item.name)

    def _open_zip_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.flag_bits & 1:
            raise RideError("encrypted", "The file is protected by a password. Zip it again without one.")
        # The decompressors of the other methods ignore the size that the member declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RideError(
                "unknown_format",
                f"The file uses zip compression method {member.compress_type}, and only Deflate is "
                "supported. Unpack it, or zip it with the default settings.",
            )
        self._reserve_bytes(member.file_size, member.file_size)
        try:
            return archive.open(member)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(error) from error

    def _open_tar_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
        self._reserve_bytes(member.size if member.issparse() else 0, member.size)
        return archive.extractfile(member) or io.BytesIO()

    def _reserve_bytes(self, byte_count: int, file_bytes: int) -> None:
        """Count `byte_count` against the budget, for a member whose size so far is `file_bytes`."""
        if file_bytes > MAX_FILE_BYTES:
            raise RideError(
                "too_large",
                f"The file unpacks to more than {MAX_FILE_BYTES >> 30} GB, the limit inside an archive. "
                "Send a video without zipping it.",
            )
        if self._unpacked_bytes + byte_count > self._budget_bytes:
            raise RideError(
                "too_large",
                f"The archive unpacks to more than {self._budget_bytes >> 20:,} MB. The limit is "
                f"{MAX_EXPANSION_RATIO} times its size, and {MAX_UNPACKED_BYTES >> 30} GB in total, which no "
                "recording reaches.",
            )
        self._unpacked_bytes += byte_count


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream)
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from error


@contextmanager
def _spool_stream(
    stream: IO[bytes], reserve_bytes: Callable[[int, int], None] | None = None
) -> Iterator[IO[bytes]]:
    """Yield a copy of `stream` that seeks cheaply: in memory or, if large, in an unnamed temporary file."""
    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as copy:
        while chunk := stream.read(1 << 20):
            if reserve_bytes:
                reserve_bytes(len(chunk), copy.tell() + len(chunk))
            copy.write(chunk)
        copy.seek(0)
        yield copy
