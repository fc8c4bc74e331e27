"""Fitting of a baseline method to passes with a reference IRI, with cross-validation grouped by OSM way."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.model_selection import GridSearchCV

from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.roughness.baselines.registry import METHODS
from geoannot.storage.model_file import ModelFile, restore_estimator
lazy from geoannot.roughness.baselines.estimators import STORABLE_TYPES, build_estimator

FOLD_COUNT = 5
MIN_WAYS, MIN_PASSES = 5, 20
SIMULATED_EXAMPLES = Path(__file__).with_name("simulated.npz")
"""Simulated passes of each mode. Unlike a fitted estimator, they work with any version of scikit-learn."""

_MAX_FIT_EXAMPLES, _MAX_TUNING_EXAMPLES = 5000, 1000
_TUNING_FOLD_COUNT = 3
_MIN_IRI_M_PER_KM = 0.3
"""The lower bound of a prediction, since a linear model can predict less than any real road has."""
_INTERVAL_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True, eq=False)
class Examples:
    """The features of passes, the reference IRI of their sections, and the indices of their OSM ways."""

    features: Columns
    iri_m_per_km: FloatArray
    way: IntArray

    def __len__(self) -> int:
        return len(self.way)

    @property
    def is_sufficient(self) -> bool:
        """Whether there are at least `MIN_PASSES` examples on `MIN_WAYS` ways."""
        return len(self) >= MIN_PASSES and len(np.unique(self.way)) >= MIN_WAYS

    def take(self, rows: IntArray | BoolArray) -> Examples:
        """Return the examples selected by `rows`, an index array or a mask."""
        features = {name: column[rows] for name, column in self.features.items()}
        return Examples(features, self.iri_m_per_km[rows], self.way[rows])

    def sample_systematically(self, max_count: int) -> Examples:
        """Select up to `max_count` examples evenly across the ways, independently of the order of rides."""
        order = np.lexsort((self.features["rms_z"], self.way))
        return self.take(order[np.linspace(0, len(self) - 1, min(max_count, len(self))).astype(np.int64)])

    def split_folds(self, seed: int, fold_count: int = FOLD_COUNT) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test rows of a grouped k-fold split, with each way in exactly one fold."""
        ways, way_index = np.unique(self.way, return_inverse=True)
        fold = np.random.default_rng(seed).permutation(len(ways))[way_index] % fold_count
        for test_fold in range(min(fold_count, len(ways))):
            yield np.flatnonzero(fold != test_fold), np.flatnonzero(fold == test_fold)


def build_feature_matrix(method: str, features: Columns) -> FloatArray:
    """Stack the columns of `features` that the estimator of `method` takes."""
    return np.column_stack([features[name] for name in METHODS[method].features]).astype(np.float64)


def tune_estimator(method: str, examples: Examples, seed: int) -> Any:
    """Return the unfitted estimator of `method`, with the best hyperparameters of a grid search."""
    estimator, grid = build_estimator(method, seed)
    if not grid:
        return estimator
    sample = examples.sample_systematically(_MAX_TUNING_EXAMPLES)
    folds = list(sample.split_folds(seed, _TUNING_FOLD_COUNT))
    search = GridSearchCV(estimator, grid, scoring="neg_mean_squared_error", cv=folds, refit=False)
    search.fit(build_feature_matrix(method, sample.features), sample.iri_m_per_km)
    return estimator.set_params(**search.best_params_)


def fit_estimator(method: str, estimator: Any, examples: Examples) -> Any:
    """Return a clone of `estimator` fitted to `examples`."""
    examples = examples.sample_systematically(_MAX_FIT_EXAMPLES)
    # The car paper stops training its network after 500 iterations, whether or not it has converged.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(estimator).fit(build_feature_matrix(method, examples.features), examples.iri_m_per_km)


def predict_iri(method: str, estimator: Any, features: Columns) -> FloatArray:
    """Predict the IRI of measured passes with `estimator`, either fitted or loaded from a model file."""
    predictions = restore_estimator(estimator, STORABLE_TYPES).predict(build_feature_matrix(method, features))
    return np.maximum(predictions, _MIN_IRI_M_PER_KM)


def predict_out_of_fold(method: str, examples: Examples, seed: int, *, estimator: Any = None) -> FloatArray:
    """Predict each of `examples` from the other folds. If `estimator` is None, tune one for each fold."""
    iri = np.empty(len(examples))
    for training_rows, test_rows in examples.split_folds(seed):
        training = examples.take(training_rows)
        tuned = tune_estimator(method, training, seed) if estimator is None else estimator
        fitted = fit_estimator(method, tuned, training)
        iri[test_rows] = predict_iri(method, fitted, examples.take(test_rows).features)
    return iri


def fit_model(method: str, examples: Examples, *, scale: str, modes: list[str], seed: int = 0) -> ModelFile:
    """Tune and fit `method`, with `scale`, `modes` and the cross-validated per-pass error as metadata."""
    examples = examples.sample_systematically(_MAX_FIT_EXAMPLES)
    estimator = tune_estimator(method, examples, seed)
    predictions = predict_out_of_fold(method, examples, seed, estimator=estimator)
    low, high = np.quantile(examples.iri_m_per_km / predictions, _INTERVAL_QUANTILES)
    rmse_m_per_km = float(np.mean((predictions - examples.iri_m_per_km) ** 2) ** 0.5)
    metadata = {
        "scale": scale,
        "modes": modes,
        "ways": len(np.unique(examples.way)),
        "cross_validated_rmse_m_per_km": round(rmse_m_per_km, 2),
        "interval_factors": [round(min(float(low), 1.0), 3), round(max(float(high), 1.0), 3)],
    }
    return ModelFile(method=method, metadata=metadata, estimator=fit_estimator(method, estimator, examples))


def load_simulated_examples(modes: list[str]) -> Examples:
    """Load the built-in examples of `modes`."""
    stored = ModelFile.load(SIMULATED_EXAMPLES)
    columns = {name: column.astype(np.float64) for name, column in stored.arrays.items()}
    iri, way, mode = (columns.pop(name) for name in ("iri_m_per_km", "way", "mode"))
    is_requested = np.isin(np.array(stored.metadata["modes"])[mode.astype(np.int64)], modes)
    return Examples(columns, iri, way.astype(np.int64)).take(is_requested)
