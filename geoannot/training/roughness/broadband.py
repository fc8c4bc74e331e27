"""Fitting of the built-in power laws of `roughness.broadband`, on simulated fleets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.roughness import broadband
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile
from geoannot.training.roughness.band_network import simulate_fleet_batches
from geoannot.training.roughness.synthetic import TrainingBatch

FLEET_COUNTS = frozendict({Mode.BICYCLE: 60, Mode.SCOOTER: 30, Mode.CAR: 30})

_MIN_MEASURED_M = 25
"""A shorter pass is dominated by GPS error, which would attenuate the exponent."""


def rebuild_models(labelled_directory: Path) -> None:
    """Refit the built-in model. `labelled_directory` is unused, as no real ride has a surveyed IRI."""
    network = load_network(DEMO_EXTRACT)
    arrays = {
        str(mode): fit_parameters(simulate_fleet_batches(mode, network, fleet_count))
        for mode, fleet_count in FLEET_COUNTS.items()
    }
    ModelFile(method="crowd", arrays=arrays, metadata={"simulated": True}).save(broadband.MODEL_PATH)


def fit_parameters(batches: Sequence[TrainingBatch]) -> FloatArray:
    """Fit `broadband.PARAMETER_NAMES` for the IRI and the vibration, to `batches` of one mode."""
    parts = []
    for index, batch in enumerate(batches):
        passes = batch.passes
        level, noise_factor = broadband.compute_log_level(passes), broadband.compute_noise_factor(passes)
        # The offset makes the indices unique, since the batches share neither rides nor sections.
        ride, section = (
            indices.astype(np.int64) + (index << 32) for indices in (passes.ride, passes.section)
        )
        rows = np.column_stack([ride, section, level, noise_factor, batch.truth])
        parts.append(rows[np.isfinite(level) & (passes.measured_m >= _MIN_MEASURED_M)])
    ride, section, level, noise_factor, *truths = np.concatenate(parts).T
    ride, section = (np.unique(indices, return_inverse=True)[1] for indices in (ride, section))

    def subtract_ride_means(values: FloatArray) -> FloatArray:
        return values - average_by_group(ride, values, np.ones(len(values)))[ride]

    parameters, contrast, pass_count = [], subtract_ride_means(level), np.bincount(section)
    for truth in truths:
        # Only contrasts within rides set the exponent, since the gains of the setups would attenuate it.
        exponent = contrast @ subtract_ride_means(truth) / (contrast @ contrast)
        residual = truth - exponent * level
        within_ride = subtract_ride_means(residual)
        # The systematic variance is the covariance between different passes of one section.
        products = sum_by_group(section, within_ride) ** 2 - sum_by_group(section, within_ride**2)
        systematic_variance = products.sum() / (pass_count @ (pass_count - 1))
        noise_variance = (within_ride.var() - systematic_variance) / noise_factor.mean()
        setup_variance = (residual - within_ride).var()
        parameters.append([residual.mean(), exponent, noise_variance, systematic_variance, setup_variance])
    return np.array(parameters, np.float32)
