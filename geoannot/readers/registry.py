"""The table of file formats: a signature test and a reader for each.

To add a format, write its reader in `formats` and add a row to `FILE_FORMATS`. Import the reader lazily
and call it in a lambda, so that its libraries load only when a file needs them.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import IO, NamedTuple, NoReturn

from geoannot.core.ride import Photo
from geoannot.errors import RideError
from geoannot.readers.archives import SIGNATURE_BYTES
from geoannot.readers.formats.gopro.files import is_exported_table, is_gpmf, is_video
from geoannot.readers.formats.photo import is_photo, read_photo_stream
from geoannot.readers.raw import CONVERT_TO_GPX, RawRecording
from geoannot.readers.tabular.dialect import decode_text
lazy from geoannot.readers.formats.fit import read_fit
lazy from geoannot.readers.formats.gopro.recording import read_gopro_file
lazy from geoannot.readers.formats.json_tracks import read_json
lazy from geoannot.readers.formats.tables import read_parquet, read_single_csv
lazy from geoannot.readers.formats.xls import read_xls
lazy from geoannot.readers.formats.xml_tracks import read_xml

_SUPPORTED_FORMATS = (
    "CSV, Parquet, GPX, TCX, FIT, GeoJSON, GoPro videos "
    "and exports of phyphox, Sensor Logger, SimRa, Strava and Garmin"
)
# The XML and JSON parsers decode their own input, so these signatures test only the printable ASCII bytes.
_XML_SIGNATURE = re.compile(rb"[^!-~]*<")
_JSON_SIGNATURE = re.compile(rb"[^!-~]*(\{|\[[^!-~]*[][{])")
_NMEA_SIGNATURE = re.compile(rb"\$(G[PNLAB]|BD)(RMC|GGA|GSA|GSV|GLL|VTG|TXT),")
_CONTROL_BYTE = re.compile(rb"[\0-\x08]")
_MAX_CONTROL_BYTES_IN_TEXT = 2


class InputFile(NamedTuple):
    """The argument of a reader.

    Attributes
    ----------
    name
        The display name.
    stream
        The content, seekable and at offset 0.
    columns
        The user's column mapping.
    """

    name: str
    stream: IO[bytes]
    columns: Mapping[str, str] | None


class FileFormat(NamedTuple):
    """A row of `FILE_FORMATS`.

    Attributes
    ----------
    matches
        Returns a true value if the first `SIGNATURE_BYTES` of a file are of this format.
    read
        Returns or yields any number of recordings and photos, or raises `RideError`.
    """

    matches: Callable[[bytes], object]
    read: Callable[[InputFile], Iterable[RawRecording | Photo]]


def _is_empty(head: bytes) -> bool:
    return len(head) < SIGNATURE_BYTES and not decode_text(head).strip("\0 \t\r\n")


def _is_text(head: bytes) -> bool:
    return len(_CONTROL_BYTE.findall(head)) <= _MAX_CONTROL_BYTES_IN_TEXT


def _reject_format(signature: bytes, message: str) -> FileFormat:
    """Return a row that rejects the files that start with `signature`."""
    return FileFormat(lambda head: head.startswith(signature), lambda _: _raise_unknown_format(message))


def _raise_unknown_format(message: str) -> NoReturn:
    raise RideError("unknown_format", message)


FILE_FORMATS = (
    FileFormat(is_photo, lambda file: [read_photo_stream(file.stream, file=file.name)]),
    FileFormat(lambda head: is_video(head) or is_gpmf(head), lambda file: [read_gopro_file(file.stream)]),
    FileFormat(lambda head: head[8:12] == b".FIT", lambda file: [read_fit(file.stream)]),
    FileFormat(
        lambda head: head.startswith(b"PAR1"), lambda file: [read_parquet(file.stream, columns=file.columns)]
    ),
    FileFormat(
        lambda head: head.startswith(b"\xd0\xcf\x11\xe0"),
        lambda file: [read_xls(file.stream, columns=file.columns)],
    ),
    FileFormat(_XML_SIGNATURE.match, lambda file: [read_xml(file.stream)]),
    FileFormat(_JSON_SIGNATURE.match, lambda file: [read_json(file.stream)]),
    FileFormat(
        _NMEA_SIGNATURE.search,
        lambda _: _raise_unknown_format(f"The file is a log of NMEA sentences. {CONVERT_TO_GPX}"),
    ),
    _reject_format(b"SQLite format", "The file is an SQLite database. Export the recording as zipped CSV."),
    _reject_format(b"7z\xbc\xaf", "The file is a 7z archive. Unpack it, or use zip."),
    _reject_format(b"Rar!", "The file is a RAR archive. Unpack it, or use zip."),
    FileFormat(is_exported_table, lambda file: [read_gopro_file(file.stream)]),
    FileFormat(_is_text, lambda file: [read_single_csv(file.stream, name=file.name, columns=file.columns)]),
)
"""The first row that matches a file reads it. Delimited text has no signature, so it comes last."""


def read_file(file: InputFile, head: bytes) -> Iterable[RawRecording | Photo]:
    """Read `file`, which is not an archive, with the reader that its first bytes, `head`, select."""
    if _is_empty(head):
        raise RideError("empty", "The file is empty. Export it again.")
    for file_format in FILE_FORMATS:
        if file_format.matches(head):
            try:
                return file_format.read(file)
            except RideError as error:
                if error.code != "no_rows":
                    raise
                # Any text without a signature is parsed as a table, so its format may be unsupported.
                raise RideError(error.code, f"{error} geoannot reads {_SUPPORTED_FORMATS}.") from error
    _raise_unknown_format(
        f"The file is not in a format that geoannot reads: {_SUPPORTED_FORMATS}. "
        "If it is a table in UTF-16, save it as CSV in UTF-8."
    )
