"""The state that the routes of a campaign share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from geoannot.operations.releases import get_next_release_s, is_batched
from geoannot.pipeline.job import Job
from geoannot.server.background import WorkerProcess
from geoannot.server.file_catalog import FileCatalog
from geoannot.server.republishing import Republisher
from geoannot.server.responses import format_time
from geoannot.server.uploads import Limits, UploadService
from geoannot.storage.database import CampaignDatabase, Participant
from geoannot.storage.release_log import ReleaseLog, ReleaseState
from geoannot.storage.store import Store


class Campaign:
    """The database, the files and the background work of the served `job`."""

    def __init__(self, job: Job, limits: Limits) -> None:
        self.job, self.limits = job, limits
        self.database = CampaignDatabase(Store.open(job.store))
        self.catalog = FileCatalog(job, self.database)
        self.uploads = UploadService(job, self.catalog, limits)
        self.republisher = Republisher(job, self.catalog)
        self.view_worker = WorkerProcess()

    @asynccontextmanager
    async def manage_lifespan(self, _: object) -> AsyncIterator[None]:
        """Run the background work until the block ends."""
        republishing_task = asyncio.create_task(self.republisher.run_forever())
        try:
            yield
        finally:
            republishing_task.cancel()
            with suppress(asyncio.CancelledError):
                await republishing_task
            self.uploads.close()
            self.view_worker.close()

    def authenticate_request(self, request: Request, *, is_operator: bool | None = False) -> Participant:
        """Return the participant whose token is in `request`. With `is_operator` None, any role passes."""
        participant = self.database.get_participant_by_token(request.path_params["token"])
        if participant is None:
            raise HTTPException(
                401,
                "This link is incomplete, or it was revoked or replaced. Check that you copied all of it, "
                "or ask the organiser for a new one.",
            )
        if is_operator not in (None, participant.is_operator):
            raise HTTPException(403, f"This needs {'the operator' if is_operator else 'a volunteer'}'s link.")
        return participant

    def format_schedule(self) -> dict[str, Any]:
        """Describe when the public map is released. It contains nothing about any rider."""
        state = ReleaseLog(self.database).load_state() or ReleaseState(self.job.out)
        return {
            "batched": is_batched(self.job.settings),
            "interval_days": self.job.release_interval_days,
            "min_riders": self.job.settings.min_riders,
            "last": format_time(state.released_s),
            "earliest": format_time(get_next_release_s(self.job, state)),
        }
