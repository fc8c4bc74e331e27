import numpy as np
import pytest

from geoannot.roughness import iso_2631, quarter_car


def test_wk_gain_matches_iso_2631_table():
    expected = {0.5: 0.418, 1: 0.482, 2: 0.531, 4: 0.967, 8: 1.036, 16: 0.768, 31.5: 0.405, 63: 0.186}
    gain = iso_2631.compute_wk_gain(np.array(list(expected)))
    assert gain == pytest.approx(list(expected.values()), rel=0.01)


def test_bicycle_is_rigid_at_long_wavelengths():
    frequency_hz, speed_m_s = np.array([0.2]), iso_2631.STANDARD_SPEED_M_S
    expected_m_s2 = 2 * np.pi * frequency_hz * speed_m_s * iso_2631.compute_wk_gain(frequency_hz)
    assert iso_2631.compute_response_m_s2(frequency_hz / speed_m_s) == pytest.approx(expected_m_s2, rel=0.01)


def test_short_wavelengths_have_higher_vibration_to_iri_ratio():
    cycles_per_m = 1 / np.array([0.4, 5.0])
    ratio = iso_2631.compute_response_m_s2(cycles_per_m) / quarter_car.compute_frequency_response(
        cycles_per_m
    )
    assert ratio[0] > 100 * ratio[1]
