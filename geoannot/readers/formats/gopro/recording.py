"""Read one GoPro file, or all files of a recording."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from geoannot.core.ride import Problem, SkippedFile
from geoannot.errors import RideError
from geoannot.readers.archives import (
    READ_ERRORS,
    Item,
    Unpacker,
    create_read_problem,
    detect_archive_format,
    read_head,
)
from geoannot.readers.formats.gopro.files import GoProRecording, is_exported_table, is_gpmf
from geoannot.readers.formats.gopro.gpmf import decode_payloads, split_payloads
from geoannot.readers.formats.gopro.telemetry import Telemetry, compute_gap_s, join_chapters
from geoannot.readers.raw import RawRecording
lazy from geoannot.readers.formats.gopro.csv_export import merge_sensors, read_csv_telemetry
lazy from geoannot.readers.formats.gopro.video import read_video_telemetry

_ONLY_GYROSCOPE = Problem(
    "no_sensors",
    "The GoPro table has neither acceleration nor positions. Send the ACCL and GPS tables with it.",
)


def read_gopro_file(stream: IO[bytes]) -> RawRecording:
    """Read the video, bare GPMF stream or exported table in `stream` as one recording."""
    telemetry = _read_telemetry(stream)
    if not telemetry.accel and not telemetry.gps:
        raise RideError(*_ONLY_GYROSCOPE)
    return join_chapters([telemetry])


def read_gopro_recording(
    recording: GoProRecording, unpacker: Unpacker, *, depth: int
) -> Iterator[tuple[str, RawRecording | SkippedFile]]:
    """Yield each run of consecutive chapters, named for its first file, and each file that is unreadable.

    The files stay open until the iterator ends. `depth` is the number of archives that enclose them.
    """
    with ExitStack() as stack:
        name, chapters, previous_number = "", list[Telemetry](), 0
        for number, items in recording.chapters.items():
            parts: dict[str, Telemetry] = {}
            for item in items:
                try:
                    parts[item.name] = _read_telemetry(_open_item(item, stack, unpacker, depth))
                except RideError as error:
                    yield item.name, SkippedFile(item.name, Problem(error.code, error.message))
                except READ_ERRORS as error:
                    yield item.name, SkippedFile(item.name, create_read_problem(error))
            if not any(part.accel or part.gps for part in parts.values()):
                yield from ((file, SkippedFile(file, _ONLY_GYROSCOPE)) for file in parts)
                continue
            first_file, *other_files = parts
            chapter = merge_sensors(list(parts.values())) if other_files else parts[first_file]
            if chapters and (number != previous_number + 1 or compute_gap_s(chapters[-1], chapter) is None):
                yield name, join_chapters(chapters)
                chapters = []
            name, previous_number = name if chapters else first_file, number
            chapters.append(chapter)
        if chapters:
            yield name, join_chapters(chapters)


def _open_item(item: Item, stack: ExitStack, unpacker: Unpacker, depth: int) -> IO[bytes]:
    stream = stack.enter_context(item.open())
    if detect_archive_format(read_head(stream)) != "gzip":
        return stream
    return stack.enter_context(unpacker.open_archive("gzip", item.name, stream, depth=depth))[0].open()


def _read_telemetry(stream: IO[bytes]) -> Telemetry:
    head = read_head(stream)
    if is_gpmf(head):
        return decode_payloads(split_payloads(stream))[0]
    return read_csv_telemetry(stream) if is_exported_table(head) else read_video_telemetry(stream)
