"""Segment each way into runs of one surface, with a hidden Markov model over its sections."""

import numpy as np

from geoannot.consensus.surface.parameters import PARAMETERS
from geoannot.core.arrays import FloatArray, IntArray


def find_surface_runs(way: IntArray, log_likelihood: FloatArray, prior: FloatArray) -> IntArray:
    """Return the run index of each section, by the Viterbi algorithm vectorized over ways.

    Parameters
    ----------
    way
        For each section, its way. The sections of a way are consecutive and in order.
    log_likelihood, prior
        A row for each section and a column for each surface.
    """
    way_start = np.flatnonzero(np.diff(way, prepend=-1))
    section_count = np.diff(way_start, append=len(way))
    order = np.argsort(-section_count, kind="stable")
    way_start, section_count = way_start[order], section_count[order]
    active_way_count = np.searchsorted(-section_count, -np.arange(section_count[0]))

    score = log_likelihood + np.log(prior)
    backpointer = np.empty(score.shape, np.int8)
    for step in range(1, section_count[0]):
        rows = way_start[: active_way_count[step]] + step
        previous = score[rows - 1]
        log_transition = np.log(PARAMETERS.surface_change_probability * prior[rows])
        changed = previous.max(axis=1, keepdims=True) + log_transition
        score[rows] = np.maximum(previous, changed) + log_likelihood[rows]
        best_previous = previous.argmax(axis=1)[:, None]
        backpointer[rows] = np.where(changed > previous, best_previous, np.arange(score.shape[1]))

    surface = score.argmax(axis=1)
    for step in range(section_count[0] - 1, 0, -1):
        rows = way_start[: active_way_count[step]] + step
        surface[rows - 1] = backpointer[rows, surface[rows]]
    return np.append(0, np.cumsum((np.diff(way) != 0) | (np.diff(surface) != 0)))
