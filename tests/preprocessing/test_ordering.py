import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.preprocessing.factories import RIDE, create_ride, get_problem_codes, select_rows
from tests.readers.factories import START_S, encode_csv, write_file


@given(
    errors_s=st.dictionaries(
        st.integers(5, 58), st.sampled_from([-3e5, -20.0, 20.0, 3e5]), min_size=1, max_size=3
    )
)
def test_outlying_timestamp_drops_only_its_row(errors_s):
    time_s = RIDE["time"].copy()
    for second, error_s in errors_s.items():
        time_s[100 * second - 200] += error_s
    ride = create_ride(RIDE | {"time": time_s})
    assert len(ride.motion) == 6000 - len(errors_s)
    assert 60 - len(errors_s) <= len(ride.track) < 60
    assert "time_backwards" in get_problem_codes(ride)


@pytest.mark.parametrize("resolution_s", [0.02, 1.0])
def test_rounded_timestamps_are_spread(resolution_s):
    time_s = START_S + np.floor(np.arange(6000) / (100 * resolution_s)) * resolution_s
    ride = create_ride(RIDE | {"time": time_s})
    np.testing.assert_allclose(ride.motion.time_s, RIDE["time"], atol=1e-3, rtol=0)


def test_file_with_ordered_timestamps_does_not_import_numba(tmp_path):
    path = write_file(tmp_path / "ride.csv", encode_csv(RIDE))
    script = "import sys, geoannot; print(geoannot.read_ride(sys.argv[1]).usable, 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "roughness False\n"


@given(seed=st.integers(0, 1000), block_size=st.sampled_from([1, 7, 500, 3000]))
def test_shuffled_blocks_of_rows_are_sorted(seed, block_size):
    blocks = np.split(np.arange(6000), range(block_size, 6000, block_size))
    rows = np.concatenate([blocks[index] for index in np.random.default_rng(seed).permutation(len(blocks))])
    ride = create_ride(select_rows(RIDE, rows))
    assert (ride.motion.time_s.tolist(), len(ride.track), ride.problems) == (RIDE["time"].tolist(), 60, ())


def test_rows_after_a_clock_is_set_back_are_not_interleaved():
    ride = create_ride(RIDE | {"time": RIDE["time"] - 20.005 * (np.arange(6000) >= 3000)})
    assert len(ride.motion) == pytest.approx(4000, abs=5)
    assert "time_backwards" in get_problem_codes(ride)


@pytest.mark.parametrize("batch_size", [5, 20, 100])
def test_times_of_arrival_in_batches_are_spread(batch_size):
    remaining_count = batch_size - 1 - np.arange(6000) % batch_size
    ride = create_ride(RIDE | {"time": RIDE["time"] + remaining_count * (0.01 - 0.0002)})
    np.testing.assert_allclose(ride.motion.time_s, RIDE["time"], atol=1e-4, rtol=0)
    assert (ride.usable, get_problem_codes(ride)) == ("roughness", {"shared_times"})
