"""Training labels and folds, from OSM tags, the riders' labels and the operator's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.consensus.surface.probability_calibration import estimate_map_priors
from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.network import Network
from geoannot.core.osm_tags import FAMILY_OF, SURFACE_OF, SURFACES
from geoannot.core.passes import Passes

FOLD_COUNT = 5

_COMPATIBLE_SURFACES = frozendict(
    (value, [SURFACE_OF[value] == s if value in SURFACE_OF else FAMILY_OF[s] == family for s in SURFACES])
    for value, family in FAMILY_OF.items()
)


def get_compatible_surfaces(values: list[str | None]) -> BoolArray:
    """Return a mask over `SURFACES` for each of the OSM `values`: one surface, a family or none."""
    row_of_value = {value: row for row, value in enumerate(_COMPATIBLE_SURFACES)}
    table = np.array([*_COMPATIBLE_SURFACES.values(), [False] * len(SURFACES)])
    return table[[row_of_value.get(value or "", -1) for value in values]]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingLabels:
    """A possibly partial label for each of `Passes.sections`.

    Attributes
    ----------
    is_compatible
        Shape (sections, surfaces): the surfaces that the label allows; none for an unlabelled section.
    way
        The index of the section's way, from 0 and non-decreasing.
    fold
        The way's fold, below `FOLD_COUNT`. It depends only on the OSM id of the way.
    map_priors
        The probability of each surface (column) for each highway class (row), from the tags of the ways
        without passes. It is therefore the same for every fold.
    """

    is_compatible: BoolArray
    way: IntArray
    fold: IntArray
    map_priors: FloatArray

    @classmethod
    def from_sources(
        cls, passes: Passes, network: Network, *, rider_labels: FloatArray, overrides: BoolArray
    ) -> Self:
        """Label each section from `overrides`, else from `rider_labels`, else from the tag in `network`.

        `rider_labels` has the mean one-hot label of each section, and `overrides` a mask for each edge.
        """
        edge = network.get_section_edges(passes.sections)
        edge_row = np.searchsorted(passes.edges, edge)
        tags = network.get_way_column("surface", passes.edges).to_pylist()
        is_compatible = get_compatible_surfaces(tags)[edge_row]
        for preferred in (rider_labels > PARAMETERS.min_rider_label_fraction, overrides[edge_row]):
            is_compatible = np.where(preferred.any(axis=1, keepdims=True), preferred, is_compatible)
        way_id = np.array(network.get_way_column("osm_way_id", passes.edges).to_pylist())[edge_row]
        # Fibonacci hashing, because ids can increase in steps of five or ten.
        way_hash = way_id.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
        ways, way = np.unique(network.edge_way[edge], return_inverse=True)
        return cls(
            is_compatible=is_compatible,
            way=way,
            fold=(way_hash % FOLD_COUNT).astype(np.int64),
            map_priors=estimate_map_priors(network, ways),
        )

    def mask_fold(self, fold: int) -> Self:
        """Return a copy in which the ways of `fold` are unlabelled."""
        return replace(self, is_compatible=self.is_compatible & (self.fold != fold)[:, None])

    def mask_all(self) -> Self:
        """Return a copy in which every way is unlabelled."""
        return replace(self, is_compatible=np.zeros_like(self.is_compatible))

    @cached_property
    def surface(self) -> IntArray:
        """For each section, the index of its only compatible surface, or -1."""
        return np.where(self.is_compatible.sum(axis=1) == 1, self.is_compatible.argmax(axis=1), -1)

    @cached_property
    def group(self) -> IntArray:
        """For each section, the index of its label group: a run of one way's sections with equal labels."""
        label_changes = (self.is_compatible[1:] != self.is_compatible[:-1]).any(axis=1)
        return np.append(0, np.cumsum((np.diff(self.way) != 0) | label_changes))

    @cached_property
    def group_starts(self) -> IntArray:
        """The first section of each label group."""
        return np.flatnonzero(np.diff(self.group, prepend=-1))

    def is_sufficient(self, is_measured: BoolArray, *, min_surfaces: int) -> bool:
        """Return whether `is_measured` covers enough labelled ways, of at least `min_surfaces` classes."""
        is_usable = is_measured & (self.surface >= 0)
        pairs = np.unique(self.way[is_usable] * len(SURFACES) + self.surface[is_usable])
        way_counts = np.bincount(pairs % len(SURFACES))
        surface_count = (way_counts >= PARAMETERS.min_ways_per_surface).sum()
        return bool(way_counts.sum() >= PARAMETERS.min_labelled_ways and surface_count >= min_surfaces)


def get_surface_overrides(
    passes: Passes, network: Network, surface_overrides: Mapping[str, str]
) -> NDArray[Any]:
    """Look up each of `Passes.edges` in `surface_overrides`, which is keyed by edge id; None if absent."""
    if not surface_overrides:
        return np.full(len(passes.edges), None)
    edge_ids = network.get_edge_ids(passes.edges).to_pylist()
    return np.array([surface_overrides.get(edge_id) for edge_id in edge_ids], object)
