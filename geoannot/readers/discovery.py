"""List the sources under the input paths, and assign each to a rider."""

import os
import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from geoannot.core.ride import Problem
from geoannot.errors import UsageError
from geoannot.readers.archives import Item, escape_file_name, is_hidden
from geoannot.readers.formats.account_exports import AccountExport
from geoannot.readers.formats.gopro.files import GoProRecording, group_gopro_files
from geoannot.readers.rider_layout import find_rider_depths, is_reserved_directory_name
from geoannot.readers.traversal import group_files
from geoannot.settings import Mode

RIDER_FILE = "geoannot.toml"


@dataclass(frozen=True, kw_only=True)
class Source:
    """A file, the files of a GoPro recording, or a directory that is an unpacked recording or export.

    `name` and `rider` are valid Unicode (see `escape_file_name`), so open files through `path` and `files`.

    Attributes
    ----------
    name
        The display name: the path relative to the input directory.
    rider
        The name of `rider_directory`; empty for a loose file.
    rider_directory
        Normally the first directory level under the input directory; see `geoannot.readers.rider_layout`.
    files
        All files that the source consists of. Those of a GoPro recording lie beside `path`, its first file.
    problem
        The reason not to read the source, if its rider's `RIDER_FILE` is invalid.
    """

    path: Path
    name: str
    rider: str
    mode: Mode
    files: tuple[Path, ...]
    rider_directory: Path | None = None
    problem: Problem | None = None

    def list_items(self) -> list[Item]:
        """Return `files` with their display names."""
        items = []
        for file in self.files:
            parts = file.relative_to(self.path, walk_up=True).parts
            name = "/".join([self.name, *parts])
            items.append(
                Item.from_path(file, escape_file_name(posixpath.normpath(name) if ".." in parts else name))
            )
        return items


def find_sources(
    paths: Iterable[Path | str], *, mode: Mode = Mode.BICYCLE, ignore: Iterable[Path] = ()
) -> list[Source]:
    """List the sources under `paths`, skipping hidden files.

    Parameters
    ----------
    paths
        Files, and directories to search recursively.
    mode
        The travel mode of each source for which no `RIDER_FILE` sets one.
    ignore
        Files and directories to skip.

    Returns
    -------
    list of Source
        Sorted by name. A file that is reachable by several paths is listed once.

    Raises
    ------
    UsageError
        If a path does not exist, or a `RIDER_FILE` directly in one of `paths` is invalid.
    """
    input_paths = sorted(set(map(Path, paths)))
    visited = {os.path.realpath(path) for path in ignore}
    sources: list[Source] = []
    file_items: list[Item] = []
    for path in input_paths:
        name = escape_file_name(path.as_posix())
        if path.is_dir():
            prefix = f"{name}/" if len(input_paths) > 1 else ""
            sources += _find_directory_sources(path, mode, visited, prefix=prefix)
        elif not path.is_file():
            raise UsageError(f"There is no file or directory {name}.")
        elif (real_path := os.path.realpath(path)) not in visited:
            visited.add(real_path)
            file_items.append(Item.from_path(path, path.as_posix()))
    gopro_recordings, file_items = group_gopro_files(file_items)
    groups: list[Item | GoProRecording] = [*gopro_recordings, *file_items]
    for group in groups:
        files = tuple(
            sorted(Path(item.name) for item in ([group] if isinstance(group, Item) else group.items))
        )
        sources.append(
            Source(path=Path(group.name), name=escape_file_name(group.name), rider="", mode=mode, files=files)
        )
    return sorted(sources, key=lambda source: source.name)


def read_rider_mode(directory: Path, default: Mode) -> Mode:
    """Return the mode that the `RIDER_FILE` in `directory` sets, or `default` if it sets none."""
    path = directory / RIDER_FILE
    if not path.is_file():
        return default
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        mode = Mode(str(settings.pop("mode", default)).strip().lower())
        if settings:
            raise ValueError(f"{next(iter(settings))!r} is not a setting")
    except ValueError as error:
        name, choices = Path(escape_file_name(directory.name), RIDER_FILE), ", ".join(Mode)
        raise UsageError(
            f'{name} must contain only a line like mode = "scooter" ({choices}): {error}.'
        ) from error
    return mode


def _find_directory_sources(root: Path, mode: Mode, visited: set[str], *, prefix: str) -> Iterator[Source]:
    """Yield the sources under `root`. `prefix` precedes their names, if `root` is one of several inputs."""
    real_root = os.path.realpath(root)
    visited.add(real_root)
    # These names are not yet escaped, because the paths are built from them.
    items = [Item.from_path(root / name, name) for name in _walk_files(str(root), real_root, "", visited)]
    root_mode = read_rider_mode(root, mode)
    read_mode = cache(read_rider_mode)
    groups = group_files(items)
    # An unpacked recording counts as a file, but an account export can be a rider's directory.
    parts = [tuple(filter(None, group.name.split("/"))) for group in groups]
    paths = [p if isinstance(g, AccountExport) else p[:-1] for g, p in zip(groups, parts, strict=True)]
    depths = find_rider_depths(paths)
    # With `geoannot run rides/*`, each input directory is a rider.
    is_rider = prefix and set(depths) == {None} and not is_reserved_directory_name(root.resolve().name)
    for group, group_parts, depth in zip(groups, parts, depths, strict=True):
        rider_directory = (
            root if is_rider else None if depth is None else root.joinpath(*group_parts[: depth + 1])
        )
        source = Source(
            path=root / group.name,
            name=escape_file_name((prefix + group.name).rstrip("/") or root.resolve().name),
            rider=escape_file_name(Path(os.path.normpath(rider_directory)).name) if rider_directory else "",
            rider_directory=rider_directory,
            mode=root_mode,
            files=tuple(
                sorted(root / item.name for item in ([group] if isinstance(group, Item) else group.items))
            ),
        )
        directory_count = len(group_parts) - isinstance(group, Item | GoProRecording)
        for count in range(1, min(directory_count, (depth or 0) + 1) + 1):
            directory = root.joinpath(*group_parts[:count])
            try:
                if (directory_mode := read_mode(directory, source.mode)) != source.mode:
                    source = replace(source, mode=directory_mode)
            except UsageError as error:
                # In `files`, the invalid file is part of the cache key, so correcting it clears the status.
                files = (*source.files, directory / RIDER_FILE)
                source = replace(source, problem=Problem("rider_file", str(error)), files=files)
        yield source


def _walk_files(directory: str, real_directory: str, prefix: str, visited: set[str]) -> Iterator[str]:
    """Yield the relative names of the files under `directory`, each after `prefix`.

    Symbolic links are followed. `visited` collects the real paths, so that no file is listed twice.
    """
    with os.scandir(directory) as iterator:
        entries = sorted(iterator, key=lambda entry: (entry.is_symlink(), entry.name))
    for entry in entries:
        real_path = os.path.realpath(entry) if entry.is_symlink() else f"{real_directory}{os.sep}{entry.name}"
        if is_hidden(entry.name) or entry.name == RIDER_FILE or real_path in visited:
            continue
        if entry.is_file():
            visited.add(real_path)
            yield prefix + entry.name
        elif entry.is_dir() and os.access(entry, os.R_OK | os.X_OK):
            visited.add(real_path)
            yield from _walk_files(entry.path, real_path, f"{prefix}{entry.name}/", visited)
        elif entry.is_dir() or not os.path.exists(entry):  # noqa: PTH110
            yield prefix + entry.name  # reading it reports it as unreadable
