"""The interface of photo methods: extract features, fit, and predict surface probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import BoolArray, Columns, FloatArray
from geoannot.core.osm_tags import SURFACES
from geoannot.core.ride import Pixels
from geoannot.storage.model_file import ModelFile


@dataclass(frozen=True, eq=False, kw_only=True)
class PhotoExamples:
    """The input of `PhotoMethod.fit`, with a row for each photo.

    Attributes
    ----------
    classes
        The surface of each column of `label_mask`.
    label_mask
        The classes that each photo's label allows: one for ``sett``, several for ``unpaved``.
    folds
        Masks of the photos that calibration holds out together. Empty if none can be held out.
    """

    images: Sequence[Pixels]
    classes: Sequence[str]
    label_mask: BoolArray
    folds: Sequence[BoolArray]
    sample_weight: FloatArray
    features: FloatArray
    augmented_features: FloatArray | None

    @property
    def is_similar_class(self) -> BoolArray:
        """The mask of gravel and ground in `classes`. Few scenes have a label that distinguishes them."""
        return np.isin(self.classes, ("gravel", "ground"))


class PhotoMethod(ABC):
    """An untrained classifier of photos."""

    def require_dependencies(self) -> None:  # noqa: B027 (most methods have none)
        """Raise `UsageError` if an optional package or a download that the method needs is unavailable."""

    @abstractmethod
    def extract_features(self, images: Sequence[Pixels]) -> FloatArray:
        """Return the features of `images`, with one item on the first axis for each."""

    def extract_augmented_features(self, images: Sequence[Pixels], *, seed: int) -> FloatArray | None:
        """Return the features of a random augmentation of `images`, or None if the method uses none."""
        return None

    @abstractmethod
    def fit(self, examples: PhotoExamples, *, seed: int) -> Columns:
        """Estimate the arrays of a model file from `examples`."""

    @abstractmethod
    def predict_probabilities(
        self, model: ModelFile, pixels: Pixels, features: FloatArray | None = None
    ) -> FloatArray:
        """Predict the probability of each of `SURFACES` for `pixels`, whose `features` may be precomputed."""


def expand_to_all_surfaces(probabilities: FloatArray, classes: Sequence[str]) -> FloatArray:
    """Reindex the last axis of `probabilities` from `classes` to `SURFACES`, with 0 for absent classes."""
    expanded = np.zeros((*probabilities.shape[:-1], len(SURFACES)))
    expanded[..., [SURFACES.index(name) for name in classes]] = probabilities
    return expanded
