"""Releasing the public map of a served campaign in batches.

Subtracting two versions of a map reveals the rides that were added between them. New rides are therefore
released together, and every run between two releases publishes only the sources of earlier ones.
"""

import csv
import os
import time
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path, PurePosixPath

import xxhash

from geoannot.core.timeseries import DAY_S
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import find_last_job, list_jobs
from geoannot.pipeline.progress import NO_PROGRESS, Progress
from geoannot.pipeline.summary import Summary
from geoannot.pipeline.withdrawal import is_withdrawal_pending, take_output_offline
from geoannot.readers.discovery import RIDER_FILE, Source, find_sources
from geoannot.settings import MANIFEST_FILE, Settings
from geoannot.storage.cache import compute_key
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.release_log import ReleaseLog, ReleaseState
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store
lazy from geoannot.pipeline.runner import run_job

_SAMPLE_BYTES = 8192


class ReleasePolicy(IntEnum):
    """When new rides are released, from the strictest condition to none."""

    SCHEDULED = 0
    """After the job's interval, and only if `Settings.min_riders` riders gain a published pass."""
    EARLY = 1
    """Before the interval has elapsed, but only with enough riders."""
    FORCED = 2
    """Whatever the time and the number of riders."""


@dataclass
class _SourceFilter:
    """Selects the sources with one of `released_keys`, or all if it is None, and records every key."""

    released_keys: frozenset[str] | None
    key_by_source: dict[Source, str] = field(default_factory=dict)

    def __call__(self, source: Source) -> bool:
        key = self.key_by_source[source] = compute_source_key(source)
        return self.released_keys is None or key in self.released_keys


@dataclass(frozen=True)
class ReleasedRun:
    """The summary of a run of the released sources, and the key of every source that it found."""

    summary: Summary
    key_by_source: dict[Source, str]


def is_batched(settings: Settings) -> bool:
    """Return whether `settings` protect riders at all. With privacy off, there is nothing to batch."""
    return settings.privacy_radius_m > 0 or settings.min_riders > 1


def get_next_release_s(job: Job, state: ReleaseState) -> float | None:
    """Return the Unix time before which no release is scheduled; None if there has been no release."""
    return None if state.released_s is None else state.released_s + job.release_interval_days * DAY_S


def compute_source_key(source: Source) -> str:
    """Compute a key from the size, start and end of each file of `source`; empty if one is unreadable.

    Unlike a path or a modification time, it survives renaming and restoring from a backup.
    """
    try:
        return compute_key(sorted(_sample_file(path) for path in source.files if path.name != RIDER_FILE))
    except OSError:
        return ""


def run_released_job(job: Job, *, progress: Progress = NO_PROGRESS, allow_empty: bool = False) -> Summary:
    """Run `job` as `run_job` does, but without unreleased rides if ``serve`` releases its output."""
    try:
        state = _open_log(job).load_state()
        if state is None or state.output_directory != job.out:
            return run_job(job, progress=progress, allow_empty=allow_empty)
        return _run_released_sources(job, progress=progress, allow_empty=allow_empty).summary
    except Exception:  # `run_job` covers only its own failures
        if is_withdrawal_pending(Store(job.store), job.out):
            take_output_offline(job.out)
        raise


def release_rides(job: Job, policy: ReleasePolicy) -> ReleasedRun:
    """Update the output of `job` from the released sources, and release the others if `policy` permits."""
    run, log = _run_released_sources(job), _open_log(job)
    state = load_release_state(job)
    new_keys = set(run.key_by_source.values()) - log.load_keys() - {""}
    is_due = policy >= ReleasePolicy.EARLY or time.time() >= (get_next_release_s(job, state) or 0)
    has_enough_riders = run.summary.pending_rider_count >= job.settings.min_riders
    if not new_keys or not (policy is ReleasePolicy.FORCED or (is_due and has_enough_riders)):
        return run
    if is_withdrawal_pending(log.database.store, job.out):  # the riders were counted before it
        return run
    # The release is recorded first, so that a killed run cannot leave published rides unreleased.
    log.save_state(ReleaseState(job.out, released_s=time.time()), added_keys=new_keys)
    try:
        return _run_released_sources(job)
    except Exception:
        log.save_state(state, removed_keys=new_keys)
        raise


def load_release_state(job: Job) -> ReleaseState:
    """Return the state of the releases of `job`, after recording rides that were published otherwise.

    The rides of an existing campaign's map count as released, and so do those of a ``geoannot run``.
    """
    log = _open_log(job)
    stored = log.load_state()
    state = stored or ReleaseState(job.out, published_ride_count=0)
    if state.output_directory != job.out:
        state = ReleaseState(job.out, state.released_s, published_ride_count=0)
    ride_count, keys = read_manifest(job.out).get("rides", 0), set()
    if state.published_ride_count is not None and ride_count > state.published_ride_count:
        published_s = (job.out / MANIFEST_FILE).stat().st_mtime
        sources = _find_published_sources(job, log.database.store, published_s)
        keys = set(map(compute_source_key, sources)) - {""}
        state = ReleaseState(job.out, published_s if keys else state.released_s, ride_count)
    if state != stored:
        log.save_state(state, added_keys=keys)
    return state


def _open_log(job: Job) -> ReleaseLog:
    return ReleaseLog(CampaignDatabase(Store.open(job.store)))


def _sample_file(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        head, size_bytes = file.read(_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(size_bytes - _SAMPLE_BYTES, 0))
        return size_bytes, xxhash.xxh3_128_hexdigest(head + file.read())


def _run_released_sources(
    job: Job, *, progress: Progress = NO_PROGRESS, allow_empty: bool = False
) -> ReleasedRun:
    log = _open_log(job)
    load_release_state(job)
    released_keys = log.load_keys()
    is_released = _SourceFilter(released_keys if is_batched(job.settings) else None)
    summary = run_job(job, progress=progress, allow_empty=allow_empty, is_released=is_released)
    state = log.load_state() or ReleaseState(job.out)
    if summary.out or state.published_ride_count is None:
        # Removing the key of a withdrawn file makes it new if it is sent again.
        existing_keys = set(is_released.key_by_source.values()) - {""}
        log.save_state(
            state._replace(published_ride_count=read_manifest(job.out).get("rides", 0)),
            added_keys=() if is_batched(job.settings) else existing_keys - released_keys,
            removed_keys=released_keys - existing_keys,
        )
    return ReleasedRun(summary, is_released.key_by_source)


def _find_published_sources(job: Job, store: Store, published_s: float) -> list[Source]:
    """Return the sources that were read by the run that wrote the output of `job` at `published_s`."""
    last_job = find_last_job(store, job.out)
    if last_job is None or not set(last_job.rides) & set(job.rides):
        return []
    sources = find_sources(job.rides, mode=job.settings.mode, ignore=job.other_paths)
    # The export of the statuses is exact if it is from that run, and every version of geoannot writes it.
    if list_jobs(store)[-1].out == job.out and store.status_export.exists():
        with store.status_export.open(newline="", encoding="utf-8-sig") as file:
            files = [row["file"] for row in csv.DictReader(file) if "not_released" not in row["codes"]]
        paths = [PurePosixPath(name) for file in files for name in (file, file.removeprefix("'"))]
        names = {str(name) for path in paths for name in (path, *path.parents)}
        if published := [source for source in sources if source.name in names]:
            return published
    return [
        source
        for source in sources
        if all(path.exists() and path.stat().st_mtime <= published_s for path in source.files)
    ]
