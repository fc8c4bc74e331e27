from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.feature_specs import PHOTO_PROBABILITIES
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.passes import Passes
from geoannot.selection.photos import attach_photos
from tests.consensus.factories import START_S, create_network, create_passes, create_probabilities

NETWORK = create_network([None] * 3)
NAN = np.nan


def attach_test_photos(photos, *, passes=None, probabilities=None, is_local_time=False, rider=0):
    """Attach `photos`, each given as (east_m, north_m, seconds since the start of the ride)."""
    east_m, north_m, after_s = np.array(photos, float).reshape(-1, 3).T
    return attach_photos(
        create_passes(NETWORK) if passes is None else passes,
        NETWORK,
        rider=np.full(len(east_m), rider),
        lon=east_m / METRES_PER_DEGREE,
        lat=north_m / METRES_PER_DEGREE,
        time_s=START_S + after_s,
        probabilities=np.tile(create_probabilities("sett"), (len(east_m), 1))
        if probabilities is None
        else probabilities,
        is_local_time=np.full(len(east_m), is_local_time),
    )


def find_passes_with_photos(passes):
    return list(np.flatnonzero(np.isfinite(passes.get_feature(PHOTO_PROBABILITIES, "sett"))))


@pytest.mark.parametrize(
    ("photo", "expected"),
    [
        ((125, 10, NAN), [2]),
        ((125, 40, NAN), []),
        ((NAN, NAN, 35), [3]),
        ((NAN, NAN, 600), []),
        ((NAN, NAN, NAN), []),
        ((125, 10, 55), [2]),  # the position takes precedence over a wrong time
        ((125, 900, 25), []),  # also if the position is far from every pass
        ((145, 0, 31), [3]),  # within GPS error, the time selects the section
    ],
)
def test_photo_is_assigned_by_position_or_time(photo, expected):
    passes, is_assigned = attach_test_photos([photo])
    assert find_passes_with_photos(passes) == expected
    assert list(is_assigned) == [bool(expected)]


def test_photo_is_never_assigned_to_another_rider():
    passes = Passes.concatenate([create_passes(NETWORK), create_passes(NETWORK, rider=1, section=[5])])
    assert not attach_test_photos([(25, 0, 25)], passes=passes, rider=1)[1].any()
    assert not attach_test_photos([(25, 0, 5)], passes=passes, rider=7)[1].any()
    assert not len(attach_test_photos([])[1])


def test_local_time_uses_the_only_matching_utc_offset():
    photos = [(NAN, NAN, 7200 + 5), (NAN, NAN, 7200 + 45)]
    assert find_passes_with_photos(attach_test_photos(photos, is_local_time=True)[0]) == [0, 4]
    assert find_passes_with_photos(attach_test_photos(photos)[0]) == []
    first = create_passes(NETWORK)
    later = replace(first, start_s=first.start_s + 3600, end_s=first.end_s + 3600)
    assert (
        find_passes_with_photos(
            attach_test_photos(photos, passes=Passes.concatenate([first, later]), is_local_time=True)[0]
        )
        == []
    )


def test_uninformative_photo_does_not_dilute_another():
    passes, _ = attach_test_photos(
        [(25, 0, NAN)] * 2, probabilities=np.array([create_probabilities("sett"), [1 / 6] * 6])
    )
    assert passes.get_feature(PHOTO_PROBABILITIES)[0] == pytest.approx(create_probabilities("sett"), abs=1e-4)


@given(st.integers(0, 999))
def test_result_is_independent_of_photo_order(seed):
    rng = np.random.default_rng(seed)
    photos, probabilities = rng.uniform((0, -40, 0), (300, 40, 60), (20, 3)), rng.dirichlet(np.ones(6), 20)
    order = rng.permutation(20)
    one, other = (
        attach_test_photos(photos, probabilities=probabilities),
        attach_test_photos(photos[order], probabilities=probabilities[order]),
    )
    np.testing.assert_equal(one[0].features, other[0].features)
    assert list(one[1][order]) == list(other[1]) == list(abs(photos[order, 1]) <= 25)
