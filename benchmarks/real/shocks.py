"""Shocks against logged potholes, photographed damage and repeated rides.

The baseline is a fixed threshold on the vertical acceleration, set for each ride to give as many detections.
"""

from itertools import permutations

import numpy as np
from scipy.signal import find_peaks

from benchmarks.real import datasets
from geoannot.core.geodesy import compute_distance_m
from geoannot.defects.shocks import detect_shocks
from geoannot.publish.ride_view.page_data import MAX_BUMPS

EVENT_WINDOW_S = (-2.5, 0.5)
"""The times of a shock relative to its mark. A passenger presses the button after the hit."""
RADIUS_M = 15
HELD_OUT = "all: the thresholds were set beforehand"


def detect_both(ride):
    """Return the times of the shocks and of the baseline's peaks, each strongest first."""
    shocks, motion = detect_shocks(ride), ride.motion
    magnitude_m_s2 = np.abs(motion.vertical_m_s2)
    peaks = find_peaks(magnitude_m_s2, distance=motion.rate_hz)[0]
    peaks = peaks[ride.track.interpolate_speed(motion.time_s[peaks]) >= ride.mode.min_speed_m_s]
    strongest = peaks[np.argsort(-magnitude_m_s2[peaks])[: len(shocks)]]
    return shocks.time_s[np.argsort(-shocks.peak_m_s2)], motion.time_s[strongest]


def interpolate_positions(ride, time_s):
    track = ride.track
    return np.column_stack([np.interp(time_s, track.time_s, axis) for axis in (track.lon, track.lat)])


def is_near(positions, others):
    """Return which of `positions` are within `RADIUS_M` of any of `others`."""
    return (compute_distance_m(*positions.T[:, :, None], *others.T) <= RADIUS_M).any(axis=1)


def create_row(data, measure, values):
    columns = dict(zip(("geoannot", "baseline"), values, strict=True))
    return {"data": data, "measure": measure, **columns, "goal": "-", "held out": HELD_OUT}


def measure_vermont():
    [ride] = datasets.load_rides(datasets.VERMONT).values()
    events, detections = datasets.load_vermont_events(), detect_both(ride)
    mark_s, is_normal = np.asarray(events["time"]), np.asarray(events["event"]) == "NORMAL"
    lags_s = [time_s - mark_s[:, None] for time_s in detections]
    matches = [(lag_s >= EVENT_WINDOW_S[0]) & (lag_s <= EVENT_WINDOW_S[1]) for lag_s in lags_s]
    return [
        create_row("Vermont", measure, [f"{mask.sum()} of {len(mask)}" for mask in map(select, matches)])
        for measure, select in {
            "logged potholes and bumps with a shock": lambda match: match[~is_normal].any(axis=1),
            "marks of normal road with a shock": lambda match: match[is_normal].any(axis=1),
            "shocks at a logged pothole or bump": lambda match: match[~is_normal].any(axis=0),
            "worst bumps at a logged pothole or bump": lambda match: match[~is_normal, :MAX_BUMPS].any(
                axis=0
            ),
        }.items()
    ]


def measure_guwahati():
    rides = [ride for ride in datasets.load_rides(datasets.GUWAHATI).values() if len(detect_shocks(ride))]
    tracks = [np.column_stack([ride.track.lon, ride.track.lat]) for ride in rides]
    damage = datasets.load_guwahati_defects()
    damage = np.column_stack([damage["lon"], damage["lat"]])
    repeated, photographed = [], []
    for detections in zip(*map(detect_both, rides), strict=True):
        positions = list(map(interpolate_positions, rides, detections, strict=True))
        # Chance is the fraction of all fixes that are as near to a detection.
        chance = np.mean(
            [is_near(track, points).mean() for track, points in zip(tracks, positions, strict=True)]
        )
        hits = [
            is_near(positions[a][:MAX_BUMPS], positions[b])[is_near(positions[a][:MAX_BUMPS], tracks[b])]
            for a, b in permutations(range(len(rides)), 2)
        ]
        repeated.append(f"{np.concatenate(hits).mean():.0%} (chance {chance:.0%})")
        hits = [
            is_near(damage, points)[is_near(damage, track)]
            for track, points in zip(tracks, positions, strict=True)
        ]
        photographed.append(f"{np.concatenate(hits).mean():.0%} (chance {chance:.0%})")
    return [
        create_row("Guwahati", f"worst bumps with a shock within {RADIUS_M} m on another ride", repeated),
        create_row("Guwahati", f"photographed damage with a shock within {RADIUS_M} m", photographed),
    ]


def measure_rows():
    return [*measure_vermont(), *measure_guwahati()]
