"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.errors import UsageError
from geoannot.settings import Mode

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000

ModeOption = Annotated[Mode, typer.Option("--mode", case_sensitive=False, help="The mode of travel.")]
StoreOption = Annotated[
    Path,
    typer.Option("--store", metavar="DIR", help="The private directory for the cache, tokens and secret."),
]
OsmOption = Annotated[
    Path | None,
    typer.Option(
        "--osm", metavar="FILE", help="An .osm.pbf or .osm extract. Without one, streets are downloaded."
    ),
]
JobOption = Annotated[
    Path | None, typer.Option("--job", metavar="FILE.toml", help="A job file. Other options override it.")
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=HEADER", help="Map a column, as in --column 'ax (g)=Sensor 1'."),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers", metavar="N", min=1, help="The number of processes.", show_default="one per core"
    ),
]


def parse_column_options(entries: list[str] | None) -> dict[str, str]:
    """Parse the values of ``--column`` into a column mapping."""
    for entry in entries or ():
        if "=" not in entry:
            raise UsageError(f"--column must be NAME=HEADER, such as time=Zeit, got {entry!r}.")
    return dict(entry.split("=", 1) for entry in entries or ())
