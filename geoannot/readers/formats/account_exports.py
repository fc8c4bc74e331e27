"""List the activities in Strava and Garmin account exports, which also contain unrelated personal data."""

import csv
import io
import re
from collections.abc import Iterable
from typing import IO, NamedTuple

from geoannot.errors import RideError
from geoannot.readers.archives import Item, read_bytes
from geoannot.readers.tabular.dialect import decode_text

_MAX_INDEX_BYTES = 64 << 20
_GARMIN_ACTIVITY_PATTERN = re.compile(
    r"/DI[-_]Connect[-_](Uploaded[-_]Files|Fitness)[^/]*/.*\.(zip|fit|gpx|tcx)$", re.IGNORECASE
)
_EXPORT_DIRECTORY_PATTERN = re.compile(r"activities|media|routes|clubs|customer_data|(DI|IT)_[A-Z_]+")
_SPORT_COLUMN_INDEX = 3  # the headers are in the account's language


class AccountExport(NamedTuple):
    """The files of the account export in the directory `name`."""

    name: str
    items: list[Item]


class Activity(NamedTuple):
    """An activity file, and the sport that the user selected for it, if any."""

    item: Item
    sport: str


def find_export_roots(names: Iterable[str]) -> set[str]:
    """Return the directories that are account exports, given the `names` of all files."""
    garmin_roots, index_parents, activity_parents = set(), set(), set()
    for name in names:
        directory, _, base_name = name.rpartition("/")
        if base_name == "activities.csv":
            index_parents.add(directory)
        elif directory == "activities" or directory.endswith("/activities"):
            activity_parents.add(directory.rpartition("/")[0])
        elif "DI_CONNECT/" in name:
            garmin_roots.add(name.partition("DI_CONNECT/")[0].rpartition("/")[0])
    return garmin_roots | (index_parents & activity_parents)


def is_export_member(root: str, name: str) -> bool:
    """Return whether the file `name` belongs to the export in `root`, and was not added by the user."""
    first_component, separator, _ = name.removeprefix(f"{root}/" if root else "").partition("/")
    if separator:
        return _EXPORT_DIRECTORY_PATTERN.fullmatch(first_component) is not None
    return first_component.endswith((".csv", ".json")) or first_component.startswith("profile.")


def list_activities(export: AccountExport) -> list[Activity]:
    """Return the activities of `export`, including those that its index lists without a file."""
    prefix = f"{export.name}/" if export.name else ""
    sports: dict[str, str] = {}
    missing_activities = []
    names = {item.name for item in export.items}
    for item in export.items:
        if item.name == f"{prefix}activities.csv":
            with item.open() as stream:
                data = read_bytes(stream, max_bytes=_MAX_INDEX_BYTES, format_name="a list of activities")
            try:
                for row in csv.reader(io.StringIO(decode_text(data), newline="")):
                    cells = row[_SPORT_COLUMN_INDEX + 1 :]
                    files = [cell for cell in cells if cell.startswith("activities/")]
                    sports |= {prefix + file: row[_SPORT_COLUMN_INDEX] for file in files}
                    if cells and row[0].isdigit() and not any(prefix + file in names for file in files):
                        # Strava writes "#error#" instead of the name of a file that it failed to export.
                        is_omitted = files or "#error#" in cells
                        raise_error = _raise_not_exported if is_omitted else _raise_not_recorded
                        missing_item = Item(f"{prefix}activity {row[0][:20]}", raise_error)
                        missing_activities.append(Activity(missing_item, ""))
            except csv.Error:
                break  # most activity files name their own sport
    return missing_activities + [
        Activity(item, sports.get(item.name, ""))
        for item in export.items
        if item.name.startswith(f"{prefix}activities/") or _GARMIN_ACTIVITY_PATTERN.search(item.name)
    ]


def _raise_not_recorded() -> IO[bytes]:
    raise RideError("not_recorded", "The activity has no recording, as when it was entered by hand.")


def _raise_not_exported() -> IO[bytes]:
    raise RideError(
        "not_exported", "Strava omitted the activity's file from the export. Download that activity alone."
    )
