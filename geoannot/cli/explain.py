"""``geoannot explain``."""

import json
from typing import Annotated

import typer

from geoannot.cli.options import StoreOption
from geoannot.cli.output import print_message, print_result, print_table
from geoannot.settings import DEFAULT_STORE_DIRECTORY
lazy from geoannot.operations.explain import explain_edge
lazy from geoannot.pipeline.job_history import load_job_history


def run_command(
    edge: Annotated[str, typer.Argument(help="An edge_id from the map, or an OSM way id.")],
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each edge.")] = False,
    store: StoreOption = DEFAULT_STORE_DIRECTORY,
) -> None:
    """Show the passes behind an edge of the last run. This names riders, so keep it private."""
    for values, passes in explain_edge(load_job_history(store)[-1], edge, log_message=print_message):
        if as_json:
            print(json.dumps(values | {"passes": passes}))
        else:
            print_result(", ".join(f"{key} {value}" for key, value in values.items() if value is not None))
            print_table(passes)
            print()
