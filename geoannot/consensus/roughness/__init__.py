"""Estimate the IRI and the vibration of each section and edge from the passes of all riders."""

from geoannot.core.network import Network
from geoannot.core.passes import Estimate, Passes
from geoannot.reference.survey import Reference
from geoannot.settings import Settings
lazy from geoannot.consensus.roughness.baseline import estimate_with_baseline
lazy from geoannot.consensus.roughness.estimate import estimate_roughness


def estimate_iri(
    passes: Passes, network: Network, settings: Settings, reference: Reference | None
) -> Estimate:
    """Estimate roughness by the default method, with the IRI of ``settings.roughness_model`` if it is set."""
    default = estimate_roughness(passes, network, reference=reference, min_riders=settings.min_riders)
    if not settings.roughness_model:
        return default
    selected = estimate_with_baseline(
        passes, network, model=settings.roughness_model, reference=reference, min_riders=settings.min_riders
    )
    return Estimate(
        sections=default.sections | selected.sections,
        edges=default.edges | selected.edges,
        passes=selected.passes,
        summary=selected.summary,
    )
