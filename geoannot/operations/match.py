"""``match``: map matching alone."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from geoannot.core.ride import Problem, Ride
from geoannot.core.route import Route
from geoannot.errors import GeoannotError, UsageError
from geoannot.matching import match
from geoannot.matching.diagnosis import explain_unmatched_fixes
from geoannot.osm.cells import find_cells
from geoannot.osm.serialization import open_network
from geoannot.pipeline.ingest import select_network
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.publish.attribution import build_osm_metadata
from geoannot.readers.discovery import Source, find_sources
from geoannot.selection.recordings import DUPLICATE, resolve_rides
from geoannot.settings import Mode
from geoannot.storage.files import write_atomically
from geoannot.storage.geoparquet import write_geoparquet
from geoannot.storage.store import Store

FIXES_FILE, ROUTES_FILE = "fixes.parquet", "routes.parquet"


def match_files(
    paths: Sequence[Path],
    output_directory: Path,
    *,
    extract: Path | None,
    store_directory: Path,
    mode: Mode,
    columns: Mapping[str, str],
    worker_count: int | None,
    log_message: Callable[[str], None],
) -> list[Route]:
    """Match the tracks under `paths`, and write `FIXES_FILE` and `ROUTES_FILE` into `output_directory`.

    Without an `extract`, the streets are downloaded and cached in `store_directory`.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise UsageError(f"--out must be a directory, and {output_directory} is a file.")
    other_paths = [output_directory / FIXES_FILE, output_directory / ROUTES_FILE, store_directory, extract]
    sources = find_sources(paths, mode=mode, ignore=filter(None, other_paths))
    with ExitStack() as stack:
        if extract:
            cache_directory = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        else:
            log_message("No --osm was given, so the streets around the tracks are downloaded unless cached.")
            cache_directory = Store.open(store_directory).network_cache
        network_entry = select_network(extract, (), cache_directory)
        rides = _read_tracks(sources, columns, worker_count, log_message)
        if not network_entry:
            cells = {*find_cells(ride.track.lon, ride.track.lat) for ride in rides}
            network_entry = select_network(extract, cells, cache_directory)
        if not rides or not network_entry:
            raise GeoannotError("No GPS track was found.")
        network = open_network(network_entry)
        routes = [match(ride, network) for ride in rides]
    for route in routes:
        causes = explain_unmatched_fixes(route)
        if not len(route.edge) and causes[0][1].code == "outside_map":
            log_message(f"{route.ride.file}: The track follows no street of this map, or does not move.")
            continue
        for problem in (*filter(_is_about_positions, route.ride.problems), *(cause for _, cause in causes)):
            log_message(f"{route.ride.file}: {problem.message}")
    if not any(len(route.edge) for route in routes):
        raise GeoannotError("No track could be matched.")
    _write_tables(routes, output_directory)
    return routes


def _is_about_positions(problem: Problem) -> bool:
    return problem.code in ("dropped_rows", "time_backwards", "bad_positions", "invalid_xml", "wrong_date")


def _read_tracks(
    sources: Sequence[Source],
    columns: Mapping[str, str],
    worker_count: int | None,
    log_message: Callable[[str], None],
) -> list[Ride]:
    """Read the recordings that have a track, and log all other files.

    The tables have a row for each input fix, so a duplicate is logged but still matched, and the track of a
    pair is matched under the name of its file.
    """
    options = ReadOptions(extract_ride=lambda ride: replace(ride, motion=None), columns=columns)
    results = read_sources(sources, options, worker_count=worker_count)
    for _, result in results:
        for file, problem in result.skipped:
            log_message(f"Skipped {file}: {problem.message}")
        for photo in result.photos:
            log_message(f"Skipped {photo.file}: The file is a photo, not a GPS track.")
    rides = []
    for ride in resolve_rides(results):
        if not len(ride.value.track):
            log_message(f"Skipped {ride.value.file}: The recording has no GPS track.")
        elif not ride.partner:
            rides.append(ride.value)
            if ride.exclusion and ride.exclusion.code == DUPLICATE:
                log_message(f"{ride.value.file}: {ride.exclusion.message}")
    return rides


def _write_tables(routes: list[Route], directory: Path) -> None:
    def concatenate_tables(get_table: Callable[[Route], pa.Table]) -> pa.Table:
        return pa.concat_tables(
            table.add_column(0, "file", pa.repeat(route.ride.file, len(table)))
            for route, table in zip(routes, map(get_table, routes), strict=True)
        )

    metadata = build_osm_metadata(routes[0].network.extract_date)
    with (
        write_atomically(directory / FIXES_FILE) as fixes_path,
        write_atomically(directory / ROUTES_FILE) as routes_path,
    ):
        fixes = concatenate_tables(Route.fixes).replace_schema_metadata(metadata)
        pq.write_table(fixes, fixes_path, compression="zstd")
        write_geoparquet(concatenate_tables(Route.stretches), routes_path, metadata=metadata, sort=False)
