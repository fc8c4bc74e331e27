"""The stages of a run, in order."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module

from geoannot.core.file_status import FileStatus
from geoannot.errors import GeoannotError
from geoannot.pipeline.executors import open_executor
from geoannot.pipeline.incremental import (
    compute_input_key,
    load_unchanged_summary,
    save_last_run,
)
from geoannot.pipeline.ingest import IngestResult, ingest_sources
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import save_job
from geoannot.pipeline.loss_check import check_for_loss
from geoannot.pipeline.output_checks import validate_output_directory, write_zone_id
from geoannot.pipeline.progress import NO_PROGRESS, Progress
from geoannot.pipeline.summary import Summary, export_file_statuses
from geoannot.pipeline.withdrawal import get_withdrawal_id, is_withdrawal_pending, take_output_offline
from geoannot.readers.discovery import Source, find_sources
from geoannot.readers.tabular.headers import parse_column_mapping
from geoannot.selection.releases import select_released_passes
from geoannot.storage.cache import prune_entries
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.files import acquire_lock
from geoannot.storage.output_record import OutputRecord, save_output_record
from geoannot.storage.staging import list_managed_files
from geoannot.storage.store import Store

# A run that finds nothing new imports none of these.
lazy from geoannot.consensus.roughness.baseline import load_baseline_model
lazy from geoannot.pipeline.publishing import estimate_result, is_simulated_job, publish_result
lazy from geoannot.reference.elevation import validate_dem
lazy from geoannot.roughness.baselines.registry import METHODS as BASELINE_METHODS
lazy from geoannot.surface.photos import load_photo_model
lazy from geoannot.surface.registry import load_model

_PUBLISHING_MODULES = ("geoannot.pipeline.publishing", "geopandas", "pyarrow.compute", "pyogrio", "rasterio")


def run_job(
    job: Job,
    *,
    progress: Progress = NO_PROGRESS,
    allow_empty: bool = False,
    is_released: Callable[[Source], bool] | None = None,
    records_statuses: bool = True,
) -> Summary:
    """Update the output of `job` from its rides.

    If the run fails while the output still contains a withdrawn ride, the output is taken offline.

    Parameters
    ----------
    allow_empty
        Whether to replace an earlier output even if no ride matches any street. Otherwise that happens only
        after a withdrawal or with `Job.force`, since the call is more likely wrong than the map empty.
    is_released
        Selects the sources that reach the output. The others are read and get a status.
    records_statuses
        Whether to replace the file statuses in the database and their export.
    """
    try:
        job.validate_paths()
        _validate_inputs(job)
        store = Store.open(job.store)
        with acquire_lock(store.lock_file, log_message=progress.begin_stage):
            return _run_stages(job, store, progress, allow_empty, is_released, records_statuses)
    except Exception as error:
        if not is_withdrawal_pending(Store(job.store), job.out):
            raise
        take_output_offline(job.out)
        message = f"The map in {job.out} contained a withdrawn ride, so it is offline until a run succeeds."
        if isinstance(error, GeoannotError | OSError):
            raise GeoannotError(f"{error}\n{message}") from error
        error.add_note(message)
        raise


def _run_stages(
    job: Job,
    store: Store,
    progress: Progress,
    allow_empty: bool,
    is_released: Callable[[Source], bool] | None,
    records_statuses: bool,
) -> Summary:
    database, secret = CampaignDatabase(store), store.load_secret()
    validate_output_directory(job, store, secret)
    withdrawal_id = get_withdrawal_id(store)  # before the rides are listed, so that a later one stays pending
    is_loss_intended = job.force or allow_empty or is_withdrawal_pending(store, job.out)
    record_statuses = partial(_record_statuses, store) if records_statuses else lambda _: None

    # Read and match.
    ingested = ingest_job(job, store, progress)
    sources = {task.source for task, _ in ingested.results}
    unreleased = {source.name for source in sources if is_released and not is_released(source)}
    overrides = database.get_surface_overrides()
    input_key = compute_input_key(job, ingested, secret, overrides, sorted(unreleased), withdrawal_id)
    if summary := load_unchanged_summary(job, store, input_key):
        record_statuses(summary.verdicts)
        return replace(summary, files_read=ingested.read_count)

    # Select.
    progress.begin_stage("Combining riders")
    network = ingested.open_network()
    selection = select_released_passes(
        ingested.results, network, job.settings, secret, ingested.history, unreleased
    )
    summary = Summary(
        out=None,
        report=store.status_export,
        verdicts=selection.list_statuses(),
        files_read=ingested.read_count,
        pending_rider_count=selection.pending_rider_count,
    )
    if not is_loss_intended:
        if not selection.any_matched and list_managed_files(job.out):
            record_statuses(summary.verdicts)
            return replace(summary, notes=("The earlier output is unchanged.", *selection.notes))
        check_for_loss(job, store, selection)

    # Estimate and publish.
    result = estimate_result(job, selection, network, overrides)
    summary = replace(summary, verdicts=selection.list_statuses(result.rejected_rides))
    record_statuses(summary.verdicts)
    progress.begin_stage("Publishing")
    summary = publish_result(job, result, selection, summary, progress)
    if job.settings.privacy_radius_m and summary.edges and not is_simulated_job(job):
        write_zone_id(job.out, secret)
    save_job(store, job)
    save_output_record(
        store, job.out, OutputRecord(withdrawal_id=withdrawal_id, ridden_km=selection.ridden_km)
    )
    save_last_run(job, store, input_key, summary)
    if selection.any_matched or is_loss_intended:
        _prune_cache(store, ingested)
    return summary


def ingest_job(
    job: Job, store: Store, progress: Progress = NO_PROGRESS, *, matches: bool = True
) -> IngestResult:
    """Compute or load the per-ride results of `job`. Requires the lock of `store`."""
    with open_executor(
        worker_count=job.workers,
        scheduler=job.scheduler,
        shared_paths=(*job.rides, store.lock_file),
        on_workers_started=_preload_publishing,
    ) as executor:
        sources = find_sources(job.rides, mode=job.settings.mode, ignore=job.other_paths)
        return ingest_sources(sources, job, store, executor, progress, matches=matches)


def _record_statuses(store: Store, statuses: tuple[FileStatus, ...]) -> None:
    database = CampaignDatabase(store)
    if not store.status_export.exists() or tuple(database.get_file_statuses()) != statuses:
        export_file_statuses(statuses, store.status_export)
        database.replace_file_statuses(statuses)


def _preload_publishing() -> None:
    for module in _PUBLISHING_MODULES:
        import_module(module)


def _validate_inputs(job: Job) -> None:
    """Reject an invalid column mapping, model or raster before any ride is read."""
    settings = job.settings
    parse_column_mapping(settings.columns)
    if settings.roughness_model and settings.roughness_model not in BASELINE_METHODS:
        load_baseline_model(settings.roughness_model)
    if settings.surface_model:
        load_model(settings.surface_model)
    if settings.photo_model:
        load_photo_model(settings.photo_model)
    if job.dem:
        validate_dem(job.dem)


def _prune_cache(store: Store, ingested: IngestResult) -> None:
    store.remove_temporary_files()
    prune_entries(store.ride_cache, ingested.entry_paths)
    prune_entries(store.network_cache, {ingested.network_entry}, suffix=".network")
