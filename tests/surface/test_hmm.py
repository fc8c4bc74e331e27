import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from geoannot.surface.hmm import compute_local_mean, smooth_log_likelihoods

PRIOR = np.array([0.5, 0.5])


def compute_smoothed_probability(log_odds, time_s=None):
    time_s = np.arange(len(log_odds), dtype=float) if time_s is None else time_s
    log_likelihoods = np.column_stack([np.zeros(len(log_odds)), log_odds])
    smoothed = smooth_log_likelihoods(
        log_likelihoods, time_s, PRIOR, mean_duration_s=100, window_weight=0.5, posterior_weight=0.25
    )
    return softmax(smoothed, axis=1)[:, 1]


@given(seed=st.integers(0, 1000), change_index=st.integers(20, 80))
def test_smoothing_removes_noise_and_preserves_the_change_point(seed, change_index):
    expected = np.arange(100) >= change_index
    log_odds = np.where(expected, 3.0, -3.0) + 2 * np.random.default_rng(seed).standard_normal(100)
    error_indices = np.flatnonzero((compute_smoothed_probability(log_odds) > 0.5) != expected)
    assert (np.abs(error_indices - change_index) <= 3).all()


def test_weak_evidence_does_not_accumulate_over_a_long_segment():
    assert 0.6 < compute_smoothed_probability(np.full(3000, 0.2))[1500] < 0.9


def test_windows_across_a_long_gap_are_independent():
    log_odds, time_s = np.append(np.full(50, 5.0), -1), np.arange(51.0)
    assert compute_smoothed_probability(log_odds, time_s)[-1] > 0.5
    time_s[-1] += 3600
    assert compute_smoothed_probability(log_odds, time_s)[-1] < 0.5


def test_local_mean_excludes_invalid_rows():
    values, time_s = np.array([[1.0], [100], [3], [7]]), np.array([0.0, 1, 2, 10])
    means = compute_local_mean(values, time_s, np.array([True, False, True, False]), half_width_s=1.5)
    assert means.ravel().tolist() == [1, 2, 3, 7]
