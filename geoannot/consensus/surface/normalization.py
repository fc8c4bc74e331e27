"""Build the inputs of the local classifier: the features of each pass, minus the offset of its ride."""

import numpy as np
lazy from scipy import sparse

from geoannot.consensus.offset_model import solve_ride_offsets
from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.feature_specs import (
    BAND_CURVATURE,
    BROADBAND_CURVATURE,
    SIGNAL_STATISTICS,
    SURFACE_TEXTURE,
)
from geoannot.core.passes import Passes

_COMMON_BANDS = slice(BAND_CURVATURE.get_column_index("band_1"), BAND_CURVATURE.get_column_index("band_11"))
"""The wavelength bands that nearly every phone resolves at nearly every speed."""
_LOG_FLOOR = np.float32(1e-6)
_SOLVER_ITERATIONS = 10
_REFERENCE_RATE_HZ = 100.0


def normalize_features(passes: Passes, rows: IntArray, weight: FloatArray) -> FloatArray:
    """Return the texture, log speed and log band curvatures of `rows` of `passes`, without ride offsets.

    The features are centred on their mean, and missing values become 0. `weight` is that of each row.
    """
    positive = [passes.speed_m_s[rows, None]]
    if passes.has_feature(BAND_CURVATURE):
        positive.append(passes.get_feature(BAND_CURVATURE)[rows, _COMMON_BANDS])
        positive.append(passes.get_feature(BROADBAND_CURVATURE)[rows])
    features = np.hstack(
        [passes.get_feature(SURFACE_TEXTURE)[rows], np.log(np.hstack(positive) + _LOG_FLOOR)]
    )
    is_missing = ~np.isfinite(features)
    features[is_missing] = 0
    features -= features.sum(axis=0, dtype=np.float64) / np.maximum(len(rows) - is_missing.sum(axis=0), 1)
    features[is_missing] = 0

    features -= estimate_offsets(
        features,
        passes.section_row[rows],
        index_setups(passes, rows),
        passes.ride[rows],
        weight,
        section_prior_passes=PARAMETERS.section_value_prior_passes,
    )
    features[is_missing] = 0
    return features


def index_setups(passes: Passes, rows: IntArray) -> IntArray:
    """Return a setup index for each of `rows` of `passes`: one per rider and octave of sample rate.

    A rider's passes without a sample rate, which come from a pocket, are another setup.
    """
    rate_hz = passes.get_feature(SIGNAL_STATISTICS, "rate_hz")[rows]
    octave = np.nan_to_num(np.log2(rate_hz / _REFERENCE_RATE_HZ).round(), nan=-16).astype(np.int64)
    return np.unique(passes.rider[rows].astype(np.int64) * 64 + octave, return_inverse=True)[1]


def estimate_offsets(
    features: FloatArray,
    section: IntArray,
    setup: IntArray,
    ride: IntArray,
    weight: FloatArray,
    *,
    section_prior_passes: float,
) -> FloatArray:
    """Fit ``features = section value + setup offset + ride offset``, and return each row's total offset.

    `section_prior_passes` shrinks the section values towards 0 in the fit of the setups, which centres a
    setup that shares no section. A ride departs from its setup only as far as shared sections show, so a
    ride that is all on gravel keeps the features of gravel.
    """
    features, weight = features.astype(np.float32, copy=False), weight.astype(np.float32)
    offset = _fit_group_offsets(
        section, setup, features, weight, section_prior_passes, PARAMETERS.setup_offset_prior_passes
    )
    return offset + _fit_group_offsets(
        section, ride, features - offset, weight, 0, PARAMETERS.ride_offset_prior_passes
    )


def _fit_group_offsets(
    section: IntArray,
    group: IntArray,
    features: FloatArray,
    weight: FloatArray,
    section_prior_passes: float,
    group_prior_passes: float,
) -> FloatArray:
    """Fit ``features = section value + group offset`` by ridge regression, and return each row's offset."""
    by_section, by_group = (sparse.csr_array((weight, (g, np.arange(len(g))))) for g in (section, group))
    overlap = sparse.csr_array((weight, (section, group)))
    section_precision = by_section.sum(axis=1) + np.float32(max(section_prior_passes, 1e-9))
    group_precision = by_group.sum(axis=1) + np.float32(group_prior_passes)
    return solve_ride_offsets(
        overlap,
        by_group @ features - overlap.T @ (by_section @ features / section_precision[:, None]),
        section_precision=section_precision,
        apply_ride_precision=lambda offset: group_precision[:, None] * offset,
        diagonal=group_precision - overlap.power(2).T @ (1 / section_precision),
        max_iterations=_SOLVER_ITERATIONS,
    )[group]
