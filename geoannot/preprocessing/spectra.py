"""Spectra of blocks of samples, for the detectors of vehicles and pockets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoannot.core.arrays import FloatArray

type ComplexArray = NDArray[np.complexfloating[Any, Any]]


def compute_spectra(blocks: FloatArray) -> ComplexArray:
    """Transform the last axis of `blocks` under a Hann window; the squared magnitudes sum to the variance."""
    size = blocks.shape[-1]
    window = np.hanning(size + 1)[:-1]
    window = (window * np.sqrt(2 / (size * (window @ window)))).astype(np.float32)
    # Not scipy.fft, whose import would take longer than inspecting a ride.
    return np.fft.rfft((blocks - blocks.mean(axis=-1, keepdims=True)) * window)


def compute_power(blocks: FloatArray) -> FloatArray:
    """Return the variance in each frequency bin of `blocks`, along the last axis."""
    spectra = compute_spectra(blocks)
    return spectra.real**2 + spectra.imag**2
