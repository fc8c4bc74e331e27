"""``geoannot demo``."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import StoreOption
from geoannot.cli.output import print_message
from geoannot.settings import DEFAULT_OUTPUT_DIRECTORY, DEFAULT_STORE_DIRECTORY
lazy from geoannot.cli.progress import run_and_report
lazy from geoannot.operations.demo import prepare_demo


def run_command(
    *,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The public directory to write.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
    store: StoreOption = DEFAULT_STORE_DIRECTORY,
) -> None:
    """Map central Helsinki, on real streets with simulated riders. Needs no network."""
    print_message(
        "Simulating riders on the streets of central Helsinki (map data © OpenStreetMap contributors)"
    )
    run_and_report(prepare_demo(out, store), include_problems=False)
