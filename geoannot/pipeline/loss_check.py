"""Refusing a run that would lose much of the last output for no stated reason."""

from typing import Any

from geoannot.errors import GeoannotError
from geoannot.pipeline.job import Job
from geoannot.pipeline.job_history import find_last_job
from geoannot.selection.rides import Selection
from geoannot.storage.output_record import load_output_record
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store

MAX_LOST_FRACTION = 1 / 3
"""The fraction of the ridden length that may disappear with deleted files."""
MAX_UNMATCHED_FRACTION = 0.1
"""The fraction of their matched length that unchanged rides may lose to a new extract."""
_MIN_PUBLISHED_LOSS_FRACTION = 0.05
"""A run that publishes all but this fraction of the last length is never refused."""

_COVERAGE_KEYS = (
    "rides",
    "mode",
    "since",
    "until",
    "privacy_radius_m",
    "min_riders",
    "excluded_ways",
    "columns",
)
"""The options whose change explains a smaller map. A new extract does not."""


def check_for_loss(job: Job, store: Store, selection: Selection) -> None:
    """Raise `GeoannotError` if `selection` lacks much of the last output, and `job` has not changed."""
    manifest = read_manifest(job.out)
    last_km = manifest.get("km_ridden", 0)
    if selection.published_km >= (1 - _MIN_PUBLISHED_LOSS_FRACTION) * last_km:
        return
    if _has_changed_options(job, store, manifest):
        return
    if record := load_output_record(store, job.out):
        cause = _find_cause(record.ridden_km, selection.ridden_km)
    else:
        is_large_loss = selection.published_km < (1 - MAX_LOST_FRACTION) * last_km
        cause = "Check that the rides directory and the extract are complete." if is_large_loss else None
    if cause:
        raise GeoannotError(
            f"This run would shrink the map in {job.out} from {last_km:,.1f} km to "
            f"{selection.published_km:,.1f} km, with no withdrawal or changed setting to explain it. {cause} "
            "The map is unchanged. If the loss is intended, run again with --force."
        )


def _has_changed_options(job: Job, store: Store, manifest: dict[str, Any]) -> bool:
    options = job.to_options()
    if last_job := find_last_job(store, job.out):
        last_options = last_job.to_options()
        return any(options[key] != last_options[key] for key in _COVERAGE_KEYS)
    # Another store published the output, so only its manifest is known. The demo's map may be replaced.
    last_settings = manifest.get("settings", {})
    return bool(manifest.get("simulated") or job.settings.since or job.settings.until) or any(
        options[key] != last_settings.get(key) for key in ("mode", "privacy_radius_m", "min_riders")
    )


def _find_cause(last_km: dict[str, float], current_km: dict[str, float]) -> str | None:
    """Explain a large loss between two mappings from ride fingerprints to matched lengths."""
    common = last_km.keys() & current_km.keys()
    common_last_km, common_current_km = (sum(km[key] for key in common) for km in (last_km, current_km))
    if common_current_km < (1 - MAX_UNMATCHED_FRACTION) * common_last_km:
        return (
            f"The same rides now match {common_current_km:,.1f} km of street instead of "
            f"{common_last_km:,.1f} km: check that the extract is complete."
        )
    if sum(current_km.values()) < (1 - MAX_LOST_FRACTION) * sum(last_km.values()):
        return (
            f"{len(last_km) - len(common):,} of its {len(last_km):,} rides are missing or unusable: check "
            "that the rides directory is mounted and complete."
        )
    return None
