"""The command line: one module per command, which parses, calls and prints.

Commands import what they call lazily, so that ``--help`` is fast.
"""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from geoannot.cli.output import print_message
from geoannot.errors import GeoannotError, UsageError
from geoannot.version import __version__

COMMANDS = (
    *("demo", "run", "serve", "view", "inspect", "match", "classify", "iri", "tiles", "explain"),
    *("invite", "forget", "simulate", "train", "evaluate"),
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _name in COMMANDS:
    app.command(_name)(import_module(f"geoannot.cli.{_name}").run_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"geoannot {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Map how rough each street is and what it is made of, from phone recordings of rides."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 0 for a result, 1 for none and 2 for a usage error."""
    # The matrices are small, so further threads would only spin. NumPy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A short command mostly imports and unloads libraries, which creates no garbage to collect.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="geoannot")
    except (GeoannotError, OSError) as error:
        print_message(f"geoannot: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
