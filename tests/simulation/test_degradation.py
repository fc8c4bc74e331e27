from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.simulation.degradation import Degradation
from tests.roughness.factories import create_ride

MOTION = create_ride(np.random.default_rng(0).standard_normal(20_000)).motion


@given(st.integers(1, 6))
def test_dropping_samples_preserves_variance(sample_step):
    motion = Degradation(sample_step=sample_step).degrade_motion(MOTION)
    assert motion.rate_hz == pytest.approx(MOTION.rate_hz / sample_step)
    assert motion.vertical_m_s2.std() == pytest.approx(1, abs=0.05)


def test_anti_alias_filter_removes_variance_above_nyquist_frequency():
    motion = Degradation(sample_step=4, is_filtered=True).degrade_motion(MOTION)
    assert motion.vertical_m_s2.var() == pytest.approx(0.18, abs=0.02)


def test_removing_gravity_preserves_vibration():
    motion = Degradation(gravity_window_s=5).degrade_motion(MOTION)
    assert not motion.has_gravity
    assert np.abs(motion.accel_m_s2.mean(axis=1)).max() < 0.01
    assert abs(np.corrcoef(motion.vertical_m_s2, MOTION.vertical_m_s2)[0, 1]) > 0.99


def test_breaks_index_first_remaining_sample_after_each_gap():
    motion = replace(MOTION, breaks=np.array([8, 13, 14, len(MOTION) - 1]))
    assert Degradation(sample_step=4).degrade_motion(motion).breaks.tolist() == [2, 4]
