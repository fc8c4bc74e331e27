import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoannot.consensus.surface.confidence import VALUES, CrossValidation
from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.consensus.surface.probability_calibration import (
    HIGHWAY_PRIORS,
    classify_highways,
    estimate_region_priors,
)
from geoannot.core.feature_specs import SURFACE_LABEL, SURFACE_PROBABILITIES, SURFACE_TEXTURE
from geoannot.core.osm_tags import SURFACES, are_surfaces_incompatible
from geoannot.core.passes import Passes
from geoannot.osm import load_network
from geoannot.pipeline.ride_stages import compute_ride_passes
from geoannot.preprocessing import read_ride
from geoannot.settings import Mode, Settings
from tests.consensus.factories import (
    create_fleet_passes,
    create_network,
    create_passes,
    create_probabilities,
    create_tagged_network,
)


def estimate_rides(network, *rides, surface_overrides=None):
    return estimate_surface(Passes.concatenate(rides), network, surface_overrides=surface_overrides or {})


def create_rides(network, rider_count=3, **features):
    return [create_passes(network, rider=rider, **features) for rider in range(rider_count)]


def compute_accuracy(result, truth):
    return np.mean(result.edges["surface"] == np.array(SURFACES)[truth])


def get_surface_tags(network):
    return network.ways["surface"].to_pylist()


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        (create_probabilities("sett"), "sett"),
        (create_probabilities("asphalt"), "asphalt"),
        ((0.01, 0.56, 0.40, 0.01, 0.01, 0.01), "paved"),
        ((0.01, 0.01, 0.01, 0.44, 0.01, 0.52), "unpaved"),
        ((0.48, 0.01, 0.01, 0.48, 0.01, 0.01), None),
        ([1 / 6] * 6, None),
    ],
)
def test_publishes_value_family_or_null_by_confidence(probabilities, expected):
    network = create_network([None], tags={"highway": "path"})
    edges = estimate_rides(network, *create_rides(network, surface_probabilities=probabilities)).edges
    assert edges["surface"][0] == expected
    assert np.isnan(edges["surface_confidence"][0]) == (expected is None)


def test_coverage_only_and_empty_passes_give_no_surface():
    network = create_network(["asphalt"] * 3)
    result = estimate_rides(
        network,
        create_passes(network),
        create_passes(network, rider=1, section=[0], surface_probabilities=create_probabilities("sett")),
    )
    assert list(result.sections["surface"]) == ["sett"] + [None] * 5
    assert list(estimate_rides(network, create_passes(network)).edges["surface"]) == [None] * 3
    assert len(estimate_rides(network, create_passes(network).take(np.zeros(6, bool))).edges["surface"]) == 0


def test_rider_counts_once_regardless_of_ride_count():
    network = create_network([None])
    others = create_rides(network, surface_probabilities=create_probabilities("sett"))
    frequent = [
        create_passes(network, rider=9, ride=10 + n, surface_probabilities=create_probabilities("asphalt"))
        for n in range(30)
    ]
    once, repeated = (
        estimate_rides(network, *others, frequent[0]).edges,
        estimate_rides(network, *others, *frequent).edges,
    )
    assert repeated["surface"][0] == "sett"
    assert repeated["surface_confidence"] == pytest.approx(once["surface_confidence"])


def test_confidence_increases_with_rider_count():
    network = create_network([None])
    edges = [
        estimate_rides(
            network, *create_rides(network, n, surface_probabilities=create_probabilities("asphalt", 0.25))
        ).edges
        for n in (1, 2, 6)
    ]
    assert np.all(np.diff([e["surface_confidence"][0] for e in edges]) > 0)


@pytest.mark.parametrize(("column", "value"), [("certainty", 0.1), ("measured_m", 5)])
def test_uncertain_or_short_pass_has_low_weight(column, value):
    network = create_network([None])
    weak = replace(
        create_passes(network, rider=1, surface_probabilities=create_probabilities("asphalt")),
        **{column: np.full(2, value, np.float32)},
    )
    assert (
        estimate_rides(
            network, create_passes(network, surface_probabilities=create_probabilities("sett")), weak
        ).edges["surface"][0]
        == "sett"
    )


@pytest.mark.parametrize("rider_count", [1, 3])
def test_surface_change_along_edge_appears_in_sections(rider_count):
    network, surfaces = create_network([None], sections_per_way=6), ["asphalt"] * 3 + ["sett"] * 3
    result = estimate_rides(
        network, *create_rides(network, rider_count, surface_probabilities=create_probabilities(surfaces))
    )
    assert list(result.sections["surface"]) == surfaces
    assert result.edges["surface"][0] == "paved"


