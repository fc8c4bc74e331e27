import numpy as np
import pytest

from geoannot.core.network import parse_edge_id
from tests.ascii_maps import AsciiMap


def test_parse_edge_id_inverts_get_edge_ids():
    network = AsciiMap("A--B--E\n   C--D", ["ABCDBE"]).network
    edge_ids = network.get_edge_ids(np.arange(len(network))).to_pylist()
    assert [parse_edge_id(edge_id) for edge_id in edge_ids] == [(1, 65, 1), (1, 66, 1), (1, 66, 2)]


def test_parse_edge_id_accepts_negative_ids():
    assert parse_edge_id("w-5n-4") == (-5, -4, 1)


@pytest.mark.parametrize(
    "text", ["", "w1", "123", "w1n2b", "w1n2\n", " w1n2", "W1N2", "w²n2", f"w{10**19}n2"]
)
def test_parse_edge_id_returns_none_for_other_text(text):
    assert parse_edge_id(text) is None
