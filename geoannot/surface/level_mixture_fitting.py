"""Fit the level mixture: a two-way model of setup and surface effects, by weighted least squares."""

import numpy as np

from geoannot.core.arrays import Columns
from geoannot.core.osm_tags import SURFACES
from geoannot.features.filter_bank import BAND_COUNT
from geoannot.surface.base import TrainingSet
from geoannot.surface.setup_statistics import compute_surface_statistics

# Every rider of the public data has recordings on gravel, so it is the reference class.
_REFERENCE_SURFACE = SURFACES.index("gravel")
# The total weight of all simulated riders, relative to one real rider: in the fit, and in the setup density.
_SIMULATED_FIT_WEIGHT, _SIMULATED_SETUP_WEIGHT = 0.3, 1.0
# Other vehicles are weak evidence on the contrasts between surfaces, and none on bicycle setups.
_AUXILIARY_FIT_WEIGHT = 0.005


def fit_level_mixture(training_set: TrainingSet) -> Columns:
    """Fit the arrays of a `LevelMixtureClassifier` to the real, simulated and auxiliary recordings.

    Returns
    -------
    Columns
        ``contrasts`` is the difference of each of `SURFACES` from gravel. ``setups`` is the band levels of
        each training setup on gravel, weighted by ``setup_weights``. ``within`` is the covariance of one
        setup on one surface, and ``between`` is the covariance of the contrasts between setups.
    """
    simulated = training_set.simulate_recordings()
    cells = []
    setup_weights: list[float] = []
    for recordings, fit_weight, setup_weight in (
        (training_set.recordings, 1.0, 1.0),
        (simulated, _SIMULATED_FIT_WEIGHT / len(simulated), _SIMULATED_SETUP_WEIGHT / len(simulated)),
        (training_set.auxiliary_recordings, _AUXILIARY_FIT_WEIGHT, 0.0),
    ):
        for rider_cells in compute_surface_statistics(recordings):
            cells += [
                (len(setup_weights), cell.surface, fit_weight * cell.reliability, cell.mean, cell.covariance)
                for cell in rider_cells
            ]
            setup_weights.append(setup_weight)

    setup, surface, weights, means, covariances = map(np.array, zip(*cells, strict=True))
    setup_count, is_reference = len(setup_weights), surface == _REFERENCE_SURFACE
    design = np.hstack([np.eye(setup_count)[setup], np.eye(len(SURFACES))[surface]])
    design[is_reference, setup_count:] = 0
    sqrt_weights = np.sqrt(weights)[:, None]
    effects = np.linalg.lstsq(design * sqrt_weights, means * sqrt_weights)[0]
    residuals = (means - design @ effects) * sqrt_weights
    setups, contrasts = np.split(effects, [setup_count])
    setups[setup[is_reference]] = means[is_reference]
    is_bicycle = np.array(setup_weights) > 0
    return {
        "contrasts": contrasts,
        "setups": setups[is_bicycle, :BAND_COUNT],
        "setup_weights": np.array(setup_weights)[is_bicycle],
        "within": np.average(covariances, axis=0, weights=weights),
        "between": residuals.T @ residuals / weights.sum(),
    }
