"""One volunteer's files in the rides directory.

An upload is stored under its original name, since some apps record the date only there, in a directory
named for its content: ``rides/NAME/3fa9c2e07b1d4a55/ride.zip``. Uploads are therefore idempotent, and two
files with the same name never collide.
"""

import hashlib
import ntpath
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypedDict

from geoannot.core.ride import Problem
from geoannot.errors import GeoannotError, RideError
from geoannot.operations.inspect import inspect_sources
from geoannot.preprocessing import extract_export_activities
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.readers.archives import detect_archive_format, is_hidden
from geoannot.readers.discovery import RIDER_FILE, Source
from geoannot.readers.rider_layout import UPLOAD_DIRECTORY_PATTERN
from geoannot.server.assessments import format_volunteer_message, summarize_messages
from geoannot.settings import Settings
from geoannot.storage.files import create_temporary_name, fsync_path
from geoannot.storage.upload_index import Assessment, Rejection

_MAX_NAME_BYTES = 200
_DIGEST_LENGTH = 16
_READER_LIMITATION_CODES = frozenset(
    {"bug", "bad_table", "bad_number", "bad_time", "ambiguous_date", "time_unit", "unknown_columns"}
)
"""A file with one of these may be a ride that a later version, or a column mapping, can read."""
_CRASHED = Problem("crashed", "Reading the file crashed the worker.")


class RecordingReport(TypedDict):
    """What the response to an upload reports about one recording."""

    file: str
    usable: str
    problems: list[str]


class ValidatedFile(NamedTuple):
    """A file of an upload, alone in its temporary directory, with a report on each recording in it."""

    path: Path
    digest: str
    size_bytes: int
    reports: list[RecordingReport]
    assessment: Assessment


