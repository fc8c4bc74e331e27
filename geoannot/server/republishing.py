"""Keeping the public map, the private map and the files' statuses up to date with the rides directory."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from loky import BrokenProcessPool

from geoannot.core.file_status import FileStatus
from geoannot.errors import GeoannotError
from geoannot.operations.releases import (
    ReleasePolicy,
    get_next_release_s,
    load_release_state,
    release_rides,
    run_released_job,
)
from geoannot.pipeline.job import Job
from geoannot.pipeline.summary import Summary
from geoannot.pipeline.withdrawal import is_withdrawal_pending, take_output_offline
from geoannot.server.assessments import add_private_outliers, assess_files
from geoannot.server.background import WorkerProcess
from geoannot.server.faults import format_fault
from geoannot.server.file_catalog import FileCatalog
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.store import Store
from geoannot.storage.upload_index import UploadIndex
lazy from geoannot.pipeline.runner import run_job

DEBOUNCE_S = 2.0
"""The delay between a change and its run, in which further changes may arrive."""
POLL_INTERVAL_S = 300.0
"""The interval of runs without a request: for files copied in directly, a new extract, or a retry."""
_MAX_FAILURE_COUNT = 200

_logger = logging.getLogger("geoannot.server")


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """What the operator sees of a successful run.

    Attributes
    ----------
    pending_rider_count
        The number of riders who would gain a published pass with the next release.
    pending_ride_count
        The number of rides that are not yet released.
    next_release_s
        The Unix time before which no release is scheduled.
    ride_counts
        The number of usable rides by rider, including riders without an invitation.
    failures
        The first statuses of skipped files and outliers, of `failure_count` in total.
    """

    message: str = ""
    notes: tuple[str, ...] = ()
    pending_rider_count: int = 0
    pending_ride_count: int = 0
    next_release_s: float | None = None
    ride_counts: dict[str, int] = field(default_factory=dict)
    failures: tuple[FileStatus, ...] = ()
    failure_count: int = 0


class Republisher:
    """Runs `job` after each change.

    Attributes
    ----------
    report
        The report of the last successful run.
    finished_s, error
        The Unix time at which the last run ended, and the reason if it failed.
    """

    def __init__(self, job: Job, catalog: FileCatalog) -> None:
        self._job, self._catalog = job, catalog
        self._run_requested = asyncio.Event()
        self._policy = ReleasePolicy.SCHEDULED
        self._is_running = True
        self.report = RunReport()
        self.finished_s: float | None = None
        self.error: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._is_running or self._run_requested.is_set()

    def request_run(self, policy: ReleasePolicy = ReleasePolicy.SCHEDULED) -> None:
        self._policy = max(self._policy, policy)
        self._run_requested.set()

    async def run_forever(self) -> None:
        """Run the job now, after every request and when a release is due, until cancelled."""
        worker = WorkerProcess()
        try:
            while True:
                await self._run_once(worker)
                due_in_s = (self.report.next_release_s or 0) - time.time()
                timeout_s = due_in_s if 0 < due_in_s < POLL_INTERVAL_S else POLL_INTERVAL_S
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._run_requested.wait(), timeout_s)
                await asyncio.sleep(DEBOUNCE_S)
        finally:
            worker.close()

    async def _run_once(self, worker: WorkerProcess) -> None:
        self._run_requested.clear()
        self._is_running = True
        job, policy = self._job, self._policy
        # Both apply to one run: later, they would override a check for a case that nobody has seen.
        self._job, self._policy = replace(job, force=False), ReleasePolicy.SCHEDULED
        try:
            await asyncio.to_thread(self._catalog.synchronize_all)
            self.report, self.error = await worker.run_function(partial(update_outputs, job, policy)), None
            _logger.info(self.report.message)
        except Exception as error:  # uploads must continue, whatever made the run fail
            self.error = format_fault(error, job) + await asyncio.to_thread(_remove_withdrawn_rides, job)
            is_expected = isinstance(error, GeoannotError | OSError | BrokenProcessPool)
            _logger.error("The run failed, and will be retried: %s", self.error, exc_info=not is_expected)
        finally:
            self._is_running, self.finished_s = False, time.time()


def update_outputs(job: Job, policy: ReleasePolicy) -> RunReport:
    """Update both maps of `job` and the upload index, and release new rides if `policy` permits."""
    store = Store.open(job.store)
    load_release_state(job)
    if is_withdrawal_pending(store, job.out):  # it does not wait for the private map
        run_released_job(job)
    private_summary = run_job(job.to_private(), records_statuses=False)
    run = release_rides(job, policy)

    database = CampaignDatabase(store)
    statuses = add_private_outliers(run.summary.verdicts, private_summary.verdicts)
    riders = {participant.name for participant in database.list_participants()}
    for rider, assessments in assess_files(statuses, run.key_by_source, job.rides, riders).items():
        UploadIndex(database).update_assessments(rider, assessments)

    failures = [status for status in statuses if status.use == "skipped" or _has_problem(status, "outlier")]
    pending_ride_count = sum(_has_problem(status, "not_released") for status in statuses)
    return RunReport(
        message=_format_message(run.summary, pending_ride_count),
        notes=tuple(
            note.replace("run again with --private", "use the private map below")
            for note in run.summary.notes
        ),
        pending_rider_count=run.summary.pending_rider_count,
        pending_ride_count=pending_ride_count,
        next_release_s=get_next_release_s(job, load_release_state(job)),
        ride_counts=dict(Counter(status.rider for status in statuses if status.is_ride)),
        failures=tuple(failures[:_MAX_FAILURE_COUNT]),
        failure_count=len(failures),
    )


def _has_problem(status: FileStatus, code: str) -> bool:
    return any(problem.code == code for problem in status.problems)


def _format_message(summary: Summary, pending_ride_count: int) -> str:
    counts = (
        f"Rides released: {summary.rides_used - pending_ride_count:,}; waiting: {pending_ride_count:,}; "
        f"files skipped: {len(summary.skipped):,}."
    )
    if not summary.out:
        return f"No released ride matches a street, so the public map is unchanged. {counts}"
    return f"{counts} The public map has {summary.km_measured:,.1f} km measured."


def _remove_withdrawn_rides(job: Job) -> str:
    """Take each output of `job` that still contains a withdrawn ride offline. Return a remark on it."""
    remark = ""
    for directory in (job.out, job.to_private().out):
        try:
            if is_withdrawal_pending(Store(job.store), directory):
                take_output_offline(directory)
                remark = " A map that contains a withdrawn ride is offline until a run succeeds."
        except (GeoannotError, OSError) as error:
            _logger.error("Cannot take %s offline: %s", directory, format_fault(error, job))
    return remark
