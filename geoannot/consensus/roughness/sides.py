"""Combine the two sides of a section, which riders in opposite directions measure separately.

A section's value is the mean of its sides' values, in log units. The difference between the sides is a random
effect, whose variance each run estimates from its own sections with both directions.
"""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import FloatArray

PRIOR_DIRECTION_SD = 0.17
"""The standard deviation of the log difference between the sides: the RMS of those in two real data sets."""
_PRIOR_LOG_VARIANCE_SD = 1.2
"""The width of the log-normal prior of the variance: data sets and estimators differ by a factor of 10."""
_MAX_SQUARED_DIFFERENCE = 9
"""Standardized differences are winsorized at 3 standard deviations."""
_SCORING_ITERATIONS, _MAX_STEP = 10, 0.5
"""Together they limit the standard deviation to a factor of 12 from `PRIOR_DIRECTION_SD`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sides:
    """The measurements of each side, in arrays of the shape (sections, 2): forward, and then backward.

    Attributes
    ----------
    mean
        The weighted mean of the side's passes, without their ride offsets; 0 for a side without passes.
    variance
        The noise variance of `mean`, inflated by the robust weights; infinite for a side without passes.
    """

    mean: FloatArray
    variance: FloatArray

    def estimate_direction_variance(self) -> float:
        """Estimate the variance of the true difference between the sides, by penalized Fisher scoring."""
        noise_variance = self.variance.sum(axis=1)
        has_both = np.isfinite(noise_variance)
        noise_variance = noise_variance[has_both]
        squared_difference = np.diff(self.mean[has_both])[:, 0] ** 2
        log_ratio, prior_precision = 0.0, _PRIOR_LOG_VARIANCE_SD**-2
        for _ in range(_SCORING_ITERATIONS):
            variance = PRIOR_DIRECTION_SD**2 * np.exp(log_ratio)
            total = variance + noise_variance
            fraction = variance / total
            score = fraction @ (np.minimum(squared_difference / total, _MAX_SQUARED_DIFFERENCE) - 1) / 2
            step = (score - prior_precision * log_ratio) / (fraction @ fraction / 2 + prior_precision)
            log_ratio += np.clip(step, -_MAX_STEP, _MAX_STEP)
        return float(PRIOR_DIRECTION_SD**2 * np.exp(log_ratio))

    def compute_weights(self, direction_variance: float) -> FloatArray:
        """Compute the weight of each side in the posterior mean of its section's value.

        The weights tend to 0.5 each where `direction_variance` dominates, however many riders a side has,
        and to inverse-variance weights where noise dominates.
        """
        precision = 1 / (direction_variance / 2 + self.variance)
        return precision / precision.sum(axis=1, keepdims=True)
