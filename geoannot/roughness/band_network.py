"""The neural network that estimates the IRI and vibration of each pass from its wavelength bands.

Besides the bands of a pass, the network receives those of the previous and the next pass, which partly
undo the blur from frame overlap and GPS error, and a mean embedding of the entire ride. The embedding
identifies the resonances of the vehicle and mount, which stay constant while the road changes.
"""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.feature_specs import (
    BAND_CURVATURE,
    BROADBAND_CURVATURE,
    BROADBAND_LEVEL,
    ENVELOPE,
    PITCH_CURVATURE,
    SIGNAL_STATISTICS,
    WHEELBASE_ECHO,
)
from geoannot.core.grouping import sum_by_group
from geoannot.core.passes import MODES, Passes
from geoannot.features.roughness import BAND_EDGES_PER_M, BROADBAND_EDGES_PER_M
from geoannot.settings import Mode
from geoannot.storage.model_file import ModelFile

MODEL_DIRECTORY = Path(__file__).parent / "models"
FAMILIES = frozendict({"two-wheels": (Mode.BICYCLE, Mode.SCOOTER), "car": (Mode.CAR,)})
"""The modes of each built-in model, by file name."""

_MIN_RMS_M_S2 = 0.02
"""No rolling vehicle vibrates less: the sensor has failed, or the phone is not on the vehicle."""
_ENVELOPE_EXPONENT = 0.6
"""The IRI of a pass is scaled by its envelope ratio to this power, since its frames overlap its neighbours.
A network with the envelope as an input was better on its training simulator, and worse on others."""
_ENVELOPE_RATIO_RANGE = (0.5, 2)
_CURVATURE_TO_IRI = 122
"""Scales the curvature of a profile with a white slope spectrum to approximately its IRI in m/km."""
_BLOCK_PASS_COUNT = 4096
"""The approximate size of a block of complete rides, chosen to fit the CPU cache."""


class RegressorInputs(NamedTuple):
    """The inputs of the network for complete rides: NumPy arrays, or PyTorch tensors during training.

    Attributes
    ----------
    level
        The mean log amplitude of the central bands of each pass.
    features
        The other inputs of each pass, with the bands relative to `level`.
    ride
        The zero-based ride index of each pass.
    previous_row, next_row
        The neighbouring passes on the same ride; the row itself at either end of the ride.
    ride_mean
        The matrix that computes the distance-weighted mean of each ride from its passes.
    log_ride_length
        Shape (rides, 1).
    """

    level: Any
    features: Any
    ride: Any
    previous_row: Any
    next_row: Any
    ride_mean: Any
    log_ride_length: Any


def predict_bands(passes: Passes, *, models: Mapping[str, Columns] | None = None) -> FloatArray:
    """Estimate the IRI and the standard vibration of each of `passes`, which are complete rides.

    `models` replaces the built-in weights of each of `FAMILIES`. The axes of the result are the quantity
    (IRI, vibration), the field of `regressor.PassEstimates`, and the pass.
    """
    estimates = np.full((2, 4, len(passes)), np.nan, np.float32)
    is_usable = has_regressor_features(passes)
    for family, modes in FAMILIES.items():
        rows = np.flatnonzero(is_usable & np.isin(passes.mode, [MODES.index(mode) for mode in modes]))
        ride_starts = np.append(np.flatnonzero(np.diff(passes.ride[rows], prepend=-1)), len(rows))
        nominal_limits = [*range(0, len(rows), _BLOCK_PASS_COUNT), len(rows)]
        for start, end in pairwise(np.unique(ride_starts[np.searchsorted(ride_starts, nominal_limits)])):
            weights = models[family] if models else _load_built_in_weights(family)
            estimates[:, :, rows[start:end]] = _predict_block(weights, passes, rows[start:end])
    return estimates


def _predict_block(weights: Columns, passes: Passes, rows: IntArray) -> FloatArray:
    """Return the estimates of `rows`, which are complete rides, with shape (2, 4, len(rows))."""
    inputs = build_inputs(passes, rows)
    estimates = evaluate_network(weights, inputs).T.reshape(2, 4, -1)
    log_iri, variances = estimates[0, 0], estimates[:, 1:]
    variances[:] = np.exp(2 * variances)
    # Centre the correction, so that it leaves the mean of each ride unchanged.
    log_ratio = _compute_log_envelope_ratio(passes, rows)
    log_iri += _ENVELOPE_EXPONENT * (log_ratio - (inputs.ride_mean @ log_ratio)[inputs.ride])
    return estimates


def has_regressor_features(passes: Passes) -> BoolArray:
    """Return the mask of the `passes` that have the features which the network requires."""
    if not passes.has_feature(SIGNAL_STATISTICS):
        return np.zeros(len(passes), bool)
    lowest_bands = passes.get_feature(BAND_CURVATURE)[:, 0] + passes.get_feature(BROADBAND_CURVATURE)[:, 0]
    is_vibrating = passes.get_feature(SIGNAL_STATISTICS, "rms_m_s2") > _MIN_RMS_M_S2
    return is_vibrating & np.isfinite(lowest_bands) & (passes.measured_m > 0) & (passes.speed_m_s > 0)


