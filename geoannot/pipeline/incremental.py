"""Skipping a run whose inputs and output files have not changed since the last one."""

from dataclasses import dataclass, replace
from pathlib import Path

from geoannot.pipeline.cache_keys import compute_model_keys
from geoannot.pipeline.ingest import IngestResult
from geoannot.pipeline.job import Job
from geoannot.pipeline.summary import Summary
from geoannot.storage import cache
from geoannot.storage.output_record import compute_output_key
from geoannot.storage.staging import list_managed_files
from geoannot.storage.store import Store


@dataclass(frozen=True)
class _LastRun:
    """A summary, and the key under which it is valid."""

    key: str
    summary: Summary


def compute_input_key(job: Job, ingested: IngestResult, *other_inputs: object) -> str:
    """Compute a key of all that the output of `job` depends on, including the ``repr`` of `other_inputs`."""
    # A shapefile or a raster has sidecar files with the same stem.
    input_files = [
        sorted(sibling for sibling in path.parent.iterdir() if sibling.stem == path.stem)
        for path in (job.reference, job.dem)
        if path
    ]
    return cache.compute_key(
        cache.compute_code_key(),
        sorted(path.name for path in ingested.entry_paths),
        [result.skipped for _, result in ingested.results if not result.content_key],
        ingested.network_entry,
        replace(job, workers=None, scheduler=None, force=False, release_interval_days=0),
        compute_model_keys(job.settings),
        list(map(cache.compute_stat_signature, input_files)),
        list(ingested.history.arrival_order),
        sorted(ingested.history.withdrawn_copies),
        other_inputs,
    )


def save_last_run(job: Job, store: Store, input_key: str, summary: Summary) -> None:
    """Record `summary` as the result of `job` for `input_key`."""
    cache.save_entry(_get_entry_path(job, store), _LastRun(_compute_run_key(job, input_key), summary))


def load_unchanged_summary(job: Job, store: Store, input_key: str) -> Summary | None:
    """Return the summary of the last run, if it had `input_key` and its output files are unchanged."""
    try:
        last_run = cache.load_entry(_get_entry_path(job, store), _LastRun)
    except ValueError:  # its name does not depend on the code, so another version may have written it
        return None
    return last_run.summary if last_run and last_run.key == _compute_run_key(job, input_key) else None


def _get_entry_path(job: Job, store: Store) -> Path:
    return store.run_cache / compute_output_key(store, job.out)


def _compute_run_key(job: Job, input_key: str) -> str:
    return cache.compute_key(input_key, cache.compute_stat_signature(list_managed_files(job.out)))
