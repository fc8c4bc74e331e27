"""Explain why fixes of a track are not matched."""

import numpy as np

from geoannot.core.ride import Problem, is_in_intervals
from geoannot.core.route import Route
from geoannot.matching.fixes import MAX_ACCURACY_M


def explain_unmatched_fixes(route: Route) -> list[tuple[int, Problem]]:
    """Return the number of unmatched fixes of `route` for each cause, the largest first."""
    track = route.ride.track
    is_unmatched = route.fix_traversal < 0
    causes = (
        (
            is_in_intervals(track.time_s, route.ride.in_vehicle_s),
            "in_vehicle",
            f"seem to be from a motor vehicle, and the mode is {route.ride.mode}",
        ),
        (
            track.accuracy_m > MAX_ACCURACY_M,
            "poor_gps",
            f"report an error above {MAX_ACCURACY_M:.0f} m. Allow the app precise location",
        ),
        (is_unmatched.copy(), "outside_map", "are outside the map extract, or follow none of its streets"),
    )
    results = []
    for has_cause, code, description in causes:
        if count := int(np.count_nonzero(is_unmatched & has_cause)):
            message = f"{count:,} of the ride's {len(track):,} positions are not matched: they {description}."
            results.append((count, Problem(code, message)))
        is_unmatched &= ~has_cause
    return sorted(results, reverse=True)
