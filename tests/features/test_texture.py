from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.feature_specs import SURFACE_TEXTURE
from geoannot.errors import RideError
from geoannot.features.filter_bank import BAND_COUNT
from geoannot.features.texture import REFERENCE_SPEED_M_S, extract_joint_features, extract_texture_features
from tests.surface.factories import create_frames, create_vibration_columns, rotate_columns


def compute_mean_features(columns):
    return extract_texture_features(*create_frames(columns))[0].mean(axis=0)


@pytest.mark.parametrize("extract_features", [extract_texture_features, extract_joint_features])
@given(seed=st.integers(0, 1000))
def test_features_are_invariant_to_device_rotation(extract_features, seed):
    columns = create_vibration_columns(8, seed=seed)
    np.testing.assert_allclose(
        extract_features(*create_frames(rotate_columns(columns, seed)))[0],
        extract_features(*create_frames(columns))[0],
        atol=0.01,
    )


def test_gain_changes_only_the_levels():
    low, high = (compute_mean_features(create_vibration_columns(rms_m_s2=rms)) for rms in (0.5, 1.5))
    np.testing.assert_allclose((high - low)[:BAND_COUNT], 2 * np.log10(3), atol=0.01)
    np.testing.assert_allclose((high - low)[BAND_COUNT:], 0, atol=0.05)


def test_impulses_increase_impulsiveness_more_than_level():
    stationary, impulsive = create_vibration_columns(), create_vibration_columns()
    impulsive["az"][::150] += 30
    increase = compute_mean_features(impulsive) - compute_mean_features(stationary)
    assert increase[SURFACE_TEXTURE.get_column_index("impulsiveness_2")] > increase[BAND_COUNT - 1] > 0


def test_equal_vibration_at_higher_speed_has_lower_levels():
    motion, frames = create_frames(create_vibration_columns())
    reference, fast = (
        extract_texture_features(motion, replace(frames, speed_m_s=np.full(len(frames), speed_m_s)))[0]
        for speed_m_s in (REFERENCE_SPEED_M_S, 9.0)
    )
    np.testing.assert_array_equal(reference, extract_texture_features(motion, frames)[0])
    assert (fast[:, :BAND_COUNT] < reference[:, :BAND_COUNT]).all()


def test_stop_is_detected_without_gps():
    columns = create_vibration_columns(60)
    for name, values in create_vibration_columns(20, rms_m_s2=0.02).items():
        if name != "time":
            columns[name][2000:4000] = values
    motion, frames = create_frames(columns)
    is_moving = extract_texture_features(motion, frames)[1]
    assert not is_moving[np.abs(frames.time_s - 30) < 8].any()
    assert is_moving[np.abs(frames.time_s - 30) > 12].all()


@pytest.mark.parametrize("rate_hz", [15.01, 16, 18.3, 19.6])
def test_texture_features_are_finite_at_low_sample_rates(rate_hz):
    assert np.isfinite(compute_mean_features(create_vibration_columns(rate_hz=rate_hz))).all()


def test_joint_features_reject_a_low_sample_rate():
    with pytest.raises(RideError, match=r"25 Hz.*48 Hz") as raised:
        extract_joint_features(*create_frames(create_vibration_columns(rate_hz=25)))
    assert raised.value.code == "slow_motion"