def test_ambiguous_section_takes_surface_of_its_way():
    network, probabilities = create_network([None], sections_per_way=5), create_probabilities(["asphalt"] * 5)
    probabilities[2] = (0.3, 0.02, 0.62, 0.02, 0.02, 0.02)
    assert set(
        estimate_rides(network, create_passes(network, surface_probabilities=probabilities)).sections[
            "surface"
        ]
    ) == {"asphalt"}


@pytest.mark.parametrize("failure_mode", ["random", "always gravel"])
def test_unreliable_rider_has_low_weight(failure_mode):
    network, truth = create_tagged_network(60, seed=1, tagged_fraction=0)
    correct = create_probabilities(np.array(SURFACES)[truth].repeat(2))
    unreliable = (
        np.random.default_rng(0).permutation(correct)
        if failure_mode == "random"
        else create_probabilities(["gravel"] * 120)
    )
    correct[-2:], unreliable[-2:] = create_probabilities("sett"), create_probabilities("gravel")
    rides = [
        create_passes(network, rider=r, section=range(118), surface_probabilities=correct[:118])
        for r in (0, 1)
    ]
    rides += [
        create_passes(network, rider=2, surface_probabilities=correct),
        create_passes(network, rider=3, surface_probabilities=unreliable),
    ]
    result = estimate_rides(network, *rides)
    assert result.edges["surface"][-1] == "sett"
    assert result.passes["surface_weight"][-1] < 0.2 * result.passes["surface_weight"][0]


def test_local_model_is_selected_where_built_in_is_inaccurate():
    network, truth = create_tagged_network(400, seed=2, error_fraction=0.15)
    passes = create_fleet_passes(network, truth, rider_count=3, seed=2, separation=0.2)
    supervised, unsupervised = (
        estimate_rides(network, passes),
        estimate_rides(create_network([None] * 400), passes),
    )
    summary = supervised.summary["models"]["bicycle"]
    assert summary["model"] == "local"
    assert summary["local_accuracy"] > summary["built_in_accuracy"] + 0.2
    assert compute_accuracy(supervised, truth) > 0.85 > 0.5 > compute_accuracy(unsupervised, truth)
    json.dumps(supervised.summary, allow_nan=False)


def test_built_in_model_is_selected_where_more_accurate():
    network, truth = create_tagged_network(150, seed=3, error_fraction=0)
    result = estimate_rides(network, create_fleet_passes(network, truth, rider_count=3, seed=3, separation=3))
    assert result.summary["models"]["bicycle"]["model"] == "built-in"


@pytest.mark.parametrize("tags", [["asphalt"] * 60, ["asphalt", "sett"] * 5 + [None] * 50])
def test_insufficient_labels_train_no_model(tags):
    network, truth = create_tagged_network(60, seed=4, tagged_fraction=0)
    passes = create_fleet_passes(network, truth, rider_count=2, seed=4)
    result = estimate_rides(create_network(tags), passes)
    np.testing.assert_equal(result.passes, estimate_rides(network, passes).passes)
    assert result.summary["models"]["bicycle"]["local_accuracy"] is None


def test_surface_without_labels_is_still_predicted():
    network, truth = create_tagged_network(400, seed=5, tagged_fraction=0.8, error_fraction=0)
    network = create_network(
        [None if t == "gravel" else t for t in get_surface_tags(network)], tags={"highway": "path"}
    )
    passes = create_fleet_passes(network, truth, rider_count=4, seed=5, separation=1.5)
    built_in = passes.get_feature(SURFACE_PROBABILITIES)
    built_in[:, 1:3] = built_in[:, 2:0:-1]  # swap two classes, so that the local model is selected
    result = estimate_rides(network, passes)
    assert result.summary["models"]["bicycle"]["model"] == "local"
    assert np.mean(result.edges["surface"][truth == SURFACES.index("gravel")] == "gravel") > 0.6


@settings(max_examples=12)
@given(
    way_count=st.integers(35, 120), seed=st.integers(0, 99), tag=st.sampled_from([*SURFACES, "unpaved", None])
)
def test_result_for_way_is_independent_of_its_tag(way_count, seed, tag):
    network, truth = create_tagged_network(
        way_count, seed=seed, tagged_fraction=0.8, frequencies=(0.4, 0.3, 0.1, 0.2, 0, 0)
    )
    passes = create_fleet_passes(network, truth, rider_count=3, seed=seed, separation=0.7)
    tags, way = get_surface_tags(network), seed % way_count
    tags[way] = tag
    before, after = estimate_rides(network, passes), estimate_rides(create_network(tags), passes)
    for column in ("surface", "surface_confidence"):
        np.testing.assert_equal(before.edges[column][way], after.edges[column][way])
    is_on_way = passes.edge == way
    for column, values in before.passes.items():
        np.testing.assert_equal(values[is_on_way], after.passes[column][is_on_way])


