"""The scikit-learn estimator and the hyperparameter grid of each baseline method."""

from typing import Any, Self

import numpy as np
from scipy.optimize import least_squares
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from geoannot.core.arrays import FloatArray
from geoannot.roughness.quarter_car import SPEED_M_S

type ParameterGrid = dict[str, list[Any]]

_INITIAL_COEFFICIENTS = (0.5, 1.0, 1.0)
_MAX_SPEED_EXPONENT = 10
_MIN_SEQUENCE_EXAMPLES = 10


class SpeedLawRegressor(RegressorMixin, BaseEstimator):
    """IRI = gain × RMS × (80 km/h ÷ speed)^exponent + offset, fitted by Levenberg-Marquardt.

    The columns of `x` are the RMS acceleration and the speed in m/s.
    """

    TYPE_TAG = "speed-law-regressor"
    STORED_ATTRIBUTES = ("coefficients_",)

    def fit(self, x: FloatArray, y: FloatArray) -> Self:
        self.coefficients_ = least_squares(
            lambda coefficients: _evaluate_speed_law(x, coefficients) - y, _INITIAL_COEFFICIENTS, method="lm"
        ).x
        return self

    def predict(self, x: FloatArray) -> FloatArray:
        return _evaluate_speed_law(x, self.coefficients_)


def _evaluate_speed_law(x: FloatArray, coefficients: FloatArray) -> FloatArray:
    gain, exponent, offset = coefficients
    exponent = np.clip(exponent, -_MAX_SPEED_EXPONENT, _MAX_SPEED_EXPONENT)
    return gain * x[:, 0] * (SPEED_M_S / x[:, 1]) ** exponent + offset


class HybridRegressor(RegressorMixin, BaseEstimator):
    """A random forest that also uses the features of the previous section, stacked with an SVR.

    The last two columns of `x` belong to the previous section. Where they are NaN, a forest over the
    other columns predicts alone.
    """

    TYPE_TAG = "hybrid-regressor"
    STORED_ATTRIBUTES = ("forest", "svr", "base_", "sequence_", "svr_")

    def __init__(self, forest: Any = None, svr: Any = None) -> None:
        self.forest = forest
        self.svr = svr

    def fit(self, x: FloatArray, y: FloatArray) -> Self:
        self.base_ = clone(self.forest).fit(x[:, :-2], y)
        has_previous = np.isfinite(x[:, -2:]).all(axis=1)
        self.sequence_ = self.svr_ = None
        if has_previous.sum() >= _MIN_SEQUENCE_EXAMPLES:
            x, y = x[has_previous], y[has_previous]
            self.sequence_ = clone(self.forest).set_params(oob_score=True).fit(x, y)
            # In-sample predictions would leak the targets to the SVR, so use the out-of-bag predictions.
            predictions = self.sequence_.oob_prediction_[:, None]
            self.svr_ = make_pipeline(StandardScaler(), clone(self.svr)).fit(predictions, y)
        return self

    def predict(self, x: FloatArray) -> FloatArray:
        iri = self.base_.predict(x[:, :-2])
        has_previous = np.isfinite(x[:, -2:]).all(axis=1)
        if self.sequence_ is not None and self.svr_ is not None and has_previous.any():
            iri[has_previous] = self.svr_.predict(self.sequence_.predict(x[has_previous])[:, None])
        return iri


STORABLE_TYPES = (SpeedLawRegressor, HybridRegressor)
"""The classes of this module that a model file can refer to."""


def build_estimator(method: str, seed: int) -> tuple[Any, ParameterGrid]:
    """Build the unfitted estimator of `method` and its grid. Each grid includes the paper's tree depth."""
    forest = RandomForestRegressor(60, max_features=1 / 3, min_samples_split=4, random_state=seed)
    svr = SVR(kernel="poly", coef0=1, gamma=0.3, C=1, epsilon=0.5)
    adaboost = AdaBoostRegressor(DecisionTreeRegressor(max_features=1 / 3), loss="square", random_state=seed)
    boosting = GradientBoostingRegressor(learning_rate=0.15, max_features=1 / 3, random_state=seed)
    network = MLPRegressor(
        hidden_layer_sizes=(4, 4), activation="tanh", solver="lbfgs", max_iter=500, random_state=seed
    )
    estimators: dict[str, tuple[Any, ParameterGrid]] = {
        "double-integration": (LinearRegression(), {}),
        "whole-body-vibration": (SpeedLawRegressor(), {}),
        "trail-forest": (forest, {"max_depth": [4, 8, 14]}),
        "trail-adaboost": (
            adaboost.set_params(learning_rate=0.1),
            {"n_estimators": [5, 40], "estimator__max_depth": [3, 8]},
        ),
        "trail-boosting": (boosting, {"n_estimators": [5, 30, 100], "max_depth": [3, 5]}),
        "trail-hybrid": (HybridRegressor(forest, svr), {"forest__max_depth": [4, 8, 14]}),
        "car-linear": (LinearRegression(), {}),
        "car-tree": (DecisionTreeRegressor(random_state=seed), {}),
        "car-network": (make_pipeline(StandardScaler(), network), {}),
        "car-forest": (RandomForestRegressor(200, random_state=seed), {}),
    }
    return estimators[method]
