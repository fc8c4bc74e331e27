"""The per-ride estimates, on synthetic and simulated data with held-out seeds, and on real rides."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from geoannot.consensus.roughness.estimate import estimate_roughness
from geoannot.core.feature_specs import (
    BROADBAND_LEVEL,
    ENVELOPE,
    IRI_BAND_ESTIMATE,
    IRI_ESTIMATE,
    SIGNAL_STATISTICS,
    VIBRATION_ESTIMATE,
)
from geoannot.core.passes import MODES, Passes
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.pipeline.ride_stages import compute_ride_passes
from geoannot.preprocessing import create_ride_from_columns, read_ride
from geoannot.roughness.regressor import attach_pass_estimates, get_pass_estimates
from geoannot.settings import Mode, Settings
from geoannot.simulation.degradation import Degradation
from geoannot.simulation.fleet import plan_fleet
from geoannot.training.roughness.synthetic import generate_synthetic_batch
from tests.roughness.factories import generate_mixed_passes


@pytest.fixture(scope="module")
def passes():
    return generate_mixed_passes()


def estimate_iri(passes):
    return get_pass_estimates(attach_pass_estimates(passes), IRI_ESTIMATE)


def replace_column(passes, spec, column, values):
    feature = passes.get_feature(spec).copy()
    feature[:, spec.get_column_index(column)] = values
    return passes.replace_feature(spec, feature)


def scale_magnitude(passes, gain):
    magnitude_m_s2 = passes.get_feature(BROADBAND_LEVEL, "magnitude_m_s2")
    passes = passes.replace_feature(ENVELOPE, gain * passes.get_feature(ENVELOPE))
    return replace_column(passes, BROADBAND_LEVEL, "magnitude_m_s2", gain * magnitude_m_s2)


def test_stored_estimates_of_ride_are_independent_of_other_rides(passes):
    batched = attach_pass_estimates(passes).get_feature(IRI_ESTIMATE)
    assert np.isfinite(batched[passes.measured_m > 0]).all()
    for ride in np.unique(passes.ride):
        single = attach_pass_estimates(passes.take(passes.ride == ride)).get_feature(IRI_ESTIMATE)
        np.testing.assert_allclose(single, batched[passes.ride == ride], atol=1e-4)


def test_failed_sensor_and_walk_have_no_estimate(passes):
    attenuated = replace(passes, features={name: 1e-4 * column for name, column in passes.features.items()})
    walked = replace(passes, mode=np.full(len(passes), MODES.index(Mode.WALK)))
    assert np.isnan(estimate_iri(attenuated).log_value).all()
    assert np.isnan(estimate_iri(walked).log_value).all()


def test_implausible_ride_mean_increases_setup_variance(passes):
    ride = passes.take(passes.ride == 0)
    assert np.nanmax(estimate_iri(ride).setup_variance) < 0.3
    assert np.nanmin(estimate_iri(scale_magnitude(ride, 100)).setup_variance) > 1


@given(st.floats(15, 39), st.floats(1.5, 4))
def test_slow_recording_follows_its_magnitude_instead_of_prior(passes, rate_hz, gain):
    slow = replace_column(passes, SIGNAL_STATISTICS, "rate_hz", rate_hz)
    change = estimate_iri(scale_magnitude(slow, gain)).log_value - estimate_iri(slow).log_value
    assert np.nanmin(change) > 0.5 * np.log(gain)


@pytest.mark.parametrize(
    ("rate_hz", "high_frequency_fraction", "is_resolved"),
    [(25, 0.1, False), (50, 0.2, True), (50, 0.55, False), (100, 0.55, True)],
)
def test_only_unaliased_recording_has_band_estimate(passes, rate_hz, high_frequency_fraction, is_resolved):
    passes = replace_column(passes.take(passes.measured_m > 0), SIGNAL_STATISTICS, "rate_hz", rate_hz)
    passes = replace_column(passes, BROADBAND_LEVEL, "high_frequency_fraction", high_frequency_fraction)
    assert (np.isfinite(attach_pass_estimates(passes).get_feature(IRI_BAND_ESTIMATE)) == is_resolved).all()


@pytest.mark.parametrize(("rider_count", "band_weight"), [(1, 0), (2, 0.5), (3, 1)])
def test_band_weight_grows_with_overlapping_riders_not_rides(passes, rider_count, band_weight):
    passes = replace_column(passes.take(passes.ride < 6), SIGNAL_STATISTICS, "rate_hz", 100)
    passes = attach_pass_estimates(replace(passes, rider=passes.ride % rider_count))
    single_ride, bands = (passes.get_feature(spec, "log_value") for spec in (IRI_ESTIMATE, IRI_BAND_ESTIMATE))
    is_long = (np.bincount(passes.ride, passes.measured_m) > 1000)[passes.ride]
    assert is_long.any()
    np.testing.assert_allclose(
        get_pass_estimates(passes, IRI_ESTIMATE).log_value[is_long],
        (single_ride + band_weight * (bands - single_ride))[is_long],
        atol=1e-4,
    )


def test_slow_recording_borrows_refinement_of_other_riders():
    batch = generate_synthetic_batch(Mode.BICYCLE, np.random.default_rng(1))
    is_slow = batch.passes.ride == np.bincount(batch.passes.ride).argmax()
    passes = replace_column(batch.passes, SIGNAL_STATISTICS, "rate_hz", np.where(is_slow, 20, 100))
    error_alone = estimate_iri(passes.take(is_slow)).log_value - batch.truth[is_slow, 0]
    error_in_fleet = estimate_iri(passes).log_value[is_slow] - batch.truth[is_slow, 0]
    assert np.nanstd(error_in_fleet) < 0.9 * np.nanstd(error_alone)


@pytest.mark.parametrize("degradation", [Degradation(sample_step=4), Degradation(gravity_window_s=4)])
def test_degraded_copy_of_real_ride_keeps_rank_and_level(shared, degradation):
    network = load_network(shared / "surveys/guwahati/drawn.osm.pbf")
    ride = read_ride(shared / "surveys/guwahati/rides/rider/rp3.zip")
    copies = [
        compute_ride_passes(replace(ride, motion=motion), network, Settings())
        for motion in (ride.motion, degradation.degrade_motion(ride.motion))
    ]
    for spec in (IRI_ESTIMATE, VIBRATION_ESTIMATE):
        original, degraded = (get_pass_estimates(copy, spec).log_value for copy in copies)
        assert spearmanr(original, degraded, nan_policy="omit").statistic > 0.95
        assert abs(np.nanmean(degraded - original)) < np.log(1.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "limit_m_per_km"), [(Mode.BICYCLE, 0.9), (Mode.SCOOTER, 0.9), (Mode.CAR, 0.7)]
)
def test_estimate_of_simulated_fleet_matches_truth(mode, limit_m_per_km):
    network = load_network(DEMO_EXTRACT)
    fleet = plan_fleet(
        network, riders=16, rides_per_rider=1, mode=mode, seed=1, vehicles="heavy", radius_m=400, rate_hz=100
    )
    rides = [(r.plan.rider, create_ride_from_columns(r.columns, file="ride.csv", mode=mode)) for r in fleet]
    passes = Passes.from_rides(
        [(rider, compute_ride_passes(ride, network, Settings())) for rider, ride in rides]
    )
    passes = passes.take(np.isin(passes.section, fleet.sections))
    sections = estimate_roughness(passes, network).sections
    truth = fleet.truth.take(np.searchsorted(fleet.sections, passes.sections))
    iri, vibration = truth["iri_m_per_km"].to_numpy(), truth["vibration_m_s2"].to_numpy()
    has_three_passes = np.bincount(passes.section_row, passes.measured_m > 35) >= 3
    assert np.sqrt(np.mean((sections["iri_m_per_km"] - iri)[has_three_passes] ** 2)) < limit_m_per_km
    # Car tyres attenuate the short wavelengths that dominate bicycle vibration, so its error is larger.
    vibration_error = np.abs(np.log(sections["vibration_m_s2"] / vibration))
    assert np.median(vibration_error[has_three_passes]) < (0.5 if mode is Mode.CAR else 0.2)
    is_covered = (sections["iri_low"] < iri) & (iri < sections["iri_high"])
    assert 0.8 < is_covered[np.isfinite(sections["iri_low"])].mean() < 0.97


@pytest.mark.slow
def test_london_ride_has_plausible_iri_and_sett_is_roughest(shared):
    network = load_network(shared / "rides/london/streets.osm.pbf")
    passes = compute_ride_passes(read_ride(shared / "rides/london/ride.csv"), network, Settings())
    edges = estimate_roughness(passes, network).edges
    tags = np.array(network.get_way_column("surface", passes.edges).to_pylist())
    asphalt, sett = ((tags == tag) & (network.length_m[passes.edges] > 20) for tag in ("asphalt", "sett"))
    iri = edges["iri_m_per_km"]
    assert 2 < iri[asphalt].mean() < 8
    assert iri[asphalt].mean() < iri[sett].mean() < 15
    assert edges["vibration_m_s2"][sett].mean() > 1.5 * edges["vibration_m_s2"][asphalt].mean()
    assert (edges["iri_high"] / edges["iri_low"])[asphalt | sett].min() > 2
