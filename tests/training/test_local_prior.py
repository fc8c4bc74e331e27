import numpy as np
import pytest

from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.consensus.surface.local_classifier import PRIOR_FILE
from geoannot.core.feature_specs import SURFACE_PROBABILITIES
from geoannot.core.osm_tags import SURFACES
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.settings import Mode
from geoannot.simulation.fleet import plan_fleet
from geoannot.storage.model_file import ModelFile
from geoannot.training.surface import local_prior

pytestmark = pytest.mark.slow


def test_stored_prior_matches_current_features_and_improves_predictions():
    network = load_network(DEMO_EXTRACT)
    fleets = [
        local_prior.simulate_fleet_passes(local_prior.plan_training_fleet(network, Mode.BICYCLE, seed))
        for seed in (1, 2, 3)
    ]
    contrasts, covariance = local_prior.fit_prior(fleets)
    stored = ModelFile.load(PRIOR_FILE).arrays["bicycle_contrasts"]
    assert stored.shape == contrasts.shape, "Run `geoannot train built-in`."
    assert np.sqrt(np.mean((stored - contrasts) ** 2 / covariance.diagonal())) < 0.4

    summary = estimate_surface(*fleets[0][:2]).summary["models"]["bicycle"]
    assert summary["local_accuracy"] > 0.5

    # Without tags, the model adapted to the fleet is more accurate than the built-in model on each pass.
    untagged = local_prior.replace_surface_tags(network, [None] * len(network.ways))
    is_adapted_correct, is_built_in_correct = [], []
    for passes, _, truth in fleets:
        is_scored = (truth[passes.section] >= 0) & (passes.measured_m > 0)
        expected = np.array(SURFACES)[truth[passes.section]]
        is_adapted_correct += list(
            (estimate_surface(passes, untagged).passes["surface"] == expected)[is_scored]
        )
        is_built_in_correct += list(
            (np.array(SURFACES)[passes.get_feature(SURFACE_PROBABILITIES).argmax(axis=1)] == expected)[
                is_scored
            ]
        )
    assert np.mean(is_adapted_correct) > np.mean(is_built_in_correct) + 0.03


def test_result_for_way_is_independent_of_its_tag_in_simulated_fleet():
    passes, network, _ = local_prior.simulate_fleet_passes(
        local_prior.plan_training_fleet(load_network(DEMO_EXTRACT), Mode.BICYCLE, 4)
    )
    before, way = estimate_surface(passes, network).edges, network.edge_way[passes.edges]
    for changed_way in np.random.default_rng(4).choice(way, 6):
        tags = network.ways["surface"].to_pylist()
        tags[changed_way] = None if changed_way % 2 else "unpaved"
        after = estimate_surface(passes, local_prior.replace_surface_tags(network, tags)).edges
        for name, column in before.items():
            np.testing.assert_equal(column[way == changed_way], after[name][way == changed_way])


def test_tags_of_one_surface_give_cars_a_local_model():
    network = load_network(DEMO_EXTRACT)
    asphalt_network = local_prior.replace_surface_tags(network, ["asphalt"] * len(network.ways))
    fleet = plan_fleet(asphalt_network, riders=6, rides_per_rider=1, mode=Mode.CAR, seed=5, minutes=5)
    passes = local_prior.simulate_fleet_passes(fleet)[0]
    surface = estimate_surface(passes, asphalt_network).edges["surface"]
    assert np.average(surface == "asphalt", weights=np.bincount(passes.edge_row, passes.measured_m)) > 0.9
