"""``geoannot run``."""

from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import JobOption, OsmOption
from geoannot.settings import DEFAULT_OUTPUT_DIRECTORY, DEFAULT_STORE_DIRECTORY, Mode, Settings
lazy from geoannot.cli.progress import run_and_report
lazy from geoannot.pipeline.job import make_job

_PRIVACY, _MODELS, _MACHINES = "Privacy", "Models", "Machines"


def run_command(
    context: typer.Context,
    rides: Annotated[
        list[Path] | None,
        typer.Argument(help="Files, archives or directories. Each directory inside is one rider."),
    ] = None,
    *,
    osm: OsmOption = None,
    job: JobOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The public directory to write.", show_default=str(DEFAULT_OUTPUT_DIRECTORY)
        ),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The private directory for the cache and the secret.",
            show_default=str(DEFAULT_STORE_DIRECTORY),
        ),
    ] = None,
    mode: Annotated[
        Mode | None,
        typer.Option(case_sensitive=False, help="How the riders travel.", show_default=Settings.mode.value),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first day to use, as YYYY-MM-DD.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day to use, as YYYY-MM-DD.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Surveyed IRI, to anchor the scale.")
    ] = None,
    dem: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An elevation raster, for gradients.")
    ] = None,
    force: Annotated[
        bool | None, typer.Option("--force", help="Replace the last output even if much of it would be lost.")
    ] = None,
    privacy_radius: Annotated[
        float | None,
        typer.Option(
            metavar="M",
            help="Hide at least this far around where each rider starts, ends or stays. 0 hides nothing.",
            show_default=f"{Settings.privacy_radius_m:.0f}",
            rich_help_panel=_PRIVACY,
        ),
    ] = None,
    min_riders: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Withhold streets with fewer riders.",
            show_default=f"{Settings.min_riders}, or 1 with --privacy-radius 0",
            rich_help_panel=_PRIVACY,
        ),
    ] = None,
    private: Annotated[
        bool | None,
        typer.Option(
            "--private",
            help="Write everything, for your own use only. By default into a directory of the store.",
            rich_help_panel=_PRIVACY,
        ),
    ] = None,
    roughness_model: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="Another method for IRI.", rich_help_panel=_MODELS),
    ] = None,
    surface_model: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="Another surface model.", rich_help_panel=_MODELS),
    ] = None,
    photo_model: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="Another model for photos.", rich_help_panel=_MODELS),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Processes to use here.", show_default="one per core", rich_help_panel=_MACHINES
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask cluster to use instead.", rich_help_panel=_MACHINES),
    ] = None,
) -> None:
    """Turn rides into a roughness and surface map."""
    options = {name: value for name, value in context.params.items() if name != "job"}
    run_and_report(make_job(options | {"rides": rides or None}, job_file=job))
