"""The published IRI of each direction, withheld where it would reveal the direction of few riders."""

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.grouping import average_by_group, sum_by_group
from geoannot.core.network import Network
from geoannot.core.passes import Passes

DIRECTION_COLUMN_NAMES = ("iri_forward_m_per_km", "iri_backward_m_per_km")

_MIN_EDGE_FRACTION = 0.5
"""An edge has a value for a direction only if this fraction of its measured length has one."""


def build_direction_columns(
    passes: Passes, network: Network, side_iri: FloatArray, side_rider_count: FloatArray, min_riders: int
) -> tuple[Columns, Columns]:
    """Build the columns `DIRECTION_COLUMN_NAMES` of the sections and of the edges of `passes`.

    A side needs `min_riders`. If the opposite side has some riders but fewer than that, both are withheld
    (complementary suppression), because the section's IRI and one side would give the other side. An edge's
    values are computed from the published values of its sections, so they reveal nothing more.

    Parameters
    ----------
    passes, network
        The passes, and the network that they were matched to.
    side_iri, side_rider_count
        Shape (len(passes.sections), 2), forward and then backward: the IRI in m/km, and the number of riders
        who measured it.
    min_riders
        The value of `Settings.min_riders`.
    """
    is_measured = side_rider_count > 0
    is_withheld = (is_measured & (side_rider_count < min_riders)).any(axis=1, keepdims=True)
    section_iri = np.where(is_measured & ~is_withheld, side_iri, np.nan)

    edge, from_m, to_m = network.get_section_spans(passes.sections)
    edge_row, edge_count, section_m = np.searchsorted(passes.edges, edge), len(passes.edges), to_m - from_m
    # The sections of an edge have equal lengths, and counting them avoids rounding at exactly the limit.
    min_section_count = _MIN_EDGE_FRACTION * sum_by_group(edge_row, is_measured.any(axis=1) * 1.0, edge_count)
    sections, edges = {}, {}
    for name, iri in zip(DIRECTION_COLUMN_NAMES, section_iri.T, strict=True):
        section_count = sum_by_group(edge_row, np.isfinite(iri) * 1.0, edge_count)
        edge_iri = average_by_group(edge_row, iri, section_m, edge_count)
        sections[name], edges[name] = iri, np.where(section_count >= min_section_count, edge_iri, np.nan)
    return sections, edges
