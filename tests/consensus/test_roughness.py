"""The roughness consensus, on synthetic pass estimates with known true values and errors."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.consensus.roughness.estimate import PRIOR_IRI_M_PER_KM, SCALE_SD, estimate_roughness
from geoannot.core.feature_specs import PITCH_CURVATURE
from geoannot.core.passes import Passes
from geoannot.reference.survey import Reference
from tests.consensus.roughness_factories import (
    ALL_SECTIONS,
    NETWORK,
    NOISE_SD,
    SECTION_COUNT,
    SETUP_SD,
    TRUTH,
    create_reference,
    create_ride,
    estimate_log_iri,
    estimate_rides,
    get_log_half_width,
)

VALID_RIDES = [create_ride(0, offset=0.1), create_ride(1, offset=-0.15), create_ride(2, offset=0.05)]


def test_overlap_calibrates_rider_on_sections_without_other_riders():
    rides = [create_ride(r, ALL_SECTIONS[:100]) for r in range(8)] + [
        create_ride(8, ALL_SECTIONS[50:], offset=0.4)
    ]
    result = estimate_rides(rides)
    error = np.log(result.sections["iri_m_per_km"]) - TRUTH
    assert abs(error[100:].mean() - error[:50].mean()) < 0.04
    uncalibrated, calibrated = (
        result.passes[f"iri_{stage}_m_per_km"][-150:] for stage in ("own", "calibrated")
    )
    assert np.log(uncalibrated / calibrated) == pytest.approx(0.36, abs=0.05)


def test_calibration_propagates_along_chain_of_riders():
    rides = [create_ride(r, ALL_SECTIONS[20 * r : 20 * r + 40], offset=0.25 * (-1) ** r) for r in range(9)]
    assert (estimate_log_iri(rides) - TRUTH).std() < 0.1


def test_plausible_level_is_independent_of_other_streets_and_implausible_level_shrinks():
    subset = ALL_SECTIONS[np.median(TRUTH) < TRUTH]
    _, passes = ride = create_ride(0)
    assert estimate_log_iri([("rider", passes.take(subset))]) == pytest.approx(
        estimate_log_iri([ride])[subset], abs=1e-4
    )
    excess = np.mean(passes.features["log_iri"]) + 3 - np.log(3 * PRIOR_IRI_M_PER_KM)
    shrinkage = estimate_log_iri([ride]) + 3 - estimate_log_iri([create_ride(0, offset=3)])
    assert shrinkage == pytest.approx(0.14 * excess, abs=0.01)


def test_isolated_rider_gets_wider_interval():
    isolated = create_ride(9, ALL_SECTIONS[100:], offset=0.2)
    result = estimate_rides([create_ride(r, ALL_SECTIONS[:100]) for r in range(9)] + [isolated])
    assert get_log_half_width(result)[100:] == pytest.approx(
        1.645 * np.linalg.norm([NOISE_SD, SETUP_SD, SCALE_SD]), rel=0.1
    )
    assert get_log_half_width(result)[:100].max() < 0.75 * get_log_half_width(result)[100:].min()


def test_scale_variance_does_not_decrease_with_rider_count():
    assert (
        get_log_half_width(estimate_rides([create_ride(r, ALL_SECTIONS[:10]) for r in range(300)])).min()
        > 1.645 * SCALE_SD
    )


def test_gyroscopes_reduce_scale_variance():
    pitch = {PITCH_CURVATURE.name: np.ones((SECTION_COUNT, 7), np.float32)}
    with_gyroscope = [
        (rider, replace(passes, features=passes.features | pitch)) for rider, passes in VALID_RIDES
    ]
    assert (
        get_log_half_width(estimate_rides(with_gyroscope))
        < 0.85 * get_log_half_width(estimate_rides(VALID_RIDES))
    ).all()


def test_rider_counts_once_regardless_of_ride_count():
    frequent = create_ride(3, offset=0.3)
    once, repeated = estimate_rides([*VALID_RIDES, frequent]), estimate_rides(VALID_RIDES + [frequent] * 40)
    assert repeated.sections["iri_m_per_km"] == pytest.approx(once.sections["iri_m_per_km"], rel=0.06)
    assert repeated.passes["iri_weight"][3 * SECTION_COUNT :].sum() / SECTION_COUNT == pytest.approx(
        0.25, abs=0.03
    )
    assert get_log_half_width(repeated).mean() > 0.9 * get_log_half_width(once).mean()


def test_isolated_ride_is_calibrated_by_other_rides_of_its_rider():
    others = [create_ride(r, ALL_SECTIONS[:100]) for r in range(8)]
    same_rider = [create_ride(8, ALL_SECTIONS[:100], offset=0.3, seed=s) for s in range(10, 14)] + [
        create_ride(8, ALL_SECTIONS[100:], offset=0.3)
    ]
    assert abs((estimate_log_iri(others + same_rider) - TRUTH)[100:].mean()) < 0.1


def test_uncertain_and_partial_passes_have_lower_weight():
    rides = [
        create_ride(0),
        create_ride(1, certainty=0.5),
        create_ride(2, measured_m=25),
        create_ride(3, measured_m=5),
    ]
    weights = estimate_rides(rides).passes["iri_weight"].reshape(4, -1)
    assert weights.mean(axis=1) == pytest.approx([0.5, 0.25, 0.25, 0], abs=0.03)
    assert weights.sum(axis=0) == pytest.approx(1, abs=1e-5)


FAULTS = {
    "gain of 10": np.log(10),
    "gain of 1/3": -np.log(3),
    "constant low": -TRUTH,
    "constant high": 3 - TRUTH,
    "shifted sections": np.roll(TRUTH, 31) - TRUTH,
    "false on a few sections": 1.4 * (ALL_SECTIONS < 10),
    "sensor fails halfway": -3.0 * (ALL_SECTIONS > 100),
}


@pytest.mark.parametrize("upload_count", [1, 25])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_faulty_rider_does_not_change_estimates(fault, upload_count):
    faulty = [create_ride(3, offset=FAULTS[fault], seed=100 + number) for number in range(upload_count)]
    change = estimate_log_iri(VALID_RIDES + faulty) - estimate_log_iri(VALID_RIDES)
    assert abs(change.mean()) < 0.03
    assert np.abs(change).max() < 1.5 * NOISE_SD  # no more than a valid fourth rider causes


def test_faulty_ride_does_not_affect_other_rides_of_its_rider():
    change = estimate_log_iri([*VALID_RIDES, create_ride(0, offset=2, seed=9)]) - estimate_log_iri(
        VALID_RIDES
    )
    assert abs(change.mean()) < 0.03


def test_rejected_ride_gives_no_estimate_on_sections_without_other_riders():
    result = estimate_rides(
        [create_ride(r, ALL_SECTIONS[:100]) for r in range(3)] + [create_ride(3, offset=3 - TRUTH)]
    )
    assert result.summary["discredited_rides"] == 1
    assert np.array_equal(result.passes["is_rejected"], np.arange(300 + SECTION_COUNT) >= 300)
    for columns in (result.sections, result.edges):
        for name, column in columns.items():
            assert np.isfinite(column[: len(column) // 2]).all() != (name == "iri_backward_m_per_km")
            assert np.isnan(column[len(column) // 2 :]).all()


def test_conflict_between_two_riders_widens_interval():
    result = estimate_rides([create_ride(0), create_ride(1, offset=1.2 * (ALL_SECTIONS == 7))])
    assert get_log_half_width(result)[7] > 2 * np.median(get_log_half_width(result))


def test_noisy_fleet_widens_intervals_and_rejects_no_ride():
    rng = np.random.default_rng(1)
    noisy = estimate_rides([create_ride(r, offset=rng.normal(0, 0.35, SECTION_COUNT)) for r in range(4)])
    assert noisy.summary["discredited_rides"] == 0
    added = (
        get_log_half_width(noisy) ** 2
        - get_log_half_width(estimate_rides([create_ride(r) for r in range(4)])) ** 2
    ) / 1.645**2
    assert added.mean() > 0.5 * np.var(np.log(noisy.sections["iri_m_per_km"]) - TRUTH)


def test_intervals_have_90_percent_coverage_under_correct_model():
    rng, coverage = np.random.default_rng(2), []
    for _ in range(60):
        scale = rng.normal(0, SCALE_SD)
        rides = [
            create_ride(
                r,
                ALL_SECTIONS[start : start + 40],
                offset=scale + rng.normal(0, SETUP_SD),
                seed=rng.integers(10**6),
            )
            for r, start in enumerate(rng.integers(160, size=7))
        ]
        columns, truth = estimate_rides(rides).sections, np.exp(TRUTH[Passes.from_rides(rides).sections])
        coverage.append(np.mean((columns["iri_low"] < truth) & (truth < columns["iri_high"])))
    assert 0.85 < np.mean(coverage) < 0.95


def test_adjacent_section_of_same_way_lowers_noise():
    rides = [create_ride(0, seed=seed) for seed in range(2)]
    own_error = np.mean([passes.features["log_iri"] for _, passes in rides], axis=0) - TRUTH
    error = estimate_log_iri(rides) - TRUTH
    assert error.std() < 0.92 * own_error.std()
    # The sections of different ways are independent, although they are adjacent.
    way_change = (error - own_error).reshape(-1, 2).mean(axis=1)
    assert way_change.std() < 0.002


def test_single_rough_section_keeps_its_height():
    offset = np.log(3) * (ALL_SECTIONS == 7)
    change = estimate_log_iri([create_ride(0, offset=offset)]) - estimate_log_iri([create_ride(0)])
    assert change[6:8] == pytest.approx([0, np.log(3)], abs=0.05)


def test_edge_is_mean_of_its_sections_with_narrower_interval():
    result = estimate_rides(VALID_RIDES)
    sections, edges = result.sections, result.edges
    assert edges["iri_m_per_km"] == pytest.approx(sections["iri_m_per_km"].reshape(-1, 2).mean(axis=1))
    assert edges["vibration_m_s2"] ** 2 == pytest.approx(
        (sections["vibration_m_s2"] ** 2).reshape(-1, 2).mean(axis=1)
    )
    assert np.log(edges["iri_high"] / edges["iri_m_per_km"]).mean() < get_log_half_width(result).mean()


@given(st.integers(0, 10**6))
def test_estimates_are_invariant_to_ride_and_rider_indices(seed):
    rng = np.random.default_rng(seed)
    rides = [
        create_ride(
            r // 2,
            ALL_SECTIONS[start : start + rng.integers(1, 60)],
            offset=rng.normal(0, 0.3),
            forward=rng.random() < 0.5,
            seed=r,
        )
        for r, start in enumerate(rng.integers(100, size=rng.integers(1, 12)))
    ]
    shuffled = [(f"{9 - int(rides[r][0][-1])}", rides[r][1]) for r in rng.permutation(len(rides))]
    first, second = estimate_rides(rides).sections, estimate_rides(shuffled).sections
    for name in first:
        assert first[name] == pytest.approx(second[name], rel=2e-3, nan_ok=True)
    assert (first["iri_low"] < first["iri_m_per_km"]).all()
    assert (first["iri_m_per_km"] < first["iri_high"]).all()


@pytest.mark.parametrize("rides", [[], [create_ride(0, measured_m=0)]])
def test_coverage_only_passes_give_no_estimates(rides):
    result = estimate_roughness(Passes.from_rides(rides), NETWORK, reference=create_reference(ALL_SECTIONS))
    assert np.isnan(result.edges["iri_m_per_km"]).all()
    assert result.summary["scale"] == "simulation"


def test_reference_sets_scale_and_reports_its_error():
    result = estimate_rides(VALID_RIDES, reference=create_reference(ALL_SECTIONS[:60], shift=0.5))
    error = np.log(result.sections["iri_m_per_km"]) - TRUTH - 0.5
    assert abs(error.mean()) < 0.02
    assert get_log_half_width(result).mean() < 0.6 * get_log_half_width(estimate_rides(VALID_RIDES)).mean()
    summary = json.loads(json.dumps(result.summary))
    true_rmse = np.sqrt(np.mean((np.exp(TRUTH + 0.5) * np.expm1(error)) ** 2))
    assert summary["scale"] == "reference"
    assert summary["reference"]["cross_validated_rmse_m_per_km"] == pytest.approx(true_rmse, rel=0.35)
    assert summary["reference"]["scale_factor"] == pytest.approx(np.exp(0.5), rel=0.03)
    assert "30 ways" in summary["scale_note"]


def test_reference_calibrates_each_component_that_it_overlaps():
    rides = [create_ride(0, ALL_SECTIONS[:100], offset=0.3), create_ride(1, ALL_SECTIONS[100:], offset=-0.3)]
    error = estimate_log_iri(rides, reference=create_reference(ALL_SECTIONS[70:130])) - TRUTH
    assert abs(error[:100].mean()) < 0.05
    assert abs(error[100:].mean()) < 0.05


def test_component_outside_reference_keeps_setup_variance():
    result = estimate_rides(
        [create_ride(0, ALL_SECTIONS[:100]), create_ride(1, ALL_SECTIONS[100:])],
        reference=create_reference(ALL_SECTIONS[:60]),
    )
    assert get_log_half_width(result)[100:].min() > 1.645 * SETUP_SD


def test_outlier_in_reference_does_not_change_estimates():
    correct = create_reference(ALL_SECTIONS[:30])
    mistyped = replace(correct, iri_m_per_km=correct.iri_m_per_km * np.where(correct.section == 3, 10, 1))
    assert estimate_log_iri(VALID_RIDES, reference=mistyped) == pytest.approx(
        estimate_log_iri(VALID_RIDES, reference=correct), abs=0.02
    )


def test_record_spanning_sections_is_compared_with_their_mean():
    single_record = Reference(
        section=ALL_SECTIONS[:2], iri_m_per_km=np.exp(TRUTH[:2] + 0.5), record=np.zeros(2, int)
    )
    result = estimate_rides(VALID_RIDES, reference=single_record)
    assert result.summary["reference"]["stretches"] == 1
    assert result.summary["reference"]["cross_validated_rmse_m_per_km"] is None
    assert (np.log(result.sections["iri_m_per_km"]) - TRUTH).mean() == pytest.approx(0.5, abs=0.12)


def test_unused_record_count_is_independent_of_network_extent():
    rides = [create_ride(0, ALL_SECTIONS[:50])]
    on_full_network, on_clipped_network = (
        replace(create_reference(sections), record_count=60)
        for sections in (ALL_SECTIONS[:60], ALL_SECTIONS[:50])
    )
    assert (
        estimate_rides(rides, reference=on_full_network).summary
        == estimate_rides(rides, reference=on_clipped_network).summary
    )
    assert estimate_rides(rides, reference=on_clipped_network).summary["reference"]["unused_records"] == 10


def test_reference_without_overlap_is_reported_in_scale_note():
    result = estimate_rides(
        [create_ride(0, ALL_SECTIONS[:50])], reference=create_reference(ALL_SECTIONS[100:])
    )
    assert result.summary["scale"] == "simulation"
    assert "no surveyed street" in result.summary["scale_note"]
