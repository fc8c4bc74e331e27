"""Simulated labelled recordings, which extend the few real setups that the bicycle model is trained on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from geoannot import osm
from geoannot.core.osm_tags import SURFACES
from geoannot.operations.surface_windows import WindowedRecording
from geoannot.preprocessing import create_ride_from_columns
from geoannot.simulation.fleet import plan_fleet
from geoannot.surface.registry import get_method

_RIDER_COUNT = 60
# A window is labelled only if the surface is the same at all these offsets from its centre.
_LABEL_OFFSETS_S = np.linspace(-3.0, 3.0, 7)


@cache
def simulate_recordings(
    method_name: str, seed: int, surfaces: tuple[str, ...] = SURFACES, rider_count: int = _RIDER_COUNT
) -> list[WindowedRecording]:
    """Simulate one ride for each of `rider_count` setups, on the demo network with random `surfaces`.

    Windows near a change of surface are unlabelled, as are those on a patch that is not one of `surfaces`.
    """
    network = osm.load_network(osm.DEMO_EXTRACT)
    ways = network.ways
    tags = pa.array(np.random.default_rng(seed).choice(surfaces, len(ways)))
    network = replace(network, ways=ways.set_column(ways.schema.get_field_index("surface"), "surface", tags))
    recordings = []
    for simulated in plan_fleet(network, riders=rider_count, rides_per_rider=1, seed=seed, rate_hz=100):
        ride = create_ride_from_columns(simulated.columns, file=simulated.plan.file)
        recording = WindowedRecording.from_ride(ride, get_method(method_name), rider=simulated.plan.rider)
        time_s = recording.windows.time_s + _LABEL_OFFSETS_S[:, None]
        surface = simulated.surface.take(np.searchsorted(simulated.time_s, time_s), mode="clip")
        names = np.array(SURFACES)[surface[0]]
        labels = np.where((surface == surface[0]).all(axis=0) & np.isin(names, surfaces), names, "")
        recordings.append(replace(recording, labels=labels))
    return recordings
