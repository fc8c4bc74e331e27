"""``geoannot evaluate``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import ModeOption
from geoannot.cli.output import print_message, print_table
from geoannot.cli.train import (
    DataArgument,
    MapOption,
    ReferenceOption,
    SeedOption,
    make_request,
    print_methods,
)
from geoannot.settings import Mode
lazy from geoannot.training import get_family


def run_command(
    methods: Annotated[
        str | None, typer.Argument(help="One name, or several with commas. Omit it to list them.")
    ] = None,
    data: DataArgument = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the plots go.")] = Path("evaluation"),
    osm: MapOption = None,
    reference: ReferenceOption = None,
    mode: ModeOption = Mode.BICYCLE,
    seed: SeedOption = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each row.")] = False,
) -> None:
    """Score methods on riders, days or places that they were not trained on."""
    if methods is None:
        print_methods({})
        return
    families = {name: get_family(name) for name in map(str.strip, methods.split(","))}
    request = make_request(data, osm=osm, reference=reference, mode=mode, seed=seed)
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, family in families.items():
        print_message(f"Scoring {name}")
        rows += [{"method": name, **row} for row in family.evaluate_method(name, request, out)]
    if as_json:
        print("\n".join(map(json.dumps, rows)))
    else:
        print_table(rows)
    print_message(f"The plots are in {out}")
