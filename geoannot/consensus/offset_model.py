"""Solve the model ``measurement = section value + ride offset + noise`` by weighted least squares."""

from collections.abc import Callable

import numpy as np
lazy from scipy import sparse

from geoannot.core.arrays import FloatArray

_TOLERANCE = 1e-6


def solve_ride_offsets(
    overlap: sparse.csr_array,
    right_hand_side: FloatArray,
    *,
    section_precision: FloatArray,
    apply_ride_precision: Callable[[FloatArray], FloatArray],
    diagonal: FloatArray,
    initial: FloatArray | None = None,
    max_iterations: int,
) -> FloatArray:
    """Solve for the ride offsets by Jacobi-preconditioned conjugate gradients.

    The section values are eliminated (a Schur complement), so only the offsets are unknown.

    Parameters
    ----------
    overlap
        Shape (sections, rides): the weights of the passes.
    right_hand_side
        Shape (rides, columns): each ride's weighted sum of residuals from the section means. The columns are
        independent measurements.
    section_precision
        For each section, the total weight of its passes plus the precision of any prior.
    apply_ride_precision
        Multiplies offsets by the total weight of each ride's passes plus the precision matrix of the prior.
    diagonal
        For each ride, the approximate diagonal of the reduced system.
    initial
        The starting offsets, with the shape of `right_hand_side`. By default 0.
    max_iterations
        Overlapping rides converge in a few iterations; the rest propagate the scale across the network.

    Returns
    -------
    FloatArray
        The offsets, with the shape of `right_hand_side`.
    """
    shape, size = right_hand_side.shape, right_hand_side.size

    def apply_normal_matrix(flattened: FloatArray) -> FloatArray:
        offset = flattened.reshape(shape)
        section_term = overlap.T @ (overlap @ offset / section_precision[:, None])
        return (apply_ride_precision(offset) - section_term).ravel()

    solution, _ = sparse.linalg.cg(
        sparse.linalg.LinearOperator((size, size), apply_normal_matrix, dtype=right_hand_side.dtype),
        right_hand_side.ravel(),
        None if initial is None else initial.ravel(),
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        maxiter=max_iterations,
        M=sparse.diags_array(np.repeat(1 / diagonal, shape[1])),
    )
    return solution.reshape(shape)
