"""Estimate the GPS error of a ride from its own fixes.

The error is the sum of drift and jitter. Drift is a first-order Gauss-Markov process of several metres, with
a time constant of about 30 s. Jitter is white noise. Map error and a lateral offset from the centreline are
indistinguishable from drift.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray, RecordArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.jit import njit_cached

DEFAULT_DRIFT_S = 30.0
_DEFAULT_DRIFT_M = 4.0
_DRIFT_RANGE_M = (1.0, 25.0)
_DRIFT_RANGE_S = (8.0, 40.0)
_MAX_END_TOLERANCE_M = 30.0

# The initial estimate.
_ACCURACY_TO_SIGMA_RATIO = 1.5  # a phone reports the radius that contains 68% of its fixes
_MIN_REPORTED_DRIFT_M = 3.0
_MAX_DIFFERENCE_COUNT = 500  # second differences are subsampled to at most this number
_MAX_FIX_INTERVAL_S = 3.0  # at longer intervals, the curvature of the street dominates second differences
_MIN_FIX_COUNT = 20
_TRUNCATED_MEAN_RATIO = 0.843  # the mean of an exponential variable below 3 times its mean, over its mean

# Re-estimation from the offsets to a path. The search minimises those offsets, so they understate the error.
_MIN_OFFSET_COUNT = 4
_OFFSET_BIAS_FACTOR = 1.05
_OFFSET_CHANGE_BIAS_FACTOR = 1.3
# With enough assumed noise, any line through a city fits its streets, whereas a real ride with poor GPS is
# still mostly matched. So the drift of a mostly unmatched ride may not grow beyond this limit.
_MIN_MATCHED_FRACTION = 0.6
_MAX_UNMATCHED_DRIFT_M = 6.0
# The ratios of new to assumed noise that need no further search. They are asymmetric because overestimated
# noise is far less harmful than underestimated noise.
_ACCEPTED_DRIFT_RATIO_RANGE = (0.55, 1.25)
_MAX_ACCEPTED_DIFFUSION_RATIO = 2.0


class GpsNoise(NamedTuple):
    """The standard deviations of drift and jitter on each axis, and the time constant of the drift."""

    drift_m: float
    jitter_m: float
    drift_s: float = DEFAULT_DRIFT_S

    @property
    def end_tolerance_m(self) -> float:
        """The distance by which GPS error alone can extend a route into an edge."""
        return min(3 * math.hypot(self.drift_m, self.jitter_m), _MAX_END_TOLERANCE_M)

    @property
    def outlier_threshold_m(self) -> float:
        """The minimum jump between consecutive fixes that can indicate an outlier."""
        return 10 + 6 * self.jitter_m + self.drift_m

    @property
    def white_noise_m2(self) -> float:
        """The variance that drift does not explain: jitter, swerving, and the map's discretised curves."""
        return self.jitter_m**2 + (0.2 * self.drift_m) ** 2 + 0.25


def estimate_initial_noise(fixes: RecordArray, accuracy_m: float, *, has_times: bool) -> GpsNoise:
    """Estimate the noise from `fixes` and their reported `accuracy_m` (0 if absent), without a network."""
    buffer = np.empty(_MAX_DIFFERENCE_COUNT)
    drift_m, jitter_m = _estimate_noise_from_differences(fixes, buffer) if has_times else (0.0, 0.0)
    prior_drift_m = _DEFAULT_DRIFT_M
    if accuracy_m:
        prior_drift_m = max(accuracy_m / _ACCURACY_TO_SIGMA_RATIO, _MIN_REPORTED_DRIFT_M)
    return GpsNoise(max(min(drift_m, _DRIFT_RANGE_M[1]), prior_drift_m), jitter_m)


def average_fixes(fixes: RecordArray, noise: GpsNoise) -> tuple[RecordArray, GpsNoise]:
    """Apply a moving average of a few seconds to `fixes` if the jitter is large. Also return the new noise.

    Each sample then carries the information of the neighbouring fixes that downsampling discards.
    """
    half_width_s = min(round(noise.jitter_m / 3), 2)
    if not half_width_s:
        return fixes, noise
    averaged = fixes.copy()
    window_size = _apply_moving_average(fixes, half_width_s + 0.1, averaged)
    jitter_m = noise.jitter_m / math.sqrt(min(window_size, 2 * half_width_s + 1))
    return averaged, noise._replace(jitter_m=jitter_m)


def reestimate_noise(noise: GpsNoise, samples: RecordArray, anchors: RecordArray) -> GpsNoise | None:
    """Estimate the noise from the offsets of `samples` to `anchors`. Return None if `noise` is adequate."""
    count, offset_m2, change_m2, step_s = _compute_offset_statistics(samples, anchors, noise.drift_m)
    if count < _MIN_OFFSET_COUNT:
        return None
    observed_m = _OFFSET_BIAS_FACTOR * math.sqrt(max(offset_m2 - noise.jitter_m**2, 0))
    prior_weight = 1 / (1 + count * step_s / (2 * DEFAULT_DRIFT_S))  # short rides understate the error more
    prior_m = min(noise.drift_m, 3 * observed_m)
    drift_m = _clip_value((1 - prior_weight) * observed_m + prior_weight * prior_m, _DRIFT_RANGE_M)
    if count < _MIN_MATCHED_FRACTION * len(samples):
        drift_m = min(drift_m, max(noise.drift_m, _MAX_UNMATCHED_DRIFT_M))
    semivariance_m2 = _OFFSET_CHANGE_BIAS_FACTOR * change_m2 / 2 - noise.jitter_m**2
    decorrelation = _clip_value(semivariance_m2 / drift_m**2, (1e-6, 0.95))
    drift_s = _clip_value(-step_s / math.log(1 - decorrelation), _DRIFT_RANGE_S)
    drift_ratio = drift_m / noise.drift_m
    diffusion_ratio = drift_ratio**2 * noise.drift_s / drift_s
    min_ratio, max_ratio = _ACCEPTED_DRIFT_RATIO_RANGE
    if min_ratio < drift_ratio < max_ratio and diffusion_ratio < _MAX_ACCEPTED_DIFFUSION_RATIO:
        return None
    return GpsNoise(drift_m, noise.jitter_m, drift_s)


