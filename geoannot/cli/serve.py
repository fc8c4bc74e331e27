"""``geoannot serve``."""

from pathlib import Path
from typing import Annotated, Any
lazy import logging
lazy import shlex
lazy import socket

import typer
lazy import uvicorn

from geoannot.cli.options import DEFAULT_HOST, DEFAULT_PORT, JobOption, OsmOption
from geoannot.cli.output import print_message
from geoannot.errors import GeoannotError, UsageError
from geoannot.settings import DEFAULT_OUTPUT_DIRECTORY, DEFAULT_STORE_DIRECTORY, Settings
lazy from geoannot.pipeline.job import make_job
lazy from geoannot.pipeline.summary import make_relative_path
lazy from geoannot.server.app import create_campaign_app
lazy from geoannot.server.loopback import PrivateOutputGuard, is_loopback_host, is_private_output
lazy from geoannot.server.static import create_public_app


def run_command(
    directory: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]", help="The output directory.", show_default=str(DEFAULT_OUTPUT_DIRECTORY)
        ),
    ] = None,
    *,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 selects any free port.")
    ] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 accepts connections from other machines.")
    ] = DEFAULT_HOST,
    rides: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take uploads into this directory, and keep the map up to date."),
    ] = None,
    job: JobOption = None,
    osm: OsmOption = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The private directory.", show_default=str(DEFAULT_STORE_DIRECTORY)),
    ] = None,
    release_interval: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS", help="The minimum time between releases of new rides.", show_default="7"
        ),
    ] = None,
    privacy_radius: Annotated[
        float | None,
        typer.Option(
            metavar="M",
            help="As for `run`. 0 turns privacy off, and publishes each ride at once.",
            show_default=f"{Settings.privacy_radius_m:.0f}",
        ),
    ] = None,
    min_riders: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The riders that a public section needs, and that a release needs.",
            show_default=str(Settings.min_riders),
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Let the first run replace the map, even if it loses much of it.")
    ] = False,
) -> None:
    """Serve the map. With --rides or --job, also take uploads from invited volunteers."""
    options = {
        "osm": osm,
        "store": store,
        "release_interval_days": release_interval,
        "privacy_radius_m": privacy_radius,
        "min_riders": min_riders,
        "force": force or None,
    }
    app: Any
    if rides or job:
        campaign = make_job({"rides": rides, "out": directory, **options}, job_file=job)
        app = create_campaign_app(campaign)
        invite_command = shlex.join(
            ["geoannot", "invite", "NAME", "--store", str(make_relative_path(campaign.store))]
        )
        message = f"Taking uploads. Give each volunteer a link with: {invite_command}"
    elif any(value is not None for value in options.values()):
        raise UsageError(
            "Options other than --host and --port are for taking uploads. Add --rides DIR or --job FILE.toml."
        )
    else:
        app, message = _create_map_app(directory or DEFAULT_OUTPUT_DIRECTORY, host)

    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise GeoannotError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port."
        ) from error
    with listener:
        print(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/", flush=True)
        print_message(f"{message}\nStop with Ctrl+C.")
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("geoannot").setLevel(logging.INFO)
        # No access log: personal links would be in it.
        config = uvicorn.Config(app, access_log=False, log_level="warning", timeout_graceful_shutdown=10)
        uvicorn.Server(config).run([listener])


def _create_map_app(directory: Path, host: str) -> tuple[PrivateOutputGuard, str]:
    """Return the application that serves the output in `directory` on `host`, and a message about it."""
    is_private, is_loopback = is_private_output(directory), is_loopback_host(host)
    if is_private and not is_loopback:
        raise UsageError(
            f"{directory} is a private output, which shows where riders live, so it is served only on "
            f"loopback, not on {host!r}. Omit --host."
        )
    app = PrivateOutputGuard(create_public_app(directory), directory, allows_loopback=is_loopback)
    return app, "Serving the PRIVATE map, to this machine only." if is_private else "Serving the map."
