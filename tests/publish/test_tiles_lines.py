from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.arrays import compute_offsets
from geoannot.publish.tiles.clipping import EXTENT, clip_to_tiles
from geoannot.publish.tiles.lines import Lines

SEEDS = st.integers(0, 2**32)


def create_lines(paths):
    x, y = np.concatenate(paths).T
    return Lines(x, y, compute_offsets([len(path) for path in paths]), np.arange(len(paths)))


def count_segments(lines, group):
    """Count the occurrences of each undirected segment in each `group`."""
    points = list(zip(lines.x, lines.y, strict=True))
    return Counter(
        (group[feature], frozenset(step))
        for feature, (start, stop) in zip(lines.feature_index, pairwise(lines.offsets), strict=True)
        for step in pairwise(points[start:stop])
    )


@given(SEEDS)
def test_merging_preserves_the_multiset_of_segments(seed):
    rng = np.random.default_rng(seed)
    lines = create_lines([rng.integers(0, 4, (rng.integers(2, 5), 2)) / 4 for _ in range(60)])
    group = rng.integers(0, 3, 60)
    merged = lines.merge_groups(group)
    assert count_segments(merged, range(3)) == count_segments(lines, group)
    assert len(merged) <= 3 * 16
    assert (np.diff(merged.feature_index) >= 0).all()


def test_merged_lines_continue_straight_through_an_intersection():
    arms = [[(0.5, 0.5), end] for end in ((0.6, 0.5), (0.5, 0.6), (0.4, 0.5), (0.5, 0.4))]
    merged = create_lines(arms).merge_groups(np.zeros(4, np.int64))
    assert list(merged.significance[[1, 4]]) == pytest.approx([0, 0])


@given(SEEDS, st.integers(2, 200))
def test_simplification_stays_within_the_tolerance(seed, point_count):
    path = np.random.default_rng(seed).normal(0, 0.001, (point_count, 2)).cumsum(axis=0) + 0.5
    is_retained = create_lines([path]).significance > 0.002
    assert shapely.distance(shapely.points(path), shapely.LineString(path[is_retained])).max() <= 0.002
    assert is_retained.sum() <= 6 + point_count / 2


@given(SEEDS)
def test_clipped_segments_lie_on_the_line_and_sum_to_its_length(seed):
    path = np.random.default_rng(seed).uniform(0.3, 0.7, (5, 2))
    tile_keys, _, *endpoints = clip_to_tiles(create_lines([path]), 5, tolerance=0)
    segments = shapely.linestrings(np.transpose(endpoints).reshape(-1, 2, 2))
    line = shapely.LineString(path * EXTENT * 32)
    inside = shapely.clip_by_rect(segments, 0, 0, EXTENT, EXTENT)
    assert shapely.length(inside).sum() == pytest.approx(line.length, rel=0.002)
    corners = np.column_stack(divmod(tile_keys, 32)) * EXTENT
    assert shapely.distance(shapely.points(corners + np.column_stack(endpoints[:2])), line).max() < 1.5