def sanitize_file_name(name: str) -> str:
    """Turn `name` into the name of one visible file on every system, other than `RIDER_FILE`."""
    name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", re.split(r"[/\\]", name)[-1])
    name = name.encode(errors="replace")[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ")
    is_reserved = is_hidden(name) or ntpath.isreserved(name) or name.lower() in ("", RIDER_FILE)
    return f"upload-{name}" if is_reserved else name


def validate_upload(upload: Path, settings: Settings) -> tuple[list[ValidatedFile], list[Rejection]]:
    """Read `upload` and flush it to the disk. Return the files to store, and the reasons for the others.

    Of an account export, only the usable rides are to be stored.
    """
    activities = extract_export_activities(upload, mode=settings.mode)
    paths = [upload] if activities is None else []
    rejections = []

    def reject_file(file: str, problem: Problem, start_s: float | None = None) -> None:
        message = format_volunteer_message(problem)
        rejections.append(Rejection(upload.name, file, problem.code, message, start_s))

    for index, activity in enumerate(activities or ()):
        if activity.problem:
            reject_file(activity.file, activity.problem, activity.start_s)
        else:
            path = upload.parents[1] / str(index) / sanitize_file_name(activity.file.removesuffix(".gz"))
            path.parent.mkdir()
            path.write_bytes(activity.content)
            paths.append(path)
    files = []
    for path in paths:
        try:
            files.append(_validate_file(path, settings))
        except RideError as error:
            reject_file(path.name, Problem(error.code, error.message))
    return files, rejections


def accept_unread_upload(upload: Path) -> list[ValidatedFile]:
    """Return `upload`, which crashed its reader, for storing. An account export is never stored whole."""
    if extract_export_activities(upload) is not None:
        raise GeoannotError("Reading an account export crashed the worker.")
    return [_create_validated_file(upload, [RideMetadata.from_skipped_file(upload.name, _CRASHED)])]


def _validate_file(path: Path, settings: Settings) -> ValidatedFile:
    source = Source(path=path, name=path.name, rider="", mode=settings.mode, files=(path,))
    recordings = inspect_sources([source], columns=settings.columns, photo_model=settings.photo_model)
    return _create_validated_file(path, recordings)


def _create_validated_file(path: Path, recordings: list[RideMetadata]) -> ValidatedFile:
    reports = list(map(_create_report, recordings))
    with path.open("rb") as file:
        # An unknown table may become readable with a column mapping. An archive without a ride may be a
        # truncated account export, which contains the volunteer's contacts and logins.
        head = file.read(512)
        codes = {item.problems[0].code if item.format == "unknown" else None for item in recordings}
        may_be_ride = None in codes or (codes and codes <= {_CRASHED.code, *_READER_LIMITATION_CODES})
        if not may_be_ride and (not head or detect_archive_format(head)):
            reasons = reports[0]["problems"] if reports else []
            raise RideError("no_rides", " ".join(["The file contains no ride.", *reasons]))
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
    fsync_path(path)
    fsync_path(path.parent)
    starts_s = [item.start_s for item in recordings if item.clock.dated and item.start_s is not None]
    assessment = Assessment(
        messages=summarize_messages([(report["file"], report["problems"]) for report in reports]),
        ride_count=sum(report["usable"] in ("roughness", "coverage") for report in reports),
        first_start_s=min(starts_s, default=None),
        last_start_s=max(starts_s, default=None),
    )
    return ValidatedFile(path, digest, path.stat().st_size, reports, assessment)


def _create_report(item: RideMetadata) -> RecordingReport:
    problems = [problem for problem in item.problems if problem.code != "photo"]
    # A photo without a position may still be located by its time.
    is_photo = item.format == "photo" and all(problem.code == "no_gps" for problem in problems)
    usable = "photo" if is_photo else str(item.usable)
    return RecordingReport(
        file=item.file, usable=usable, problems=list(map(format_volunteer_message, problems))
    )


@dataclass(frozen=True)
class RiderDirectory:
    """The directory of one rider. Its files are named by their path relative to it."""

    path: Path

    @contextmanager
    def stage_upload(self, name: str) -> Iterator[Path]:
        """Yield a hidden path to write the upload `name` to. It is removed unless `commit_files` moves it."""
        temporary_directory = self.path / create_temporary_name()
        try:
            # Creating parents would recreate a rides directory that has just been unmounted.
            for directory in (self.path, temporary_directory, temporary_directory / "upload"):
                directory.mkdir(exist_ok=True)
            yield temporary_directory / "upload" / sanitize_file_name(name)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)

    def commit_files(self, files: list[ValidatedFile]) -> list[tuple[str, bool]]:
        """Durably move `files` into the directory. Return the name of each, and whether it is new."""
        committed = []
        for file in files:
            directory = self.path / file.digest
            existing_path = next(directory.glob("[!.]*"), None)
            if existing_path is None:
                directory.mkdir(exist_ok=True)
                file.path.replace(directory / file.path.name)
                fsync_path(directory)
            committed.append((f"{file.digest}/{(existing_path or file.path).name}", existing_path is None))
        fsync_path(self.path)
        fsync_path(self.path.parent)
        return committed

    def stat_files(self) -> dict[str, os.stat_result]:
        """Return the metadata of each file by its name, including files that the operator added."""
        stats, prefixes = {}, [""]
        while prefixes:
            prefix = prefixes.pop()
            with suppress(OSError), os.scandir(f"{self.path}/{prefix}") as entries:
                for entry in entries:
                    name = prefix + entry.name
                    if is_hidden(entry.name) or entry.name.lower() == RIDER_FILE:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        prefixes.append(f"{name}/")
                    elif entry.is_file(follow_symlinks=False) or self.find_file(name):
                        stats[name] = entry.stat()
        return stats

    def find_file(self, name: str) -> Path | None:
        """Return the path of the file `name`; None if it is missing, hidden or outside the directory."""
        parts = PurePosixPath(name).parts
        if "\0" in name or name.lower() == RIDER_FILE or any(part.startswith(".") for part in parts):
            return None
        path = self.path / name
        try:
            return path if path.resolve().is_relative_to(self.path.resolve()) and path.is_file() else None
        except OSError:  # the name is too long
            return None

    def delete_file(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        if UPLOAD_DIRECTORY_PATTERN.fullmatch(path.parent.name) and not any(path.parent.iterdir()):
            path.parent.rmdir()
