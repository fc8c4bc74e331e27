"""Inferring which directory of a path names its rider.

Normally it is the first. Directories that sort files by date, or that only contain the riders' directories,
are skipped: as riders they would merge several people into one, or split one person into several.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

type DirectoryPath = tuple[str, ...]
"""The directory names from an input directory down to a source."""

UPLOAD_DIRECTORY_PATTERN = re.compile("[0-9a-f]{16}")
"""The name of the directory in which the server stores one upload: a prefix of its SHA-256 digest."""

_YEAR, _MONTH = r"20[1-3]\d", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?)"
)
# All patterns apply to the result of `_normalize_name`.
_DATE_PATTERN = re.compile(
    rf"{_YEAR} {_MONTH}( \d\d?)?|(\d\d? )?\d\d? {_YEAR}"
    rf"|{_YEAR} ?({_MONTH} )?{_MONTH_NAME}|(\d\d? )?{_MONTH_NAME} ?{_YEAR}"
)
_DATE_OR_NAME_PATTERN = re.compile(rf"{_YEAR}((0[1-9]|1[0-2])(\d\d)?)?|({_MONTH} )?{_MONTH_NAME}")
_DAY_OR_MONTH_PATTERN = re.compile(r"0?[1-9]|[12]\d|3[01]")
_CONTAINER_PATTERN = re.compile(
    rf"({_YEAR} )?(campaign|survey|rides|riders|volunteers|participants|uploads|recordings|data)( ?{_YEAR})?"
)
_CATEGORY_PATTERN = re.compile(
    r"commutes?|commuting|weekends?|work|school|tours?|holidays?|gpx|fit|tcx|csv|photos?|tracks|old|new"
    r"|strava|garmin|phyphox|sensor ?logger"
)
_MIN_WRAPPED_RIDERS = 3
"""A sole directory of any name is a container if it has this many subdirectories, and no file."""


def find_rider_depths(paths: Sequence[DirectoryPath]) -> list[int | None]:
    """Return the index of the rider's name in each of `paths`; None for a source without a rider."""
    depths: list[int | None] = [None] * len(paths)

    def assign_depths(indices: list[int], depth: int, *, is_in_date: bool) -> None:
        indices_by_name = defaultdict(list)
        for index in indices:
            if len(paths[index]) > depth:
                indices_by_name[paths[index][depth]].append(index)
        dates = _find_date_names(set(indices_by_name), is_in_date=is_in_date)
        for name, members in indices_by_name.items():
            children = {paths[index][depth + 1 :][:1] for index in members}
            is_sole = len(members) == len(paths)
            if name in dates or _is_container(name, children, is_sole=is_sole):
                assign_depths(members, depth + 1, is_in_date=name in dates)
            elif len(members) > 1 or not UPLOAD_DIRECTORY_PATTERN.fullmatch(name):
                for index in members:
                    depths[index] = depth

    assign_depths(list(range(len(paths))), 0, is_in_date=False)
    return depths


def is_reserved_directory_name(name: str) -> bool:
    """Return whether `name` could be interpreted as a date, an upload or a container instead of a rider."""
    patterns = (_DATE_PATTERN, _DATE_OR_NAME_PATTERN, UPLOAD_DIRECTORY_PATTERN, _CONTAINER_PATTERN)
    return any(pattern.fullmatch(_normalize_name(name)) for pattern in patterns)


def _is_container(name: str, children: set[DirectoryPath], *, is_sole: bool) -> bool:
    """Return whether the directory `name` contains riders. An empty tuple in `children` stands for a file."""
    names = [_normalize_name(child[0]) for child in children if child]
    if any(
        UPLOAD_DIRECTORY_PATTERN.fullmatch(child) or _CATEGORY_PATTERN.fullmatch(child) for child in names
    ):
        return False
    if _CONTAINER_PATTERN.fullmatch(_normalize_name(name)):
        return bool(names)
    rider_count = sum(not is_reserved_directory_name(child) for child in names)
    return is_sole and () not in children and rider_count >= _MIN_WRAPPED_RIDERS


def _find_date_names(names: set[str], *, is_in_date: bool) -> set[str]:
    """Return the `names` of sibling directories that are dates.

    "June" or "2026" could name a rider, so such names count only if most of `names` are dates, or if
    their parent is a date.
    """
    normalized = {name: _normalize_name(name) for name in names}
    certain = {name for name, text in normalized.items() if _DATE_PATTERN.fullmatch(text)}
    possible = certain | {name for name, text in normalized.items() if _DATE_OR_NAME_PATTERN.fullmatch(text)}
    if is_in_date:
        return possible | {name for name, text in normalized.items() if _DAY_OR_MONTH_PATTERN.fullmatch(text)}
    return possible if len(possible) > max(1, len(names) / 2) else certain


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, with one space for each run of separators."""
    return re.sub(r"[-_.,\s]+", " ", name.lower())
