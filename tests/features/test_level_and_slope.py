from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from geoannot.core.ride import GRAVITY_M_S2
from geoannot.features.level_and_slope import LEVEL, SLOPE, extract_level_and_slope
from geoannot.features.texture import REFERENCE_SPEED_M_S
from tests.surface.factories import ACCEL_COLUMNS, create_frames, create_vibration_columns, rotate_columns


def compute_mean_features(columns):
    return extract_level_and_slope(*create_frames(columns))[0].mean(axis=0)


def create_band_limited_columns(low_hz, high_hz):
    """Create a minute of noise between `low_hz` and `high_hz` at 200 Hz, without gravity."""
    columns = create_vibration_columns(60, rate_hz=200, rms_m_s2=3)
    sections = butter(4, (low_hz, high_hz), "bandpass", fs=200, output="sos")
    return columns | {name: sosfilt(sections, columns[name] - columns[name].mean()) for name in ACCEL_COLUMNS}


@given(seed=st.integers(0, 1000))
def test_features_are_invariant_to_rotation_and_to_removal_of_gravity(seed):
    columns = create_vibration_columns(8, seed=seed)
    expected = compute_mean_features(columns)
    np.testing.assert_allclose(compute_mean_features(rotate_columns(columns, seed)), expected, atol=0.01)
    without_gravity = columns | {"az": columns["az"] - GRAVITY_M_S2}
    np.testing.assert_allclose(compute_mean_features(without_gravity), expected, atol=0.01)


def test_gain_changes_only_the_level():
    low, high = (compute_mean_features(create_vibration_columns(rms_m_s2=rms)) for rms in (0.5, 1.5))
    np.testing.assert_allclose(high - low, [2 * np.log10(3), 0], atol=0.01)


@pytest.mark.parametrize("sample_step", [2, 4, 8, 10, 13])
def test_dropping_samples_preserves_the_level(sample_step):
    columns = create_band_limited_columns(8, 40)
    features = compute_mean_features({name: column[::sample_step] for name, column in columns.items()})
    assert features[LEVEL] == pytest.approx(compute_mean_features(columns)[LEVEL], abs=0.1)
    assert np.isnan(features[SLOPE]) == (200 / sample_step < 48)


def test_slope_is_higher_for_finer_texture():
    coarse, fine = (compute_mean_features(create_band_limited_columns(*band)) for band in ((4, 12), (12, 30)))
    assert coarse[SLOPE] < -0.5 < 0.5 < fine[SLOPE]


def test_pedalling_changes_neither_feature():
    motion, frames = create_frames(create_vibration_columns())
    pedalling = replace(motion, accel_m_s2=motion.accel_m_s2 + 3 * np.sin(2 * np.pi * 1.3 * motion.time_s))
    expected = extract_level_and_slope(motion, frames)[0]
    np.testing.assert_allclose(extract_level_and_slope(pedalling, frames)[0], expected, atol=0.03)


def test_equal_vibration_at_higher_speed_has_a_lower_level():
    motion, frames = create_frames(create_vibration_columns())
    reference, fast = (
        extract_level_and_slope(motion, replace(frames, speed_m_s=np.full(len(frames), speed_m_s)))[0]
        for speed_m_s in (REFERENCE_SPEED_M_S, 9.0)
    )
    np.testing.assert_array_equal(reference, extract_level_and_slope(motion, frames)[0])
    assert (fast[:, LEVEL] < reference[:, LEVEL]).all()
