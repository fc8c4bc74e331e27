"""Fit the prior of the local surface classifier (class contrasts and covariance) to simulated fleets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from geoannot.consensus.rider_votes import RiderVotes
from geoannot.consensus.surface.level_classifier import estimate_sample_rate_hz
from geoannot.consensus.surface.local_classifier import PRIOR_FILE, compute_way_means
from geoannot.consensus.surface.normalization import normalize_features
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.votes import compute_pass_weight
from geoannot.core.arrays import Columns, FloatArray, IntArray
from geoannot.core.grouping import average_by_group
from geoannot.core.network import Network
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import Passes
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.pipeline.ride_stages import compute_fleet_passes
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode, Settings
from geoannot.simulation.fleet import Fleet, plan_fleet
from geoannot.storage.model_file import ModelFile
from geoannot.surface.registry import BUILT_IN, load_model

_FLEET_COUNTS = frozendict({Mode.BICYCLE: 24, Mode.SCOOTER: 12, Mode.CAR: 12})
_SURFACE_FREQUENCIES = (0.5, 0.1, 0.16, 0.1, 0.07, 0.07)
_FIRST_SEED = 2_000_000
"""Benchmarks and tests use small seeds, which are therefore disjoint from the training seeds."""


def rebuild_models(labelled_directory: Path) -> None:
    """Write the prior to `PRIOR_FILE`. `labelled_directory` is unused: its rides have no common streets."""
    network = load_network(DEMO_EXTRACT)
    arrays: Columns = {}
    for mode, count in _FLEET_COUNTS.items():
        fleets = (plan_training_fleet(network, mode, _FIRST_SEED + index) for index in range(count))
        arrays[f"{mode}_contrasts"], arrays[f"{mode}_scatter"] = fit_prior(
            [simulate_fleet_passes(fleet) for fleet in fleets]
        )
    arrays["bicycle_towards_real"] = _compute_real_shift(
        arrays["bicycle_contrasts"], arrays["bicycle_scatter"]
    )
    ModelFile(method="surface-contrasts", arrays=arrays, metadata={"simulated": True}).save(PRIOR_FILE)


def _compute_real_shift(contrasts: FloatArray, covariance: FloatArray) -> FloatArray:
    """Compute the shift from simulated `contrasts` to those of the bicycle model, fitted to real recordings.

    That model has only the leading features. The others are predicted by regression under `covariance`.
    """
    real = load_model(BUILT_IN[Mode.BICYCLE]).file.arrays["contrasts"]
    count = real.shape[1]
    regression = np.linalg.solve(covariance[:count, :count], covariance[:count])
    return (real - real[0] - contrasts[:, :count]) @ regression


def replace_surface_tags(network: Network, tags: list[str | None]) -> Network:
    """Return a copy of `network` with `tags` as the ``surface`` values of its ways."""
    column = network.ways.schema.get_field_index("surface")
    return replace(network, ways=network.ways.set_column(column, "surface", pa.array(tags, pa.string())))


def plan_training_fleet(network: Network, mode: Mode, seed: int) -> Fleet:
    """Plan a small, dense fleet of `mode` on `network`, with surfaces drawn at random from `seed`."""
    tags = np.random.default_rng(seed).choice(SURFACES, len(network.ways), p=_SURFACE_FREQUENCIES).tolist()
    network = replace_surface_tags(network, tags)
    return plan_fleet(network, riders=12, rides_per_rider=1, mode=mode, seed=seed, minutes=8, radius_m=350)


def simulate_fleet_passes(fleet: Fleet) -> tuple[Passes, Network, IntArray]:
    """Return the matched passes of `fleet`, its network, and each section's true surface index or -1."""
    mode, network = fleet.scenario.mode, fleet.road_profiles.network
    rides = ((r.plan.rider, create_ride_from_columns(r.columns, file=r.plan.file, mode=mode)) for r in fleet)
    true_surface = np.full(network.edge_sections[-1], -1)
    true_surface[fleet.sections] = [SURFACES.index(name) for name in fleet.truth["surface"].to_pylist()]
    return compute_fleet_passes(rides, network, Settings(mode=mode)), network, true_surface


def fit_prior(fleets: list[tuple[Passes, Network, IntArray]]) -> tuple[FloatArray, FloatArray]:
    """Fit the prior to `fleets`, which are results of `simulate_fleet_passes`.

    Returns
    -------
    contrasts, covariance
        The mean features of each surface minus those of asphalt in the same fleet, and the within-class
        covariance between ways.
    """
    parts = []
    for passes, network, true_surface in fleets:
        weight = RiderVotes.from_passes(passes, compute_pass_weight(passes)).pass_weight
        has_spectrum = estimate_sample_rate_hz(passes) >= PARAMETERS.min_spectrum_rate_hz
        rows = np.flatnonzero((weight > 0) & has_spectrum & (true_surface[passes.section] >= 0))
        pass_key = network.edge_way[passes.edge[rows]] * len(SURFACES) + true_surface[passes.section[rows]]
        keys, group = np.unique(pass_key, return_inverse=True)
        features = normalize_features(passes, rows, weight[rows])
        means, sample_weight = compute_way_means(group, features, weight[rows], len(keys))
        surface = keys % len(SURFACES)
        asphalt_mean = np.average(means, axis=0, weights=sample_weight * (surface == 0))
        parts.append((means - asphalt_mean, sample_weight, surface))
    means, sample_weight, surface = (np.concatenate(part) for part in zip(*parts, strict=True))
    contrasts = average_by_group(surface, means, sample_weight, len(SURFACES))
    covariance = np.cov((means - contrasts[surface]).T, aweights=sample_weight)
    return contrasts.astype(np.float32), covariance.astype(np.float32)
