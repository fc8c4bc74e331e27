from itertools import combinations

import pytest

from geoannot.core.osm_tags import BASE_MAP_GROUPS, REPORT_GROUPS, SURFACE_PRIOR_GROUPS, get_highway_group

GROUPINGS = (SURFACE_PRIOR_GROUPS, REPORT_GROUPS, BASE_MAP_GROUPS)


@pytest.mark.parametrize("groups", GROUPINGS)
def test_highway_groups_are_disjoint(groups):
    assert all(a.isdisjoint(b) for a, b in combinations(groups.values(), 2))


@pytest.mark.parametrize(
    ("highway", "expected"),
    [
        ("secondary_link", ("main_road", "Main roads", "major")),
        ("trunk", ("main_road", "Motorways and others", "major")),
        ("living_street", ("pedestrian", "Local streets", "minor")),
        ("cycleway", ("service", "Cycleways", "minor")),
        ("busway", ("side_road", "Motorways and others", "path")),
        (None, ("path", "Motorways and others", "path")),
    ],
)
def test_groupings_differ_as_documented(highway, expected):
    assert tuple(list(groups)[get_highway_group(highway, groups)] for groups in GROUPINGS) == expected
