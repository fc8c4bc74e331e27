"""Synthetic rides, and accessors for the results of preprocessing them."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from geoannot.core.ride import is_in_intervals
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode
from tests.readers.factories import (
    START_S,
    create_ride_columns,
    create_speed_profile,
    get_acceleration,
    replace_acceleration,
)

RIDE = create_ride_columns(60)
RIDE_WITH_STOPS = create_ride_columns(400, rate_hz=25, speed=create_speed_profile(60, 250))
RIDE_WITH_OTHER_STOPS = create_ride_columns(400, rate_hz=25, speed=create_speed_profile(130, 330), seed=1)
RIDE_WITHOUT_STOPS = create_ride_columns(400, rate_hz=25)


def create_ride(columns, *, mode=Mode.BICYCLE, shift_s=0.0, clock=None, file="synthetic"):
    """Preprocess `columns` with `shift_s` added to its times, and override its clock if `clock` is given."""
    if shift_s:
        columns = columns | {"time": columns["time"] + shift_s}
    ride = create_ride_from_columns(columns, file=file, mode=mode)
    return replace(ride, clock=clock) if clock else ride


def select_rows(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def get_problem_codes(ride):
    return {problem.code for problem in ride.problems}


def compute_covered_fraction(intervals, start_s, end_s):
    """Return the fraction of the elapsed seconds from `start_s` to `end_s` that are in `intervals`."""
    return is_in_intervals(START_S + np.arange(start_s, end_s), intervals).mean()


def add_pocket_swing(columns, start_s=0):
    """Rotate the acceleration with the pedalling from `start_s`, with 15 s of coasting in each minute."""
    elapsed_s = columns["time"] - START_S
    angle_rad = 0.3 * np.sin(2 * np.pi * 1.2 * elapsed_s) * (elapsed_s >= start_s) * (elapsed_s % 60 < 45)
    rotation = Rotation.from_rotvec(np.outer(angle_rad, [0, 1, 0]))
    return replace_acceleration(columns, rotation.apply(get_acceleration(columns).T).T)
