"""The log IRI of street segments with its variance components, and its mean over longer segments."""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import FloatArray, IntArray
from geoannot.core.grouping import sum_by_group

_Z_90 = 1.645
"""The half-width of a 90% normal interval, in standard deviations."""
_SYSTEMATIC_CORRELATION = 0.5
"""The correlation of systematic errors between sections of a street, which have one surface and history."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentEstimates:
    """The log IRI of street segments, with variance components that differ in their correlation length.

    Attributes
    ----------
    noise_variance
        Independent between sections.
    systematic_variance
        Correlated along a street, by `_SYSTEMATIC_CORRELATION`.
    setup_variance, scale_variance
        Fully correlated: the errors of the riders' setups, and that of the scale.
    """

    value: FloatArray
    length_m: FloatArray
    noise_variance: FloatArray
    systematic_variance: FloatArray
    setup_variance: FloatArray
    scale_variance: FloatArray

    @property
    def total_variance(self) -> FloatArray:
        return self.noise_variance + self.systematic_variance + self.setup_variance + self.scale_variance

    def take_rows(self, rows: IntArray) -> SegmentEstimates:
        return SegmentEstimates(**{name: column[rows] for name, column in vars(self).items()})

    def aggregate_by_group(self, group: IntArray) -> SegmentEstimates:
        """Average IRI over distance by `group`, which has no gaps; variances follow the delta method."""
        iri_integral = self.length_m * np.exp(self.value)
        length_m, total = sum_by_group(group, self.length_m), sum_by_group(group, iri_integral)
        weight = iri_integral / total[group]
        correlated = sum_by_group(group, weight * np.sqrt(self.systematic_variance)) ** 2
        independent = sum_by_group(group, weight**2 * self.systematic_variance)
        return SegmentEstimates(
            value=np.log(total / length_m),
            length_m=length_m,
            noise_variance=sum_by_group(group, weight**2 * self.noise_variance),
            systematic_variance=_SYSTEMATIC_CORRELATION * correlated
            + (1 - _SYSTEMATIC_CORRELATION) * independent,
            setup_variance=sum_by_group(group, weight * np.sqrt(self.setup_variance)) ** 2,
            scale_variance=sum_by_group(group, weight * np.sqrt(self.scale_variance)) ** 2,
        )

    def compute_interval(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the IRI and the lower and upper limits of its 90% interval, in m/km."""
        half_width = _Z_90 * np.sqrt(self.total_variance)
        return np.exp(self.value), np.exp(self.value - half_width), np.exp(self.value + half_width)
