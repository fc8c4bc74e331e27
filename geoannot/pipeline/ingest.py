"""Obtaining the passes of every source: from the cache if possible, and from the workers otherwise."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from geoannot.core.network import Network
from geoannot.osm import is_large_extract, prepare_network, prepare_network_for_cells
from geoannot.osm.cells import Cell
from geoannot.osm.serialization import open_network
from geoannot.pipeline.cache_keys import compute_matching_key, compute_reading_key
from geoannot.pipeline.executors import Executor
from geoannot.pipeline.job import Job
from geoannot.pipeline.progress import Progress
from geoannot.pipeline.reading import PAIRING_STAGE, READING_STAGE, run_source_tasks
from geoannot.pipeline.ride_tasks import TaskContext, match_source_task, read_source_task
from geoannot.readers.discovery import Source
from geoannot.selection.recordings import get_modification_time_ns, get_source_key, plan_pairing_tasks
from geoannot.selection.records import RideMeasurement, SourceTask, TaskResults
from geoannot.storage import cache
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.source_history import (
    SourceHistory,
    list_recorded_sources,
    load_source_history,
    record_sources,
)
from geoannot.storage.store import Store


@dataclass(frozen=True)
class IngestResult:
    """The per-ride results of a job.

    Attributes
    ----------
    network_entry
        The cache entry of the network; None if no ride needs a map.
    read_count
        The number of sources that were read, as opposed to loaded from the cache.
    entry_paths
        The ride cache entries that are in use.
    """

    results: TaskResults[RideMeasurement]
    history: SourceHistory
    network_entry: Path | None
    read_count: int
    entry_paths: frozenset[Path]

    def open_network(self) -> Network:
        return open_network(self.network_entry) if self.network_entry else Network.empty()


def select_network(extract: Path | None, cells: Collection[Cell], cache_directory: Path) -> Path | None:
    """Return the cache entry of a small `extract`, or else of its clip to `cells` or their download.

    Return None if the choice depends on `cells`, and they are empty.
    """
    if extract and not is_large_extract(extract):
        return prepare_network(extract, cache_directory)
    return prepare_network_for_cells(extract, cells, cache_directory) if cells else None


def ingest_sources(
    sources: list[Source],
    job: Job,
    store: Store,
    executor: Executor,
    progress: Progress,
    *,
    matches: bool = True,
) -> IngestResult:
    """Read, pair and match the `sources` whose results are not cached. Without `matches`, stop at pairing."""
    progress.begin_stage("Reading the map")
    context = TaskContext(
        store=store,
        settings=job.settings,
        reading_key=compute_reading_key(job.settings),
        matching_key=compute_matching_key(),
        network_entry=select_network(job.osm, (), store.network_cache) if matches else None,
    )
    run_stage = partial(_run_stage, executor=executor, progress=progress)

    content_keys = cache.load_entry(store.content_index, dict[str, str]) or {}
    signatures = list(map(_compute_signature, sources))
    tasks = [
        SourceTask(source, content_keys.get(key)) for source, key in zip(sources, signatures, strict=True)
    ]
    results = run_stage(tasks, context, READING_STAGE)
    content_keys = {
        signature: task.content_key
        for signature, (task, _) in zip(signatures, results, strict=True)
        if signature and task.content_key
    }
    cache.save_entry(store.content_index, content_keys)
    results += run_stage(plan_pairing_tasks(results), context, PAIRING_STAGE)
    read_paths = {task.source.path for task, result in results if result.was_read}

    # A large extract is clipped to the rides, so its matching starts only after all of them are read.
    if matches and not context.network_entry:
        progress.begin_stage("Reading the map near the rides" if job.osm else "Downloading the streets")
        cells = {*ride.value.cells for _, result in results for ride in result.rides}
        context = replace(context, network_entry=select_network(job.osm, cells, store.network_cache))
        if context.network_entry:
            results = run_stage([task for task, _ in results], context, "Matching rides")
    entry_paths = frozenset(*context.list_entry_paths(*task_result) for task_result in results)
    history = _update_history(CampaignDatabase(store), results)
    return IngestResult(results, history, context.network_entry, len(read_paths), entry_paths)


def _run_stage(
    tasks: list[SourceTask], context: TaskContext, stage: str, *, executor: Executor, progress: Progress
) -> TaskResults[RideMeasurement]:
    """Load the cached results of `tasks`, and compute the others."""
    results = {
        index: result
        for index, task in enumerate(tasks)
        if (result := context.load_result(task, context.result_name))
    }
    missing = [index for index in range(len(tasks)) if index not in results]
    function = partial(match_source_task if context.network_entry else read_source_task, context=context)
    calls = [(function, tasks[index]) for index in missing]
    results.update(
        zip(missing, run_source_tasks(executor, calls, stage=stage, progress=progress), strict=True)
    )
    return [(replace(task, content_key=results[i].content_key), results[i]) for i, task in enumerate(tasks)]


def _update_history(database: CampaignDatabase, results: TaskResults[RideMeasurement]) -> SourceHistory:
    """Record the new sources of `results`, the oldest file first, and load the history."""
    existing = {
        get_source_key(task): (task.source, result.rides)
        for task, result in results
        if result.rides and not task.candidate_tracks
    }
    new_keys = existing.keys() - list_recorded_sources(database)
    record_sources(
        database,
        {
            key: np.concatenate([ride.value.private_locations for ride in existing[key][1]])
            for key in sorted(new_keys, key=lambda key: (get_modification_time_ns(existing[key][0]), key))
        },
    )
    return load_source_history(database, set(existing))


def _compute_signature(source: Source) -> str:
    try:
        return cache.compute_stat_signature(source.files)
    except OSError:  # the file has just been deleted, which its task will report
        return ""
