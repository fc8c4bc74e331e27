"""Measurement types: time windows of one ride, passes over sections, and consensus estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray, compute_offsets
from geoannot.core.feature_specs import POCKET_LENGTH, FeatureSpec
from geoannot.settings import Mode

FRAME_S = 2.0
"""The duration of the signal from which the features of one window are computed."""
WINDOW_STEP_S = 1.0
MIN_RATE_HZ = 15.0
"""A recording with a lower sample rate has too few samples per frame, and gives coverage only."""
MODES = tuple(Mode)


@dataclass(frozen=True, eq=False, kw_only=True)
class Windows:
    """The measurements of one ride, independent of the network.

    Attributes
    ----------
    time_s
        The window centres, increasing. Each window represents the `WINDOW_STEP_S` around its centre.
    features
        Float32 arrays of shape (windows,) or (windows, columns), keyed by `FeatureSpec.name`. With shape
        (windows, subwindows, columns), each window is divided into equal intervals, and a pass receives
        only those that it overlaps.
    """

    time_s: FloatArray
    speed_m_s: FloatArray
    features: Columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Passes:
    """One row for each traversal of a section by a ride, ordered by ride and then by time.

    Attributes
    ----------
    ride, rider
        Zero-based indices, not necessarily contiguous. One ride has one setup: vehicle, phone and mount.
    mode
        An index into `MODES`.
    section, edge
        Row indices of the network.
    forward
        Whether the pass followed the node order of the way.
    start_s, end_s
        Times on the clock of the ride; NaN for a track without timestamps.
    length_m
        The distance covered at riding speed, which excludes pushing.
    measured_m
        The part of `length_m` that windows cover, except in a pocket. It is 0 for coverage only, and every
        roughness feature is then NaN.
    certainty
        The probability that this edge was ridden and not a parallel one.
    features
        The window features, keyed by `FeatureSpec.name` and pooled by `FeatureSpec.aggregation`. A feature
        that no ride has is absent.
    """

    ride: IntArray
    rider: IntArray
    mode: IntArray
    section: IntArray
    edge: IntArray
    forward: BoolArray
    start_s: FloatArray
    end_s: FloatArray
    length_m: FloatArray
    measured_m: FloatArray
    speed_m_s: FloatArray
    certainty: FloatArray
    features: Columns

    def __len__(self) -> int:
        return len(self.section)

    @property
    def surface_measured_m(self) -> FloatArray:
        """The part of `length_m` with surface features: `measured_m` plus the distance in a pocket."""
        return self.measured_m + np.nan_to_num(self.get_feature(POCKET_LENGTH))

    def get_columns(self) -> Columns:
        """Return every field except `features`."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "features"}

    def has_feature(self, spec: FeatureSpec) -> bool:
        """Return whether any ride has the feature `spec`."""
        return spec.name in self.features

    def get_feature(self, spec: FeatureSpec, column: str | None = None) -> FloatArray:
        """Return the feature `spec` without copying, or only its named `column`. NaN if it is absent."""
        values = self.features.get(spec.name)
        if values is None:
            shape = (len(self), len(spec.columns)) if spec.columns else (len(self),)
            values = np.full(shape, np.nan, np.float32)
        return values if column is None else values[:, spec.get_column_index(column)]

    def replace_feature(self, spec: FeatureSpec, values: FloatArray) -> Passes:
        """Return a shallow copy in which the feature `spec` is set to `values`."""
        return replace(self, features=self.features | {spec.name: values})

    def take(self, rows: IntArray | BoolArray) -> Passes:
        """Return the passes selected by `rows`, an index array or a mask."""
        return Passes(
            **{name: column[rows] for name, column in self.get_columns().items()},
            features={name: column[rows] for name, column in self.features.items()},
        )

    @staticmethod
    def concatenate(parts: Sequence[Passes]) -> Passes:
        """Concatenate one or more `parts`, with NaN for the features that a part lacks."""
        offsets = compute_offsets(np.array([len(part) for part in parts]))
        features: Columns = {}
        for part, start in zip(parts, offsets[:-1], strict=True):
            for name, column in part.features.items():
                if name not in features:
                    features[name] = np.full((offsets[-1], *column.shape[1:]), np.nan, np.float32)
                features[name][start : start + len(part)] = column
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in parts[0].get_columns()}
        return Passes(**columns, features=features)

    @staticmethod
    def from_rides(rides: Sequence[tuple[str, Passes]]) -> Passes:
        """Concatenate (rider name, passes of one ride) pairs; index rides by position and riders by name."""
        if not rides:
            names = [f.name for f in fields(Passes) if f.name != "features"]
            dtypes = {"forward": bool} | dict.fromkeys(("ride", "rider", "mode", "section", "edge"), np.int32)
            return Passes(**{name: np.empty(0, dtypes.get(name, float)) for name in names}, features={})
        rider_index = {name: index for index, name in enumerate(sorted({rider for rider, _ in rides}))}
        pass_counts = [len(passes) for _, passes in rides]
        return replace(
            Passes.concatenate([passes for _, passes in rides]),
            ride=np.repeat(np.arange(len(rides), dtype=np.int32), pass_counts),
            rider=np.repeat(np.array([rider_index[rider] for rider, _ in rides], np.int32), pass_counts),
        )

    @cached_property
    def sections(self) -> IntArray:
        """The distinct values of `section`, sorted."""
        return np.unique(self.section)

    @cached_property
    def section_row(self) -> IntArray:
        """The index in `sections` of each pass."""
        return np.searchsorted(self.sections, self.section)

    @cached_property
    def edges(self) -> IntArray:
        """The distinct values of `edge`, sorted."""
        return np.unique(self.edge)

    @cached_property
    def edge_row(self) -> IntArray:
        """The index in `edges` of each pass."""
        return np.searchsorted(self.edges, self.edge)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """The output of one consensus estimator.

    Attributes
    ----------
    sections, edges
        Published columns, with one row for each of `Passes.sections` and `Passes.edges`.
    passes
        Private columns with one row per pass, for ``geoannot explain``: its value and its weight.
    summary
        Metadata of the method for the public manifest, as JSON values. It names no rider.
    """

    sections: Columns
    edges: Columns
    passes: Columns = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
