"""``explain``: the passes behind a published edge. They name riders, so they are private."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from geoannot.consensus import estimate_all
from geoannot.core.arrays import IntArray
from geoannot.core.network import Network, parse_edge_id
from geoannot.core.passes import Passes
from geoannot.errors import GeoannotError, UsageError
from geoannot.pipeline.job import Job
from geoannot.pipeline.runner import ingest_job
from geoannot.reference.survey import read_reference
from geoannot.selection.rides import select_passes
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.files import acquire_lock
from geoannot.storage.store import Store

type Row = dict[str, Any]

_WAY_ID = re.compile(r"(?:w|way/)?(-?\d{1,18})")


def explain_edge(job: Job, target: str, *, log_message: Callable[[str], None]) -> list[tuple[Row, list[Row]]]:
    """Return the values and the passes of each published edge of `target`, an edge id or an OSM way id."""
    target = target.strip().lower()
    if not _WAY_ID.fullmatch(target) and not parse_edge_id(target):
        raise UsageError(f"EDGE must be an edge_id such as w123n456 or an OSM way id, got {target!r}.")
    job.validate_paths()
    store = Store.open(job.store)
    with acquire_lock(store.lock_file, log_message=log_message):
        ingested = ingest_job(job, store)
        network = ingested.open_network()
        selection = select_passes(
            ingested.results, network, job.settings, store.load_secret(), ingested.history
        )
    passes = selection.passes
    edge_rows = _find_edge_rows(passes, network, target)
    if not len(edge_rows):
        raise GeoannotError(
            f"Nothing is published for {target}: it was not ridden, or is hidden or withheld."
        )

    estimates = estimate_all(
        passes,
        network,
        job.settings,
        reference=read_reference(job.reference, network) if job.reference else None,
        surface_overrides=CampaignDatabase(store).get_surface_overrides(),
    ).values()
    edge_columns = {**estimate.edges for estimate in estimates}
    pass_columns = {
        "forward": passes.forward,
        "speed_m_s": passes.speed_m_s,
        "match_certainty": passes.certainty,
    }
    pass_columns |= {**estimate.passes for estimate in estimates}
    explanations = []
    for edge_row in edge_rows:
        edge = passes.edges[[edge_row]]
        values = {
            "edge_id": network.get_edge_ids(edge)[0].as_py(),
            "name": network.get_way_column("name", edge)[0].as_py(),
            **{name: _convert_to_json(column[edge_row]) for name, column in edge_columns.items()},
        }
        rows = np.flatnonzero(passes.edge_row == edge_row)
        rows = rows[np.argsort(passes.section[rows], kind="stable")]
        pass_rows = [
            {
                "from_m": round(float(from_m)),
                "rider": selection.ride_statuses[passes.ride[row]].rider,
                "file": selection.ride_statuses[passes.ride[row]].file,
                "time": _format_time(passes.start_s[row]),
                **{name: _convert_to_json(column[row]) for name, column in pass_columns.items()},
            }
            for row, from_m in zip(rows, network.get_section_spans(passes.section[rows])[1], strict=True)
        ]
        explanations.append((values, pass_rows))
    return explanations


def _find_edge_rows(passes: Passes, network: Network, target: str) -> IntArray:
    """Return the rows of `passes.edges` that have the way id or edge id `target`."""
    if way_id := _WAY_ID.fullmatch(target):
        return np.flatnonzero(network.get_way_column("osm_way_id", passes.edges).to_numpy() == int(way_id[1]))
    return np.flatnonzero(np.array(network.get_edge_ids(passes.edges).to_pylist(), object) == target)


def _format_time(time_s: float) -> str | None:
    return None if np.isnan(time_s) else f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M}"


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else round(float(value), 2)
    return value.item() if isinstance(value, np.generic) else value
