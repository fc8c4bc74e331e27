"""Drives and pockets handed in as bicycle rides, and bicycle rides that the detectors lose.

The baseline rejects a whole ride whose median moving speed is above 30 km/h, and detects no pocket.
"""

from dataclasses import replace

import numpy as np

from benchmarks.harness import SHARED_DATA
from benchmarks.real.datasets import GUWAHATI, NEUKOELLN, PEMALANG, VERMONT, group_rides_by_day, load_rides
from geoannot import read_ride
from geoannot.core.ride import Track, Usable, is_in_intervals
from geoannot.core.timeseries import compute_moving_average
from geoannot.preprocessing.orientation import find_vertical
from geoannot.preprocessing.pairing import pair_recordings
from geoannot.preprocessing.quality import assess_quality
from geoannot.settings import Mode

_BASELINE_SPEED_M_S = 30 / 3.6
_MIN_SPEED_M_S = Mode.BICYCLE.min_speed_m_s
_DECIMATED_RATE_HZ = 20
_EXCERPT_S = 60
_TRACK_PATTERNS = ("fit/garmin*", "fit/2019*", "gpx/bike*", "gpx/osmand*", "tcx/mapmyride*")
_DRIVE_MEASURE, _RIDE_MEASURE = "% of length with a bicycle's IRI", "% of length lost as a vehicle"
_POCKET_MEASURE, _MOUNT_MEASURE = "% of pocket time measured", "% of mounted time lost as loose"

_RELEASE_PERCENTAGES = frozendict(
    {
        (_DRIVE_MEASURE, "Pemalang, motorcycle, first ride"): 100,
        (_DRIVE_MEASURE, "Pemalang, motorcycle, second ride"): 100,
        (_DRIVE_MEASURE, "Sensor Logger, car"): 100,
        (_POCKET_MEASURE, "Lüneburg, riders a and b"): 100,
        (_POCKET_MEASURE, "Lüneburg, rider c"): 100,
    }
)
"""The results of the detectors of version 0.1.0 on the unmodified recordings. All its other results are 0."""


def read_rides(*patterns):
    """Read the files in the shared data that match `patterns`, in bicycle mode."""
    return [read_ride(path) for pattern in patterns for path in sorted(SHARED_DATA.glob(pattern))]


def load_drives():
    """Load the motorised recordings as (name, held-out data, rides), in bicycle mode."""
    first_ride, second_ride = load_rides(PEMALANG, Mode.BICYCLE).values()
    directory = SHARED_DATA / "formats/physics_toolbox"
    motion, track = (read_ride(next(directory.glob(pattern)), mode="car") for pattern in ("2023*", "*.FIT"))
    paired_ride = assess_quality(replace(pair_recordings(motion, [track])[0], mode=Mode.BICYCLE))
    return [
        ("Vermont, car", "no", list(load_rides(VERMONT, Mode.BICYCLE).values())),
        ("Pemalang, motorcycle, first ride", "no", [first_ride]),
        ("Pemalang, motorcycle, second ride", "ride", [second_ride]),
        ("Sensor Logger, car", "source", read_rides("formats/sensor_logger/android*")),
        ("Physics Toolbox, car", "no", [paired_ride]),
    ]


def load_bicycle_rides():
    """Load the bicycle rides with GPS and a mounted sensor as (name, held-out data, rides)."""
    days = list(group_rides_by_day(load_rides(NEUKOELLN)).values())
    return [
        ("Neukölln, even days", "no", [ride for day in days[::2] for ride in day.values()]),
        ("Neukölln, odd days", "days", [ride for day in days[1::2] for ride in day.values()]),
        ("Guwahati", "no", list(load_rides(GUWAHATI).values())),
        ("London and Augsburg", "sources", read_rides("rides/london/*.csv", "formats/physics_toolbox/bike*")),
    ]


