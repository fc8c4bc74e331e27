"""The jobs that have published from a store, which ``explain`` and ``forget`` run again."""

import json
from pathlib import Path

from geoannot.errors import UsageError
from geoannot.pipeline.job import Job, make_job
from geoannot.storage.files import write_atomically
from geoannot.storage.store import Store, read_json_object


def load_job_history(store_directory: Path) -> list[Job]:
    """Load the last job of each output directory, the latest last. Raise `UsageError` if there is none."""
    if not Store(store_directory).job_history.exists() or not (
        jobs := list_jobs(Store.open(store_directory))
    ):
        raise UsageError(f"No run has used the store {store_directory}. Select the right one with --store.")
    return jobs


def save_job(store: Store, job: Job) -> None:
    """Append `job` to the history of `store`, replacing any with its output directory. Requires the lock."""

    def encode_value(value: object) -> str:
        return str(store.make_portable_path(value) if isinstance(value, Path) else value)

    jobs = [*(other for other in list_jobs(store) if other.out != job.out), job]
    # The stored jobs must still run after their cluster has been shut down, and --force applies only once.
    options = [item.to_options() | {"scheduler": None, "force": None} for item in jobs if item.rides]
    with write_atomically(store.job_history) as temporary_path:
        temporary_path.write_text(json.dumps({"jobs": options}, default=encode_value, indent=1))


def find_last_job(store: Store, output_directory: Path) -> Job | None:
    """Return the job with which `store` last published to `output_directory`, if any."""
    return next((job for job in list_jobs(store) if job.out == output_directory), None)


def list_jobs(store: Store) -> list[Job]:
    """List the last job of each output directory of `store`, the latest last."""
    stored = read_json_object(store.job_history).get("jobs", []) if store.job_history.exists() else []
    return [
        make_job(options | {"store": store.directory}, base_directory=store.directory.parent)
        for options in stored
    ]
