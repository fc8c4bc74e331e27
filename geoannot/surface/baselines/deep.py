"""A scikit-learn interface to the baseline neural networks, with the weights held as NumPy arrays."""

from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from geoannot.core.arrays import FloatArray
from geoannot.errors import UsageError
lazy import geoannot.surface.baselines.networks as networks


class DeepClassifier(ClassifierMixin, BaseEstimator):
    """The network of `networks` named `architecture`, trained with Adam on the cross-entropy loss."""

    TYPE_TAG = "deep-classifier"
    STORED_ATTRIBUTES = ("architecture", "epochs", "batch_size", "random_state", "classes_", "weights_")

    def __init__(self, architecture: str, *, epochs: int, batch_size: int, random_state: int = 0) -> None:
        self.architecture = architecture
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, features: FloatArray, labels: Any) -> Self:
        _require_pytorch()
        self.classes_, targets = np.unique(labels, return_inverse=True)
        self.weights_ = networks.train_network(
            self.architecture,
            features,
            targets,
            epochs=self.epochs,
            batch_size=self.batch_size,
            seed=self.random_state,
        )
        return self

    def predict_proba(self, features: FloatArray) -> FloatArray:
        _require_pytorch()
        return networks.predict_probabilities(
            self.architecture, self.weights_, features, classes=len(self.classes_)
        )

    def predict(self, features: FloatArray) -> Any:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]


def _require_pytorch() -> None:
    try:
        import_module("torch")
    except ImportError as error:
        raise UsageError(
            "This method needs PyTorch. In geoannot's directory: pip install '.[deep]'"
        ) from error
