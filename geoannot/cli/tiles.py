"""``geoannot tiles``."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.output import print_message
from geoannot.errors import UsageError
lazy from geoannot.publish.tiles import write_tiles


def run_command(
    edges: Annotated[
        Path,
        typer.Argument(
            metavar="EDGES.parquet", exists=True, dir_okay=False, help="A GeoParquet table of edges."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.pmtiles", dir_okay=False, help="The archive to write.")],
    min_zoom: Annotated[int, typer.Option(min=0, max=13, help="The widest view that has tiles.")] = 8,
) -> None:
    """Turn a table of edges into vector tiles."""
    if out.suffix.lower() != ".pmtiles":
        raise UsageError(f"--out must end in .pmtiles, got {out}.")
    count = write_tiles(edges, out, min_zoom=min_zoom)
    print_message(f"Wrote {count:,} edges to {out} ({out.stat().st_size / 1e3:,.0f} kB).")
