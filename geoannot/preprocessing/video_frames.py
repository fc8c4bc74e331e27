"""Select frames of a video as photos of the street, and locate them on its track."""

from collections.abc import Iterator

import numpy as np

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.core.ride import Photo, Ride, Usable, is_in_intervals
from geoannot.readers.raw import FrameReader

FRAME_INTERVAL_S = 5

_MAX_FIX_INTERVAL_S = 3.0
"""A position that is interpolated across a longer gap may be on another street."""


def sample_frames(ride: Ride, read_frames: FrameReader) -> Iterator[Photo]:
    """Yield a frame for every `FRAME_INTERVAL_S` of riding, which excludes stops and motor vehicles."""
    track = ride.track
    if ride.usable is Usable.NOTHING or not track.timed:
        return
    # Only seconds with a fix are candidates, so a long gap in the track costs nothing.
    seconds = track.time_s[0] + np.unique(np.floor(track.time_s - track.time_s[0]))
    is_moving = track.interpolate_speed(seconds) >= ride.mode.min_speed_m_s
    riding_s = seconds[is_moving & _has_position(ride, seconds)]
    for time_s, pixels in read_frames(riding_s[FRAME_INTERVAL_S // 2 :: FRAME_INTERVAL_S]):
        if _has_position(ride, np.array([time_s]))[0]:
            lon, lat = (float(np.interp(time_s, track.time_s, values)) for values in (track.lon, track.lat))
            yield Photo(file=ride.file, lon=lon, lat=lat, time_s=time_s, clock=ride.clock, pixels=pixels)


def _has_position(ride: Ride, time_s: FloatArray) -> BoolArray:
    """Return which of `time_s` lie between two close fixes, and outside a motor vehicle."""
    fix_time_s = ride.track.time_s
    following = np.searchsorted(fix_time_s, time_s).clip(1, len(fix_time_s) - 1)
    before_s, after_s = fix_time_s[following - 1], fix_time_s[following]
    is_between = (before_s <= time_s) & (time_s <= after_s) & (after_s - before_s <= _MAX_FIX_INTERVAL_S)
    return is_between & ~is_in_intervals(time_s, ride.in_vehicle_s)