@pytest.mark.parametrize(("tagged_fraction", "bins"), [(0, [(0.75, 0.9)]), (0.5, [(0.75, 0.9), (0.9, 1)])])
def test_confidence_is_calibrated(tagged_fraction, bins):
    network, truth = create_tagged_network(
        6000,
        seed=6,
        tagged_fraction=tagged_fraction,
        frequencies=HIGHWAY_PRIORS[classify_highways(["residential"])[0]],
    )
    edges = estimate_rides(network, create_fleet_passes(network, truth, rider_count=1, seed=6)).edges
    correct = ~np.vectorize(are_surfaces_incompatible)(edges["surface"], np.array(SURFACES)[truth])
    for low, high in bins:
        is_in_bin = (edges["surface_confidence"] >= low) & (edges["surface_confidence"] < high)
        assert is_in_bin.sum() > 30
        assert correct[is_in_bin].mean() > edges["surface_confidence"][is_in_bin].mean() - 0.05


def test_each_mode_has_local_model_even_without_built_in():
    network, truth = create_tagged_network(300, seed=7)
    bicycles = create_fleet_passes(network, truth, rider_count=2, seed=7, separation=3)
    cars = create_fleet_passes(network, truth, rider_count=2, seed=8, mode=Mode.CAR)
    cars = replace(
        cars,
        ride=cars.ride + 2,
        rider=cars.rider + 2,
        features={SURFACE_TEXTURE.name: -cars.get_feature(SURFACE_TEXTURE)},
    )
    mixed = estimate_rides(network, bicycles, cars)
    assert mixed.summary["models"]["car"]["model"] == "local"
    assert compute_accuracy(mixed, truth) > 0.95
    assert compute_accuracy(estimate_rides(network, cars), truth) > 0.8
    assert set(estimate_rides(create_network([None] * 300), cars).edges["surface"]) == {None}


def test_highway_prior_does_not_override_contrary_evidence():
    network = create_network([None], tags={"highway": "secondary"})
    edges = estimate_rides(
        network, create_passes(network, surface_probabilities=(0.1, 0.02, 0.08, 0.55, 0.1, 0.15))
    ).edges
    assert edges["surface"][0] is None


def test_without_tags_no_surface_has_high_confidence():
    network = create_network([None] * 2)
    edges = estimate_rides(
        network,
        *create_rides(network, 9, surface_probabilities=create_probabilities(["asphalt"] * 2 + ["sett"] * 2)),
    ).edges
    assert list(edges["surface"]) == ["asphalt", "sett"]
    assert (edges["surface_confidence"] < 0.9).all()


def test_confidence_follows_the_precision_of_each_surface():
    network = create_network(["sett"] * 40 + ["asphalt", "asphalt", "paving_stones"] * 20 + [None] * 2)
    predicted = np.repeat(["sett"] * 40 + ["asphalt"] * 60 + ["sett", "asphalt"], 2)
    result = estimate_rides(
        network, *create_rides(network, 9, surface_probabilities=create_probabilities(predicted))
    )
    assert list(result.edges["surface"][-2:]) == ["sett", "paved"]
    assert result.edges["surface_confidence"][-2] > 0.9
    assert result.summary["cross_validation"] == {
        "asphalt": {"asphalt": 40},
        "sett": {"sett": 40},
        "paving_stones": {"asphalt": 20},
    }


@given(correct_count=st.integers(0, 200), wrong_count=st.integers(0, 200))
def test_confidence_limit_exceeds_task_threshold_only_with_high_precision(correct_count, wrong_count):
    count = correct_count + wrong_count
    is_compatible = np.eye(6, dtype=bool)[[0] * correct_count + [2] * wrong_count]
    predicted = np.tile(create_probabilities("asphalt", 0.99), (count, 1))
    validation = CrossValidation.from_predictions(predicted, is_compatible, np.ones(count))
    asphalt_limit, sett_limit = validation.compute_limits(np.full((1, len(VALUES)), 0.99))[0, :2]
    assert sett_limit < 0.9
    if correct_count < 5 or correct_count < 0.85 * count:
        assert asphalt_limit < 0.9
    elif correct_count >= max(0.95 * count, 6):
        assert asphalt_limit > 0.9


def test_rider_label_needs_no_validation():
    network = create_network([None])
    passes = create_passes(
        network,
        surface_probabilities=create_probabilities("sett"),
        surface_label=create_probabilities("sett", 1),
    )
    assert estimate_rides(network, passes).edges["surface_confidence"][0] == 0.99


@pytest.mark.parametrize("surface", ["paving_stones", "gravel"])
def test_tags_of_unridden_ways_resolve_ambiguity(surface):
    network = create_network([None] + [surface] * 200, tags={"highway": "footway"})
    passes = create_passes(
        network, section=[0, 1], surface_probabilities=(0.01, 0.01, 0.48, 0.48, 0.01, 0.01)
    )
    assert estimate_rides(network, passes).edges["surface"][0] == surface


