"""Decide which OSM tag to suggest for each way, and explain the evidence to the mapper."""

from bisect import bisect_left
from enum import StrEnum
from typing import NamedTuple

from geoannot.analysis.tag_keys import WayPart, infer_travelled_part
from geoannot.analysis.way_statistics import (
    MIN_CONFIDENCE,
    MIN_RIDERS,
    WayStatistics,
    compute_way_statistics,
    find_surface_changes,
)
from geoannot.core.osm_tags import FAMILY_OF, SURFACE_OF, SURFACES, are_surfaces_incompatible
from geoannot.core.schemas import Result

MIN_DOMINANT_FRACTION = 0.7
"""The minimum fraction of a way that must support a fix, a disputed tag or a smoothness value."""
MIN_SURFACE_FRACTION = 0.3
"""The minimum fraction of a way that must have one surface for any surface suggestion."""
MIN_TASK_CONFIDENCE = 0.6
"""The minimum confidence for any surface suggestion."""
MAX_CONFUSION_RATE = 0.25
"""A tag is not disputed if cross-validation makes the same claim about more of the ways with that tag."""
MIN_OBSERVED_CONFIDENCE = 0.985
"""Only an operator's override or a rider's label gives a confidence above this."""
MIN_FIX_LENGTH_M = 5.0
MIN_ASSESSED_LENGTH_M = 20.0
"""On a shorter way, GPS error and the window length mix in the signal of the adjacent ways.

A confident surface is nearly always correct even then, but is insufficient to dispute an existing tag.
"""
MIN_SPLIT_LENGTH_M = 40.0
MIN_MATCH_CERTAINTY = 0.8
MAX_DISPLAYED_CONFIDENCE = 0.99
"""Prevents rounding from displaying a probability as 100%."""
INCOMPLETE_WAY_REASON = "part of the way lies outside the extract"

SMOOTHNESS_VALUES = (
    "excellent",
    "good",
    "intermediate",
    "bad",
    "very_bad",
    "horrible",
    "very_horrible",
    "impassable",
)
_FAMILY_OF_TRACKTYPE = frozendict(
    grade1="paved", grade2="unpaved", grade3="unpaved", grade4="unpaved", grade5="unpaved"
)
_SIMILAR_SURFACES = (
    frozenset({"asphalt", "paving_stones", "gravel"}),
    frozenset({"paving_stones", "gravel", "grass", "ground"}),
)
"""Sets of surfaces that real recordings often confuse."""
_PRIOR_WAY_COUNT = 2
_UNSUGGESTED_VALUES = ("cobblestone", "brick")
_ALTERNATIVE_VALUES = frozendict(
    {
        surface: " or ".join(
            value
            for value in SURFACE_OF
            if SURFACE_OF[value] == surface and value not in (surface, *_UNSUGGESTED_VALUES)
        )
        for surface in SURFACES
    }
)


class SuggestionType(StrEnum):
    """The reason for a suggestion. Only `FIX` has a tag change attached."""

    FIX = "fix"
    DISAGREES = "disagrees"
    SPLIT = "split"
    MISSING = "missing"
    SMOOTHNESS = "smoothness"


class TagSuggestion(NamedTuple):
    """A tag that a way should probably have.

    Attributes
    ----------
    explanation
        The evidence, in sentences for the mapper.
    no_fix_reason
        Why the evidence is insufficient to attach a fix for a missing tag; otherwise empty.
    """

    suggestion_type: SuggestionType
    way: WayStatistics
    key: str
    value: str
    explanation: str
    no_fix_reason: str = ""


