"""Selecting passes for a release, which excludes the sources that are waiting for a later one."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from geoannot.core.network import Network
from geoannot.core.ride import Problem
from geoannot.selection.records import RideMeasurement, TaskResults
from geoannot.selection.rides import Selection, select_passes
from geoannot.settings import Settings
from geoannot.storage.source_history import SourceHistory

_NOT_RELEASED = Problem("not_released", "The ride is waiting for the next release of the public map.")


def select_released_passes(
    results: TaskResults[RideMeasurement],
    network: Network,
    settings: Settings,
    secret: bytes,
    history: SourceHistory,
    unreleased_names: Collection[str],
) -> Selection:
    """Select passes as if the sources in `unreleased_names` did not exist, but also give their statuses."""
    complete = select_passes(results, network, settings, secret, history)
    if not unreleased_names:
        return complete

    released_results = [
        (task, result)
        for task, result in results
        if task.source.name not in unreleased_names
        and not any(ride.partner and ride.partner.source_name in unreleased_names for ride in result.rides)
    ]
    released = select_passes(released_results, network, settings, secret, history)
    paths = {task.source.path for task, _ in results if task.source.name in unreleased_names}
    pending_statuses = [
        status._replace(published_km=0.0, problems=(_NOT_RELEASED, *status.problems))
        if status.is_ride
        else status
        for status in complete.list_statuses()
        if status.path in paths
    ]
    is_pending = np.array([status.path in paths for status in complete.ride_statuses], bool)
    return replace(
        released,
        other_statuses=released.other_statuses + pending_statuses,
        notes=complete.notes,
        pending_rider_count=len(np.unique(complete.passes.rider[is_pending[complete.passes.ride]])),
    )
