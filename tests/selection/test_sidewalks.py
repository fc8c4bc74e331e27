import numpy as np
import pytest

from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.core.feature_specs import SURFACE_PROBABILITIES
from geoannot.core.passes import Passes
from geoannot.selection.sidewalks import mask_sidewalk_passes
from geoannot.settings import Mode
from tests.consensus.factories import create_network, create_passes, create_probabilities


def create_scooter_rides(network, *sidewalk_probability):
    return [
        create_passes(
            network,
            rider=rider,
            mode=Mode.SCOOTER,
            sidewalk_probability=p,
            surface_probabilities=create_probabilities("paving_stones"),
        )
        for rider, p in enumerate(sidewalk_probability)
    ]


def find_measuring_riders(network, *rides):
    passes = mask_sidewalk_passes(Passes.concatenate(rides), network)
    return sorted(set(passes.rider[passes.measured_m > 0]))


def test_scooter_on_sidewalk_is_coverage_only_and_is_counted():
    network = create_network([None])
    passes = mask_sidewalk_passes(create_scooter_rides(network, 0.97)[0], network)
    assert list(passes.length_m) == [50, 50]
    assert not passes.measured_m.any()
    assert np.isnan(passes.get_feature(SURFACE_PROBABILITIES)).all()
    result = estimate_surface(passes, network)
    assert result.edges["surface"][0] is None
    assert result.summary["sidewalk_km"] == 0.1


@pytest.mark.parametrize(
    ("tags", "sidewalk_probability", "expected_riders"),
    [
        ({}, (0.97, 0.1), [1]),
        ({}, (0.7,), [0]),
        ({"highway": "footway"}, (0.97,), [0]),
        ({"highway": "cycleway"}, (0.97,), [0]),
        ({"sidewalk": "no"}, (0.97,), [0]),
        ({}, (0.97, 0.97, 0.97), [0, 1, 2]),
        ({}, (0.97, 0.97, 0.97, 0.1, 0.1), [3, 4]),
        ({"highway": "primary"}, (0.97, 0.97, 0.97), []),
    ],
)
def test_tags_and_other_riders_override_sidewalk_classifier(tags, sidewalk_probability, expected_riders):
    network = create_network([None], tags=tags)
    assert (
        find_measuring_riders(network, *create_scooter_rides(network, *sidewalk_probability))
        == expected_riders
    )


@pytest.mark.parametrize(("measured_surface", "expected_riders"), [("sett", [0, 5]), ("asphalt", [5])])
@pytest.mark.parametrize("tag", ["sett", "asphalt"])
def test_jointed_carriageway_is_detected_from_cyclists_not_from_tag(measured_surface, expected_riders, tag):
    network = create_network([tag])
    assert (
        find_measuring_riders(
            network,
            *create_scooter_rides(network, 0.97),
            create_passes(network, rider=5, surface_probabilities=create_probabilities(measured_surface)),
        )
        == expected_riders
    )


@pytest.mark.parametrize(("tags", "expected_riders"), [({"sidewalk": "both"}, []), ({}, [0])])
def test_walk_is_masked_where_way_has_sidewalk_tag(tags, expected_riders):
    network = create_network([None], tags=tags)
    assert (
        find_measuring_riders(
            network,
            create_passes(network, mode=Mode.WALK, surface_probabilities=create_probabilities("asphalt")),
        )
        == expected_riders
    )
