"""Exclude measurements made on a sidewalk from the estimates for the adjacent carriageway."""

from dataclasses import replace

import numpy as np

from geoannot.core.arrays import BoolArray, IntArray
from geoannot.core.feature_specs import SIDEWALK_PROBABILITY, SURFACE_PROBABILITIES
from geoannot.core.grouping import count_distinct_by_group
from geoannot.core.network import Network
from geoannot.core.osm_tags import MAIN_ROADS, ROADS, SURFACES
from geoannot.core.passes import MODES, Passes
from geoannot.settings import Mode

_MIN_SIDEWALK_PROBABILITY = 0.9
"""Real sidewalks score above this, whereas asphalt under an unfamiliar scooter often scores above 0.5."""
_MIN_JOINTED_STREET_RIDERS = 3
"""If this many scooter riders detect a sidewalk on a side road, the carriageway itself is jointed."""
_MIN_JOINTED_STREET_RATIO = 3
"""Those riders must also be at least this multiple of the riders who detect a carriageway."""
_JOINTED_SURFACES = ("sett", "paving_stones")
_SIDEWALK_KEYS = ("sidewalk", "sidewalk:both", "sidewalk:left", "sidewalk:right")
_SIDEWALK_PRESENT = frozenset({"yes", "both", "left", "right", "separate"})
_SIDEWALK_ABSENT = frozenset({"no", "none"})


def mask_sidewalk_passes(passes: Passes, network: Network) -> Passes:
    """Reduce the `passes` on the sidewalk of a road to coverage: `measured_m` is 0 and features are NaN.

    They keep `SIDEWALK_PROBABILITY`, so that they can be counted and explained. The sidewalk classifier
    mistakes any jointed paving for a sidewalk, so its prediction is accepted only if there is no evidence
    that the carriageway is jointed. The ``surface`` tag in `network` is not used.
    """
    is_walk = passes.mode == MODES.index(Mode.WALK)
    probability = passes.get_feature(SIDEWALK_PROBABILITY)
    is_detected = (passes.mode == MODES.index(Mode.SCOOTER)) & (probability > _MIN_SIDEWALK_PROBABILITY)
    if not (is_detected.any() or is_walk.any()):
        return passes

    def has_tag(key: str, values: frozenset[str]) -> BoolArray:
        tags = network.get_tag(key, passes.edges).to_pylist()
        return np.array([tag in values for tag in tags])[passes.edge_row]

    sidewalk_riders = _count_edge_riders(passes, is_detected)
    carriageway_riders = _count_edge_riders(passes, probability < 0.5)
    is_jointed_street = (
        (sidewalk_riders >= _MIN_JOINTED_STREET_RIDERS)
        & (sidewalk_riders >= _MIN_JOINTED_STREET_RATIO * carriageway_riders)
        & ~has_tag("highway", MAIN_ROADS)
    )
    lacks_sidewalk = has_tag("sidewalk", _SIDEWALK_ABSENT) | has_tag("sidewalk:both", _SIDEWALK_ABSENT)
    is_detected &= ~(is_jointed_street | lacks_sidewalk | _is_carriageway_jointed(passes))
    is_walk &= np.any([has_tag(key, _SIDEWALK_PRESENT) for key in _SIDEWALK_KEYS], axis=0)
    is_masked = (is_detected | is_walk & (passes.measured_m > 0)) & has_tag("highway", ROADS)

    features = {name: column.copy() for name, column in passes.features.items()}
    for column in features.values():
        column[is_masked] = np.nan
    features[SIDEWALK_PROBABILITY.name] = np.where(is_masked & is_walk, np.float32(1), probability)
    return replace(
        passes, measured_m=np.where(is_masked, np.float32(0), passes.measured_m), features=features
    )


def compute_sidewalk_km(passes: Passes) -> float:
    """Sum the length of the `passes` that `mask_sidewalk_passes` has masked."""
    is_masked = (passes.get_feature(SIDEWALK_PROBABILITY) > _MIN_SIDEWALK_PROBABILITY) & (
        passes.measured_m == 0
    )
    return float(passes.length_m[is_masked].sum(dtype=np.float64)) / 1000


def _count_edge_riders(passes: Passes, mask: BoolArray) -> IntArray:
    """Count, for each pass, the riders who have a pass in `mask` on its edge."""
    rider_counts = count_distinct_by_group(passes.edge_row[mask], passes.rider[mask], len(passes.edges))
    return rider_counts[passes.edge_row]


def _is_carriageway_jointed(passes: Passes) -> BoolArray:
    """Return, for each pass, whether most cyclists and drivers on its edge measured a jointed surface."""
    if not passes.has_feature(SURFACE_PROBABILITIES):
        return np.zeros(len(passes), bool)
    is_on_road = np.isin(passes.mode, [MODES.index(Mode.BICYCLE), MODES.index(Mode.CAR)])
    probability = passes.get_feature(SURFACE_PROBABILITIES) @ np.isin(SURFACES, _JOINTED_SURFACES)
    jointed_riders = _count_edge_riders(passes, is_on_road & (probability > 0.5))
    return jointed_riders > _count_edge_riders(passes, is_on_road & (probability <= 0.5))
