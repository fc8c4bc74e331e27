"""A summary of a ride in a few hundred bytes, sufficient to report it, deduplicate it and find its pair."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Clock, Problem, Ride, Track, Usable

type SamplePosition = tuple[float, float, float]
"""A key, which is a time or a fraction of the fixes, and the longitude and latitude at that key."""

_SAMPLE_POSITION_COUNT = 8
_PREFIX_SAMPLE_COUNT = 1000
"""The number of initial acceleration samples by which a truncated copy is recognised."""


@dataclass(frozen=True, kw_only=True)
class RideMetadata:
    """The metadata of a recording. The first eight fields are those of ``geoannot inspect --json``.

    Attributes
    ----------
    file, format, usable, problems, clock, is_simulated
        As in `Ride`.
    gps_fixes, accel_samples
        The numbers of GPS fixes and of acceleration samples after cleaning.
    accel_rate_hz
        None without acceleration.
    duration_s, start_s, end_s
        On the recording's `clock`; None if it has no timestamps.
    fingerprint
        A hash of the cleaned fixes and samples, independent of the file's name and container.
    positions_by_time, positions_by_fraction
        Positions at round times, and at evenly spaced fractions of the fixes.
    mean_vibration_m_s2, prefix_vibration_m_s2
        The mean absolute vertical acceleration of all samples, and of the first 1000.
    """

    file: str
    format: str
    gps_fixes: int
    accel_samples: int
    accel_rate_hz: float | None
    duration_s: float | None
    usable: Usable
    problems: tuple[Problem, ...]
    clock: Clock
    start_s: float | None
    end_s: float | None
    fingerprint: str
    positions_by_time: tuple[SamplePosition, ...] = ()
    positions_by_fraction: tuple[SamplePosition, ...] = ()
    mean_vibration_m_s2: float | None = None
    prefix_vibration_m_s2: float | None = None
    is_simulated: bool = False

    @classmethod
    def from_ride(cls, ride: Ride) -> Self:
        """Summarise `ride`."""
        track, motion = ride.track, ride.motion
        timelines_s = ([track.time_s] if track.timed else []) + ([motion.time_s] if motion else [])
        start_s = float(min(time_s[0] for time_s in timelines_s)) if timelines_s else None
        end_s = float(max(time_s[-1] for time_s in timelines_s)) if timelines_s else None
        return cls(
            file=ride.file,
            format=ride.format,
            gps_fixes=len(track),
            accel_samples=len(motion) if motion else 0,
            accel_rate_hz=round(motion.rate_hz, 2) if motion else None,
            duration_s=None if start_s is None or end_s is None else round(end_s - start_s, 3),
            usable=ride.usable,
            problems=ride.problems,
            clock=ride.clock,
            is_simulated=ride.is_simulated,
            start_s=start_s,
            end_s=end_s,
            fingerprint=_compute_fingerprint(ride),
            positions_by_time=_sample_positions_by_time(track),
            positions_by_fraction=_sample_positions_by_fraction(track),
            mean_vibration_m_s2=float(np.abs(motion.vertical_m_s2).mean()) if motion else None,
            prefix_vibration_m_s2=(
                float(np.abs(motion.vertical_m_s2[:_PREFIX_SAMPLE_COUNT]).mean()) if motion else None
            ),
        )

    @classmethod
    def from_skipped_file(cls, file: str, problem: Problem) -> Self:
        """Create the metadata of `file`, which contains no recording because of `problem`."""
        return cls(
            file=file,
            format="unknown",
            gps_fixes=0,
            accel_samples=0,
            accel_rate_hz=None,
            duration_s=None,
            usable=Usable.NOTHING,
            problems=(problem,),
            clock=Clock.NONE,
            start_s=None,
            end_s=None,
            fingerprint="",
        )


def _compute_fingerprint(ride: Ride) -> str:
    arrays = [ride.track.time_s, ride.track.lon, ride.track.lat]
    if ride.motion:
        arrays += [ride.motion.time_s, ride.motion.accel_m_s2]
    digest = xxhash.xxh3_128()
    for values in arrays:
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def _sample_positions_by_time(track: Track) -> tuple[SamplePosition, ...]:
    """Sample `track` at multiples of a power of two seconds, so that a trimmed copy has keys in common."""
    if not track.timed or len(track) < 2:
        return ()
    start_s, end_s = track.time_s[[0, -1]]
    step_s = 2.0 ** math.floor(math.log2((end_s - start_s) / _SAMPLE_POSITION_COUNT))
    time_s = np.arange(math.ceil(start_s / step_s), end_s / step_s) * step_s
    return _interpolate_positions(track, time_s, track.time_s)


def _sample_positions_by_fraction(track: Track) -> tuple[SamplePosition, ...]:
    if len(track) < 2:
        return ()
    fractions = np.linspace(0, 1, _SAMPLE_POSITION_COUNT)
    return _interpolate_positions(track, fractions, np.linspace(0, 1, len(track)))


def _interpolate_positions(
    track: Track, keys: FloatArray, fix_keys: FloatArray
) -> tuple[SamplePosition, ...]:
    """Interpolate `track`, whose fixes are at `fix_keys`, at `keys`."""
    lon, lat = (np.interp(keys, fix_keys, degrees).round(7).tolist() for degrees in (track.lon, track.lat))
    return tuple(zip(keys.tolist(), lon, lat, strict=True))
