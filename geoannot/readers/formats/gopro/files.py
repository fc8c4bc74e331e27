"""Recognise GoPro files, and group the chapters, previews and exported tables of one recording by name."""

import gzip
import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from geoannot.errors import RideError
from geoannot.readers.archives import READ_ERRORS, SIGNATURE_BYTES, Item, detect_archive_format, read_head
from geoannot.readers.rider_layout import UPLOAD_DIRECTORY_PATTERN

VIDEO_ROLES = ("mp4", "360", "lrv")
"""In order of preference. A low-resolution video (LRV) has the same telemetry as its original."""
TABLE_ROLES = ("accl", "gyro", "gps9", "gps5", "gps")

# GX020056 is chapter 2 of recording 56. Up to the HERO5, GOPR0056 is followed by GP010056.
_CHAPTER_NAME = re.compile(
    r"(?:gopr|g(?P<codec>[hxlsp])(?P<chapter>\d\d))(?P<number>\d{4})(?!\d)", re.IGNORECASE
)
_CAMERA_FILE_NAME = re.compile(r"(?P<stem>g\w{3}\d{4})\.(?P<role>mp4|360|lrv|thm|wav)", re.IGNORECASE)
_TABLE_NAME = re.compile(r"(?P<stem>.+)[-_](?P<role>gps|[a-z]{3}[a-z\d])\.csv(\.gz)?", re.IGNORECASE)
_OTHER_STREAMS = frozenset(
    {"aalp", "cori", "cskp", "face", "fcnm", "grav", "hues", "iori", "isoe", "isog", "lrvo", "lrvs", "lskp"}
    | {"magn", "mskp", "mwet", "scen", "shut", "temp", "unif", "wbal", "wndm", "wrgb", "yavg"}
)
# Each pattern matches a header row in lower case, without the separators in `_IGNORED_BYTES`.
_TABLE_SIGNATURES = (
    re.compile(rb"(?=(.*\W)?cts)(.*gps\(lat|.*(accelerometer|gyroscope)(\([xyz]\)|\[(m/s|rad/s)))"),
    re.compile(rb"(?=.*milliseconds)(?=.*speed3d).*gps(fix|accuracy)"),
    re.compile(rb"(?=.*milliseconds)(?!.*lat).*acclx"),
    re.compile(rb"(?=.*milliseconds)(?!.*(lat|ac|ax)).*gyrox"),
)
_IGNORED_BYTES = b" _-"


class GoProRecording(NamedTuple):
    """The files of one recording.

    Attributes
    ----------
    name
        The name of the first file that is read.
    items
        All files, including those that are not read, such as thumbnails.
    chapters
        The files to read, by ascending chapter number: one video, or tables.
    """

    name: str
    items: list[Item]
    chapters: dict[int, list[Item]]


class _Member(NamedTuple):
    chapter: int
    role: str
    item: Item


def is_video(head: bytes) -> bool:
    """Return whether `head` starts an MP4 or QuickTime file. HEIC has the same box, so test it first."""
    return head[4:8] == b"ftyp" and head[8:12] != b"avif"


def is_gpmf(head: bytes) -> bool:
    """Return whether `head` starts a bare GPMF stream."""
    return head.startswith(b"DEVC\0")


def is_exported_table(head: bytes) -> bool:
    """Return whether `head` contains the headers of a GoPro CSV export."""
    text = unicodedata.normalize("NFKC", head.decode(errors="replace"))
    lines = text.lower().encode().translate(None, _IGNORED_BYTES).splitlines()
    return any(signature.match(line) for line in lines for signature in _TABLE_SIGNATURES)


def is_thumbnail(name: str) -> bool:
    """Return whether `name` is that of the JPEG thumbnail that the camera writes beside each video."""
    match = _CAMERA_FILE_NAME.fullmatch(name.rpartition("/")[2])
    return match is not None and match["role"].lower() == "thm"


def group_gopro_files(items: list[Item]) -> tuple[list[GoProRecording], list[Item]]:
    """Return the recordings of several files among `items`, and the remaining items.

    The server stores each upload in its own directory, so those directories count as their parent.
    """
    members_by_key: dict[tuple[str, str], list[_Member]] = defaultdict(list)
    for item in items:
        if parsed := _parse_name(item):
            parent, _, directory_name = item.directory.rpartition("/")
            directory = parent if UPLOAD_DIRECTORY_PATTERN.fullmatch(directory_name) else item.directory
            members_by_key[directory, parsed[0]].append(parsed[1])
    recordings = [
        recording
        for members in members_by_key.values()
        if len(members) > 1 and (recording := _create_recording(members))
    ]
    grouped_names = {item.name for recording in recordings for item in recording.items}
    return recordings, [item for item in items if item.name not in grouped_names]


def _parse_name(item: Item) -> tuple[str, _Member] | None:
    """Return the key of the recording that `item` is named for, and its part in that recording."""
    file_name = item.name.rpartition("/")[2]
    is_table = (match := _CAMERA_FILE_NAME.fullmatch(file_name)) is None
    if not (match := match or _TABLE_NAME.fullmatch(file_name)):
        return None
    stem, role, chapter = match["stem"].lower(), match["role"].lower(), 1
    if is_table and role not in TABLE_ROLES and role not in _OTHER_STREAMS:
        return None
    if chapter_match := _CHAPTER_NAME.match(stem):
        codec = chapter_match["codec"] or "p"
        chapter = int(chapter_match["chapter"] or 0)
        stem = f"{'gopr' if codec == 'p' else 'gx'}{chapter_match['number']}{stem[chapter_match.end() :]}"
    return f"{stem}.csv" if is_table else stem, _Member(chapter, role, item)


def _create_recording(members: list[_Member]) -> GoProRecording | None:
    members = [
        member for member in members if member.role not in TABLE_ROLES or _has_table_signature(member.item)
    ]
    items = {(member.chapter, member.role): member.item for member in members}
    if len(items) < len(members):  # two recordings have one number, so each file is read on its own
        return None
    chapters = {}
    for chapter in sorted({member.chapter for member in members}):
        videos = [items[chapter, role] for role in VIDEO_ROLES if (chapter, role) in items]
        if chapter_items := videos[:1] or [
            items[chapter, role] for role in TABLE_ROLES if (chapter, role) in items
        ]:
            chapters[chapter] = chapter_items
    if not chapters:
        return None
    return GoProRecording(chapters[min(chapters)][0].name, list(items.values()), chapters)


def _has_table_signature(item: Item) -> bool:
    try:
        with item.open() as stream:
            head = read_head(stream)
            if detect_archive_format(head) == "gzip":
                head = gzip.GzipFile(fileobj=stream, mode="rb").read(SIGNATURE_BYTES)
    except (RideError, *READ_ERRORS):
        return False  # the error is reported when the file is read on its own
    return is_exported_table(head)
