"""Cost factors of OSM ways for each mode of travel, from their tags.

Riders go against one-way streets, on footways and across squares, so no way is excluded. The factor is 0 for
a way that is designed for the mode, 1 for one that it uses occasionally, and 3 for one that it rarely uses.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geoannot.core.arrays import BoolArray, FloatArray
from geoannot.settings import Mode

# The factors are for cycling (bicycle and scooter), driving and walking.
_FACTORS_BY_HIGHWAY = frozendict(
    {
        ("cycleway",): (0.0, 3.0, 0.4),
        ("residential", "unclassified", "living_street", "road"): (0.1, 0.0, 0.8),
        ("tertiary", "tertiary_link"): (0.1, 0.0, 0.8),
        ("secondary", "secondary_link"): (0.15, 0.0, 1.0),
        ("primary", "primary_link"): (0.25, 0.0, 1.1),
        ("trunk", "trunk_link"): (1.2, 0.0, 1.5),
        ("motorway", "motorway_link"): (3.0, 0.0, 3.0),
        ("service",): (0.6, 0.6, 0.4),
        ("track",): (0.3, 1.0, 0.1),
        ("path",): (0.4, 3.0, 0.0),
        ("footway", "pedestrian", "bridleway"): (1.2, 2.5, 0.0),
        ("steps",): (2.5, 4.0, 0.2),
        ("construction",): (2.0, 2.0, 2.0),
    }
)
_DEFAULT_FACTORS = (1.2, 1.5, 1.0)
_MAX_PERMITTED_CYCLING_FACTOR = 0.2  # for a way whose bicycle tag permits cycling; 0 if it is designated

# Penalties are added to the factor.
_MINOR_SERVICE_PENALTY = 0.5
_PROHIBITED_PENALTY = 0.8
_WRONG_WAY_CYCLING_PENALTY = 1.0
_WRONG_WAY_DRIVING_PENALTY = 2.5

_PERMITTED_VALUES = ("yes", "designated", "permissive", "official", "destination")
_PROHIBITED_VALUES = ("no", "private", "use_sidepath", "dismount")


def compute_cost_factors(ways: pa.Table) -> FloatArray:
    """Return the cost factors of `ways`, with shape (modes, ways, 2): in node order, and against it."""

    def has_tag(key: str, *values: str) -> BoolArray:
        return pc.is_in(pc.map_lookup(ways["tags"], key, "first"), pa.array(values)).to_numpy()

    def compute_access_penalty(key: str) -> FloatArray:
        inherits_prohibition = has_tag("access", *_PROHIBITED_VALUES) & ~has_tag(key, *_PERMITTED_VALUES)
        return _PROHIBITED_PENALTY * (has_tag(key, *_PROHIBITED_VALUES) | inherits_prohibition)

    base_factors = np.tile(_DEFAULT_FACTORS, (len(ways), 1))
    for highways, factors in _FACTORS_BY_HIGHWAY.items():
        base_factors[pc.is_in(ways["highway"], pa.array(highways)).to_numpy()] = factors
    is_minor_service = has_tag("service", "driveway", "parking_aisle", "drive-through")
    base_factors += _MINOR_SERVICE_PENALTY * is_minor_service[:, None]
    cycling, driving, walking = base_factors.T

    max_cycling = np.where(has_tag("bicycle", "designated", "official"), 0.0, _MAX_PERMITTED_CYCLING_FACTOR)
    permits_cycling = has_tag("bicycle", *_PERMITTED_VALUES) & ~has_tag("highway", "steps", "construction")
    cycling = np.where(permits_cycling, np.minimum(cycling, max_cycling), cycling)
    cycling = cycling + compute_access_penalty("bicycle")
    driving = driving + compute_access_penalty("motor_vehicle")
    walking = walking + compute_access_penalty("foot")

    implies_oneway = has_tag("junction", "roundabout") | has_tag("highway", "motorway")
    is_oneway = has_tag("oneway", "yes", "true", "1") | (implies_oneway & ~has_tag("oneway", "no"))
    is_reversed = has_tag("oneway", "-1", "reverse")
    is_wrong_way = np.column_stack([is_reversed, is_oneway & ~is_reversed])
    has_contraflow = has_tag("oneway:bicycle", "no")
    for key in ("cycleway", "cycleway:left", "cycleway:right"):
        has_contraflow |= has_tag(key, "opposite", "opposite_lane", "opposite_track")
    is_wrong_way_cycling = is_wrong_way & ~has_contraflow[:, None]
    is_wrong_way_cycling[:, 1] |= has_tag("oneway:bicycle", "yes")

    directed_cycling = cycling[:, None] + _WRONG_WAY_CYCLING_PENALTY * is_wrong_way_cycling
    factors_by_mode = {
        Mode.BICYCLE: directed_cycling,
        Mode.SCOOTER: directed_cycling,
        Mode.CAR: driving[:, None] + _WRONG_WAY_DRIVING_PENALTY * is_wrong_way,
        Mode.WALK: np.column_stack([walking, walking]),
    }
    return np.array([factors_by_mode[mode] for mode in Mode], np.float32)
