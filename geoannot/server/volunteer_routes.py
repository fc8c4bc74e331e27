"""The routes behind a volunteer's link."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loky import BrokenProcessPool
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response

from geoannot.core.ride import Problem
from geoannot.errors import GeoannotError, UsageError
from geoannot.readers.discovery import read_rider_mode
from geoannot.server.assessments import format_volunteer_message
from geoannot.server.campaign import Campaign
from geoannot.server.listings import format_rejection, format_totals, list_files, list_rejections
from geoannot.server.responses import PRIVATE_HEADERS, create_json_response
from geoannot.settings import Settings
lazy from geoannot.operations.view import render_ride_view

TERMS = (
    "These recordings are my own. The organiser may keep them, and publish what is measured from them under "
    "the Open Database Licence (ODbL 1.0), including for use in OpenStreetMap."
)


@dataclass(frozen=True)
class VolunteerRoutes:
    """The handlers of a volunteer's requests."""

    campaign: Campaign

    async def get_status(self, request: Request) -> Response:
        campaign, catalog = self.campaign, self.campaign.catalog
        participant = await run_in_threadpool(campaign.authenticate_request, request)
        is_available = await run_in_threadpool(catalog.is_available)
        is_changed = await run_in_threadpool(catalog.synchronize_if_modified, participant.name)
        if is_changed:
            campaign.republisher.request_run()
        is_busy = campaign.republisher.is_busy  # before the index is read, which is then at least as recent

        def create_response() -> Response:
            return create_json_response(
                {
                    "name": participant.name,
                    "title": campaign.job.settings.title,
                    "terms": TERMS,
                    "agreed": participant.has_consented,
                    "privacy_radius_m": campaign.job.settings.privacy_radius_m,
                    "max_file_bytes": campaign.limits.file_bytes,
                    "updating": is_busy,
                    "available": is_available,
                    "release": campaign.format_schedule(),
                    "totals": format_totals(catalog.index.get_totals(participant.name)),
                    **list_files(catalog.index, participant.name, request),
                }
            )

        return await run_in_threadpool(create_response)

    def record_consent(self, request: Request) -> Response:
        self.campaign.database.record_consent(self.campaign.authenticate_request(request).name, TERMS)
        return create_json_response({"agreed": True, "terms": TERMS})

    async def upload_file(self, request: Request) -> Response:
        authenticate = partial(self.campaign.authenticate_request, request)
        participant = await run_in_threadpool(authenticate)
        if not participant.has_consented:
            raise HTTPException(
                403, f"First agree to the terms, on your page or with a POST to LINK/agree: {TERMS}"
            )
        files, rejections = await self.campaign.uploads.store_upload(
            request, participant.name, request.path_params["name"], authorize=authenticate
        )
        body = {"files": files, "rejected": list(map(format_rejection, rejections))}
        if not files:
            is_export = [rejection.file for rejection in rejections] != [rejections[0].upload]
            reason = "The account export contains no usable ride." if is_export else rejections[0].message
            return create_json_response({"error": f"{reason} The file was not stored.", **body}, 422)
        has_new_file = any(file["new"] for file in files)
        if has_new_file:
            self.campaign.republisher.request_run()
        return create_json_response(body, 201 if has_new_file else 200)

    def download_file(self, request: Request) -> Response:
        _, path = self._find_requested_file(request)
        return FileResponse(
            path, headers=PRIVATE_HEADERS, media_type="application/octet-stream", filename=path.name
        )

    async def delete_file(self, request: Request) -> Response:
        rider, path = await run_in_threadpool(self._find_requested_file, request)
        try:
            await run_in_threadpool(self.campaign.catalog.delete_file, rider, path)
        finally:
            self.campaign.republisher.request_run()
        return create_json_response({"deleted": request.path_params["name"]})

    async def get_ride_view(self, request: Request) -> Response:
        """Render the private view of one file. It is not stored, so that deleting the file removes it."""
        paths, settings = await run_in_threadpool(self._find_view_inputs, request)
        try:
            page = await self.campaign.view_worker.run_function(partial(_render_view, paths, settings))
        except BrokenProcessPool as error:
            raise HTTPException(500, "The file is too large to show.") from error
        except GeoannotError as error:
            message = str(error)
            for path in paths:
                message = message.replace(f"{path.parent.as_posix()}/", "")
            raise HTTPException(422, format_volunteer_message(Problem("no_view", message))) from error
        # The page has its own policy for its inline script and style.
        return HTMLResponse(
            page, headers=PRIVATE_HEADERS | {"Content-Security-Policy": "frame-ancestors 'none'"}
        )

    def clear_rejections(self, request: Request) -> Response:
        self.campaign.catalog.index.replace_rejections(
            self.campaign.authenticate_request(request).name, None, ()
        )
        return create_json_response({"rejected": [], "next": None})

    def get_rejections(self, request: Request) -> Response:
        """List the files that were not stored: a volunteer's own, or everyone's for the operator."""
        participant = self.campaign.authenticate_request(request, is_operator=None)
        rider = None if participant.is_operator else participant.name
        return create_json_response(list_rejections(self.campaign.catalog.index, rider, request))

    def _find_requested_file(self, request: Request) -> tuple[str, Path]:
        rider = self.campaign.authenticate_request(request).name
        self.campaign.catalog.require_available()
        path = self.campaign.catalog.get_directory(rider).find_file(request.path_params["name"])
        if path is None:
            raise HTTPException(404, "You have no file of that name.")
        return rider, path

    def _find_view_inputs(self, request: Request) -> tuple[list[Path], Settings]:
        rider, path = self._find_requested_file(request)
        catalog, settings = self.campaign.catalog, self.campaign.job.settings
        directory = catalog.get_directory(rider)
        indexed = catalog.index.get_file(rider, request.path_params["name"])
        paths = [path]
        for name in indexed.assessment.related_names if indexed else ():
            related_path = directory.path / name
            if related_path.is_dir():  # that of the upload with which the file is paired
                paths += related_path.glob("[!.]*")
            elif related_path.is_file():  # another table of an unpacked recording
                paths = [path.parent]
        try:
            return paths, replace(settings, mode=read_rider_mode(directory.path, settings.mode))
        except UsageError as error:
            raise HTTPException(
                409, "The settings for your rides are invalid. Tell the organiser."
            ) from error


def _render_view(paths: list[Path], settings: Settings) -> str:
    return render_ride_view(
        paths, mode=settings.mode, columns=settings.columns, format_problem=format_volunteer_message
    )
