"""The two sides of a street in the roughness consensus: their weights, intervals, columns and privacy."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.consensus.roughness.direction_columns import DIRECTION_COLUMN_NAMES
from geoannot.consensus.roughness.sides import PRIOR_DIRECTION_SD
from geoannot.consensus.tables import build_result
from geoannot.core.feature_specs import IRI_ESTIMATE, VIBRATION_ESTIMATE
from geoannot.core.passes import Passes
from geoannot.settings import Settings
from tests.consensus.roughness_factories import (
    ALL_SECTIONS,
    NETWORK,
    NOISE_SD,
    SECTION_COUNT,
    SETUP_SD,
    TRUTH,
    TWO_WAY_NETWORK,
    create_reference,
    create_ride,
    estimate_rides,
    get_log_half_width,
)

FORWARD, BACKWARD = DIRECTION_COLUMN_NAMES
DIRECTION_SD = 0.5
DIFFERENCE = np.random.default_rng(100).normal(0, DIRECTION_SD, SECTION_COUNT)
"""The log IRI of the forward side minus that of the backward side."""


def create_rides(riders, *, forward, sections=ALL_SECTIONS, difference=DIFFERENCE, seed=0):
    offset = difference[sections] * (0.5 if forward else -0.5)
    return [
        create_ride(rider, sections, offset=offset, forward=forward, seed=[rider, forward, seed])
        for rider in riders
    ]


def estimate_two_way(rides, **options):
    return estimate_rides(rides, network=TWO_WAY_NETWORK, **options)


def compute_error(result, name="iri_m_per_km"):
    return np.log(result.sections[name]) - TRUTH


def test_each_direction_is_recovered_and_section_is_their_mean():
    result = estimate_two_way(create_rides(range(9), forward=True) + create_rides([9, 10], forward=False))
    assert (compute_error(result, FORWARD) - DIFFERENCE / 2).std() < 0.05
    assert (compute_error(result, BACKWARD) + DIFFERENCE / 2).std() < 0.09
    assert compute_error(result).std() < 0.06  # the mean over riders would have an error of 0.16
    assert result.summary["interval"]["direction_log_sd"] == pytest.approx(DIRECTION_SD, rel=0.15)


def test_only_rider_in_opposite_direction_is_no_outlier():
    result = estimate_two_way(create_rides(range(5), forward=True) + create_rides([5], forward=False))
    assert result.summary["discredited_rides"] == 0
    assert result.passes["iri_weight"][-SECTION_COUNT:].mean() == pytest.approx(0.48, abs=0.04)


def test_riders_have_nearly_equal_weights_where_sides_do_not_differ():
    options = {"difference": np.zeros(SECTION_COUNT)}
    rides = create_rides(range(5), forward=True, **options) + create_rides([5], forward=False, **options)
    result = estimate_two_way(rides)
    assert result.summary["interval"]["direction_log_sd"] < 0.12
    assert result.passes["iri_weight"][-SECTION_COUNT:].mean() < 0.33
    assert compute_error(result).std() < 0.055


def test_two_riders_who_agree_on_a_much_rougher_side_are_no_outliers():
    options = {"difference": 1.5 * (ALL_SECTIONS == 7)}
    rides = create_rides([0, 1], forward=True, **options) + create_rides(
        range(2, 8), forward=False, **options
    )
    result = estimate_two_way(rides)
    assert compute_error(result, FORWARD)[7] == pytest.approx(0.75, abs=0.2)
    assert compute_error(result)[7] == pytest.approx(0, abs=0.25)


def test_faulty_ride_is_rejected_among_rides_in_both_directions():
    rides = create_rides(range(3), forward=True) + create_rides(range(3, 6), forward=False)
    result = estimate_two_way([*rides, create_ride(6, offset=3 - TRUTH, forward=False)])
    assert result.summary["discredited_rides"] == 1
    assert not result.passes["iri_weight"][-SECTION_COUNT:].any()
    assert np.abs(compute_error(result) - compute_error(estimate_two_way(rides))).max() < 0.03


def test_interval_of_section_with_one_direction_covers_unmeasured_side():
    rides = create_rides(range(6), forward=True) + create_rides(
        range(6, 9), forward=False, sections=ALL_SECTIONS[:100]
    )
    # A reference removes the scale's variance, which would otherwise dominate.
    result = estimate_two_way(rides, reference=create_reference(ALL_SECTIONS[:100]))
    half_width = get_log_half_width(result)
    assert half_width[100:].min() > 2 * np.median(half_width[:100])
    assert 0.8 < np.mean(np.abs(compute_error(result)[100:]) < half_width[100:]) < 0.97


@pytest.mark.parametrize(
    ("network", "forward", "expected_sd"),
    [(NETWORK, False, PRIOR_DIRECTION_SD / 2), (TWO_WAY_NETWORK, True, PRIOR_DIRECTION_SD / 2)],
    ids=["against a one-way street", "two-way street"],
)
def test_only_permitted_direction_of_one_way_street_has_no_unmeasured_side(network, forward, expected_sd):
    one_way = get_log_half_width(estimate_rides([create_ride(0)]))
    other = get_log_half_width(estimate_rides([create_ride(0, forward=forward)], network=network))
    assert np.sqrt(other**2 - one_way**2) / 1.645 == pytest.approx(expected_sd, rel=1e-3)


def test_reference_rescales_each_direction():
    rides = create_rides(range(3), forward=True) + create_rides(range(3, 6), forward=False)
    result = estimate_two_way(rides, reference=create_reference(ALL_SECTIONS[:60], shift=0.5))
    for name, sign in ((FORWARD, 1), (BACKWARD, -1)):
        assert np.mean(compute_error(result, name) - sign * DIFFERENCE / 2) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("forward_riders", "backward_riders", "expected"),
    [
        ([0, 1, 2], [3, 4, 5], (True, True)),
        ([0, 1, 2], [0, 1, 2], (True, True)),
        ([0, 1, 2], [], (True, False)),
        ([], [0, 1, 2], (False, True)),
        ([0, 1], [2, 3], (False, False)),
        ([0, 1, 2, 3], [4], (False, False)),
        ([0, 1, 2], [0, 0, 0, 1], (False, False)),
    ],
)
def test_direction_is_published_unless_a_side_has_too_few_riders(forward_riders, backward_riders, expected):
    rides = create_rides(forward_riders, forward=True) + create_rides(backward_riders, forward=False)
    result = estimate_two_way(rides, min_riders=3)
    for columns in (result.sections, result.edges):
        assert np.isfinite(columns["iri_m_per_km"]).all()
        for name, is_published in zip(DIRECTION_COLUMN_NAMES, expected, strict=True):
            assert (np.isfinite(columns[name]) == is_published).all()


def test_rejected_and_unmeasured_rides_do_not_count_towards_min_riders():
    rides = create_rides(range(4), forward=True) + create_rides([4, 5], forward=False)
    rides += [create_ride(6, offset=3 - TRUTH, forward=False), create_ride(7, forward=False, measured_m=0)]
    result = estimate_two_way(rides, min_riders=3)
    assert result.summary["discredited_rides"] == 1
    assert np.isnan(result.sections[BACKWARD]).all()


def test_result_applies_min_riders_and_lists_rejected_rides_privately():
    rides = create_rides(range(3), forward=True) + create_rides(
        [3, 4], forward=False, sections=ALL_SECTIONS[:100]
    )
    passes = Passes.from_rides([*rides, create_ride(5, offset=3 - TRUTH)])
    variances = np.tile(np.float32([NOISE_SD**2, 1e-4, SETUP_SD**2]), (len(passes), 1))
    estimates = np.column_stack([passes.features["log_iri"], variances])
    passes = replace(passes, features={IRI_ESTIMATE.name: estimates, VIBRATION_ESTIMATE.name: estimates})
    network = replace(TWO_WAY_NETWORK, is_crossing=np.zeros(len(TWO_WAY_NETWORK), bool))
    result = build_result(passes, network, Settings(min_riders=3))
    assert result.sections[FORWARD].is_valid().to_pylist() == [False] * 100 + [True] * 100
    assert result.edges[BACKWARD].null_count == len(result.edges)
    assert result.rejected_rides == (5,)
    assert "rejected" not in json.dumps(result.manifest)


def test_edge_has_direction_where_half_of_its_sections_have():
    rides = create_rides([0], forward=True) + create_rides([0], forward=False, sections=ALL_SECTIONS[:3])
    result = estimate_two_way(rides)
    backward = result.sections[BACKWARD]
    assert result.edges[BACKWARD][:3] == pytest.approx(
        [backward[:2].mean(), backward[2], np.nan], nan_ok=True
    )


@given(st.integers(0, 10**6))
def test_published_values_isolate_no_direction_with_too_few_riders(seed):
    rng, rides, riders = np.random.default_rng(seed), [], np.zeros((40, 2, 8), bool)
    for number in range(rng.integers(1, 16)):
        rider, backward, start = rng.integers(8), rng.integers(2), rng.integers(20)
        sections = ALL_SECTIONS[start : start + rng.integers(1, 20)]
        rides += create_rides([int(rider)], forward=not backward, sections=sections, seed=number)
        riders[sections, backward, rider] = True
    columns = estimate_two_way(rides, min_riders=3).sections
    rider_count = riders.sum(axis=2)[riders.any(axis=(1, 2))]
    side_iri, iri = np.column_stack([columns[FORWARD], columns[BACKWARD]]), columns["iri_m_per_km"]
    is_published = np.isfinite(side_iri)
    assert (rider_count[is_published] >= 3).all()
    # With one published side, the section's value equals it, so the difference contains no rider.
    has_one, has_both = is_published.sum(axis=1) == 1, is_published.all(axis=1)
    assert np.nansum(side_iri[has_one], axis=1) == pytest.approx(iri[has_one])
    assert (np.prod(side_iri[has_both] - iri[has_both, None], axis=1) <= 1e-9).all()


@pytest.mark.parametrize("ride_sd", [0.02, 0.12])
def test_unshared_variance_covers_differences_between_repeats_of_one_rider(ride_sd):
    rng, coverage = np.random.default_rng(3), []
    for _ in range(12):
        results = [
            estimate_two_way(
                [
                    create_ride(0, offset=DIFFERENCE / 2 + rng.normal(0, ride_sd), seed=rng.integers(10**6))
                    for _ in range(8)
                ]
            )
            for _ in range(2)
        ]
        squared_half_width = sum(
            (1 - result.summary["interval"]["shared_fraction_same_riders"]) * get_log_half_width(result) ** 2
            for result in results
        )
        coverage.append(
            np.mean((compute_error(results[0]) - compute_error(results[1])) ** 2 < squared_half_width)
        )
    assert 0.82 < np.mean(coverage) < 0.97
