"""Helpers for comparing networks."""

import numpy as np

_ARRAY_NAMES = (
    *("edge_way", "edge_junctions", "is_crossing", "edge_sections", "length_m"),
    *("lon", "lat", "along_m", "node_id"),
)


def get_edge_ids(network):
    return network.get_edge_ids(np.arange(len(network))).to_pylist()


def assert_networks_equal(actual, expected):
    assert actual.ways.equals(expected.ways)
    assert actual.extract_date == expected.extract_date
    for name in _ARRAY_NAMES:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    for actual_array, expected_array in zip(actual.index, expected.index, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)
