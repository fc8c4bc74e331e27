"""Degraded copies of a recording: what a worse recording app would have stored of the same ride."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d
lazy from scipy.signal import butter, sosfiltfilt

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Motion
from geoannot.preprocessing.orientation import find_vertical

_FILTER_ORDER = 4
_CUTOFF_TO_NYQUIST = 0.8


@dataclass(frozen=True, kw_only=True)
class Degradation:
    """A reduction of the sample rate, the removal of gravity, or both.

    Attributes
    ----------
    sample_step
        One sample in this many is kept.
    is_filtered
        Whether an anti-alias filter runs before samples are dropped.
    gravity_window_s
        The duration of the moving average that is subtracted as gravity. None keeps gravity.
    """

    sample_step: int = 1
    is_filtered: bool = False
    gravity_window_s: float | None = None

    def degrade_motion(self, motion: Motion) -> Motion:
        """Return a degraded copy of `motion`, with the vertical estimated again from what remains."""
        accel_m_s2, has_gravity = motion.accel_m_s2, motion.has_gravity
        if self.gravity_window_s and has_gravity:
            window_size = round(self.gravity_window_s * motion.rate_hz)
            accel_m_s2, has_gravity = accel_m_s2 - uniform_filter1d(accel_m_s2, window_size, axis=1), False
        accel_m_s2, rate_hz = self._decimate_samples(accel_m_s2), motion.rate_hz / self.sample_step
        breaks = np.unique(-(-motion.breaks // self.sample_step))
        return replace(
            motion,
            time_s=motion.time_s[:: self.sample_step],
            accel_m_s2=accel_m_s2,
            vertical_m_s2=find_vertical(accel_m_s2, rate_hz, has_gravity=has_gravity),
            rate_hz=rate_hz,
            has_gravity=has_gravity,
            gyro_rad_s=None if motion.gyro_rad_s is None else self._decimate_samples(motion.gyro_rad_s),
            gravity_m_s2=None,
            breaks=breaks[breaks < accel_m_s2.shape[1]],
        )

    def _decimate_samples(self, samples: FloatArray) -> FloatArray:
        if self.is_filtered and self.sample_step > 1:
            sections = butter(_FILTER_ORDER, _CUTOFF_TO_NYQUIST / self.sample_step, output="sos")
            samples = sosfiltfilt(sections, samples)
        return np.ascontiguousarray(samples[:, :: self.sample_step], np.float32)
