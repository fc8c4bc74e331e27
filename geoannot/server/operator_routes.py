"""The routes behind an operator's link: the dashboard, releases, surface overrides and the private map."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
lazy import pyarrow.parquet as pq

from geoannot.core.network import parse_edge_id
from geoannot.core.osm_tags import SURFACES
from geoannot.operations.releases import ReleasePolicy
from geoannot.server.campaign import Campaign
from geoannot.server.listings import format_totals, list_files
from geoannot.server.loopback import add_response_headers
from geoannot.server.responses import PRIVATE_HEADERS, create_json_response, format_time
from geoannot.server.static import create_public_route
from geoannot.settings import MANIFEST_FILE
from geoannot.storage.upload_index import UploadTotals

_MAP_HEADERS = PRIVATE_HEADERS | {"Content-Security-Policy": "frame-ancestors 'self'"}


class OperatorRoutes:
    """The handlers of an operator's requests."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._map_directory = campaign.job.to_private().out
        self._map_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._map_app = create_public_route(self._map_directory).app

    def get_dashboard(self, request: Request) -> Response:
        campaign, republisher = self._campaign, self._campaign.republisher
        campaign.authenticate_request(request, is_operator=True)
        is_busy, report, manifest = (
            republisher.is_busy,
            republisher.report,
            self._map_directory / MANIFEST_FILE,
        )
        return create_json_response(
            {
                "title": campaign.job.settings.title,
                "updating": is_busy,
                "upload_error": campaign.uploads.fault,
                "last_run": {
                    "finished": format_time(republisher.finished_s),
                    "error": republisher.error,
                    "message": report.message,
                    "notes": report.notes,
                },
                "release": campaign.format_schedule()
                | {"waiting_riders": report.pending_rider_count, "waiting_rides": report.pending_ride_count},
                "riders": self._list_riders(),
                "failures": [
                    {"rider": status.rider, "file": status.file, "code": code, "problem": message}
                    for status in report.failures
                    for code, message in status.problems[:1]
                ],
                "failure_count": report.failure_count,
                "map_version": str(manifest.stat().st_mtime_ns) if manifest.exists() else None,
            }
        )

    def get_rider_files(self, request: Request) -> Response:
        self._campaign.authenticate_request(request, is_operator=True)
        return create_json_response(
            list_files(self._campaign.catalog.index, request.path_params["rider"], request)
        )

    async def request_release(self, request: Request) -> Response:
        """Release the waiting rides now. With too few riders, that requires ``?force=true``."""
        campaign, report = self._campaign, self._campaign.republisher.report
        await run_in_threadpool(campaign.authenticate_request, request, is_operator=True)
        is_forced, min_riders = request.query_params.get("force") == "true", campaign.job.settings.min_riders
        if not is_forced and report.pending_rider_count < min_riders:
            raise HTTPException(
                409,
                f"Riders with new rides to publish: {report.pending_rider_count}, fewer than {min_riders}. "
                "Anyone who compares the public map before and after this release could see where they rode.",
            )
        campaign.republisher.request_run(ReleasePolicy.FORCED if is_forced else ReleasePolicy.EARLY)
        return create_json_response({"requested": True}, 202)

    def get_surface_overrides(self, request: Request) -> Response:
        self._campaign.authenticate_request(request, is_operator=True)
        overrides = self._campaign.database.get_surface_overrides()
        names = _read_street_names(self._map_directory / "edges.parquet", overrides)
        return create_json_response({"surfaces": SURFACES, "marks": overrides, "names": names})

    async def set_surface_override(self, request: Request) -> Response:
        await run_in_threadpool(self._campaign.authenticate_request, request, is_operator=True)
        edge_id, surface = request.path_params["edge_id"], request.path_params.get("surface")
        if not parse_edge_id(edge_id) or surface not in (None, *SURFACES):
            raise HTTPException(
                422,
                f"Expected an edge_id such as w123n456 and one of {', '.join(SURFACES)}, "
                f"got {edge_id!r} and {surface!r}.",
            )
        await run_in_threadpool(self._campaign.database.set_surface_override, edge_id, surface)
        self._campaign.republisher.request_run()
        return create_json_response({"edge_id": edge_id, "surface": surface})

    async def serve_private_map(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the private output directory, as an ASGI application."""
        await run_in_threadpool(self._campaign.authenticate_request, Request(scope), is_operator=True)
        await self._map_app(scope, receive, add_response_headers(send, _MAP_HEADERS))

    def _list_riders(self) -> list[dict[str, Any]]:
        """List the volunteers, and then the riders whose files were only copied into the rides directory."""
        riders = {}
        for participant in self._campaign.database.list_participants():
            totals = self._campaign.catalog.index.get_totals(participant.name)
            if totals.file_count or not participant.is_operator:
                consent = "agreed" if participant.has_consented else "not yet agreed"
                riders[participant.name] = ("revoked" if participant.is_revoked else consent, totals)
        for name, ride_count in sorted(self._campaign.republisher.report.ride_counts.items()):
            riders.setdefault(name, ("not invited", UploadTotals(ride_count=ride_count)))
        return [
            {"name": name, "state": state, **format_totals(totals)}
            for name, (state, totals) in riders.items()
        ]


def _read_street_names(edge_table: Path, edge_ids: Collection[str]) -> dict[str, str | None]:
    """Return the street name of those of `edge_ids` that are in the file `edge_table`."""
    if not edge_ids or not edge_table.exists():
        return {}
    table = pq.read_table(
        edge_table, columns=["edge_id", "name"], filters=[("edge_id", "in", list(edge_ids))]
    )
    return {row["edge_id"]: row["name"] for row in table.to_pylist()}
