"""Walk the archives, account exports and multi-file recordings of a source, at any depth."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from geoannot.core.ride import Photo, Problem, SkippedFile
from geoannot.errors import RideError
from geoannot.readers.archives import (
    READ_ERRORS,
    Item,
    Unpacker,
    create_read_problem,
    detect_archive_format,
    read_head,
)
from geoannot.readers.formats.account_exports import (
    AccountExport,
    find_export_roots,
    is_export_member,
    list_activities,
)
from geoannot.readers.formats.gopro.files import GoProRecording, group_gopro_files, is_thumbnail
from geoannot.readers.formats.sensor_apps import MultiFileRecording, group_sensor_files, read_sensor_files
from geoannot.readers.raw import AUXILIARY_FILE_CODE, RawRecording
from geoannot.readers.registry import InputFile, read_file
from geoannot.readers.sports import find_sport_modes
lazy from geoannot.readers.formats.gopro.recording import read_gopro_recording
lazy from geoannot.readers.formats.xlsx import read_xlsx

type FileGroup = Item | MultiFileRecording | GoProRecording | AccountExport


class ReadResult(NamedTuple):
    """One recording, photo or skipped file.

    Attributes
    ----------
    file
        The display name.
    stream
        The file that `content` was decoded from, if there is exactly one. It stays open until the next
        result is requested.
    """

    file: str
    content: RawRecording | Photo | SkippedFile
    stream: IO[bytes] | None = None


def group_files(items: list[Item]) -> list[FileGroup]:
    """Group the `items` that form one account export or one recording, and sort the result by name."""
    exports = {root: AccountExport(root, []) for root in find_export_roots(item.name for item in items)}
    other_items: list[Item] = []
    for item in items:
        directory = item.directory
        while directory and directory not in exports:
            directory = directory.rpartition("/")[0]
        if directory in exports and is_export_member(directory, item.name):
            exports[directory].items.append(item)
        else:
            other_items.append(item)
    gopro_recordings, other_items = group_gopro_files(other_items)
    groups: list[FileGroup] = [*exports.values(), *gopro_recordings, *group_sensor_files(other_items)]
    return sorted(groups, key=lambda group: group.name)


def contains_account_export(item: Item, unpacker: Unpacker, *, depth: int = 0) -> bool:
    """Return whether `item` is an archive of an account export."""
    with item.open() as stream:
        archive_format = detect_archive_format(read_head(stream))
        if archive_format is None:
            return False
        with unpacker.open_archive(archive_format, item.name, stream, depth=depth) as members:
            if len(members) == 1:  # possibly an export that was compressed a second time
                return contains_account_export(members[0], unpacker, depth=depth + 1)
            return bool(find_export_roots(member.name for member in members))


@dataclass(frozen=True, kw_only=True)
class SourceReader:
    """Reads the files of one source. An error in one file skips only that file."""

    columns: Mapping[str, str] | None
    unpacker: Unpacker

    def read_items(
        self, items: list[Item], *, depth: int = 0, sport: str | None = None
    ) -> Iterator[ReadResult]:
        """Yield the contents of `items`, which are nested in `depth` archives.

        `sport` is None outside an account export. Inside one, it is the sport in the export's index, if any.
        """
        for group in group_files(items) if sport is None else group_sensor_files(items):
            try:
                if isinstance(group, AccountExport):
                    yield from self._read_export(group, depth)
                elif isinstance(group, MultiFileRecording):
                    yield ReadResult(group.name, read_sensor_files(group, columns=self.columns))
                elif isinstance(group, GoProRecording):
                    for name, content in read_gopro_recording(group, self.unpacker, depth=depth):
                        yield ReadResult(name, content)
                else:
                    yield from self._read_item(group, depth, sport)
            except RideError as error:
                # A Garmin export contains thousands of health data files among the activities.
                is_health_data = sport is not None and error.code == "not_an_activity"
                if not is_health_data and not (error.code == AUXILIARY_FILE_CODE and len(items) > 1):
                    yield ReadResult(group.name, SkippedFile(group.name, Problem(error.code, error.message)))
            except READ_ERRORS as error:
                yield ReadResult(group.name, SkippedFile(group.name, create_read_problem(error)))

    def _read_export(self, export: AccountExport, depth: int) -> Iterator[ReadResult]:
        is_empty = True
        for item, sport in list_activities(export):
            for result in self.read_items([item], depth=depth, sport=sport):
                is_empty = False
                yield result
        # The user may have added a recording from another app to the tables of contacts and logins.
        top_level_items = [item for item in export.items if item.directory == export.name]
        for result in self.read_items(top_level_items, depth=depth, sport=""):
            if isinstance(result.content, RawRecording) and _has_timed_samples(result.content):
                is_empty = False
                yield result
        if is_empty:
            raise RideError("empty", "The account export contains no recorded activity.")

    def _read_item(self, item: Item, depth: int, sport: str | None) -> Iterator[ReadResult]:
        if is_thumbnail(item.name):
            raise RideError(
                AUXILIARY_FILE_CODE, "The file is the thumbnail of a GoPro video, and is not needed."
            )
        with item.open() as stream:
            head = read_head(stream)
            if archive_format := detect_archive_format(head):
                with self.unpacker.open_archive(archive_format, item.name, stream, depth=depth) as members:
                    if not members:
                        raise RideError("empty", "The archive contains no files.")
                    if any(member.name == f"{item.name}/xl/workbook.xml" for member in members):
                        yield ReadResult(item.name, read_xlsx(stream, members, columns=self.columns), stream)
                        return
                    if any(member.name == f"{item.name}/[Content_Types].xml" for member in members):
                        raise RideError(
                            "unknown_format",
                            "The file is an Office document, but not an .xlsx workbook. Save a table as CSV.",
                        )
                    yield from self.read_items(members, depth=depth + 1, sport=sport)
                return
            for content in read_file(InputFile(item.name, stream, self.columns), head):
                # The sport that the user selected takes precedence over the device's.
                if isinstance(content, RawRecording) and sport and find_sport_modes(sport) is not None:
                    content.sports = [(0, sport)]
                yield ReadResult(item.name, content, stream)


def _has_timed_samples(recording: RawRecording) -> bool:
    return recording.accel is not None or bool(np.isfinite(recording.fixes.get("time", ())).any())