def degrade_ride(ride):
    """Return `ride` with samples dropped to about 20 Hz, and without gravity or a gyroscope."""
    motion = ride.motion
    accel_m_s2 = motion.accel_m_s2
    if motion.has_gravity:
        accel_m_s2 = accel_m_s2 - compute_moving_average(accel_m_s2, round(2 * motion.rate_hz))
    step = max(round(motion.rate_hz / _DECIMATED_RATE_HZ), 1)
    accel_m_s2, rate_hz = np.ascontiguousarray(accel_m_s2[:, ::step], np.float32), motion.rate_hz / step
    motion = replace(
        motion,
        time_s=motion.time_s[::step],
        accel_m_s2=accel_m_s2,
        vertical_m_s2=find_vertical(accel_m_s2, rate_hz, has_gravity=False),
        rate_hz=rate_hz,
        has_gravity=False,
        gyro_rad_s=None,
        gravity_m_s2=None,
        breaks=np.setdiff1d(-(-motion.breaks // step), [accel_m_s2.shape[1]]),
    )
    return assess_quality(replace(ride, motion=motion))


def split_ride(ride):
    """Yield the excerpts of `_EXCERPT_S` of `ride` that have fixes and acceleration, each assessed alone."""
    track, motion = ride.track, ride.motion
    for start_s in np.arange(track.time_s[0], track.time_s[-1] - _EXCERPT_S, _EXCERPT_S):
        limits_s = (start_s, start_s + _EXCERPT_S)
        fixes, samples = (slice(*np.searchsorted(part.time_s, limits_s)) for part in (track, motion))
        if fixes.stop - fixes.start < 3 or samples.stop - samples.start < _EXCERPT_S * motion.rate_hz / 2:
            continue
        names = ("time_s", "lon", "lat", "speed_m_s", "accuracy_m")
        motion_excerpt = replace(
            motion,
            **{
                name: values[..., samples]
                for name in ("time_s", "accel_m_s2", "vertical_m_s2", "gyro_rad_s", "gravity_m_s2")
                if (values := getattr(motion, name)) is not None
            },
            breaks=motion.breaks[(motion.breaks > samples.start) & (motion.breaks < samples.stop)]
            - samples.start,
        )
        track_excerpt = Track(**{name: getattr(track, name)[fixes] for name in names})
        yield assess_quality(replace(ride, track=track_excerpt, motion=motion_excerpt))


def measure_lengths(rides, *, is_drive):
    """Return the percentage of the moving length that geoannot and the baseline each get wrong.

    A drive counts only where it has acceleration, since it can get an IRI nowhere else.
    """
    lengths_m = np.zeros(3)
    for ride in rides:
        time_s = np.arange(ride.track.time_s[0], ride.track.time_s[-1]) + 0.5
        speed_m_s = ride.track.interpolate_speed(time_s)
        time_s, step_m = time_s[speed_m_s >= _MIN_SPEED_M_S], speed_m_s[speed_m_s >= _MIN_SPEED_M_S]
        if not len(time_s):
            continue
        is_wrong = is_in_intervals(time_s, ride.in_vehicle_s)
        is_baseline_wrong = np.median(step_m) > _BASELINE_SPEED_M_S
        if is_drive:
            sample_s = ride.motion.time_s
            step_m = step_m * (np.searchsorted(sample_s, time_s + 1) > np.searchsorted(sample_s, time_s))
            is_wrong = ~is_wrong & ~is_in_intervals(time_s, ride.unsteady_s)
            is_wrong &= ride.usable is Usable.ROUGHNESS
            is_baseline_wrong = not is_baseline_wrong
        lengths_m += step_m @ is_wrong, step_m.sum() * is_baseline_wrong, step_m.sum()
    return 100 * lengths_m[:2] / lengths_m[2]


def measure_unsteady_time(rides, *, is_pocket):
    """Return the percentage of the moving time that geoannot and the baseline each get wrong."""
    masks = []
    for ride in rides:
        time_s = np.arange(ride.motion.time_s[0] + 1, ride.motion.time_s[-1] - 1)
        time_s = time_s[~(ride.track.interpolate_speed(time_s) < _MIN_SPEED_M_S)]
        masks.append(is_in_intervals(time_s, ride.unsteady_s) != is_pocket)
    return 100 * np.concatenate(masks).mean(), 100 * is_pocket


def create_row(data, measure, held_out, percentages, *, variant=""):
    """Create the row of `percentages`, geoannot's and the baseline's, for a `variant` of `data`."""
    baseline = f"{percentages[1]:.1f}"
    if not variant:
        baseline += f" (0.1.0: {_RELEASE_PERCENTAGES.get((measure, data), 0):.1f})"
    return {
        "data": f"{data}; {variant}" if variant else data,
        "measure": measure,
        "geoannot": f"{percentages[0]:.1f}",
        "baseline": baseline,
        "goal": "" if variant else "0" if measure == _POCKET_MEASURE else "2 or less",
        "held out": held_out,
    }


def measure_rows():
    """Measure every data set unmodified, degraded, and in excerpts."""
    rows, bicycle_sets = [], load_bicycle_rides()
    degraded = f"{_DECIMATED_RATE_HZ} Hz, no gravity"
    for measure, data_sets in ((_DRIVE_MEASURE, load_drives()), (_RIDE_MEASURE, bicycle_sets)):
        for data, held_out, rides in data_sets:
            variants = {
                "": rides,
                degraded: map(degrade_ride, rides),
                f"{_EXCERPT_S} s excerpts": (excerpt for ride in rides for excerpt in split_ride(ride)),
            }
            for variant, variant_rides in variants.items():
                percentages = measure_lengths(variant_rides, is_drive=measure == _DRIVE_MEASURE)
                rows.append(create_row(data, measure, held_out, percentages, variant=variant))
    tracks = read_rides(*(f"formats/{pattern}" for pattern in _TRACK_PATTERNS), "rides/berlin/VM2*")
    rows.append(create_row("GPS only", _RIDE_MEASURE, "sources", measure_lengths(tracks, is_drive=False)))

    pocket_sets = [
        ("Lüneburg, riders a and b", "no", read_rides("labelled/bicycle/lueneburg-[ab]/*")),
        ("Lüneburg, rider c", "rider", read_rides("labelled/bicycle/lueneburg-c/*")),
    ]
    mounted_sets = [
        *bicycle_sets,
        ("senseBox a", "no", read_rides("labelled/bicycle/sensebox-a/*")),
        ("senseBox b", "no", read_rides("labelled/bicycle/sensebox-b/*")),
    ]
    for measure, data_sets in ((_POCKET_MEASURE, pocket_sets), (_MOUNT_MEASURE, mounted_sets)):
        for data, held_out, rides in data_sets:
            for variant, variant_rides in (("", rides), (degraded, map(degrade_ride, rides))):
                percentages = measure_unsteady_time(variant_rides, is_pocket=measure == _POCKET_MEASURE)
                rows.append(create_row(data, measure, held_out, percentages, variant=variant))
    return rows
