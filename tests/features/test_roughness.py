from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from geoannot.core.feature_specs import (
    BAND_CURVATURE,
    BROADBAND_CURVATURE,
    BROADBAND_LEVEL,
    ENVELOPE,
    FEATURE_SPECS,
    PITCH_CURVATURE,
    SIGNAL_STATISTICS,
    WHEELBASE_ECHO,
)
from geoannot.features.frames import extract_frames
from geoannot.features.roughness import BAND_EDGES_PER_M, BROADBAND_EDGES_PER_M, extract_roughness_features
from geoannot.pipeline.ride_stages import extract_windows
from geoannot.settings import Mode, Settings
from geoannot.simulation.degradation import Degradation
from geoannot.training.roughness.synthetic import (
    build_straight_route,
    build_straight_street,
    compute_route_passes,
)
from tests.roughness.factories import create_ride, generate_road_vibration


def compute_mean_features(vertical_m_s2, **options):
    ride = create_ride(vertical_m_s2, **options)
    features = extract_roughness_features(ride, extract_frames(ride))
    return {FEATURE_SPECS[name]: values.mean(axis=0) for name, values in features.items()}


@given(st.floats(4, 12), st.sampled_from([64.0, 100.0, 207.3, 400.0]))
def test_curvature_of_sine_is_independent_of_speed_and_sample_rate(speed_m_s, rate_hz):
    cycles_per_m, height_m = 1.7, 0.001
    curvature = height_m * (2 * np.pi * cycles_per_m) ** 2
    along_m = speed_m_s * np.arange(int(20 * rate_hz)) / rate_hz
    vertical_m_s2 = speed_m_s**2 * curvature * np.sin(2 * np.pi * cycles_per_m * along_m)
    bands = compute_mean_features(vertical_m_s2, rate_hz=rate_hz, speed_m_s=speed_m_s)[BAND_CURVATURE]
    assert np.nanargmax(bands) == np.searchsorted(BAND_EDGES_PER_M, cycles_per_m) - 1
    assert np.nanmax(bands) == pytest.approx(curvature / 2**0.5, rel=0.03)


def test_bands_above_nyquist_frequency_are_nan():
    bands = compute_mean_features(generate_road_vibration(), rate_hz=25.0)[BAND_CURVATURE]
    midpoint_hz = 5 * (BAND_EDGES_PER_M[1:] + BAND_EDGES_PER_M[:-1]) / 2
    assert list(np.isnan(bands)) == list(midpoint_hz > 12.75)


def test_broadband_curvature_suppresses_pedalling():
    pedalling_m_s2 = 0.6 * np.sin(2 * np.pi * 2.15 * np.arange(12_000) / 100)
    coasting = compute_mean_features(generate_road_vibration())
    pedalling = compute_mean_features(generate_road_vibration() + pedalling_m_s2)
    band = np.searchsorted(BAND_EDGES_PER_M, 2.15 / 5) - 1
    broadband = np.searchsorted(BROADBAND_EDGES_PER_M, 2.15 / 5) - 1
    assert pedalling[BAND_CURVATURE][band] > 10 * coasting[BAND_CURVATURE][band]
    assert pedalling[BROADBAND_CURVATURE][broadband] < 2 * coasting[BAND_CURVATURE][band]
    assert coasting[BROADBAND_CURVATURE][2:6] == pytest.approx(coasting[BAND_CURVATURE][3:7], rel=0.25)


def test_clipped_fraction_counts_saturated_samples():
    column, vertical_m_s2 = (
        SIGNAL_STATISTICS.get_column_index("clipped_fraction"),
        3 * generate_road_vibration(),
    )
    assert compute_mean_features(vertical_m_s2)[SIGNAL_STATISTICS][column] < 0.001
    clipped = compute_mean_features(vertical_m_s2, range_m_s2=19.6)
    assert clipped[SIGNAL_STATISTICS][column] == pytest.approx(0.07, abs=0.01)


@pytest.mark.parametrize("vertical_m_s2", [np.zeros(1000), generate_road_vibration(2)])
def test_constant_or_short_recording_has_finite_features(vertical_m_s2):
    features = compute_mean_features(vertical_m_s2, speed_m_s=3.0)
    assert all(np.isfinite(values).all() for values in features.values())


