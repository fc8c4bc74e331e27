"""The serial stages of a run: from the selected passes to the files of the output directory."""

import json
from dataclasses import replace
from pathlib import Path

import scipy.linalg  # noqa: F401  # threadpool_limits applies only to BLAS libraries that are already loaded
from threadpoolctl import threadpool_limits

from geoannot.consensus.tables import build_result
from geoannot.core.network import Network
from geoannot.core.schemas import Manifest, Result
from geoannot.pipeline.job import Job
from geoannot.pipeline.progress import Progress
from geoannot.pipeline.summary import Summary
from geoannot.publish import write_outputs
from geoannot.selection.rides import Selection
from geoannot.settings import Settings
from geoannot.simulation.layout import FLEET_FILE
from geoannot.storage.staging import commit_output, stage_output
lazy from geoannot.reference.survey import read_reference

_FLEET_SEARCH_DEPTH = 3
"""The number of directory levels from a ride file up to its fleet."""


def estimate_result(
    job: Job, selection: Selection, network: Network, surface_overrides: dict[str, str]
) -> Result:
    """Estimate the published tables from `selection`."""
    settings = replace(job.settings, simulated=selection.is_simulated or is_simulated_job(job))
    passes = selection.passes
    # BLAS sums in an order that depends on its thread count, and the output must not.
    with threadpool_limits(1):
        return build_result(
            passes,
            network,
            settings,
            extract=job.osm,
            reference=read_reference(job.reference, network) if job.reference and len(passes) else None,
            dem=job.dem,
            surface_overrides=surface_overrides,
        )


def publish_result(
    job: Job, result: Result, selection: Selection, summary: Summary, progress: Progress
) -> Summary:
    """Write `result` to the output directory of `job`, and add its figures to `summary`."""
    is_private = job.settings.private
    with (
        threadpool_limits(1),
        stage_output(job.out, is_private=is_private, log_message=progress.begin_stage) as staging_directory,
    ):
        manifest = write_outputs(result, staging_directory)
        commit_output(staging_directory, {**manifest, "private": is_private})
    return replace(
        summary,
        out=job.out,
        edges=len(result.edges),
        km_ridden=manifest["km_ridden"],
        km_measured=manifest["km_measured"],
        km_withheld=round(selection.hidden_km + selection.withheld_km, 3),
        notes=(
            *(["The riders are simulated."] if manifest["simulated"] else []),
            *_format_privacy_notes(job.settings, selection),
            *selection.notes,
            *_format_notes(manifest),
        ),
    )


def _format_privacy_notes(settings: Settings, selection: Selection) -> list[str]:
    if settings.private:
        return ["This output is PRIVATE: it shows where riders live. Do not share it."]
    exclusion = " or in excluded_ways" if settings.excluded_ways else ""
    reasons = [
        f"{length_km:,.2f} km {reason}"
        for length_km, reason in (
            (selection.withheld_km, f"with fewer than {settings.min_riders} riders{exclusion}"),
            (selection.hidden_km, "in privacy zones"),
        )
        if length_km
    ]
    advice = "To see everything yourself, run again with --private."
    return [f"Withheld: {', and '.join(reasons)}. {advice}"] if reasons else []


def _format_notes(manifest: Manifest) -> tuple[str, ...]:
    notes = []
    if manifest["km_measured"]:
        notes.append(manifest["roughness"]["scale_note"])
    if sidewalk_km := manifest["surface"].get("sidewalk_km"):
        notes.append(f"Scooters rode {sidewalk_km:,.1f} km on sidewalks, which counts as coverage only.")
    for reason, count in manifest["osm_suggestions"]["josm_left_out"].items():
        notes.append(f"Omitted from osm/suggestions.osm: {count:,} of the fixes ({reason}).")
    return tuple(notes)


def is_simulated_job(job: Job) -> bool:
    """Return whether `job` states that it is simulated, or reads its rides from a fleet's directory."""
    return job.settings.simulated or any(map(_is_in_fleet, job.rides))


def _is_in_fleet(rides: Path) -> bool:
    """Return whether `rides` is inside a fleet that ``geoannot simulate`` wrote."""
    for directory in (rides, *rides.parents[:_FLEET_SEARCH_DEPTH]):
        try:
            if json.loads((directory / FLEET_FILE).read_bytes())["simulated"]:
                return True
        except OSError, ValueError, KeyError, TypeError:
            continue
    return False