@pytest.mark.parametrize("frequencies", [(1, 0, 0, 0, 0, 0), (0.1, 0.2, 0, 0.7, 0, 0)])
def test_region_priors_recover_surface_frequencies(frequencies):
    truth = create_tagged_network(1000, seed=11, frequencies=frequencies)[1]
    noise = np.random.default_rng(11).normal(size=(1000, 6))
    highway_class = classify_highways(["residential"] * 1000)
    priors = estimate_region_priors(np.exp(2 * (2 * np.eye(6)[truth] + noise)), highway_class, HIGHWAY_PRIORS)
    assert priors[highway_class[0]] == pytest.approx(frequencies, abs=0.05)


@pytest.mark.parametrize("label_source", ["overrides", "labels"])
def test_overrides_and_rider_labels_train_local_model(label_source):
    network, truth = create_tagged_network(300, seed=9, tagged_fraction=0)
    passes, surface_overrides = create_fleet_passes(network, truth, rider_count=3, seed=9, separation=0), {}
    if label_source == "overrides":
        surface_overrides = {f"w{way + 1}n{way + 1}": SURFACES[truth[way]] for way in range(200)}
    else:
        is_labelled = (passes.rider == 0) & (passes.edge < 200)
        passes.features[SURFACE_LABEL.name] = np.where(
            is_labelled[:, None], np.eye(6)[truth[passes.edge]], np.nan
        )
    surface = estimate_rides(network, passes, surface_overrides=surface_overrides).edges["surface"]
    assert np.mean(surface[200:] == np.array(SURFACES)[truth[200:]]) > 0.8


def test_override_is_published_unchanged():
    network = create_network(["asphalt"] * 2)
    result = estimate_rides(
        network,
        *create_rides(network, surface_probabilities=create_probabilities("asphalt")),
        surface_overrides={"w1n1": "concrete", "w9n9": "sett"},
    )
    assert list(result.sections["surface"]) == ["concrete", "concrete", "asphalt", "asphalt"]
    assert result.summary["marked_edges"] == 1


def test_photo_resolves_ambiguity_but_does_not_override_several_riders():
    network, ambiguous = (
        create_network([None], tags={"highway": "path"}),
        (0.01, 0.01, 0.01, 0.48, 0.01, 0.48),
    )
    assert (
        estimate_rides(network, create_passes(network, surface_probabilities=ambiguous)).edges["surface"][0]
        != "ground"
    )
    assert (
        estimate_rides(
            network,
            create_passes(
                network, surface_probabilities=ambiguous, photo_probabilities=create_probabilities("ground")
            ),
        ).edges["surface"][0]
        == "ground"
    )
    network = create_network([None])
    photographer = create_passes(
        network,
        rider=9,
        section=[0],
        surface_probabilities=create_probabilities("sett"),
        photo_probabilities=create_probabilities("grass"),
    )
    assert (
        estimate_rides(
            network, *create_rides(network, surface_probabilities=create_probabilities("sett")), photographer
        ).edges["surface"][0]
        == "sett"
    )


def test_uninformative_photo_has_no_effect():
    network, uniform = create_network([None]), create_probabilities("grass", 0.2)
    without_photo = estimate_rides(
        network, create_passes(network, surface_probabilities=create_probabilities("sett"))
    ).edges
    np.testing.assert_equal(
        estimate_rides(
            network,
            create_passes(
                network, surface_probabilities=create_probabilities("sett"), photo_probabilities=uniform
            ),
        ).edges,
        without_photo,
    )
    assert (
        estimate_rides(network, create_passes(network, photo_probabilities=uniform)).edges["surface"][0]
        is None
    )


@pytest.mark.slow
def test_one_real_ride_gets_value_or_family_on_80_percent_of_its_length(shared):
    directory = shared / "rides/london"
    network = load_network(next(directory.glob("*.osm*")))
    passes = compute_ride_passes(read_ride(next(directory.glob("*.csv*"))), network, Settings())
    result = estimate_rides(network, passes)
    edges, surface = result.edges, result.edges["surface"]
    measured_m = np.bincount(passes.edge_row, passes.measured_m)
    assert np.average(surface.astype(bool), weights=measured_m) > 0.8
    tags = network.get_way_column("surface", passes.edges).to_pylist()
    is_wrong = np.vectorize(are_surfaces_incompatible)(tags, surface)
    # One pass over 50 m detects the sett, but outweighs the prior of a side road only as far as "paved".
    is_sett = ((np.array(tags) == "sett") & (measured_m > 20))[passes.edge_row]
    assert set(result.passes["surface"][is_sett]) == {"sett"}
    assert set(surface[passes.edge_row][is_sett]) <= {"sett", "paved"}
    assert np.average(is_wrong, weights=measured_m) < 0.15
    assert (edges["surface_confidence"][is_wrong] < 0.9).all()
