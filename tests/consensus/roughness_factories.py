"""Synthetic pass estimates with known true values and errors, for the roughness consensus."""

import numpy as np

from geoannot.consensus.roughness.estimate import combine_pass_estimates
from geoannot.core.passes import Passes
from geoannot.reference.survey import Reference
from geoannot.roughness.regressor import PassEstimates
from tests.consensus.factories import create_network

SECTION_COUNT = 200
NETWORK = create_network([None] * (SECTION_COUNT // 2), tags={"oneway": "yes"})
"""Two sections to a way. A one-way street has no unmeasured side."""
TWO_WAY_NETWORK = create_network([None] * (SECTION_COUNT // 2))
TRUTH = np.log(4) + np.random.default_rng(0).normal(0, 0.5, SECTION_COUNT // 2).repeat(2)
ALL_SECTIONS = np.arange(SECTION_COUNT)
NOISE_SD, SETUP_SD = 0.1, 0.2


def create_ride(
    rider, sections=ALL_SECTIONS, *, offset=0.0, forward=True, seed=None, certainty=1.0, measured_m=50.0
):
    """Return a rider name, and passes whose feature ``log_iri`` is the estimate of each."""
    noise = np.random.default_rng(rider if seed is None else seed).normal(0, NOISE_SD, len(sections))
    ones = np.ones(len(sections), np.float32)
    passes = Passes(
        **dict.fromkeys(("ride", "rider", "mode"), np.zeros(len(sections), np.int32)),
        **dict.fromkeys(("start_s", "end_s", "speed_m_s"), ones),
        section=sections,
        edge=sections // 2,
        forward=np.full(len(sections), forward),
        length_m=50 * ones,
        measured_m=measured_m * ones,
        certainty=certainty * ones,
        features={"log_iri": (TRUTH[sections] + offset + noise).astype(np.float32)},
    )
    return f"rider-{rider:03}", passes


def estimate_rides(rides, *, network=NETWORK, **options):
    passes = Passes.from_rides(rides)
    ones = np.ones(len(passes), np.float32)
    estimates = PassEstimates(
        log_value=passes.features["log_iri"],
        noise_variance=NOISE_SD**2 * ones,
        systematic_variance=1e-4 * ones,
        setup_variance=SETUP_SD**2 * ones,
    )
    return combine_pass_estimates(passes, network, estimates, estimates, **options)


def estimate_log_iri(rides, **options):
    return np.log(estimate_rides(rides, **options).sections["iri_m_per_km"])


def get_log_half_width(result):
    return np.log(result.sections["iri_high"] / result.sections["iri_m_per_km"])


def create_reference(sections, *, shift=0.0):
    return Reference(section=sections, iri_m_per_km=np.exp(TRUTH[sections] + shift), record=sections)
