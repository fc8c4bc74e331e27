import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.features.filter_bank import (
    BAND_COUNT,
    BAND_EDGES_HZ,
    compute_block_energies,
    count_resolvable_bands,
)
from tests.surface.factories import create_frames, create_vibration_columns


@given(band=st.integers(2, BAND_COUNT - 1), rate_hz=st.floats(100, 500))
def test_sine_energy_is_in_its_band_at_any_sample_rate(band, rate_hz):
    columns = create_vibration_columns(12, rate_hz=rate_hz, rms_m_s2=0.01)
    columns["ax"] += 2 * np.sin(2 * np.pi * np.sqrt(BAND_EDGES_HZ[band : band + 2].prod()) * columns["time"])
    energy = compute_block_energies(*create_frames(columns))[:, 2:].mean(axis=(0, 1))
    assert energy[band] == pytest.approx(2, rel=0.1)
    assert np.delete(energy, band).max() < 0.35


def test_lower_sample_rate_resolves_fewer_bands():
    assert [count_resolvable_bands(rate_hz) for rate_hz in (20, 25, 50, 100, 400)] == [3, 4, 6, 8, 8]


def test_step_across_a_gap_causes_no_ringing():
    first = create_vibration_columns(10, rms_m_s2=0.05)
    second = create_vibration_columns(10, rms_m_s2=0.05, start_s=20, seed=1)
    second["ax"] += 3
    columns = {name: np.append(first[name], second[name]) for name in first}
    assert compute_block_energies(*create_frames(columns)).max() < 0.01
