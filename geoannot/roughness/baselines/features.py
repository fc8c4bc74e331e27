"""The input features of the baseline methods, for each frame and then for each pass."""

import numpy as np
lazy from scipy.ndimage import uniform_filter1d
lazy from scipy.signal import butter, sosfilt

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.feature_specs import (
    BASELINE_BRI,
    BASELINE_MAXIMA,
    BASELINE_MEAN_MAGNITUDE,
    BASELINE_MEAN_SQUARE,
    BASELINE_SPEED_MOMENTS,
    BASELINE_VARIANCES,
    FeatureSpec,
)
from geoannot.core.network import SECTION_LENGTH_M, Network
from geoannot.core.passes import Passes
from geoannot.core.ride import GRAVITY_M_S2, Ride
from geoannot.features.frames import Frames

_MAX_WAVELENGTH_M = 30.0
_SMOOTHING_M = 0.25
_DEFAULT_SPEED_M_S = 5.0
"""The speed assumed for a recording without GPS."""
_FILTER_SPEED_RANGE_M_S = (0.5, 45)
_MIN_MEASURED_FRACTION = 0.5
_MAX_GAP_S = 2.0
"""Two passes of a ride are consecutive if the time between them is shorter than this."""
_PAVEMENT_GROUPS = (
    ("asphalt", "chipseal"),
    ("concrete", "concrete:plates", "concrete:lanes"),
    ("paving_stones", "bricks", "brick"),
    ("sett", "cobblestone", "unhewn_cobblestone"),
    (
        "unpaved",
        "compacted",
        "fine_gravel",
        "gravel",
        "pebblestone",
        "ground",
        "dirt",
        "earth",
        "mud",
        "grass",
    ),
)
"""The two pavement types of the trail paper, followed by the other types of urban networks."""
_PAVEMENT_CODES = frozendict({tag: code for code, tags in enumerate(_PAVEMENT_GROUPS, 1) for tag in tags})
"""The code of each OSM surface value. Any other value has code 0."""
_RMS_COLUMNS = ("rms_x", "rms_y", "gyro_x", "gyro_y", "gyro_z")
"""The pass column for each column of `BASELINE_VARIANCES`."""