def find_tag_suggestions(result: Result) -> list[TagSuggestion]:
    """Return at most one suggestion for each way of `result`, sorted by type and then by way id."""
    modes = result.manifest.get("modes") or [result.settings.mode]
    suggestions = []
    for way in compute_way_statistics(result):
        part = infer_travelled_part(way.tags, modes, measured_surface=way.surface)
        if part is None or way.osm_way_id < 0:  # a negative id denotes a way that has not been uploaded
            continue
        surface = _suggest_surface(result, way, part)
        smoothness = _suggest_smoothness(way, part, result.settings.smoothness_limits_m_s2)
        if suggestion := surface or smoothness:
            findings = [candidate.explanation for candidate in (surface, smoothness) if candidate]
            explanation = " ".join(filter(None, [_format_coverage(way), *findings, part.review_reason]))
            suggestions.append(suggestion._replace(explanation=explanation))
    type_order = list(SuggestionType)
    return sorted(suggestions, key=lambda suggestion: type_order.index(suggestion.suggestion_type))


def _format_coverage(way: WayStatistics) -> str:
    riders = "One rider" if way.rider_count == 1 else f"{way.rider_count} riders"
    date_clause = f", most recently in {way.last_month}" if way.last_month else ""
    return f"{riders} measured this {way.length_m:.0f} m way{date_clause}."


def _suggest_surface(result: Result, way: WayStatistics, part: WayPart) -> TagSuggestion | None:
    surface, key = way.surface, part.key_prefix + "surface"
    if surface is None:
        return None
    if min(way.confirmed_incompatible_m, way.confirmed_fraction * way.length_m) >= MIN_SPLIT_LENGTH_M:
        (first_surface, _), *changes = find_surface_changes(result, way)
        clauses = "".join(f", then {value} from about {lat:.5f}, {lon:.5f}" for value, (lon, lat) in changes)
        explanation = (
            f"It may need splitting. In the way's direction, the rides show {first_surface}{clauses}."
        )
        return TagSuggestion(SuggestionType.SPLIT, way, key, surface, explanation)
    if way.surface_fraction < MIN_SURFACE_FRACTION or way.confidence < MIN_TASK_CONFIDENCE:
        return None

    explanation = (
        f"The rides show {surface} along {min(way.surface_fraction, 1):.0%} of it, "
        f"with a confidence of {min(way.confidence, MAX_DISPLAYED_CONFIDENCE):.0%}."
    )
    if existing_tags := part.get_existing_tags(way.tags, "surface"):
        is_disputed = (
            way.confidence >= MIN_CONFIDENCE
            and way.surface_fraction >= MIN_DOMINANT_FRACTION
            and way.length_m >= MIN_ASSESSED_LENGTH_M
            and all(are_surfaces_incompatible(value, surface) for value in existing_tags.values())
        )
        if is_disputed and way.confidence < MIN_OBSERVED_CONFIDENCE:
            confusions = result.manifest.get("surface", {}).get("cross_validation")
            is_disputed = confusions is None or all(
                _estimate_confusion_rate(confusions, value, surface) <= MAX_CONFUSION_RATE
                for value in existing_tags.values()
            )
        if not is_disputed:
            return None
        # Only values in FAMILY_OF can be incompatible, so no untrusted text enters the explanation.
        tag_list = " and ".join(f"{name}={value}" for name, value in existing_tags.items())
        explanation += f" It is tagged {tag_list}: check which is right."
        return TagSuggestion(SuggestionType.DISAGREES, way, key, surface, explanation)
    if alternatives := _ALTERNATIVE_VALUES.get(surface):
        explanation += f" A wheel cannot tell {surface} from {alternatives}, so check the value."
    explanation += f" It has no {key} tag."
    if reason := _find_no_fix_reason(way, surface):
        explanation += f" No fix is attached, because {reason}."
        return TagSuggestion(SuggestionType.MISSING, way, key, surface, explanation, reason)
    if part.review_reason:
        return TagSuggestion(SuggestionType.MISSING, way, key, surface, explanation)
    return TagSuggestion(
        SuggestionType.FIX, way, key, surface, f"{explanation} The fix adds {key}={surface}."
    )


