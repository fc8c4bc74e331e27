from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.consensus.surface.level_classifier import estimate_sample_rate_hz
from geoannot.consensus.surface.normalization import estimate_offsets
from geoannot.core.feature_specs import POCKET_LENGTH, SURFACE_TEXTURE
from geoannot.core.osm_tags import SURFACES
from geoannot.core.passes import Passes
from geoannot.features.frames import extract_frames
from geoannot.features.texture import extract_texture_features
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode
from tests.consensus.factories import (
    create_network,
    create_passes,
    create_signal_statistics,
    create_tagged_network,
)

CONTRASTS = np.array([0, 1.5, 0.65, 0.65, 0.65, 0.65])
FREQUENCIES = (0.5, 0.3, 0.2, 0, 0, 0)


def create_level_passes(network, truth, *, rider=0, asphalt_level=0.0, scale=1.0, rate_hz=19.6, seed=0):
    """Create one ride whose texture has only a level. A `rate_hz` of None means a pocket."""
    level = asphalt_level + scale * CONTRASTS[truth].repeat(2)
    level += np.random.default_rng(seed).normal(0, 0.1, len(level))
    texture = np.zeros((len(level), len(SURFACE_TEXTURE.columns)))
    texture[:, :8] = level[:, None]
    statistics = create_signal_statistics(rate_hz=rate_hz or np.nan)
    passes = create_passes(network, rider=rider, surface_texture=texture, signal_statistics=statistics)
    if rate_hz:
        return passes
    return replace(passes.replace_feature(POCKET_LENGTH, passes.measured_m), measured_m=0 * passes.measured_m)


def compute_recall(result, truth, surface):
    return np.mean(result.edges["surface"][truth == SURFACES.index(surface)] == surface)


@pytest.mark.parametrize("asphalt_level", [-0.5, 0, 0.5])
@pytest.mark.parametrize("frequencies", [FREQUENCIES, (0.2, 0.8, 0, 0, 0, 0)])
def test_low_rate_separates_asphalt_from_sett_without_tags(asphalt_level, frequencies):
    network, truth = create_tagged_network(60, seed=0, tagged_fraction=0, frequencies=frequencies)
    result = estimate_surface(create_level_passes(network, truth, asphalt_level=asphalt_level), network)
    assert compute_recall(result, truth, "asphalt") > 0.95
    assert compute_recall(result, truth, "sett") > 0.95


@pytest.mark.parametrize(("rate_hz", "scale"), [(19.6, 1.0), (None, 0.8)])
def test_tags_calibrate_the_levels_of_a_low_rate_and_a_pocket(rate_hz, scale):
    network, truth = create_tagged_network(150, seed=1, frequencies=FREQUENCIES)
    result = estimate_surface(create_level_passes(network, truth, rate_hz=rate_hz, scale=scale), network)
    assert result.summary["models"]["bicycle"]["model"] == "local"
    for surface in ("asphalt", "sett", "paving_stones"):
        assert compute_recall(result, truth, surface) > 0.8


@pytest.mark.parametrize("rate_hz", [16, 25, 44, 50, 100])
def test_low_rate_is_recognised_from_the_texture_alone(rate_hz):
    time_s, rng = np.arange(0, 10, 1 / rate_hz), np.random.default_rng(0)
    columns = {name: rng.normal(mean, 1, len(time_s)) for name, mean in (("ax", 0), ("ay", 0), ("az", 9.8))}
    ride = create_ride_from_columns({"time": time_s, **columns}, file="ride.csv", mode=Mode.BICYCLE)
    texture = extract_texture_features(ride.motion, extract_frames(ride))[0].mean(axis=0)
    passes = create_passes(
        create_network([None]),
        surface_texture=texture,
        signal_statistics=create_signal_statistics(rate_hz=np.nan),
    )
    assert (estimate_sample_rate_hz(passes)[0] < 45) == (rate_hz < 45)


def test_riders_without_common_sections_have_separate_levels():
    network, truth = create_tagged_network(80, seed=2, tagged_fraction=0, frequencies=(0.7, 0.3, 0, 0, 0, 0))
    rides = [
        create_level_passes(network, truth, rider=rider, asphalt_level=level).take(np.arange(80) + 80 * rider)
        for rider, level in enumerate((-0.5, 0.6))
    ]
    result = estimate_surface(Passes.concatenate(rides), network)
    assert np.mean(result.edges["surface"] == np.array(SURFACES)[truth]) > 0.95


def test_ride_on_one_surface_keeps_its_level():
    ride, level = np.repeat([0, 1], 50), np.repeat([-1.0, 1.0], 50)[:, None]
    offset = estimate_offsets(level, np.arange(100), 0 * ride, ride, np.ones(100), section_prior_passes=0.05)
    assert offset == pytest.approx(0, abs=0.01)


@settings(max_examples=10)
@given(way_count=st.integers(3, 60), seed=st.integers(0, 99), tag=st.sampled_from([*SURFACES, "paved", None]))
def test_result_for_way_is_independent_of_its_tag(way_count, seed, tag):
    network, truth = create_tagged_network(way_count, seed=seed, tagged_fraction=0.8, frequencies=FREQUENCIES)
    passes = Passes.concatenate(
        [
            create_level_passes(network, truth, rider=rider, rate_hz=rate_hz, seed=rider)
            for rider, rate_hz in enumerate((19.6, None, 100)[: 1 + seed % 3])
        ]
    )
    tags, way = network.ways["surface"].to_pylist(), seed % way_count
    tags[way] = tag
    before, after = estimate_surface(passes, network), estimate_surface(passes, create_network(tags))
    for column in ("surface", "surface_confidence"):
        np.testing.assert_equal(before.edges[column][way], after.edges[column][way])
