"""The campaign's web application: the public map, and the private pages behind personal links."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route

from geoannot.errors import GeoannotError, UsageError
from geoannot.pipeline.job import Job
from geoannot.server.campaign import Campaign
from geoannot.server.faults import format_fault, is_disk_full
from geoannot.server.file_catalog import RidesUnavailableError
from geoannot.server.loopback import PrivateOutputGuard, is_private_output
from geoannot.server.operator_routes import OperatorRoutes
from geoannot.server.responses import PAGES_DIRECTORY, PRIVATE_HEADERS, create_error_response
from geoannot.server.static import create_public_route
from geoannot.server.uploads import Limits
from geoannot.server.volunteer_routes import VolunteerRoutes
from geoannot.storage.database import LINK_PATH

_ASSET_SUFFIXES = (".css", ".js", ".phyphox")
_UNAVAILABLE = (
    "The server's storage is not available at the moment, so nothing was stored or deleted. Try again later."
)

_logger = logging.getLogger("geoannot.server")


def create_campaign_app(job: Job, *, limits: Limits | None = None) -> Starlette:
    """Create an application that accepts uploads into the first rides directory of `job`, and republishes."""
    _validate_job(job)
    campaign = Campaign(job, limits or Limits())
    campaign.catalog.prepare_root()
    # The map is served even while the rides directory is unmounted.
    (job if job.rides[0].exists() else replace(job, rides=job.rides[1:])).validate_paths()
    job.out.mkdir(parents=True, exist_ok=True)
    volunteer, operator = VolunteerRoutes(campaign), OperatorRoutes(campaign)
    endpoints: dict[tuple[str, str], Callable[..., Any]] = {
        ("GET", ""): partial(_get_page, campaign),
        ("GET", "status"): volunteer.get_status,
        ("POST", "agree"): volunteer.record_consent,
        ("PUT", "files/{name:path}"): volunteer.upload_file,
        ("GET", "files/{name:path}"): volunteer.download_file,
        ("DELETE", "files/{name:path}"): volunteer.delete_file,
        ("GET", "views/{name:path}"): volunteer.get_ride_view,
        ("GET", "rejected"): volunteer.get_rejections,
        ("DELETE", "rejected"): volunteer.clear_rejections,
        ("GET", "dashboard"): operator.get_dashboard,
        ("GET", "riders/{rider}/files"): operator.get_rider_files,
        ("POST", "release"): operator.request_release,
        ("GET", "marks"): operator.get_surface_overrides,
        ("PUT", "marks/{edge_id}/{surface}"): operator.set_surface_override,
        ("DELETE", "marks/{edge_id}"): operator.set_surface_override,
        ("GET", "map"): partial(_redirect_to_slash, campaign),
        ("GET", "{asset}"): partial(_get_page, campaign),
    }
    public_app = PrivateOutputGuard(create_public_route(job.out).app, job.out, allows_loopback=False)
    return Starlette(
        routes=[
            *(
                Route(LINK_PATH + path, handler, methods=[method])
                for (method, path), handler in endpoints.items()
            ),
            Route(LINK_PATH.rstrip("/"), partial(_redirect_to_slash, campaign)),
            Mount(f"{LINK_PATH}map", operator.serve_private_map),
            Mount("/", public_app),
        ],
        lifespan=campaign.manage_lifespan,
        exception_handlers=dict.fromkeys(
            (HTTPException, GeoannotError, OSError), partial(_handle_error, job)
        ),
    )


def _validate_job(job: Job) -> None:
    if job.settings.private:
        raise UsageError(
            "A private job cannot be served, because its output would be the public map. Remove `private` "
            "from the job file: an operator's link shows the private map."
        )
    if is_private_output(job.out):
        raise UsageError(
            f"{job.out} is a private output, so it cannot be the public map. Choose another DIR."
        )
    if job.rides[0].is_file():
        raise UsageError(f"Uploads need a rides directory, and {job.rides[0]} is a file.")


def _handle_error(job: Job, request: Request, error: Exception) -> Response:
    """Answer `error`. Only the log gets the details of a server fault, since they contain paths."""
    if isinstance(error, HTTPException):
        return create_error_response(request, error.status_code, error.detail, error.headers)
    _logger.error("A request failed: %s", format_fault(error, job))
    if isinstance(error, RidesUnavailableError):
        return create_error_response(request, 503, _UNAVAILABLE, {"Retry-After": "60"})
    if is_disk_full(error):
        return create_error_response(request, 507, "The server's disk is full. Tell the organiser.")
    return create_error_response(request, 500, "The server failed. Tell the organiser.")


def _redirect_to_slash(campaign: Campaign, request: Request) -> Response:
    campaign.authenticate_request(request, is_operator=None)
    location = f"{Path(request.scope['path']).name}/"  # relative, because a proxy may add a path prefix
    return Response(status_code=307, headers=PRIVATE_HEADERS | {"Location": location})


def _get_page(campaign: Campaign, request: Request) -> Response:
    participant = campaign.authenticate_request(request, is_operator=None)
    page = "operator.html" if participant.is_operator else "volunteer.html"
    name = request.path_params.get("asset", page)
    if name not in (
        page,
        *(path.name for path in PAGES_DIRECTORY.iterdir() if path.suffix in _ASSET_SUFFIXES),
    ):
        raise HTTPException(404)
    return FileResponse(PAGES_DIRECTORY / name, headers=PRIVATE_HEADERS)
