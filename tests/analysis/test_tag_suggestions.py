from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.analysis.tag_suggestions import find_tag_suggestions
from geoannot.core.osm_tags import SURFACES
from geoannot.settings import Mode
from tests.publish.factories import COVERAGE_ONLY, create_result, create_street_map


def format_suggestion(tags=None, columns=None, **settings):
    suggestions = find_tag_suggestions(
        create_result(create_street_map(tags).network, {1: columns or {}}, **settings)
    )
    return next(
        (f"{suggestion.suggestion_type} {suggestion.key}={suggestion.value}" for suggestion in suggestions),
        None,
    )


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, "fix surface=asphalt"),
        ({"highway": "cycleway"}, "fix surface=asphalt"),
        ({"highway": "path", "segregated": "no"}, "fix surface=asphalt"),
        ({"highway": "path", "segregated": "yes"}, "fix cycleway:surface=asphalt"),
        ({"highway": "path", "footway:surface": "sett"}, "fix cycleway:surface=asphalt"),
        ({"highway": "path", "cycleway:surface": "asphalt", "surface": "sett"}, None),
        ({"highway": "path", "cycleway:surface": "sett"}, "disagrees cycleway:surface=asphalt"),
        ({"cycleway:right": "separate"}, None),
        ({"bicycle": "use_sidepath", "surface": "sett"}, None),
        ({"cycleway:left": "track"}, "missing cycleway:left:surface=asphalt"),
        ({"cycleway:left": "track", "cycleway:left:surface": "asphalt", "surface": "sett"}, None),
        ({"cycleway": "lane"}, "missing surface=asphalt"),
        ({"highway": "secondary", "cycleway": "lane"}, "fix surface=asphalt"),
        ({"highway": "secondary", "cycleway": "lane", "cycleway:surface": "asphalt"}, None),
        ({"highway": "secondary", "cycleway": "lane", "bridge": "yes"}, "missing surface=asphalt"),
        ({"cycleway:both": "no"}, "fix surface=asphalt"),
        ({"sidewalk:right:bicycle": "yes"}, "missing surface=asphalt"),
        ({"bicycle": "no"}, "missing surface=asphalt"),
        ({"bridge": "yes"}, "missing surface=asphalt"),
        ({"surface:forward": "sett"}, "missing surface=asphalt"),
        ({"highway": "track", "tracktype": "grade4"}, "missing surface=asphalt"),
        ({"highway": "pedestrian", "area": "yes"}, None),
        ({"highway": "steps"}, None),
        ({"surface": "sett"}, "disagrees surface=asphalt"),
        ({"surface": "unpaved"}, "disagrees surface=asphalt"),
        *(({"surface": value}, None) for value in ("asphalt", "concrete", "paved", "sett;asphalt", "")),
    ],
)
def test_tags_determine_the_key_and_suggestion_type(tags, expected):
    assert format_suggestion(tags) == expected


@pytest.mark.parametrize(
    ("mode", "tags", "expected"),
    [
        (Mode.WALK, {"highway": "path", "segregated": "yes"}, "fix footway:surface=asphalt"),
        (Mode.WALK, {}, "missing surface=asphalt"),
        (Mode.WALK, {"sidewalk": "separate"}, None),
        (Mode.CAR, {"cycleway": "separate"}, "fix surface=asphalt"),
        (Mode.CAR, {"highway": "cycleway"}, None),
    ],
)
def test_mode_determines_the_travelled_part(mode, tags, expected):
    assert format_suggestion(tags, mode=mode) == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"measuring_riders": 2}, "fix"),
        ({"riders": [0, 3, 3, 3, 3, 3]}, "fix"),
        ({"riders": 9, "measuring_riders": 1}, "missing"),
        ({"measuring_riders": [1, 1, 1, 3, 3, 3]}, "missing"),
        ({"riders": [0, 0, 0, 3, 3, 3]}, "missing"),
        ({"riders": [0, 0, 0, 0, 0, 3]}, None),
        ({"surface_confidence": 0.6}, "missing"),
        ({"surface": "paved"}, "missing"),
        ({"match_certainty": 0.5}, "missing"),
        ({"surface": ["asphalt"] * 5 + ["sett"], "surface_confidence": [0.99] * 5 + [0.6]}, "missing"),
        ({"surface": ["asphalt"] * 5 + ["sett"]}, "split"),
        ({"surface": None, "surface_confidence": None}, None),
        (COVERAGE_ONLY, None),
        ({"measuring_riders": 0}, None),
    ],
)
def test_fix_requires_two_measuring_riders_and_one_confident_dominant_surface(columns, expected):
    suggestion = format_suggestion(columns=columns)
    assert (suggestion and suggestion.split()[0]) == expected


