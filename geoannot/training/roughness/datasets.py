"""Rides and the reference IRI of their sections, from a survey or from the simulator."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from geoannot.consensus.roughness.baseline import build_surveyed_examples
from geoannot.core.arrays import Columns, IntArray
from geoannot.core.network import Network
from geoannot.core.passes import Passes
from geoannot.core.ride import Ride
from geoannot.errors import GeoannotError, UsageError
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.pipeline.ride_stages import compute_fleet_passes
from geoannot.preprocessing import create_ride_from_columns, read_source
from geoannot.readers.discovery import find_sources
from geoannot.reference.survey import Reference, read_reference
from geoannot.roughness.baselines import fitting
from geoannot.roughness.baselines.features import compute_pass_features
from geoannot.settings import Mode, Settings
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.layout import FLEET_FILE, RIDES_DIRECTORY, TRUTH_FILE
from geoannot.simulation.parameters import VEHICLES
from geoannot.storage.model_file import ModelFile
from geoannot.training.request import TrainingRequest

BASELINE_SETTINGS = Settings(roughness_model="trail-hybrid")
"""Selecting any baseline method makes the pipeline extract the features of all of them."""
_SIMULATED_EXAMPLES_PER_MODE = 1500


@dataclass(frozen=True, eq=False, kw_only=True)
class RoughnessDataset:
    """Passes and their reference. `examples` are the measured and surveyed passes, at `rows` of `passes`."""

    network: Network
    passes: Passes
    reference: Reference
    examples: fitting.Examples
    rows: IntArray
    is_simulated: bool


@lru_cache(maxsize=1)
def load_dataset(request: TrainingRequest) -> RoughnessDataset:
    """Compute the passes of the rides of `request`. The result is cached for comparing several methods."""
    fleet_directories = {_find_fleet_directory(path) for path in request.data}
    if len(fleet_directories) > 1:
        raise UsageError(
            f"The data paths {', '.join(map(str, request.data))} mix a simulated fleet with other data. Pass "
            "one simulated fleet alone, since each has different ground truth for the same streets."
        )
    fleet_directory = fleet_directories.pop()
    reference_path = request.reference or (fleet_directory and fleet_directory / TRUTH_FILE)
    osm_path = request.osm or (fleet_directory and DEMO_EXTRACT)
    if not reference_path or not osm_path:
        raise UsageError(
            "Roughness methods need the map (--osm) and surveyed IRI (--reference), or a simulated fleet."
        )
    network = load_network(osm_path)
    reference = read_reference(reference_path, network)
    paths = [path / RIDES_DIRECTORY if path.resolve() == fleet_directory else path for path in request.data]
    rides = (
        (source.rider, item)
        for source in find_sources(paths, mode=request.mode)
        for item in read_source(source)
        if isinstance(item, Ride)
    )
    passes = compute_fleet_passes(rides, network, BASELINE_SETTINGS)
    features = compute_pass_features(passes, network)
    examples, rows = build_surveyed_examples(passes, network, features, reference)
    if not examples.is_sufficient:
        raise GeoannotError(
            f"The rides have {len(examples)} usable passes on {len(np.unique(examples.way))} surveyed ways, "
            f"but at least {fitting.MIN_PASSES} passes on {fitting.MIN_WAYS} ways are required. "
            "Check the rides with `geoannot inspect`."
        )
    return RoughnessDataset(
        network=network,
        passes=passes,
        reference=reference,
        examples=examples,
        rows=rows,
        is_simulated=bool(fleet_directory),
    )


def _find_fleet_directory(path: Path) -> Path | None:
    """Return the directory of a simulated fleet that equals or contains `path`, or None."""
    path = path.resolve()
    candidates = (path, *path.parents[:3])
    return next((directory for directory in candidates if (directory / FLEET_FILE).is_file()), None)


def rebuild_simulated_examples() -> None:
    """Write `fitting.SIMULATED_EXAMPLES`, simulated with the training ranges on the demo network."""
    network = load_network(DEMO_EXTRACT)
    parts = [_simulate_example_columns(network, mode, index) for index, mode in enumerate(VEHICLES)]
    arrays = {name: np.concatenate([part[name] for part in parts]).astype(np.float16) for name in parts[0]}
    model = ModelFile(method="examples", arrays=arrays, metadata={"modes": list(VEHICLES)})
    model.save(fitting.SIMULATED_EXAMPLES)


def _simulate_example_columns(network: Network, mode: Mode, mode_index: int) -> Columns:
    fleet = plan_fleet(network, mode=mode, riders=60, rides_per_rider=1, minutes=5, seed=1000 + mode_index)
    rides = ((r.plan.rider, create_ride_from_columns(r.columns, file=r.plan.file, mode=mode)) for r in fleet)
    passes = compute_fleet_passes(rides, network, BASELINE_SETTINGS)
    iri = fleet.truth["iri_m_per_km"].to_numpy()
    reference = Reference(section=fleet.sections, iri_m_per_km=iri, record=np.arange(len(iri)))
    examples, _ = build_surveyed_examples(passes, network, compute_pass_features(passes, network), reference)
    examples = examples.sample_systematically(_SIMULATED_EXAMPLES_PER_MODE)
    way = np.unique(examples.way, return_inverse=True)[1]  # Dense indices are exact in float16.
    return examples.features | {
        "iri_m_per_km": examples.iri_m_per_km,
        "way": way,
        "mode": np.full(len(way), mode_index),
    }