def _clip_value(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


@njit_cached
def _apply_moving_average(fixes: Any, half_width_s: float, averaged: Any) -> float:
    """Write the centred moving average of `fixes` to their copy `averaged`. Return the mean window size."""
    total_count = 0
    for i in range(len(fixes)):
        fix, east_m, north_m, count = fixes[i], 0.0, 0.0, 1
        for lag in range(1, min(i, len(fixes) - 1 - i, 20) + 1):
            before, after = fixes[i - lag], fixes[i + lag]
            if after.time_s - before.time_s > 2 * half_width_s:
                break
            if not math.isinf(before.error_scale + after.error_scale):
                east_m += before.east_m + after.east_m - 2 * fix.east_m
                north_m += before.north_m + after.north_m - 2 * fix.north_m
                count += 2
        averaged[i].east_m += east_m / count
        averaged[i].north_m += north_m / count
        averaged[i].lon += east_m / count / fix.m_per_lon
        averaged[i].lat += north_m / count / METRES_PER_DEGREE
        total_count += count
    return total_count / len(fixes)


@njit_cached
def _compute_offset_statistics(samples: Any, anchors: Any, drift_m: float) -> tuple[int, float, float, float]:
    """Summarise the steps between consecutive matched `anchors`.

    Return their count, the mean squares of the lateral offset and of its change, and the harmonic mean of
    their duration.
    """
    count, offset_m2, change_m2, rate_hz = 0, 0.0, 0.0, 0.0
    for k in range(1, len(anchors)):
        if not math.isnan(anchors[k].offset_m + anchors[k - 1].offset_m) and not samples[k].is_after_gap:
            weight = drift_m**2 / samples[k].drift_m2
            count += 1
            offset_m2 += anchors[k].offset_m ** 2 * weight
            change_m2 += (abs(anchors[k].offset_m) - abs(anchors[k - 1].offset_m)) ** 2 * weight
            rate_hz += 1 / samples[k].step_s
    return count, offset_m2 / count, change_m2 / count, count / rate_hz


@njit_cached
def _estimate_noise_from_differences(fixes: Any, buffer: FloatArray) -> tuple[float, float]:
    """Estimate the drift and the jitter in metres from second differences of `fixes` at two lags.

    Both are underestimated if the receiver smooths its output.
    """
    interval_s = math.inf
    for i in range(0, len(fixes) - 4, len(fixes) // 16 + 1):
        interval_s = min(interval_s, (fixes[i + 4].time_s - fixes[i].time_s) / 4)
    if interval_s > _MAX_FIX_INTERVAL_S or len(fixes) < _MIN_FIX_COUNT:
        return 0.0, 0.0
    lag = max(1, int(1 / interval_s + 0.5))
    short_lag_m2 = _estimate_second_difference_m2(fixes, lag, buffer)
    long_lag_m2 = _estimate_second_difference_m2(fixes, 3 * lag, buffer)
    # The variance of a second difference is 6 jitter² plus twice the variance of the drift's increment.
    # If jitter dominates, the difference between the lags is sampling error that would mimic a large drift.
    increment_m2 = 0.0
    if long_lag_m2 > 1.6 * short_lag_m2:
        increment_m2 = min(short_lag_m2 / 2, (long_lag_m2 - short_lag_m2) / 3.2)
    drift_m = math.sqrt(increment_m2 * DEFAULT_DRIFT_S / (2 * lag * interval_s))
    return drift_m, math.sqrt((short_lag_m2 - 2 * increment_m2) / 6)


@njit_cached
def _estimate_second_difference_m2(fixes: Any, lag: int, squares: FloatArray) -> float:
    """Estimate the variance of second differences of position at `lag`, with `squares` as a buffer.

    An iteratively truncated mean excludes corners and outliers.
    """
    count = 0
    for i in range(lag, len(fixes) - lag, len(fixes) // len(squares) + 1):
        before, fix, after = fixes[i - lag], fixes[i], fixes[i + lag]
        fraction = (fix.time_s - before.time_s) / (after.time_s - before.time_s)
        east_m = fix.east_m - before.east_m - fraction * (after.east_m - before.east_m)
        north_m = fix.north_m - before.north_m - fraction * (after.north_m - before.north_m)
        squares[count] = 2 * (east_m**2 + north_m**2)
        count += 1
    variance = 1e4
    for _ in range(5):
        inlier_sum, inlier_count = 0.0, 0
        for i in range(count):
            is_inlier = squares[i] <= 3 * variance
            inlier_sum += squares[i] * is_inlier
            inlier_count += is_inlier
        variance = inlier_sum / max(inlier_count, 1) / _TRUNCATED_MEAN_RATIO
    return variance
