"""``view``: one private, self-contained page of some rides, with or without an extract."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path, PurePosixPath

import numpy as np

from geoannot.core.ride import Problem
from geoannot.errors import GeoannotError, UsageError
from geoannot.operations.ride_profile import add_street_names, compute_ride_profile
from geoannot.osm import is_large_extract, load_network
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.publish.ride_view import is_ride_view, render_page
from geoannot.publish.ride_view.profile import OVER_LIMIT, DrawnRide, OmittedFile, RideView
from geoannot.readers.discovery import Source, find_sources
from geoannot.selection.recordings import resolve_rides
from geoannot.settings import DEFAULT_OUTPUT_DIRECTORY, Mode
from geoannot.storage.files import write_atomically
from geoannot.storage.staging import read_manifest

MAX_DRAWN_KM = 3000
"""A page draws rides up to this total length, and always at least one. It lists the others."""

_PHOTO = Problem("photo", "The file is a photo, which this page does not show.")
_STATIONARY = Problem("stationary", "The recording's GPS track does not move.")
_OVER_LIMIT = Problem(OVER_LIMIT, f"The page is limited to {MAX_DRAWN_KM:,} km. View this ride separately.")
_BUG = Problem("bug", "geoannot failed on the file, which is a bug to report.")
_MAX_REPORTED_FILES = 5


def render_ride_view(
    paths: Iterable[Path],
    *,
    mode: Mode = Mode.BICYCLE,
    columns: Mapping[str, str] = frozendict(),
    extract: Path | None = None,
    format_problem: Callable[[Problem], str] = attrgetter("message"),
) -> str:
    """Render the private page of the rides under `paths`.

    Parameters
    ----------
    paths
        Recordings, archives or directories. The page contains their base names only.
    mode, columns
        As in `Settings`.
    extract
        An OSM extract, whose streets are drawn around the rides and name their sections.
    format_problem
        Returns the text that the page displays for a problem.

    Returns
    -------
    str
        An HTML document with inline script and style, whose content security policy allows no request.

    Raises
    ------
    GeoannotError
        If no recording has a track. The message gives the reasons.
    """
    return render_page(_build_view(find_sources(paths, mode=mode), columns, extract, None), format_problem)


def write_ride_view(
    paths: Iterable[Path],
    output_path: Path,
    *,
    mode: Mode,
    columns: Mapping[str, str],
    extract: Path | None,
    worker_count: int | None,
) -> RideView:
    """Write the page of `render_ride_view` to `output_path`, readable by its owner only."""
    output_path = output_path.resolve()
    _validate_output_path(output_path)
    sources = find_sources(paths, mode=mode, ignore=filter(None, [output_path, extract]))
    view = _build_view(sources, columns, extract, worker_count)
    page = render_page(view, attrgetter("message"))
    with write_atomically(output_path) as temporary_path:
        temporary_path.touch(0o600, exist_ok=False)
        temporary_path.write_text(page, encoding="utf-8", newline="\n")
    return view


def _validate_output_path(path: Path) -> None:
    """Raise `UsageError` if a page at the resolved `path` could be published, or would replace other data."""
    for directory in path.parents:
        manifest = read_manifest(directory)
        if not manifest.get("private") and (manifest or directory == DEFAULT_OUTPUT_DIRECTORY.resolve()):
            raise UsageError(
                f"--out must be outside the public output directory {directory}, because the page shows "
                f"where each ride starts and ends, got {path}."
            )
    if path.exists() and not is_ride_view(path):
        raise UsageError(f"{path} exists, and is not a page from `geoannot view`. Move it, or change --out.")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--out must end in .html, got {path.name}.")


def _build_view(
    sources: Sequence[Source], columns: Mapping[str, str], extract: Path | None, worker_count: int | None
) -> RideView:
    is_clipped = extract is not None and is_large_extract(extract)  # fails early if it is missing
    rides, omitted_files = _read_rides(_strip_directories(sources), columns, worker_count)
    if not rides:
        reasons = [f"{item.file}: {item.problem.message}" for item in omitted_files[:_MAX_REPORTED_FILES]]
        raise GeoannotError("\n".join(["There is no GPS track to show.", *reasons]))
    rides, excess_rides = _limit_rides(rides)
    omitted_files += [OmittedFile(ride.metadata.file, _OVER_LIMIT) for ride in excess_rides]
    network = None
    if extract:
        network = load_network(
            extract, near=[ride.profile.route.ride for ride in rides] if is_clipped else None
        )
        rides = [replace(ride, profile=add_street_names(ride.profile, network)) for ride in rides]
    return RideView(rides, omitted_files, network)


def _strip_directories(sources: Sequence[Source]) -> list[Source]:
    """Rename `sources` to their base names, which messages quote. Equal names get a numeric prefix."""
    counts: Counter[str] = Counter()
    renamed = []
    for source in sources:
        name = PurePosixPath(source.name).name
        counts[name] += 1
        renamed.append(replace(source, name=name if counts[name] == 1 else f"({counts[name]})/{name}"))
    return renamed


def _read_rides(
    sources: Sequence[Source], columns: Mapping[str, str], worker_count: int | None
) -> tuple[list[DrawnRide], list[OmittedFile]]:
    """Read and pair `sources`, and return each of their recordings and files in one of two lists."""
    options = ReadOptions(extract_ride=compute_ride_profile, columns=columns)
    results = read_sources(sources, options, worker_count=worker_count)
    rides, omitted_files = [], []
    for ride in resolve_rides(results):
        metadata = ride.metadata
        if ride.value and not ride.exclusion:
            rides.append(DrawnRide(metadata, ride.value))
        else:
            problem = metadata.problems[0] if metadata.gps_fixes < 2 and metadata.problems else _STATIONARY
            omitted_files.append(OmittedFile(metadata.file, ride.exclusion or problem))
    for _, result in results:
        omitted_files += [OmittedFile(photo.file, _PHOTO) for photo in result.photos]
        # The message of a bug quotes an exception, which may contain a path.
        omitted_files += [
            OmittedFile(file, _BUG if problem.code == _BUG.code else problem)
            for file, problem in result.skipped
        ]
    return rides, omitted_files


def _limit_rides(rides: list[DrawnRide]) -> tuple[list[DrawnRide], list[DrawnRide]]:
    """Sort `rides` by use and then newest first, and split them at `MAX_DRAWN_KM`."""
    rides = sorted(rides, key=lambda ride: (-ride.metadata.usable.rank, -(ride.metadata.start_s or 0)))
    total_km = np.cumsum([ride.profile.route.length_m for ride in rides]) / 1000
    count = max(int(np.searchsorted(total_km, MAX_DRAWN_KM, "right")), 1)
    return rides[:count], rides[count:]
