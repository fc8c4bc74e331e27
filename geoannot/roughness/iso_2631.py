"""The definition of `vibration_m_s2`: ISO 2631-1 weighted acceleration on a standard bicycle.

The standard bicycle is geoannot's convention, analogous to the golden car of the IRI: the rear half of an
unsprung city bicycle with a seated rider at `STANDARD_SPEED_M_S`, measured on the frame under the saddle.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray

STANDARD_SPEED_M_S = 5.0
CONTACT_PATCH_M = 0.1

_FRAME_MASS_KG, _RIDER_MASS_KG = 10.0, 50.0
_TYRE_STIFFNESS_N_M, _TYRE_DAMPING_N_S_M = 80_000.0, 60.0
_SADDLE_STIFFNESS_N_M, _SADDLE_DAMPING_N_S_M = 35_000.0, 900.0


def compute_wk_gain(frequency_hz: FloatArray) -> FloatArray:
    """Compute the gain at `frequency_hz` of Wk, the ISO 2631-1 weighting of vertical whole-body vibration.

    Examples
    --------
    >>> compute_wk_gain(np.array([1.0, 6.3, 31.5])).round(3)
    array([0.482, 1.054, 0.405])
    """
    s = 1j * np.asarray(frequency_hz)

    def evaluate_quadratic(corner_hz: float, quality_factor: float) -> NDArray[Any]:
        return 1 + s / (quality_factor * corner_hz) + (s / corner_hz) ** 2

    # The corner frequencies and quality factors are those of the standard.
    band_limit = (s / 0.4) ** 2 / evaluate_quadratic(0.4, 0.5**0.5) / evaluate_quadratic(100, 0.5**0.5)
    transition = (1 + s / 12.5) / evaluate_quadratic(12.5, 0.63)
    upward_step = evaluate_quadratic(2.37, 0.91) / evaluate_quadratic(3.35, 0.91) * (2.37 / 3.35) ** 2
    return np.abs(band_limit * transition * upward_step)


def compute_response_m_s2(cycles_per_m: FloatArray) -> FloatArray:
    """Compute the weighted acceleration of the standard bicycle per unit slope at each of `cycles_per_m`.

    The `vibration_m_s2` of a road is the square root of the sum of its slope spectrum times the gain².
    """
    frequency_hz = STANDARD_SPEED_M_S * np.asarray(cycles_per_m)
    s = 2j * np.pi * frequency_hz
    # Dynamic stiffnesses, in N/m.
    tyre = _TYRE_STIFFNESS_N_M + _TYRE_DAMPING_N_S_M * s
    saddle = _SADDLE_STIFFNESS_N_M + _SADDLE_DAMPING_N_S_M * s
    rider = _RIDER_MASS_KG * s**2 * saddle / (_RIDER_MASS_KG * s**2 + saddle)
    transmissibility = tyre / (_FRAME_MASS_KG * s**2 + tyre + rider)
    patch_gain = np.sinc(CONTACT_PATCH_M * cycles_per_m)
    return np.abs(transmissibility * patch_gain * s * STANDARD_SPEED_M_S) * compute_wk_gain(frequency_hz)
