"""``forget``: deleting a rider's files, their invitation, and everything derived from them."""

import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from geoannot.errors import GeoannotError, UsageError
from geoannot.pipeline.ingest import IngestResult
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import load_job_history
from geoannot.pipeline.runner import ingest_job
from geoannot.pipeline.withdrawal import record_withdrawal
from geoannot.readers.archives import escape_file_name
from geoannot.readers.discovery import Source
from geoannot.selection.recordings import get_source_key, resolve_rides
from geoannot.storage.cache import prune_entries
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.files import acquire_lock
from geoannot.storage.source_history import SourceKey, delete_rider_history, list_recorded_sources
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store


@dataclass(kw_only=True)
class DeletionPlan:
    """Everything that belongs to one rider.

    Attributes
    ----------
    jobs
        The jobs whose output still exists.
    directories
        The rider's directories. If one is a symbolic link, its target is deleted too.
    loose_copies
        The loose sources that contain only copies of the rider's rides, which are deleted.
    foreign_copies
        The display name of each other copy, by (source, ride index). It is preserved, but never used again.
    """

    rider: str
    store: Store
    is_invited: bool
    jobs: list[Job]
    directories: set[Path] = field(default_factory=set)
    loose_copies: dict[Source, SourceKey] = field(default_factory=dict)
    foreign_copies: dict[tuple[SourceKey, int], str] = field(default_factory=dict)

    def list_paths(self) -> list[Path]:
        """List the files and symbolic links to delete. The target of a link is not deleted."""
        paths = [*directory.rglob("*") for directory in self.directories]
        paths += [*source.files for source in self.loose_copies]
        return sorted(path for path in paths if path.is_symlink() or path.is_file())


def plan_deletion(
    store_directory: Path, rider: str, *, force: bool = False, log_message: Callable[[str], None]
) -> DeletionPlan:
    """List what `delete_rider` would delete for `rider`.

    Raises
    ------
    GeoannotError
        If the rides or the output of the store cannot be found, unless `force` is true.
    """
    jobs, store = load_job_history(store_directory), Store.open(store_directory)
    database, rider = CampaignDatabase(store), escape_file_name(rider)
    if not force:
        _verify_job_paths(jobs, store)
    plan = DeletionPlan(
        rider=rider,
        store=store,
        is_invited=any(participant.name == rider for participant in database.list_participants()),
        jobs=[job for job in jobs if read_manifest(job.out)],
    )
    last_paths = [status.path for status in database.get_file_statuses(rider)]
    with acquire_lock(store.lock_file, log_message=log_message):
        for rides, job in {tuple(filter(Path.exists, job.rides)): job for job in jobs}.items():
            _add_files(plan, ingest_job(replace(job, rides=rides), store, matches=False), rides)
    is_recorded = any(key.rider == rider for key in list_recorded_sources(database))
    is_recorded |= store.get_rider_cache(rider).exists()
    locations = ", ".join(sorted({str(path) for job in jobs for path in job.rides}))
    if not rider or not (plan.directories or plan.is_invited or is_recorded):
        raise UsageError(f"There is no rider called {rider!r}. Each directory in {locations} is one.")
    if not force and not plan.directories and (last_paths or (is_recorded and not plan.is_invited)):
        raise _create_verification_error(f"{rider} has rides in the store, but not in {locations}")
    for path in [*job.other_paths for job in jobs]:
        if _is_inside(path, plan.directories):
            raise UsageError(f"The directory of {rider} contains {path}, which is not theirs. Move it first.")
    return plan


def _verify_job_paths(jobs: list[Job], store: Store) -> None:
    """Raise `GeoannotError` if the rides or the output of a job are not where `store` recorded them."""
    for job in jobs:
        missing_rides = [path for path in job.rides if not path.exists()]
        has_output = bool(read_manifest(job.out))
        # An earlier job whose output has been deleted no longer matters.
        if missing_rides and (has_output or job is jobs[-1]):
            raise _create_verification_error(
                f"{store.directory} refers to {missing_rides[0]}, which is missing"
            )
        if job is jobs[-1] and not has_output and not job.settings.private:
            raise _create_verification_error(f"{job.out}, the output of {store.directory}, has no map")


def _create_verification_error(cause: str) -> GeoannotError:
    return GeoannotError(
        f"{cause}. Nothing was deleted. Mount the directory, or if it or the store has moved, run the job "
        "once from its new location. If you deleted it yourself, add --force."
    )


def _add_files(plan: DeletionPlan, ingested: IngestResult, rides_paths: tuple[Path, ...]) -> None:
    """Add the directories of the rider under `rides_paths` to `plan`, and the copies of their rides."""
    # The name is compared with existing entries, so that it cannot traverse out of the rides directory.
    for path in [*root.iterdir() for root in rides_paths if root.is_dir()]:
        if path.is_dir() and escape_file_name(path.name) == plan.rider:
            plan.directories.add(path)
    for task, _ in ingested.results:
        if task.source.rider == plan.rider and task.source.rider_directory:
            plan.directories.add(task.source.rider_directory)

    copies = [
        copy
        for ride in resolve_rides(ingested.results, ingested.history)
        if _is_inside(ride.source.path, plan.directories) or ride.rider == plan.rider
        for copy in (ride, *ride.copies)
        if not _is_inside(copy.source.path, plan.directories)
    ]
    copy_counts = Counter(copy.source for copy in copies)
    for task, result in ingested.results:
        photo_count = sum(not photo.is_video_frame for photo in result.photos)
        item_count = len(result.rides) + photo_count + len(result.skipped)
        if not task.source.rider and not task.candidate_tracks and 0 < copy_counts[task.source] == item_count:
            plan.loose_copies[task.source] = get_source_key(task)
    for copy in copies:
        if copy.source not in plan.loose_copies:
            plan.foreign_copies[copy.source_key, copy.ride_index] = copy.metadata.file


def delete_rider(plan: DeletionPlan, *, log_message: Callable[[str], None]) -> list[Job]:
    """Execute `plan`, and return the jobs that must now run to update their outputs."""
    store, database = plan.store, CampaignDatabase(plan.store)
    database.delete_participant(plan.rider)  # first, so that no further upload is accepted
    with acquire_lock(store.lock_file, log_message=log_message):
        record_withdrawal(store)
        deleted_paths = plan.directories | {source.path for source in plan.loose_copies}
        jobs = [
            replace(job, rides=tuple(path for path in job.rides if not _is_inside(path, deleted_paths)))
            for job in plan.jobs
        ]
        for path in [*source.files for source in plan.loose_copies]:
            path.unlink(missing_ok=True)
        for directory, target in [(directory, directory.resolve()) for directory in plan.directories]:
            if target.exists():
                shutil.rmtree(target)
            directory.unlink(missing_ok=True)
        delete_rider_history(
            database,
            plan.rider,
            deleted_copies=plan.loose_copies.values(),
            withdrawn_copies=plan.foreign_copies,
        )
        database.replace_file_statuses(())
        store.status_export.unlink(missing_ok=True)
        store.remove_temporary_files()
        for cache_directory in (store.run_cache, store.get_rider_cache(plan.rider)):
            prune_entries(cache_directory, ())
        if plan.loose_copies:
            prune_entries(store.get_rider_cache(""), ())
    return jobs


def _is_inside(path: Path, directories: set[Path]) -> bool:
    return any(path.resolve().is_relative_to(directory.resolve()) for directory in directories)
