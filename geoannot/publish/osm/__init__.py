"""Write tag suggestions for OpenStreetMap. Nothing is uploaded: a mapper reviews each suggestion."""

from collections import Counter
from pathlib import Path

from geoannot.analysis.tag_suggestions import INCOMPLETE_WAY_REASON, SuggestionType, find_tag_suggestions
from geoannot.core.schemas import Result, SuggestionSummary
from geoannot.publish.osm.josm import write_josm
from geoannot.publish.osm.maproulette import write_maproulette


def write_suggestions(result: Result, directory: Path) -> SuggestionSummary:
    """Write ``osm/maproulette.geojsonl`` and ``osm/suggestions.osm`` into `directory`; return the counts."""
    (directory / "osm").mkdir(exist_ok=True)
    suggestions = find_tag_suggestions(result)
    # Incomplete ways are passed to the JOSM writer so that it reports them as omitted.
    fixes = [
        suggestion
        for suggestion in suggestions
        if suggestion.suggestion_type is SuggestionType.FIX
        or suggestion.no_fix_reason == INCOMPLETE_WAY_REASON
    ]
    # MapRoulette has no flag that prevents an upload, and its tasks are public, so a private run writes none.
    tasks = [] if result.settings.private else suggestions
    write_maproulette(result, tasks, directory / "osm" / "maproulette.geojsonl")
    omitted_way_ids = write_josm(result, fixes, directory / "osm" / "suggestions.osm")
    counts = Counter(suggestion.suggestion_type for suggestion in tasks)
    return {
        "tasks": {str(suggestion_type): counts[suggestion_type] for suggestion_type in SuggestionType},
        "josm_ways": len(fixes) - sum(map(len, omitted_way_ids.values())),
        "josm_left_out": {reason: len(way_ids) for reason, way_ids in omitted_way_ids.items()},
    }
