"""Stage 8: combine the passes of all riders into estimates for each section and edge."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from geoannot.core.network import Network
from geoannot.core.passes import Estimate, Passes
from geoannot.reference.survey import Reference
from geoannot.settings import Settings
lazy from geoannot.consensus.counts import count_passes
lazy from geoannot.consensus.roughness import estimate_iri
lazy from geoannot.consensus.surface.estimate import estimate_surface


class _Inputs(NamedTuple):
    """The arguments of `estimate_all`."""

    passes: Passes
    network: Network
    settings: Settings
    reference: Reference | None
    surface_overrides: Mapping[str, str]


_ESTIMATORS: Mapping[str, Callable[[_Inputs], Estimate]] = frozendict(
    counts=lambda inputs: count_passes(inputs.passes),
    roughness=lambda inputs: estimate_iri(inputs.passes, inputs.network, inputs.settings, inputs.reference),
    surface=lambda inputs: estimate_surface(
        inputs.passes, inputs.network, surface_overrides=inputs.surface_overrides
    ),
)
"""Every estimator, by name. Its columns are published if `geoannot.core.schemas` declares them."""


def estimate_all(
    passes: Passes,
    network: Network,
    settings: Settings,
    *,
    reference: Reference | None = None,
    surface_overrides: Mapping[str, str] | None = None,
) -> dict[str, Estimate]:
    """Run every estimator on `passes`.

    Parameters
    ----------
    passes
        The passes that may be published. May be empty.
    network
        The network that `passes` were matched to.
    settings
        ``settings.roughness_model`` selects the IRI method.
    reference
        Surveyed IRI. Without it, the IRI scale comes from simulation.
    surface_overrides
        OSM ``surface`` values that the operator has verified, by edge id.

    Returns
    -------
    dict
        The estimates under the keys ``"counts"``, ``"roughness"`` and ``"surface"``.
    """
    inputs = _Inputs(passes, network, settings, reference, surface_overrides or {})
    return {name: estimator(inputs) for name, estimator in _ESTIMATORS.items()}