def _estimate_confusion_rate(confusions: dict[str, dict[str, int]], tagged: str, measured: str) -> float:
    """Estimate the fraction of the other ways with the value `tagged` that are classified as `measured`.

    A high confidence in a common surface does not exclude that the run mistakes a rare one for it. Either
    value may be a family. `confusions` counts the ways by label and then by prediction.
    """
    labels, predictions = (
        {SURFACE_OF[value]}
        if value in SURFACE_OF
        else {s for s in SURFACES if FAMILY_OF[s] == FAMILY_OF[value]}
        for value in (tagged, measured)
    )
    rows = [confusions.get(label, {}) for label in labels]
    way_count = sum(sum(row.values()) for row in rows)
    confused_count = sum(row.get(prediction, 0) for row in rows for prediction in predictions)
    excluded_count = int(tagged in SURFACE_OF and confused_count > 0)
    is_similar = any(labels & similar and predictions & similar for similar in _SIMILAR_SURFACES)
    # The prior rate is one half for similar surfaces, and otherwise 0.
    return (confused_count - excluded_count + is_similar) / (way_count - excluded_count + _PRIOR_WAY_COUNT)


def _find_no_fix_reason(way: WayStatistics, surface: str) -> str:
    """Return why the evidence for `surface` is insufficient for a one-click fix, or an empty string."""
    if way.rider_count < MIN_RIDERS:
        return "a second rider must confirm it"
    if way.length_m < MIN_FIX_LENGTH_M:
        return "the way is too short to tell from its neighbours"
    if way.incompatible_m:
        return "part of the way seems to have another surface"
    if surface not in SURFACES:
        return "the rides settle only the family"
    if way.confirmed_fraction < MIN_DOMINANT_FRACTION:
        return "too little of the way is sure"
    if way.match_certainty < MIN_MATCH_CERTAINTY:
        return "the riders may have been on a way beside it"
    if are_surfaces_incompatible(_FAMILY_OF_TRACKTYPE.get(way.tags.get("tracktype", "")), FAMILY_OF[surface]):
        return "its tracktype suggests otherwise"
    return "" if way.is_complete else INCOMPLETE_WAY_REASON


def _suggest_smoothness(
    way: WayStatistics, part: WayPart, limits_m_s2: tuple[float, ...]
) -> TagSuggestion | None:
    if way.vibration_fraction < MIN_DOMINANT_FRACTION or way.length_m < MIN_ASSESSED_LENGTH_M:
        return None
    surface = next(iter(part.get_existing_tags(way.tags, "surface").values()), way.surface or "")
    level = bisect_left(limits_m_s2, way.vibration_m_s2)
    # OSM defines smoothness by the vehicles that can use a way. Unclamped, vibration would rate smooth gravel
    # as usable by skates, and coarse sett as unusable by cars.
    if FAMILY_OF.get(surface) == "unpaved" or SURFACE_OF.get(surface) == "sett":
        level = max(level, SMOOTHNESS_VALUES.index("intermediate"))
    elif SURFACE_OF.get(surface) != "asphalt":
        level = max(level, SMOOTHNESS_VALUES.index("good"))
    if FAMILY_OF.get(surface) == "paved":
        level = min(level, SMOOTHNESS_VALUES.index("bad"))
    existing_values = list(part.get_existing_tags(way.tags, "smoothness").values())
    # The limits are too coarse to dispute an adjacent value, or to distinguish the four worst values.
    if any(
        value not in SMOOTHNESS_VALUES
        or abs(min(SMOOTHNESS_VALUES.index(value), len(limits_m_s2)) - level) <= 1
        for value in existing_values
    ):
        return None
    key, value = part.key_prefix + "smoothness", SMOOTHNESS_VALUES[level]
    tag_clause = f", but it is tagged {existing_values[0]}" if existing_values else ""
    explanation = (
        f"Its vibration of {way.vibration_m_s2:.1f} m/s² suggests {key}={value} by geoannot's own limits"
        f"{tag_clause}; judge that on the ground."
    )
    return TagSuggestion(SuggestionType.SMOOTHNESS, way, key, value, explanation)
