"""The columns that need no model: rider and pass counts, the last month and the match certainty."""

import numpy as np

from geoannot.core.arrays import BoolArray, Columns, FloatArray, IntArray
from geoannot.core.grouping import average_by_group, count_distinct_by_group
from geoannot.core.passes import Estimate, Passes


def count_passes(passes: Passes) -> Estimate:
    """Count the riders and `passes` of each section and edge.

    A pass contributes to ``last_month`` only if its `start_s` is a Unix time and not NaN.
    """
    # An edge counts traversals: runs of passes that advance along the edge in one direction.
    continues_traversal = np.diff(passes.section) * np.where(passes.forward[1:], 1, -1) > 0
    for column in (passes.ride, passes.edge, passes.forward):
        continues_traversal &= column[1:] == column[:-1]
    starts_traversal = np.ones(len(passes), bool)
    starts_traversal[1:] = ~continues_traversal
    return Estimate(
        sections=_count_by_group(
            passes, passes.section_row, len(passes.sections), np.ones(len(passes), bool)
        ),
        edges=_count_by_group(passes, passes.edge_row, len(passes.edges), starts_traversal),
    )


def _count_by_group(passes: Passes, group: IntArray, size: int, is_counted: BoolArray) -> Columns:
    """Compute the columns of `size` groups. `is_counted` selects the rows that ``passes`` counts."""
    is_measured = passes.measured_m > 0
    last_start_s = np.full(size, np.nan)
    np.fmax.at(last_start_s, group, passes.start_s)
    return {
        "riders": count_distinct_by_group(group, passes.rider, size),
        "measuring_riders": count_distinct_by_group(group[is_measured], passes.rider[is_measured], size),
        "passes": np.bincount(group[is_counted], minlength=size),
        "last_month": _format_months(last_start_s),
        "match_certainty": average_by_group(group, passes.certainty, passes.length_m, size),
    }


def _format_months(time_s: FloatArray) -> np.ndarray:
    """Format the Unix times `time_s` as YYYY-MM, and NaN as None."""
    months, month_index = np.unique(
        np.nan_to_num(time_s).astype("datetime64[s]").astype("M8[M]"), return_inverse=True
    )
    formatted = months.astype(str).astype(object)[month_index]
    formatted[np.isnan(time_s)] = None
    return formatted
