"""``geoannot view``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import ColumnOption, ModeOption, WorkersOption, parse_column_options
from geoannot.cli.output import print_message, print_result
from geoannot.settings import Mode
lazy from geoannot.operations.view import write_ride_view


def run_command(
    rides: Annotated[
        list[Path], typer.Argument(metavar="RIDES...", help="Recordings, archives or directories.")
    ],
    *,
    osm: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An .osm.pbf or .osm extract, to draw and name the streets."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")] = Path(
        "ride-view.html"
    ),
    mode: ModeOption = Mode.BICYCLE,
    column: ColumnOption = None,
    workers: WorkersOption = None,
) -> None:
    """Write one private page with the roughness, surface and worst bumps along your own rides."""
    columns = parse_column_options(column)
    view = write_ride_view(rides, out, mode=mode, columns=columns, extract=osm, worker_count=workers)
    problems = [(ride.metadata.file, problem) for ride in view.rides for problem in ride.metadata.problems]
    problems += [(item.file, item.problem) for item in view.omitted_files]
    # The page lists every problem. Here, the first file with each problem code represents the others.
    counts = Counter(problem.code for _, problem in problems)
    for file, problem in problems:
        if count := counts.pop(problem.code, 0):
            print_message(f"{file}{f' and {count - 1:,} more' if count > 1 else ''}: {problem.message}")
    if any(problem.code == "in_vehicle" for _, problem in problems) and mode is not Mode.CAR:
        print_message("To measure a drive, add --mode car.")
    length_km = sum(ride.profile.route.length_m for ride in view.rides) / 1000
    measured_km = sum(ride.profile.measured_m for ride in view.rides) / 1000
    ride_count = f"{len(view.rides):,} {'ride' if len(view.rides) == 1 else 'rides'}"
    print_result(f"Wrote {out}: {ride_count}, {length_km:,.1f} km, with roughness for {measured_km:,.1f} km.")
    print_result("The page is private: it shows where each ride starts, stops and ends.")
