import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.osm_tags import PAVED, SURFACES
from geoannot.roughness.quarter_car import compute_iri_m_per_km
from geoannot.simulation.parameters import ROAD_RANGES
from geoannot.simulation.road_profiles import LEAD_IN_STEPS, STEP_M, RoadProfiles, generate_iso_8608_slope
from tests.ascii_maps import AsciiMap

DRAWING = """
    A--------B
    C--------D
    E--------F
    G--------H
"""
WAYS = {
    "AB": {"surface": "asphalt"},
    "CD": {"surface": "cobblestone"},
    "EF": {"surface": "unpaved"},
    "GH": {},
}
MAP = AsciiMap(DRAWING, WAYS)


def make_profiles(seed=0, *, ascii_map=MAP, roads="training", wrong_tag_fraction=0.0):
    return RoadProfiles(ascii_map.network, seed, ROAD_RANGES[roads], wrong_tag_fraction)


def get_main_surface(profiles, nodes):
    return SURFACES[
        np.bincount(profiles.get_profile(MAP.get_edge_index(nodes)).surface[LEAD_IN_STEPS:]).argmax()
    ]


@given(st.floats(0.5, 15), st.floats(1.5, 3.3), st.integers(0, 10**6))
def test_iso_8608_profile_has_requested_iri_and_waviness(iri, waviness, seed):
    slope = generate_iso_8608_slope(2**17, iri, waviness, np.random.default_rng(seed))
    station_m = np.arange(len(slope)) * STEP_M
    assert compute_iri_m_per_km(station_m, np.cumsum(slope) * STEP_M, station_m[[0, -1]]) == pytest.approx(
        iri, rel=0.15
    )
    power = np.abs(np.fft.rfft(slope)) ** 2
    assert 2 + np.log10(power[2000:4000].mean() / power[20_000:40_000].mean()) == pytest.approx(
        waviness, abs=0.06
    )


def test_profile_depends_on_seed_but_not_on_other_edges():
    smaller = AsciiMap(DRAWING, {"BA": {"highway": "proposed"}, "CD": WAYS["CD"]})
    profile = make_profiles().get_profile(MAP.get_edge_index("CD"))
    assert np.array_equal(
        profile.waves, make_profiles(ascii_map=smaller).get_profile(smaller.get_edge_index("CD")).waves
    )
    assert not np.allclose(profile.waves, make_profiles(1).get_profile(MAP.get_edge_index("CD")).waves)


def test_wheel_tracks_have_common_waves_and_different_texture():
    profiles, rng, edge = make_profiles(), np.random.default_rng(0), MAP.get_edge_index("CD")
    outbound, inbound = (profiles.draw_wheel_track(edge, forward, rng)[0] for forward in (True, False))
    outbound_waves, inbound_waves = (
        np.convolve(s, np.hanning(160), "valid") for s in (outbound, -inbound[::-1])
    )
    assert np.corrcoef(outbound_waves, inbound_waves)[0, 1] > 0.9
    assert np.corrcoef(outbound, -inbound[::-1])[0, 1] < 0.99


@given(st.integers(0, 10**6))
def test_surface_matches_tag_unless_tags_are_wrong(seed):
    correct, wrong = make_profiles(seed), make_profiles(seed, wrong_tag_fraction=1.0)
    assert (get_main_surface(correct, "AB"), get_main_surface(correct, "CD")) == ("asphalt", "sett")
    assert get_main_surface(correct, "EF") not in PAVED
    assert get_main_surface(wrong, "AB") != "asphalt"
    assert get_main_surface(wrong, "EF") in PAVED


def test_surface_varies_within_some_edges_and_between_untagged_ways():
    realizations = [make_profiles(seed) for seed in range(100)]
    assert (
        1
        <= sum(
            np.ptp(profiles.get_profile(MAP.get_edge_index("AB")).surface) > 0 for profiles in realizations
        )
        <= 15
    )
    assert len({get_main_surface(profiles, "GH") for profiles in realizations}) >= 3


def test_sett_has_higher_vibration_to_iri_ratio_and_road_ranges_are_ordered():
    def compute_median_truth(nodes, roads="training"):
        truths = [
            np.median(make_profiles(s, roads=roads).compute_truth(MAP.get_edge_index(nodes))[:2], axis=1)
            for s in range(25)
        ]
        return np.median(truths, axis=0)

    iri_ratio, vibration_ratio = compute_median_truth("CD") / compute_median_truth("AB")
    assert vibration_ratio > 2 * iri_ratio > 3
    assert (compute_median_truth("AB", "worn") > compute_median_truth("AB")).all()
    assert (compute_median_truth("AB") > compute_median_truth("AB", "wavy")).all()


@pytest.mark.parametrize(("roads", "low", "high"), [("training", 0.05, 0.16), ("asymmetric", 0.3, 0.55)])
def test_sides_differ_by_road_range_and_average_to_centre(roads, low, high):
    edge = MAP.get_edge_index("AB")
    log_iri = [
        [np.log(profiles.compute_truth(edge, forward=forward)[0]) for forward in (True, False, None)]
        for profiles in (make_profiles(seed, roads=roads) for seed in range(30))
    ]
    forward, backward, centre = np.swapaxes(log_iri, 0, 1)
    assert low < (forward - backward).std() < high
    assert np.abs((forward + backward) / 2 - centre).mean() < 0.03
