"""Reduce each section's noise with the adjacent sections of its way, without blurring a real step."""

from dataclasses import replace

import numpy as np

from geoannot.consensus.roughness.robust_fit import RobustFit
from geoannot.core.arrays import IntArray
from geoannot.core.network import Network

_STEP_SCALE, _DEGREES_OF_FREEDOM = 0.14, 3
"""Student's t prior of the log difference between adjacent sections, chosen to predict other real rides."""


def shrink_towards_neighbours(fit: RobustFit, sections: IntArray, network: Network) -> RobustFit:
    """Treat the neighbours of each section of `fit` as further, less precise measurements of it.

    `sections` are the rows of `fit` in `network`. This is one reweighting step under a heavy-tailed prior,
    so a large step keeps most of its height. The effect vanishes as more passes lower a section's noise. Only
    the noise between repeats counts, since a rider's persistent error is similar on adjacent sections.
    """
    step = np.diff(fit.value)
    way = network.edge_way[network.get_section_edges(sections)]
    is_adjacent = (np.diff(sections) == 1) & (np.diff(way) == 0) & np.isfinite(step)
    step = np.where(is_adjacent, step, 0)
    step_variance = (_DEGREES_OF_FREEDOM * _STEP_SCALE**2 + step**2) / (_DEGREES_OF_FREEDOM + 1)
    variance = fit.repeat_variance

    # The weights of the previous and of the next section, relative to the section's own.
    previous_weight = np.append(0, np.where(is_adjacent, variance[1:] / (step_variance + variance[:-1]), 0))
    next_weight = np.append(np.where(is_adjacent, variance[:-1] / (step_variance + variance[1:]), 0), 0)
    total_weight = 1 + previous_weight + next_weight
    shift = (next_weight * np.append(step, 0) - previous_weight * np.append(0, step)) / total_weight
    neighbour_variance = previous_weight**2 * np.roll(variance, 1) + next_weight**2 * np.roll(variance, -1)
    return replace(
        fit,
        value=fit.value + shift,
        side_value=fit.side_value + shift[:, None],
        noise_variance=fit.noise_variance - variance + variance / total_weight,
        repeat_variance=(variance + neighbour_variance) / total_weight**2,
    )