def extract_baseline_features(ride: Ride, frames: Frames) -> Columns:
    """Extract the baseline features of each of `frames`, as moments and maxima that can be pooled."""
    assert ride.motion is not None
    motion = ride.motion
    speed_m_s = np.nan_to_num(frames.speed_m_s, nan=_DEFAULT_SPEED_M_S)
    # Use the central half of each frame, since these halves partition the ride.
    frame_size = frames.vertical_m_s2.shape[1]
    samples = frames.first_sample[:, None] + np.arange(frame_size // 4, frame_size - frame_size // 4)

    # The cutoffs are wavelengths, so the filters run once for each half octave of speed.
    accel_m_s2, velocity_m_s = np.empty((2, *samples.shape), np.float32)
    speed_bins = np.rint(2 * np.log2(speed_m_s.clip(*_FILTER_SPEED_RANGE_M_S)))
    for speed_bin in np.unique(speed_bins):
        rows = speed_bins == speed_bin
        signals = _filter_vertical_motion(motion.vertical_m_s2, motion.rate_hz, 2 ** (speed_bin / 2))
        accel_m_s2[rows], velocity_m_s[rows] = (signal[samples[rows]] for signal in signals)

    axes = [*motion.accel_m_s2[:2], *(() if motion.gyro_rad_s is None else motion.gyro_rad_s)]
    variances = np.full((len(frames), len(BASELINE_VARIANCES.columns)), np.nan)
    variances[:, : len(axes)] = np.column_stack([axis[samples].var(axis=1) for axis in axes])
    features = {
        BASELINE_BRI: 1000 * np.abs(velocity_m_s).mean(axis=1) / speed_m_s,
        BASELINE_MEAN_SQUARE: (accel_m_s2**2).mean(axis=1),
        BASELINE_MEAN_MAGNITUDE: np.abs(accel_m_s2).mean(axis=1),
        BASELINE_VARIANCES: variances,
        BASELINE_SPEED_MOMENTS: np.column_stack([speed_m_s, speed_m_s**2]),
        BASELINE_MAXIMA: np.column_stack([accel_m_s2.max(axis=1), -accel_m_s2.min(axis=1), speed_m_s]),
    }
    return {spec.name: values.astype(np.float32) for spec, values in features.items()}


def _filter_vertical_motion(
    vertical_m_s2: FloatArray, rate_hz: float, speed_m_s: float
) -> tuple[FloatArray, FloatArray]:
    """Return the high-pass filtered `vertical_m_s2`, and the detrended and smoothed vertical velocity.

    The BRI sums the absolute increments of the double-integrated signal, which equals the integral of the
    absolute velocity. Subtracting a section's linear baseline from the height subtracts the mean velocity.
    """
    high_pass = butter(2, speed_m_s / _MAX_WAVELENGTH_M, "highpass", fs=rate_hz, output="sos")
    accel_m_s2 = sosfilt(high_pass, vertical_m_s2 - vertical_m_s2.mean(dtype=np.float64))
    velocity_m_s = np.cumsum(accel_m_s2) / rate_hz
    samples_per_m = rate_hz / speed_m_s
    trend_m_s = uniform_filter1d(velocity_m_s, round(SECTION_LENGTH_M * samples_per_m))
    return accel_m_s2, uniform_filter1d(velocity_m_s - trend_m_s, max(round(_SMOOTHING_M * samples_per_m), 1))


def compute_pass_features(passes: Passes, network: Network) -> Columns:
    """Compute the papers' variables for each of `passes`. ``rms_z`` is NaN if under half was measured."""
    is_measured = passes.measured_m >= _MIN_MEASURED_FRACTION * passes.length_m

    def get_measured(spec: FeatureSpec, column: str | None = None) -> FloatArray:
        return np.where(is_measured, passes.get_feature(spec, column), np.nan)

    rms_m_s2 = np.sqrt(get_measured(BASELINE_MEAN_SQUARE))
    speed_m_s = get_measured(BASELINE_SPEED_MOMENTS, "speed_m_s")
    squared_speed_m2_s2 = get_measured(BASELINE_SPEED_MOMENTS, "squared_speed_m2_s2")
    surface_tags = network.get_way_column("surface", passes.edges).to_pylist()
    columns = {
        "bri": get_measured(BASELINE_BRI),
        "rms_z": rms_m_s2,
        "grms": rms_m_s2 / GRAVITY_M_S2,
        "max_z": get_measured(BASELINE_MAXIMA, "upward_m_s2"),
        "min_z": -get_measured(BASELINE_MAXIMA, "downward_m_s2"),
        # All sections of the trail paper have this length.
        "sum_z": get_measured(BASELINE_MEAN_MAGNITUDE) * SECTION_LENGTH_M / speed_m_s,
        "speed": speed_m_s,
        "speed_variance": np.maximum(squared_speed_m2_s2 - speed_m_s**2, 0),
        "max_speed": get_measured(BASELINE_MAXIMA, "speed_m_s"),
        "pavement": np.array([_PAVEMENT_CODES.get(tag, 0) for tag in surface_tags], float)[passes.edge_row],
    }
    for name, axis in zip(_RMS_COLUMNS, BASELINE_VARIANCES.columns, strict=True):
        columns[name] = np.nan_to_num(np.sqrt(get_measured(BASELINE_VARIANCES, axis)))
    gap_s = np.abs(passes.start_s[1:] - passes.end_s[:-1])
    has_previous = np.zeros(len(passes), bool)
    has_previous[1:] = (np.diff(passes.ride) == 0) & (gap_s < _MAX_GAP_S)
    for name in ("bri", "rms_z"):
        columns[f"previous_{name}"] = np.where(has_previous, np.roll(columns[name], 1), np.nan)
    return columns
