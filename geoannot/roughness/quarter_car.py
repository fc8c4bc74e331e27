"""The International Roughness Index of a profile: Sayers' quarter-car model at 80 km/h (ASTM E1926)."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray
from geoannot.core.jit import njit_cached

SPEED_M_S = 80 / 3.6
SMOOTHING_M = 0.25
"""The base length of the moving average that is applied to the profile."""
INITIALIZATION_M = 11.0
"""The initial state of the model is the mean slope over this length of the profile."""
COARSEST_STEP_M = 0.6
"""A longer sample interval misses wavelengths to which the model responds, and underestimates the IRI."""

_MIN_GAP_M, _MIN_GAP_STEPS = 2.0, 5
"""A sample interval is a gap if it exceeds both this length and this multiple of the median interval."""
_UNIFORM_STEP_TOLERANCE = 0.05
# The golden-car parameters, per unit of sprung mass.
_TYRE_STIFFNESS_1_S2, _SPRING_STIFFNESS_1_S2, _DAMPING_1_S, _UNSPRUNG_MASS_RATIO = 653.0, 63.3, 6.0, 0.15


def compute_iri_m_per_km(station_m: FloatArray, height_m: FloatArray, limits_m: FloatArray) -> FloatArray:
    """Compute the IRI of consecutive segments, from one simulation over the entire profile.

    Parameters
    ----------
    station_m
        Two or more strictly increasing distances, at uniform or non-uniform intervals.
    height_m
        The elevation at each station.
    limits_m
        The segment boundaries: increasing, and within the range of `station_m`.

    Returns
    -------
    FloatArray
        The IRI between each two consecutive values of `limits_m`.

    Examples
    --------
    A constant grade has an IRI of zero:

    >>> station_m = np.arange(0, 100.1, 0.25)
    >>> compute_iri_m_per_km(station_m, 0.05 * station_m, np.array([0, 50, 100])).round(6)
    array([0., 0.])
    """
    station_m, height_m = np.asarray(station_m, np.float64), np.asarray(height_m, np.float64)
    step_m = np.diff(station_m)
    initial_m = min(INITIALIZATION_M, station_m[-1] - station_m[0])
    initial_slope = (np.interp(station_m[0] + initial_m, station_m, height_m) - height_m[0]) / initial_m
    slope = _compute_smoothed_slope(station_m, height_m, step_m) - initial_slope
    stroke_m = _accumulate_stroke_m(step_m, slope, *_compute_eigenmodes())
    return 1000 * np.diff(np.interp(limits_m, station_m, stroke_m)) / np.diff(limits_m)


def compute_unsampled_fraction(station_m: FloatArray, limits_m: FloatArray) -> FloatArray:
    """Compute the fraction of each segment of `limits_m` in gaps of `station_m`, which count as smooth."""
    step_m = np.diff(station_m)
    gap_m = np.where(step_m > max(_MIN_GAP_M, _MIN_GAP_STEPS * float(np.median(step_m))), step_m, 0)
    return np.diff(np.interp(limits_m, station_m, np.append(0, np.cumsum(gap_m)))) / np.diff(limits_m)


def compute_frequency_response(cycles_per_m: FloatArray) -> FloatArray:
    """Compute the gain from profile slope to suspension stroke per distance at each of `cycles_per_m`."""
    pole_1_m, gain = _compute_eigenmodes()
    s = 2j * np.pi * np.asarray(cycles_per_m)[..., None]
    response = gain * pole_1_m / (pole_1_m - s) + np.conj(gain * pole_1_m) / (np.conj(pole_1_m) - s)
    return np.abs(response.sum(axis=-1) / 2 * np.sinc(SMOOTHING_M * cycles_per_m))


def _compute_smoothed_slope(station_m: FloatArray, height_m: FloatArray, step_m: FloatArray) -> FloatArray:
    """Compute the slope of the moving average of `height_m`: the height difference over its base length."""
    mean_step_m = step_m.mean()
    if np.ptp(step_m) < _UNIFORM_STEP_TOLERANCE * mean_step_m:
        # For intervals that are uniform up to rounding, the standard uses an integer number of samples.
        step_count = min(max(int(SMOOTHING_M / mean_step_m + 0.5), 1), len(step_m))
        slope = (height_m[step_count:] - height_m[:-step_count]) / (step_count * mean_step_m)
        return np.append(slope, np.full(step_count - 1, slope[-1]))
    base_m = np.minimum(np.maximum(step_m, SMOOTHING_M), station_m[-1] - station_m[0])
    start_m = np.clip(station_m[:-1] + (step_m - base_m) / 2, station_m[0], station_m[-1] - base_m)
    rise_m = np.interp(start_m + base_m, station_m, height_m) - np.interp(start_m, station_m, height_m)
    return rise_m / base_m


@cache
def _compute_eigenmodes() -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the pole (per metre) of each of the two eigenmodes, and its contribution to the stroke.

    In modal form a step of any length has an exact solution, so non-uniform profiles need no resampling.
    """
    coupling = np.array([-_SPRING_STIFFNESS_1_S2, -_DAMPING_1_S, _SPRING_STIFFNESS_1_S2, _DAMPING_1_S])
    tyre = np.array([0, 0, _TYRE_STIFFNESS_1_S2, 0])
    system = np.array([[0, 1, 0, 0], coupling, [0, 0, 0, 1], -(coupling + tyre) / _UNSPRUNG_MASS_RATIO])
    pole_1_s, eigenvectors = np.linalg.eig(system)
    # In the steady state on a constant slope, both masses follow that slope.
    gain = (eigenvectors[0] - eigenvectors[2]) * np.linalg.solve(eigenvectors, [1, 0, 1, 0])
    is_upper_half_plane = pole_1_s.imag > 0
    return pole_1_s[is_upper_half_plane] / SPEED_M_S, 2 * gain[is_upper_half_plane]


@njit_cached
def _accumulate_stroke_m(
    step_m: FloatArray, slope: FloatArray, pole_1_m: NDArray[Any], gain: NDArray[Any]
) -> FloatArray:
    """Return the cumulative suspension stroke at each station."""
    total_m = np.empty(len(step_m) + 1)
    total_m[0] = 0
    body = wheel = body_decay = wheel_decay = 0j
    decay_step_m = -1.0
    for i in range(len(step_m)):
        if abs(step_m[i] - decay_step_m) > 1e-9:
            decay_step_m = step_m[i]
            body_decay, wheel_decay = np.exp(pole_1_m[0] * step_m[i]), np.exp(pole_1_m[1] * step_m[i])
        body = slope[i] + (body - slope[i]) * body_decay
        wheel = slope[i] + (wheel - slope[i]) * wheel_decay
        total_m[i + 1] = total_m[i] + abs((gain[0] * body + gain[1] * wheel).real) * step_m[i]
    return total_m
