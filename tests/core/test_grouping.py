import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from geoannot.core.grouping import average_by_group, count_distinct_by_group, sum_by_group

GROUP_COUNT = 6


@seed(0)
@given(
    rng=st.integers(0, 2**32 - 1).map(np.random.default_rng),
    row_count=st.integers(0, 30),
    row_shape=st.sampled_from([(), (1,), (3,)]),
    missing_fraction=st.sampled_from([0, 0.3]),
    empty=st.sampled_from([np.nan, 0.0]),
)
def test_sums_and_means_equal_a_loop_over_groups(rng, row_count, row_shape, missing_fraction, empty):
    group, values = rng.integers(GROUP_COUNT, size=row_count), rng.normal(size=(row_count, *row_shape))
    weights = rng.random(row_count) * (rng.random(row_count) < 0.7)
    expected_sums = [values[group == index].sum(axis=0) for index in range(GROUP_COUNT)]
    np.testing.assert_allclose(
        sum_by_group(group, values, GROUP_COUNT), expected_sums, atol=1e-12, strict=True
    )

    values[rng.random(values.shape) < missing_fraction] = np.nan
    expected_means = np.full((GROUP_COUNT, *row_shape), empty)
    for index, *column in np.ndindex(expected_means.shape):
        mask = (group == index) & (weights > 0) & ~np.isnan(values[:, *column])
        if mask.any():
            expected_means[index, *column] = np.average(values[mask, *column], weights=weights[mask])
    means = average_by_group(group, values, weights, GROUP_COUNT, empty=empty)
    np.testing.assert_allclose(means, expected_means, atol=1e-12, strict=True)


@seed(0)
@given(st.lists(st.tuples(st.integers(0, GROUP_COUNT - 1), st.sampled_from([0, 1, 7, 2**32 - 1]))))
def test_distinct_counts_equal_set_sizes(pairs):
    group, values = np.array(pairs, np.int64).reshape(-1, 2).T
    expected = [len(set(values[group == index])) for index in range(GROUP_COUNT)]
    assert list(count_distinct_by_group(group, values, GROUP_COUNT)) == expected


@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_size_is_a_minimum_and_dtype_sets_the_result_type(shape):
    group, values = np.array([0, 3]), np.ones(shape, np.float32)
    assert len(sum_by_group(group, values, 2)) == len(average_by_group(group, values, np.ones(2), 2)) == 4
    assert average_by_group(group, values, np.ones(2)).dtype == np.float64
    assert average_by_group(group, values, np.ones(2), dtype=np.float32).dtype == np.float32
