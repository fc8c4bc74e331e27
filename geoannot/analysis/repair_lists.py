"""Select the repair segments for each list of the report."""

from dataclasses import dataclass

import numpy as np

from geoannot.analysis.repair_segments import (
    MIN_CONFIRMING_RIDERS,
    POOR_CLASS_INDEX,
    RepairSegment,
    RepairSegments,
    select_first_per_street,
)

MAX_PRIORITY_COUNT = 5
MAX_SECONDARY_COUNT = 15
MAX_UNPAVED_COUNT = 5
MAX_UNCERTAIN_COUNT = 8
# The number of top-ranked segments from which the lists with one segment per street are selected.
_CANDIDATE_COUNT, _CANDIDATE_COUNT_WITHOUT_SETT = 40, 20


@dataclass(frozen=True, kw_only=True)
class RepairLists:
    """The report's lists of repair segments, each in order of priority.

    Attributes
    ----------
    priority
        The highest-ranked paved segment of each of the highest-ranked streets.
    priority_without_sett
        The same for poor segments other than sett, which a city may want to preserve. Empty if `priority`
        contains no sett.
    secondary
        The next paved segments that are poor or worse.
    unpaved
        The unpaved segments that are poor or worse.
    uncertain
        The segments that may be on either side of the limit for poor, by the value of another rider.
    poor_count
        The number of paved segments that are poor or worse.
    """

    priority: list[RepairSegment]
    priority_without_sett: list[RepairSegment]
    secondary: list[RepairSegment]
    unpaved: list[RepairSegment]
    uncertain: list[RepairSegment]
    poor_count: int


def select_repair_lists(segments: RepairSegments) -> RepairLists:
    """Select from `segments` the entries of each list of the report."""
    is_paved, is_poor = ~segments.is_unpaved, segments.class_index >= POOR_CLASS_INDEX
    candidates = segments.select_worst(_CANDIDATE_COUNT, mask=is_paved)
    priority = select_first_per_street(candidates)[:MAX_PRIORITY_COUNT]
    without_sett = []
    if any(segment.is_sett for segment in priority):
        mask = is_paved & is_poor & ~segments.is_sett
        without_sett = select_first_per_street(
            segments.select_worst(_CANDIDATE_COUNT_WITHOUT_SETT, mask=mask)
        )
    poor_count = int((is_paved & is_poor).sum())
    secondary = [segment for segment in candidates[:poor_count] if segment not in priority]

    poor_limit = segments.class_limits_m_per_km[POOR_CLASS_INDEX - 1]
    is_unconfirmed = (segments.iri_low <= poor_limit) | (segments.rider_count < MIN_CONFIRMING_RIDERS)
    is_uncertain = is_paved & (segments.iri_high > poor_limit) & is_unconfirmed
    # The value of another rider increases with the length and the interval width, and decreases with the
    # number of riders so far.
    rider_value = segments.length_m * (segments.iri_high - segments.iri_low) / (segments.rider_count + 1)
    by_rider_value = np.argsort(-np.where(is_uncertain, rider_value, 0), kind="stable")
    return RepairLists(
        priority=priority,
        priority_without_sett=without_sett[:MAX_PRIORITY_COUNT],
        secondary=secondary[:MAX_SECONDARY_COUNT],
        unpaved=segments.select_worst(MAX_UNPAVED_COUNT, mask=~is_paved & is_poor),
        uncertain=segments.get_records(by_rider_value[: min(is_uncertain.sum(), MAX_UNCERTAIN_COUNT)]),
        poor_count=poor_count,
    )