def test_split_explanation_gives_the_position():
    street_map = create_street_map({"surface": "asphalt"})
    [suggestion] = find_tag_suggestions(
        create_result(street_map.network, {1: {"surface": ["asphalt"] * 4 + ["sett"] * 2}})
    )
    lon, lat = street_map.convert_to_lon_lat(200, 0)
    assert f"asphalt, then sett from about {lat:.5f}, {lon:.5f}" in suggestion.explanation


@pytest.mark.parametrize(
    ("tags", "columns", "expected"),
    [
        ({}, {"vibration_m_s2": 1.5}, "good"),
        ({}, {"vibration_m_s2": 0.5}, "excellent"),
        ({}, {"vibration_m_s2": 9}, "bad"),
        ({"surface": "dirt"}, {"vibration_m_s2": 9, "surface": "ground"}, "very_bad"),
        ({}, {"vibration_m_s2": 1.5, "measuring_riders": 1}, None),
        ({"surface": "sett"}, {"vibration_m_s2": 0.5, "surface": "sett"}, "intermediate"),
        ({"smoothness": "excellent"}, {"vibration_m_s2": 1.5}, None),
        ({"smoothness": "excellent"}, {"vibration_m_s2": 3.5}, "bad"),
        ({"smoothness": "very_horrible"}, {"vibration_m_s2": 9}, None),
    ],
)
def test_smoothness_is_suggested_without_a_fix(tags, columns, expected):
    actual = format_suggestion({"surface": "asphalt", **tags}, columns, smoothness_limits_m_s2=(1, 2, 3, 4))
    assert actual == (expected and f"smoothness smoothness={expected}")


TAGS = st.dictionaries(
    st.sampled_from(
        ["surface", "cycleway:surface", "footway:surface", "segregated", "cycleway", "smoothness"]
    ),
    st.sampled_from(["yes", "track", "asphalt", "sett", "paved", "bad", "?"]),
    max_size=2,
)


@given(tags=TAGS, highway=st.sampled_from(["path", "residential"]), seed=st.integers(0, 1000))
def test_no_fix_overwrites_an_existing_tag(tags, highway, seed):
    rng = np.random.default_rng(seed)
    columns = {"surface": str(rng.choice(SURFACES)), "vibration_m_s2": rng.uniform(0, 9)}
    result = create_result(create_street_map(tags | {"highway": highway}).network, {1: columns})
    for modes in (["bicycle"], ["walk"], ["car"], ["bicycle", "walk"]):
        suggestions = find_tag_suggestions(replace(result, manifest={"modes": modes}))
        assert len(suggestions) <= 1
        assert not any(
            suggestion.suggestion_type == "fix" and (suggestion.key in tags or "surface" in tags)
            for suggestion in suggestions
        )


@pytest.mark.parametrize(
    ("tag", "confusions", "confidence", "is_disputed"),
    [
        ("paving_stones", {"paving_stones": {"asphalt": 1, "paving_stones": 9}}, 0.95, True),
        ("paving_stones", {"paving_stones": {"asphalt": 5, "paving_stones": 5}}, 0.95, False),
        ("paving_stones", {"paving_stones": {"asphalt": 5, "paving_stones": 5}}, 0.99, True),
        ("fine_gravel", {"gravel": {"asphalt": 1}}, 0.95, False),
        ("unpaved", {"gravel": {"asphalt": 4, "gravel": 2}}, 0.95, False),
        ("sett", {"sett": {"asphalt": 1}}, 0.95, True),
        ("sett", {"sett": {"asphalt": 8, "sett": 2}}, 0.95, False),
    ],
)
def test_tag_is_disputed_only_if_the_run_distinguishes_its_surface(tag, confusions, confidence, is_disputed):
    network = create_street_map({"surface": tag}).network
    result = create_result(network, {1: {"surface_confidence": confidence}})
    result.manifest["surface"] = {"cross_validation": confusions}
    suggestion_types = [suggestion.suggestion_type for suggestion in find_tag_suggestions(result)]
    assert ("disagrees" in suggestion_types) == is_disputed
