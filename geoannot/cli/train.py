"""``geoannot train``."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import ModeOption
from geoannot.cli.output import print_message, print_result, print_table
from geoannot.errors import UsageError
from geoannot.settings import Mode
lazy from geoannot import training
lazy from geoannot.training import list_methods
lazy from geoannot.training.request import TrainingRequest

BUILT_IN = "built-in"

DataArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Directories of labelled recordings or photos, a simulated fleet, or rides with --reference."
    ),
]
MapOption = Annotated[Path | None, typer.Option("--osm", metavar="FILE", help="For roughness: the map.")]
ReferenceOption = Annotated[Path | None, typer.Option(metavar="FILE", help="For roughness: surveyed IRI.")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="The random seed.")]


def run_command(
    method: Annotated[str | None, typer.Argument(help="Omit it to list the methods.")] = None,
    data: DataArgument = None,
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model to write.", show_default="METHOD.npz")
    ] = None,
    osm: MapOption = None,
    reference: ReferenceOption = None,
    mode: ModeOption = Mode.BICYCLE,
    seed: SeedOption = 0,
) -> None:
    """Train a method on your own data, for `run` and `classify` to use."""
    if method is None:
        print_methods({BUILT_IN: "All the built-in models, rebuilt inside the package"})
        return
    family = None if method == BUILT_IN else training.get_family(method)
    request = make_request(data, osm=osm, reference=reference, mode=mode, seed=seed)
    if family is None:
        training.rebuild_built_in(request.data[0], log_message=print_message)
        return
    out = out or Path(f"{method}.npz")
    family.train_model(method, request, out)
    print_result(out)


def print_methods(extra_names: dict[str, str]) -> None:
    """Print the methods and `extra_names`, each with its description."""
    print_table(
        [
            {"method": name, "what it is": description}
            for name, description in (list_methods() | extra_names).items()
        ]
    )


def make_request(
    data: list[Path] | None, *, osm: Path | None, reference: Path | None, mode: Mode, seed: int
) -> TrainingRequest:
    """Validate the arguments that ``train`` and ``evaluate`` share."""
    if not data:
        raise UsageError("DATA is required after the method.")
    for path in (*data, osm, reference):
        if path and not path.exists():
            raise UsageError(f"{path} does not exist.")
    return TrainingRequest(data=tuple(data), osm=osm, reference=reference, mode=mode, seed=seed)
