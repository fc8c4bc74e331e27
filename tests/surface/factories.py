"""Synthetic and real recordings as dictionaries of columns, and transformations of them."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.spatial.transform import Rotation

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.features.frames import extract_frames
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode

ACCEL_COLUMNS, GYRO_COLUMNS = ("ax", "ay", "az"), ("gx", "gy", "gz")


def create_vibration_columns(duration_s=30, *, rate_hz=100, rms_m_s2=1.0, seed=0, label=None, start_s=0.0):
    """Create white noise on all six axes, with gravity on ``az``."""
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    signals = rms_m_s2 * np.random.default_rng(seed).standard_normal((6, len(time_s)))
    signals[2] += GRAVITY_M_S2
    signals[3:] /= 20
    columns = {"time": start_s + time_s, **dict(zip(ACCEL_COLUMNS + GYRO_COLUMNS, signals, strict=True))}
    return columns if label is None else columns | {"label": np.full(len(time_s), label, object)}


def read_labelled_columns(shared, name):
    table = pyarrow.csv.read_csv(shared / "labelled" / f"{name}.csv.gz")
    return {column: table[column].to_numpy() for column in table.column_names}


def rotate_columns(columns, seed):
    rotation = Rotation.from_quat(np.random.default_rng(seed).standard_normal(4)).as_matrix()
    for names in (ACCEL_COLUMNS, GYRO_COLUMNS):
        if names[0] in columns:
            rotated = rotation @ np.array([columns[name] for name in names])
            columns = columns | dict(zip(names, rotated, strict=True))
    return columns


def splice_recordings(recordings, seed, *, segment_count=10, segment_s=30):
    """Concatenate random segments of one rider's `recordings`, drawing each class with equal probability."""
    rng, recordings_by_class, segments = np.random.default_rng(seed), defaultdict(list), []
    for columns in recordings:
        for label in sorted(set(columns["label"]) - {"", None}):
            recordings_by_class[label].append(columns)
    for index, label in enumerate(rng.choice(sorted(recordings_by_class), segment_count)):
        columns = recordings_by_class[label][rng.integers(len(recordings_by_class[label]))]
        rows = np.flatnonzero(columns["label"] == label)
        time_s = columns["time"] - columns["time"][rng.choice(rows[: len(rows) // 2])]
        mask = (time_s >= 0) & (time_s < segment_s - 0.004)
        segment = {name: column[mask] for name, column in columns.items()}
        segments.append(segment | {"time": time_s[mask] + index * segment_s})
    return {name: np.concatenate([segment[name] for segment in segments]) for name in segments[0]}


def drop_gyroscope(columns):
    return {name: column for name, column in columns.items() if name not in GYRO_COLUMNS}


def create_ride(columns, mode=Mode.BICYCLE):
    return create_ride_from_columns(columns, file="ride.csv", mode=mode)


def create_frames(columns, mode=Mode.BICYCLE):
    """Return the motion and the frames of `columns`."""
    ride = create_ride(columns, mode)
    return ride.motion, extract_frames(ride)


def write_columns(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path
