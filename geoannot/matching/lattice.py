"""The output of the beam search: the candidate states of each sample, and the paths between them."""

from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import IntArray, RecordArray

OFF_NETWORK = -1
"""The arc index of the state that is on no edge."""

STATE_DTYPE = np.dtype(
    [
        ("arc", np.int32),
        ("label", np.int32),  # the last label of the best path into this state
        ("point", np.int64),  # the last point of the arc that precedes the position
        ("along_m", float),  # from the start of the edge, regardless of the arc's direction
        ("cost", float),
        *((name, float) for name in ("x", "y")),  # the position, in metres east and north of the sample
        *((name, float) for name in ("ux", "uy")),  # the unit tangent of the arc at the position
        *((name, float) for name in ("hx", "hy")),  # the heading, averaged over the last few metres
        *((name, float) for name in ("bx", "by", "pxx", "pxy", "pyy")),  # the drift and its covariance
    ]
)

# As in label-correcting shortest-path algorithms, a label is a node of the search tree: one arc of a path
# from a state of one sample towards a state of the next.
LABEL_DTYPE = np.dtype(
    [
        ("arc", np.int32),
        ("parent", np.int32),  # the preceding label, or -1 for the first label of a path
        ("source", np.int32),  # the state at which the path starts
        ("target", np.int32),  # the state at which the path ends on this arc, or -1
        ("has_u_turn", np.int64),  # 1 if the path starts with a U-turn
        ("start_m", float),  # the length of the path before this arc
        ("start_cost", float),
        ("end_cost", float),  # the cost of reaching `target` by this path
    ]
)


class Lattice(NamedTuple):
    """The states and labels of all samples.

    Those of sample ``k`` start at ``state_offsets[k]`` and ``label_offsets[k]``. The first state of each
    sample is the off-network state.
    """

    states: RecordArray
    labels: RecordArray
    state_offsets: IntArray
    label_offsets: IntArray
