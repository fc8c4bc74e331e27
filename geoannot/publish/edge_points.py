"""One point on each published edge, for the spreadsheet and for the map's markers."""

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.schemas import Result


def compute_representative_points(result: Result) -> FloatArray:
    """Return the midpoint of each edge's median published section; the edge's midpoint may be unridden."""
    edges, from_m, to_m = result.network.get_section_spans(result.section_indices)
    rows = (
        np.searchsorted(edges, result.edge_indices) + np.searchsorted(edges, result.edge_indices, "right") - 1
    ) // 2
    return result.network.interpolate_positions(edges[rows], (from_m[rows] + to_m[rows]) / 2)
