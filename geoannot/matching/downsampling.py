"""Select the fixes that the beam search observes: about one every 10 m, and none while stationary."""

import math
from typing import Any

import numpy as np

from geoannot.core.arrays import BoolArray, RecordArray
from geoannot.core.jit import njit_cached
from geoannot.core.ride import Track
from geoannot.matching.fixes import compute_fix_distance_m
from geoannot.matching.noise import DEFAULT_DRIFT_S, GpsNoise

SAMPLE_DTYPE = np.dtype(
    [
        ("fix", np.int64),
        ("is_after_gap", np.int64),  # 1 if the path from the previous sample is unobserved
        ("lon", float),
        ("lat", float),
        ("m_per_lon", float),
        ("step_s", float),
        ("step_m", float),  # the straight-line distance from the previous sample
        ("east", float),  # the direction from the previous sample, as a unit vector
        ("north", float),
        ("decay_factor", float),  # the autocorrelation of the drift with that of the previous sample
        ("drift_m2", float),
        ("jitter_m2", float),
    ]
)

# A step is a gap if it exceeds all three of these limits, or `_MAX_STEP_M`.
_MIN_GAP_S = 25.0
_MIN_GAP_M = 60.0
_MIN_GAP_TO_MEAN_STEP_RATIO = 3.5
_MAX_STEP_M = 1000.0

_BASE_SPACING_M = 6.0  # the spacing of samples without GPS error
_MAX_STATIONARY_SPEED_M_S = 0.3
_MAX_DECAY_SPEED_M_S = 6.0  # map error decorrelates with distance, so a faster step counts as a longer one


def select_samples(track: Track, fixes: RecordArray, noise: GpsNoise) -> RecordArray:
    """Return samples of `fixes` in `SAMPLE_DTYPE`, including the first and last fix between any two gaps."""
    is_after_break = np.zeros(len(fixes), bool)
    is_after_break[track.breaks] = True
    samples = np.empty(len(fixes), SAMPLE_DTYPE)
    count = _select_fixes(fixes, is_after_break, track.timed, noise.drift_m, noise.jitter_m, samples)
    samples = samples[:count]
    _fill_samples(fixes, samples, noise.drift_m, noise.drift_s, noise.white_noise_m2)
    return samples


@njit_cached
def _select_fixes(
    fixes: Any, is_after_break: BoolArray, has_times: bool, drift_m: float, jitter_m: float, samples: Any
) -> int:
    """Set the fields `fix` and `is_after_gap` of `samples`, and return the sample count."""
    count, last_valid, is_gap = 0, -1, True
    mean_step_s = (fixes[min(len(fixes) - 1, 3)].time_s - fixes[0].time_s) / 3
    for i in range(len(fixes) + 1):
        if i < len(fixes):
            is_gap |= is_after_break[i]
            if math.isinf(fixes[i].error_scale):
                continue
            if not is_gap:
                step_m = compute_fix_distance_m(fixes[last_valid], fixes[i])
                step_s = fixes[i].time_s - fixes[last_valid].time_s
                is_outage = has_times and step_s > max(_MIN_GAP_S, _MIN_GAP_TO_MEAN_STEP_RATIO * mean_step_s)
                is_gap = step_m > (_MIN_GAP_M if is_outage else _MAX_STEP_M)
                mean_step_s += 0.2 * (min(step_s, 60.0) - mean_step_s)  # an exponential moving average
        if is_gap or i == len(fixes):
            if count and samples[count - 1].fix != last_valid:
                count = _append_sample(fixes, last_valid, drift_m, jitter_m, samples, count)
            if i < len(fixes):
                samples[count].fix, samples[count].is_after_gap = i, 1
                count += 1
        else:
            fix, sampled_fix = fixes[i], fixes[samples[count - 1].fix]
            elapsed_s = fix.time_s - sampled_fix.time_s
            excursion_m = _compute_max_excursion_m(elapsed_s, drift_m * fix.error_scale, jitter_m)
            spacing_m = _BASE_SPACING_M + 0.75 * drift_m + excursion_m
            is_stationary = fix.speed_m_s < _MAX_STATIONARY_SPEED_M_S
            if compute_fix_distance_m(sampled_fix, fix) > spacing_m * (3 if is_stationary else 1):
                count = _append_sample(fixes, i, drift_m, jitter_m, samples, count)
        last_valid, is_gap = i, False
    return count


@njit_cached
def _compute_max_excursion_m(elapsed_s: float, drift_m: float, jitter_m: float) -> float:
    """Return the displacement that GPS error alone can give a stationary receiver in `elapsed_s`."""
    return 3 * jitter_m + (3.5 * drift_m + 2 * jitter_m) * elapsed_s / (elapsed_s + DEFAULT_DRIFT_S)


@njit_cached
def _append_sample(
    fixes: Any, fix_index: int, drift_m: float, jitter_m: float, samples: Any, count: int
) -> int:
    """Append `fix_index` to `samples`, after the apex of any intervening U-turn. Return the new `count`."""
    start, end = fixes[samples[count - 1].fix], fixes[fix_index]
    excursion_m = _compute_max_excursion_m(end.time_s - start.time_s, drift_m, jitter_m)
    apex, max_length_m = -1, compute_fix_distance_m(start, end) + 4 + drift_m + 2 * excursion_m
    for i in range(samples[count - 1].fix + 1, fix_index):
        length_m = compute_fix_distance_m(start, fixes[i]) + compute_fix_distance_m(fixes[i], end)
        is_stationary = fixes[i].speed_m_s < _MAX_STATIONARY_SPEED_M_S
        if length_m > max_length_m and fixes[i].error_scale < 2 and not is_stationary:
            apex, max_length_m = i, length_m
    for i in (apex, fix_index):
        if i >= 0:
            samples[count].fix, samples[count].is_after_gap = i, 0
            count += 1
    return count


@njit_cached
def _fill_samples(fixes: Any, samples: Any, drift_m: float, drift_s: float, jitter_m2: float) -> None:
    """Compute the remaining fields of `samples` from `fixes` and the noise parameters."""
    for k in range(len(samples)):
        sample = samples[k]
        fix, previous = fixes[sample.fix], fixes[samples[k - 1 + sample.is_after_gap].fix]
        sample.lon, sample.lat, sample.m_per_lon = fix.lon, fix.lat, fix.m_per_lon
        sample.step_m = compute_fix_distance_m(previous, fix)
        sample.east = (fix.east_m - previous.east_m) / (sample.step_m + 1e-9)
        sample.north = (fix.north_m - previous.north_m) / (sample.step_m + 1e-9)
        sample.step_s = max(fix.time_s - previous.time_s, sample.step_m / _MAX_DECAY_SPEED_M_S)
        sample.decay_factor = math.exp(-sample.step_s / drift_s)
        sample.drift_m2 = (drift_m * fix.error_scale) ** 2
        # The excess error of a poor fix need not be correlated with the drift of the other fixes.
        sample.jitter_m2 = jitter_m2 + max(0.0, sample.drift_m2 - drift_m**2) / 2
