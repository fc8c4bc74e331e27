"""Shocks: peaks of the vertical acceleration that are far above the vibration around them.

A fixed threshold reports every stone of a sett street and depends on the mount and the speed. The ratio
to the local background depends on neither, because both scale the peak and the background alike.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.geodesy import wrap_longitude
from geoannot.core.passes import MIN_RATE_HZ
from geoannot.core.ride import Motion, Ride, Usable, is_in_intervals
from geoannot.core.timeseries import compute_block_means, split_into_blocks
from geoannot.settings import Mode

MIN_CONTRAST = 6.0
"""The minimum ratio of a peak to the background RMS. Stationary Gaussian vibration does not reach it."""
MIN_PEAK_M_S2 = 2.0
"""A weaker peak is not a defect, however smooth the street around it is."""

_BLOCK_S = 0.25
"""About the time in which both wheels cross a short defect."""
_BACKGROUND_S = 3.0
"""The background is measured over this time before a peak and after it, and the higher one is used. The
start of a rough surface is therefore not a shock."""
_MIN_SEPARATION_S = 1.0
"""The rear wheel and the ringing of the vehicle follow within this time, and belong to the same shock."""
_MIN_BACKGROUND_M_S2 = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class Shocks:
    """The shocks of one ride, in time order.

    Attributes
    ----------
    time_s
        The time of the peak, on the clock of the ride.
    lon, lat, speed_m_s
        The track, interpolated at that time.
    peak_m_s2
        The magnitude of the vertical acceleration at the peak. It depends on the setup and the speed.
    contrast
        `peak_m_s2` over the RMS of the background.
    """

    time_s: FloatArray
    lon: FloatArray
    lat: FloatArray
    speed_m_s: FloatArray
    peak_m_s2: FloatArray
    contrast: FloatArray

    def __len__(self) -> int:
        return len(self.time_s)

    def take(self, rows: IntArray | BoolArray) -> Shocks:
        """Return the shocks selected by `rows`, an index array or a mask."""
        return Shocks(**{name: column[rows] for name, column in vars(self).items()})


def detect_shocks(ride: Ride) -> Shocks:
    """Detect the shocks of `ride`, excluding stops, pushing, and motorised or unsteady intervals.

    A walk has none, since every step is a shock, and neither has a ride that is unusable for roughness.
    """
    motion, track = ride.motion, ride.track
    if (
        not motion
        or motion.rate_hz < MIN_RATE_HZ
        or ride.usable is not Usable.ROUGHNESS
        or ride.mode is Mode.WALK
    ):
        return Shocks(**dict.fromkeys(Shocks.__dataclass_fields__, np.empty(0)))
    time_s, peak_m_s2, contrast = _find_peaks(motion)
    shocks = Shocks(
        time_s=time_s,
        lon=wrap_longitude(np.interp(time_s, track.time_s, np.unwrap(track.lon, period=360))),
        lat=np.interp(time_s, track.time_s, track.lat),
        speed_m_s=track.interpolate_speed(time_s),
        peak_m_s2=peak_m_s2,
        contrast=contrast,
    )
    is_excluded = is_in_intervals(time_s, ride.in_vehicle_s) | is_in_intervals(time_s, ride.unsteady_s)
    return shocks.take((shocks.speed_m_s >= ride.mode.min_speed_m_s) & ~is_excluded)


def _find_peaks(motion: Motion) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the time, magnitude and contrast of each peak of `motion` that meets the thresholds."""
    block_size = round(_BLOCK_S * motion.rate_hz)
    # Subtracting the moving average removes the offset that tilt and cornering leave in the vertical.
    offset_m_s2 = ndimage.uniform_filter1d(motion.vertical_m_s2, 4 * block_size + 1)
    magnitude_m_s2 = np.abs(motion.vertical_m_s2 - offset_m_s2)
    blocks = split_into_blocks(magnitude_m_s2, block_size)
    peak_sample = blocks.argmax(axis=1) + block_size * np.arange(len(blocks))
    peak_m_s2 = magnitude_m_s2[peak_sample].astype(np.float64)

    half_width = round(_BACKGROUND_S / _BLOCK_S / 2)
    rms_m_s2 = np.sqrt(compute_block_means(magnitude_m_s2**2, block_size))
    median_m_s2 = ndimage.median_filter(rms_m_s2, 2 * half_width + 1, mode="mirror")
    padded_m_s2 = np.pad(median_m_s2, half_width + 1, "edge")
    background_m_s2 = np.maximum(padded_m_s2[: len(blocks)], padded_m_s2[-len(blocks) :])
    contrast = peak_m_s2 / np.maximum(background_m_s2, _MIN_BACKGROUND_M_S2)

    separation = round(_MIN_SEPARATION_S / _BLOCK_S)
    is_maximum = peak_m_s2 == ndimage.maximum_filter1d(peak_m_s2, 2 * separation + 1)
    rows = np.flatnonzero(is_maximum & (contrast >= MIN_CONTRAST) & (peak_m_s2 >= MIN_PEAK_M_S2))
    rows = rows[np.diff(rows, prepend=-separation - 1) > separation]  # equal maxima
    return motion.time_s[peak_sample[rows]], peak_m_s2[rows], contrast[rows]
