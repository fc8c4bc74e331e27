"""``geoannot match``."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import (
    ColumnOption,
    ModeOption,
    OsmOption,
    StoreOption,
    WorkersOption,
    parse_column_options,
)
from geoannot.cli.output import print_message, print_result
from geoannot.settings import DEFAULT_STORE_DIRECTORY, Mode
lazy from geoannot.operations.match import FIXES_FILE, ROUTES_FILE, match_files


def run_command(
    tracks: Annotated[
        list[Path], typer.Argument(metavar="TRACKS...", help="Recordings, archives or directories.")
    ],
    *,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The directory for fixes.parquet and routes.parquet.")
    ],
    osm: OsmOption = None,
    mode: ModeOption = Mode.BICYCLE,
    store: StoreOption = DEFAULT_STORE_DIRECTORY,
    column: ColumnOption = None,
    workers: WorkersOption = None,
) -> None:
    """Match GPS tracks to streets. The tables contain complete tracks and file names: do not publish them."""
    routes = match_files(
        tracks,
        out,
        extract=osm,
        store_directory=store,
        mode=mode,
        columns=parse_column_options(column),
        worker_count=workers,
        log_message=print_message,
    )
    matched_count = sum(int((route.fix_traversal >= 0).sum()) for route in routes)
    fix_count = sum(len(route.fix_traversal) for route in routes)
    length_km = sum(route.length_m for route in routes) / 1000
    print_result(f"Matched {matched_count:,} of {fix_count:,} fixes to {length_km:,.1f} km of streets.")
    print_result(f"Wrote {out / FIXES_FILE} and {out / ROUTES_FILE}")
