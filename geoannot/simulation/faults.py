"""Fault injection: defective phones and falsified uploads."""

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.simulation.speed_profile import generate_smooth_noise

FAULTS = frozendict(
    loud="a sensor with a gain of 3",
    rattling="a loose mount that rattles intermittently",
    muffled="an app that applies a 0.2 s moving average",
    dying="a sensor whose gain drops to 0.05 during the ride",
)
"""Description of each phone fault, by its name in the fleet file."""

FALSIFICATIONS = frozendict(
    smooth="low-amplitude noise along a real track",
    rough="high-amplitude noise along a real track",
    replayed="real vibration from another part of the ride",
    targeted="a real ride with a fifth of it amplified by 4",
)
"""Description of each falsification, by its name in the fleet file."""


def inject_fault(fault: str, vibration: FloatArray, rate_hz: float, rng: np.random.Generator) -> FloatArray:
    """Return `vibration`, the result of `simulate_vibration`, corrupted by `fault`.

    `fault` is a key of `FAULTS` or `FALSIFICATIONS`.
    """
    sample_count = vibration.shape[1]
    progress = np.arange(sample_count) / sample_count
    noise = rng.standard_normal(vibration.shape) * np.array([[1], [0.7], [0.7], [0.05]])
    match fault:
        case "loud":
            corrupted = 3 * vibration
        case "rattling":
            is_rattling = generate_smooth_noise(sample_count, 40 * rate_hz, rng) > 0.3
            corrupted = vibration + is_rattling * (2 + np.abs(vibration[0])) * noise
        case "muffled":
            width = min(round(rate_hz / 5), sample_count)
            corrupted = np.array([np.convolve(row, np.full(width, 1 / width), "same") for row in vibration])
        case "dying":
            corrupted = vibration * np.where(progress < rng.uniform(0.2, 0.6), 1, 0.05)
        case "smooth":
            corrupted = 0.3 * noise
        case "rough":
            corrupted = 8 * noise
        case "replayed":
            corrupted = np.roll(vibration, int(sample_count * rng.uniform(0.3, 0.7)), axis=1)
        case "targeted":
            corrupted = vibration * np.where(np.abs(progress - rng.uniform(0.3, 0.7)) < 0.1, 4, 1)
        case _:
            raise ValueError(f"fault must be one of {', '.join(FAULTS | FALSIFICATIONS)}, got {fault!r}.")
    return corrupted.astype(np.float32)