@given(st.integers(10, 30))
def test_envelope_assigns_impact_to_its_short_way(way):
    vertical_m_s2 = 0.01 * generate_road_vibration(40)
    vertical_m_s2[60 * way + 20 :][:20] += 10 * np.sin(np.arange(20) * np.pi / 2)
    ride = create_ride(vertical_m_s2)
    lagged_m = (5 * (ride.track.time_s - 0.25)).clip(0)
    network = build_straight_street(np.arange(0, 200, 3.0))
    passes = compute_route_passes(build_straight_route(ride, network, lagged_m))
    envelope = passes.get_feature(ENVELOPE, "mean_magnitude_m_s2")[way - 1 : way + 2]
    frame_rms = passes.get_feature(SIGNAL_STATISTICS, "rms_m_s2")[way - 1 : way + 2]
    assert envelope[1] > 0.65 * envelope.sum()
    assert frame_rms[1] < 0.5 * frame_rms.sum()


def test_walk_has_no_roughness_features():
    ride = replace(create_ride(generate_road_vibration()), mode=Mode.WALK)
    assert extract_roughness_features(ride, extract_frames(ride)) == {}


@pytest.mark.parametrize(("front_weight", "low", "high"), [(1.0, -0.1, 0.1), (0.6, 0.4, 1.0)])
def test_echo_detects_phone_between_wheels(front_weight, low, high):
    front_m_s2 = generate_road_vibration()
    rear_m_s2 = np.roll(front_m_s2, 22)
    features = compute_mean_features(front_weight * front_m_s2 + (1 - front_weight) * rear_m_s2)
    assert low < features[WHEELBASE_ECHO] < high


def create_ride_with_gyroscope():
    """Create a ride whose pitch rate follows the road, with the phone in a random orientation."""
    rng = np.random.default_rng(1)
    steering_rad_s = 0.2 * rng.standard_normal((2, 120)).repeat(100, axis=1)
    rotation = np.linalg.qr(rng.standard_normal((3, 3)))[0]
    ride = create_ride(generate_road_vibration())
    gyro_rad_s = (rotation @ np.vstack([generate_road_vibration() / 5, steering_rad_s])).astype(np.float32)
    return replace(ride, motion=replace(ride.motion, gyro_rad_s=gyro_rad_s))


def test_pitch_curvature_is_independent_of_phone_orientation():
    ride = create_ride_with_gyroscope()
    features = extract_roughness_features(ride, extract_frames(ride))
    expected = features[BROADBAND_CURVATURE.name].mean(axis=0)
    assert features[PITCH_CURVATURE.name].mean(axis=0) == pytest.approx(expected, rel=0.2)


def test_extracted_features_match_their_specs():
    windows = extract_windows(create_ride_with_gyroscope(), Settings(roughness_model="trail-hybrid"))
    assert len(windows.features) == 15
    for name, values in windows.features.items():
        assert values.dtype == np.float32
        assert (values.shape[-1] if values.ndim > 1 else 0) == len(FEATURE_SPECS[name].columns)


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([None, 3.0]))
def test_magnitude_is_independent_of_orientation_sample_rate_and_gravity(seed, sample_step, gravity_window_s):
    def compute_magnitude(motion):
        changed = replace(ride, motion=motion)
        return extract_roughness_features(changed, extract_frames(changed))[BROADBAND_LEVEL.name][:, 0].mean()

    ride = create_ride(generate_road_vibration())
    accel_m_s2 = ride.motion.accel_m_s2 + np.random.default_rng(seed).normal(0, 1, (3, len(ride.motion)))
    motion = replace(ride.motion, accel_m_s2=accel_m_s2.astype(np.float32))
    rotated = replace(motion, accel_m_s2=Rotation.random(random_state=seed).as_matrix() @ accel_m_s2)
    degraded = Degradation(sample_step=sample_step, gravity_window_s=gravity_window_s).degrade_motion(rotated)
    assert compute_magnitude(degraded) == pytest.approx(compute_magnitude(motion), rel=0.05)


@pytest.mark.parametrize("rate_hz", [15.0, 15.5, 16.0, 19.6])
def test_white_noise_at_lowest_rates_has_flat_spectrum(rate_hz):
    features = compute_mean_features(np.random.default_rng(0).standard_normal(3000), rate_hz=rate_hz)
    assert np.isfinite(features[BROADBAND_CURVATURE][:5]).all()
    column = BROADBAND_LEVEL.get_column_index("high_frequency_fraction")
    assert features[BROADBAND_LEVEL][column] == pytest.approx(3**-0.5, abs=0.05)