def build_inputs(passes: Passes, rows: IntArray) -> RegressorInputs:
    """Build the network inputs for `rows`, increasing indices at which `has_regressor_features` is true.

    The literals standardise each input to about unit range. The built-in weights were trained with them.
    """
    bands, missing_band_count = _normalize_bands(passes.get_feature(BAND_CURVATURE)[rows], BAND_EDGES_PER_M)
    broadband, missing_broadband_count = _normalize_bands(
        passes.get_feature(BROADBAND_CURVATURE)[rows], BROADBAND_EDGES_PER_M
    )
    level = (broadband[3:].sum(axis=0) + bands[7:9].sum(axis=0)) / 6
    pitch, has_pitch = np.zeros_like(broadband), np.zeros(len(rows), bool)
    if passes.has_feature(PITCH_CURVATURE):
        pitch = _normalize_bands(passes.get_feature(PITCH_CURVATURE)[rows], BROADBAND_EDGES_PER_M)[0]
        has_pitch = np.isfinite(pitch[0])
        pitch = np.where(has_pitch, pitch - level, 0)
    statistics = {
        name: passes.get_feature(SIGNAL_STATISTICS, name)[rows] for name in SIGNAL_STATISTICS.columns
    }
    log_speed, measured_m = np.log(passes.speed_m_s[rows].clip(1, 45) / 7), passes.measured_m[rows]
    scalars = [
        level.clip(-1.5, 3.5) - 1.2,
        2 * log_speed,
        (np.log(statistics["rms_m_s2"]) - level - log_speed).clip(-5, 3) + 0.5,
        10 * (statistics["mean_to_rms"].clip(0.4, 0.9) - 0.75),
        5 * np.sqrt(statistics["clipped_fraction"].clip(0, 0.3)),
        np.log(statistics["rate_hz"].clip(max=200) / 100),
        np.log(measured_m.clip(2, 80) / 35),
        missing_band_count / 3,
        missing_broadband_count / 3,
        has_pitch,
        3 * passes.get_feature(WHEELBASE_ECHO)[rows].clip(-0.5, 1),
        passes.mode[rows] == MODES.index(Mode.SCOOTER),
    ]
    features = np.concatenate(
        [(bands - level).clip(-6, 6), (broadband - level).clip(-6, 6), pitch.clip(-6, 6), scalars],
        dtype=np.float32,
    )

    is_first = np.diff(passes.ride[rows], prepend=-1) != 0
    row, ride = np.arange(len(rows)), np.cumsum(is_first) - 1
    ride_m = sum_by_group(ride, measured_m).astype(np.float32)
    return RegressorInputs(
        level=level,
        features=features.T,
        ride=ride,
        previous_row=row - ~is_first,
        next_row=row + ~np.roll(is_first, -1),
        ride_mean=sparse.csr_array((measured_m / ride_m[ride], row, np.append(row[is_first], len(rows)))),
        log_ride_length=np.log(ride_m.clip(50, 1600) / 800)[:, None],
    )


def evaluate_network(weights: Mapping[str, Any], inputs: RegressorInputs) -> Any:
    """Run the forward pass on NumPy arrays or PyTorch tensors. The keys of `weights` are stored names.

    Returns
    -------
    array or tensor
        Shape (passes, 8). For the IRI and then the vibration: the log value, and the log standard
        deviation of each variance component of `regressor.PassEstimates`.
    """

    def apply_relu_layer(name: str, values: Any, offset: Any = 0) -> Any:
        return (values @ weights[name] + (weights[f"{name}_bias"] + offset)).clip(0, None)

    embedding = apply_relu_layer("code", apply_relu_layer("first", inputs.features))
    setup = apply_relu_layer("setup", inputs.ride_mean @ embedding, inputs.log_ride_length * weights["size"])
    setup = setup @ weights["from_setup"]
    neighbours = (
        embedding[inputs.previous_row] @ weights["from_before"]
        + embedding[inputs.next_row] @ weights["from_after"]
    )
    context = inputs.features @ weights["from_shape"] + neighbours + setup[inputs.ride]
    hidden = apply_relu_layer("last", apply_relu_layer("mixed", embedding, context))
    # A skip connection makes the estimate proportional to the amplitude; the network learns the residual.
    return hidden @ weights["out"] + weights["out_bias"] + inputs.level[:, None] * weights["from_level"]


def _compute_log_envelope_ratio(passes: Passes, rows: IntArray) -> FloatArray:
    """Compute the log of the mean magnitude within each pass over that of its frames; about 0 if long."""
    frame_magnitude_m_s2 = passes.get_feature(BROADBAND_LEVEL, "magnitude_m_s2")[rows]
    ratio = passes.get_feature(ENVELOPE, "mean_magnitude_m_s2")[rows] / frame_magnitude_m_s2
    return np.log(ratio.clip(*_ENVELOPE_RATIO_RANGE))


def _normalize_bands(curvature_1_m: FloatArray, edges_per_m: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Convert each band of `curvature_1_m` to the log IRI of a white slope spectrum with that curvature.

    Returns
    -------
    levels
        Shape (bands, passes). A band above the Nyquist frequency repeats the previous band.
    missing_count
        The number of such bands in each pass.
    """
    reference_1_m = (np.sqrt(np.diff(edges_per_m**3) / 3) / _CURVATURE_TO_IRI).astype(np.float32)
    levels = np.log(curvature_1_m.T / reference_1_m[:, None] + np.float32(1e-4), order="C")
    is_missing = np.isnan(levels)
    for band in np.flatnonzero(is_missing.any(axis=1)):
        np.copyto(levels[band], levels[band - 1], where=is_missing[band])
    return levels, is_missing.sum(axis=0, dtype=np.float32)


@cache
def _load_built_in_weights(family: str) -> Columns:
    return ModelFile.load(MODEL_DIRECTORY / f"{family}.npz").arrays
