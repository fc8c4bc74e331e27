"""Calibrate estimated IRI against a survey by robust Bayesian regression, and cross-validate the result."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from geoannot.consensus.roughness.ride_offsets import compute_robust_weight
from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import sum_by_group

_FOLD_COUNT = 5
_IRLS_ITERATIONS = 4
_INTERCEPT_SD = 0.5
"""The prior standard deviation of the log scale factor: in effect unconstrained."""
_SLOPE_SD = 0.15
"""The prior standard deviation of the slope about 1."""
_SURVEY_SD = 0.05
"""A profiler's error in log units, between runs and between lateral positions on the street."""
_OUTLIER_SDS = 4.0
"""A record with a residual of this many standard deviations, such as a typing error, has weight 0.5."""
_PRIOR_WAY_COUNT = 10.0
"""The pseudo-count of well-fitting ways that shrinks the variance ratio towards 1."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SurveyComparison:
    """A row for each survey record that was measured.

    Attributes
    ----------
    estimated, surveyed
        Log IRI.
    length_m
        The measured length of the record.
    variance
        The variance of `estimated`, excluding the scale and setup variances.
    component
        The connected component of the riders who measured the record.
    way
        The record's OSM way. Errors within a way are correlated, so its records have one fold and a total
        weight of 1.
    """

    estimated: FloatArray
    surveyed: FloatArray
    length_m: FloatArray
    variance: FloatArray
    component: IntArray
    way: IntArray


class SurveyCalibration(NamedTuple):
    """A linear correction from estimated to surveyed log IRI, with a random intercept for each component.

    Attributes
    ----------
    centre
        The mean estimated log IRI, about which the slope applies.
    coefficients, covariance
        The posterior mean and covariance of the correction's intercept and slope.
    component_offset
        The random intercepts.
    remaining_variance_fraction
        For each component, the posterior variance of its intercept over the prior variance.
    variance_ratio
        Observed over expected squared residuals.
    """

    centre: float
    coefficients: FloatArray
    covariance: FloatArray
    component_offset: FloatArray
    remaining_variance_fraction: FloatArray
    variance_ratio: float

    def calibrate_values(self, value: FloatArray, component: IntArray) -> FloatArray:
        """Convert the log IRI `value`, measured by `component`, to the scale of the survey."""
        intercept, slope = self.coefficients
        return value + intercept + slope * (value - self.centre) + self.component_offset[component]

    def compute_scale_variance(self, value: FloatArray, component: IntArray) -> FloatArray:
        """Compute the posterior variance of the correction at `value` in `component`."""
        design = np.column_stack([self.remaining_variance_fraction[component], value - self.centre])
        return np.einsum("ij,jk,ik->i", design, self.covariance, design)


def fit_survey_calibration(comparison: SurveyComparison, component_variance: FloatArray) -> SurveyCalibration:
    """Fit the correction by IRLS. A few records determine the intercept; only many can change the slope.

    `component_variance` is the prior variance of each random intercept. A component without a record in
    `comparison` gets only the common correction.
    """
    component, component_count = comparison.component, len(component_variance)
    _, way, records_per_way = np.unique(comparison.way, return_inverse=True, return_counts=True)
    variance = comparison.variance + _SURVEY_SD**2
    centre = float(comparison.estimated.mean())
    design = np.column_stack([np.ones(len(way)), comparison.estimated - centre])
    difference = comparison.surveyed - comparison.estimated
    augmented = np.column_stack([design, difference])
    residual, variance_ratio = difference - np.median(difference), 1.0
    for _ in range(_IRLS_ITERATIONS):
        outlier_ratio = residual**2 / (_OUTLIER_SDS**2 * variance_ratio * variance)
        record_weight = compute_robust_weight(outlier_ratio) / records_per_way[way]
        chi_squared = record_weight @ (residual**2 / variance)
        variance_ratio = float((chi_squared + _PRIOR_WAY_COUNT) / (record_weight.sum() + _PRIOR_WAY_COUNT))
        weight = record_weight / (variance_ratio * variance)
        # Eliminating the random intercepts leaves two unknowns for any number of components.
        precision = sum_by_group(component, weight, component_count) + 1 / component_variance
        sums = sum_by_group(component, weight[:, None] * augmented, component_count).T
        moments = (augmented.T * weight) @ augmented - (sums / precision) @ sums.T
        covariance = np.linalg.inv(moments[:2, :2] + np.diag([_INTERCEPT_SD**-2, _SLOPE_SD**-2]))
        coefficients = covariance @ moments[:2, 2]
        component_offset = (sums[2] - coefficients @ sums[:2]) / precision
        residual = difference - design @ coefficients - component_offset[component]
    return SurveyCalibration(
        centre=centre,
        coefficients=coefficients,
        covariance=covariance,
        component_offset=component_offset,
        remaining_variance_fraction=1 / (component_variance * precision),
        variance_ratio=variance_ratio,
    )


def cross_validate_calibration(
    comparison: SurveyComparison, component_variance: FloatArray
) -> dict[str, Any]:
    """Compute the length-weighted RMSE in m/km, uncalibrated and by k-fold cross-validation grouped by way.

    The result is the ``reference`` entry of the manifest. With one way, the cross-validated RMSE is None.
    """
    ways, way = np.unique(comparison.way, return_inverse=True)
    surveyed_m_per_km = np.exp(comparison.surveyed)

    def compute_rmse(log_iri: FloatArray) -> float:
        squared_error = (np.exp(log_iri) - surveyed_m_per_km) ** 2
        return round(float(np.sqrt(np.average(squared_error, weights=comparison.length_m))), 2)

    out_of_fold = np.empty(len(way))
    for fold in range(min(_FOLD_COUNT, len(ways)) if len(ways) > 1 else 0):
        is_test = way % _FOLD_COUNT == fold
        training = SurveyComparison(**{name: column[~is_test] for name, column in vars(comparison).items()})
        out_of_fold[is_test] = fit_survey_calibration(training, component_variance).calibrate_values(
            comparison.estimated[is_test], comparison.component[is_test]
        )
    return {
        "stretches": len(way),
        "ways": len(ways),
        "unanchored_rmse_m_per_km": compute_rmse(comparison.estimated),
        "cross_validated_rmse_m_per_km": compute_rmse(out_of_fold) if len(ways) > 1 else None,
    }
