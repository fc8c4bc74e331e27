import numpy as np
import pytest

from geoannot.consensus.pass_index import PassIndex
from geoannot.consensus.rider_votes import RiderVotes
from geoannot.core.passes import Passes
from tests.consensus.factories import create_network, create_passes

NETWORK = create_network([None])
PASSES = Passes.concatenate(
    [create_passes(NETWORK, rider=rider, ride=ride) for ride, rider in enumerate((0, 0, 1))]
)
WEIGHT = np.array([0.6, 1.0, 0.2, 0.0, 0.5, 0.0])
EXPECTED_PASS_WEIGHT = np.array([0.45, 1.0, 0.15, 0.0, 0.5, 0.0])


def test_vote_has_maximum_weight_of_its_passes_divided_in_proportion():
    votes = RiderVotes.from_passes(PASSES, WEIGHT)
    assert (list(votes.section), list(votes.rider)) == ([0, 0, 1, 1], [0, 1, 0, 1])
    assert list(votes.weight) == [0.6, 0.5, 1.0, 0.0]
    assert votes.pass_weight == pytest.approx(EXPECTED_PASS_WEIGHT)
    assert votes.average_passes(np.arange(6.0)) == pytest.approx([0.5, 4, 1, 0])


def test_pass_index_gives_the_same_weights():
    index = PassIndex.from_passes(PASSES, WEIGHT)
    assert index.normalize_per_vote(index.weight) == pytest.approx(EXPECTED_PASS_WEIGHT[index.rows])
