import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.roughness import quarter_car


def generate_profile_m(station_m, seed):
    rng = np.random.default_rng(seed)
    wavelength_m, phase = rng.uniform(1.5, 25, 12), rng.uniform(0, 7, 12)
    return 1e-4 * (wavelength_m * np.sin(2 * np.pi * station_m[:, None] / wavelength_m + phase)).sum(axis=1)


@pytest.mark.parametrize("wavelength_m", [1.0, 2.3, 6.0, 15.0, 30.0])
def test_iri_of_sine_matches_equations_of_motion(wavelength_m):
    s = 2j * np.pi * quarter_car.SPEED_M_S / wavelength_m
    suspension = 63.3 + 6 * s
    body, wheel = np.linalg.solve(
        [[s**2 + suspension, -suspension], [-suspension, 0.15 * s**2 + suspension + 653]], [0, 653]
    )
    gain = abs(body - wheel) * np.sinc(0.25 / wavelength_m)
    station_m = np.arange(0, 700, 0.025)
    height_m = 0.001 * np.sin(2 * np.pi * station_m / wavelength_m)

    [iri] = quarter_car.compute_iri_m_per_km(station_m, height_m, np.array([90, 690]))

    assert iri == pytest.approx(gain * 4 / wavelength_m, rel=0.005)
    assert quarter_car.compute_frequency_response(np.array([1 / wavelength_m])) == pytest.approx(gain)


@given(st.integers(0, 10**6), st.floats(-0.2, 0.2), st.floats(0.1, 10))
def test_iri_is_independent_of_grade_and_linear_in_height(seed, grade, factor):
    station_m, limits_m = np.arange(0, 100.1, 0.1), np.array([0, 33.33, 100])
    height_m = generate_profile_m(station_m, seed)
    graded_iri = quarter_car.compute_iri_m_per_km(
        station_m, 500 + grade * station_m + factor * height_m, limits_m
    )
    assert graded_iri == pytest.approx(
        factor * quarter_car.compute_iri_m_per_km(station_m, height_m, limits_m), rel=1e-5
    )


def test_iri_is_equal_for_uniform_and_irregular_sampling():
    uniform_m, limits_m = np.arange(0, 200.01, 0.025), np.array([0, 100, 190])
    relative_errors = []
    for seed in range(200):
        irregular_m = np.append(0, np.cumsum(np.random.default_rng(seed).uniform(0.005, 0.1, 3900)))
        uniform_iri, irregular_iri = (
            quarter_car.compute_iri_m_per_km(x, generate_profile_m(x, seed), limits_m)
            for x in (uniform_m, irregular_m)
        )
        relative_errors.append(np.abs(irregular_iri / uniform_iri - 1))
    # The discretisation error is random: it exceeds 0.5% for about 2% of profiles.
    assert np.median(relative_errors) < 0.002
    assert np.quantile(relative_errors, 0.97) < 0.005
    assert np.max(relative_errors) < 0.008


def test_moving_average_removes_wavelength_of_its_base():
    station_m = np.arange(0, 100, 0.025)
    height_m = 0.003 * np.sin(2 * np.pi * station_m / 0.25)
    assert quarter_car.compute_iri_m_per_km(station_m, height_m, np.array([20, 90])) < 0.01
