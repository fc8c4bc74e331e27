"""OSM tag values: the six surface classes and their families, and the classification of ``highway``."""

SURFACES = ("asphalt", "sett", "paving_stones", "gravel", "grass", "ground")
"""The surface classes that geoannot distinguishes."""
PAVED = frozenset({"asphalt", "sett", "paving_stones"})
PUBLISHED_SURFACES = ("asphalt", "paving_stones", "sett", "paved", "gravel", "ground", "grass", "unpaved")
"""The values of the ``surface`` column in display order: each family's classes, then the family."""

_EQUIVALENT_SURFACES = frozendict(
    asphalt=("chipseal", "concrete"),
    sett=("cobblestone", "unhewn_cobblestone"),
    paving_stones=("bricks", "brick"),
    gravel=("compacted", "fine_gravel", "pebblestone"),
    grass=(),
    ground=("dirt", "earth", "mud"),
)
SURFACE_OF = frozendict(
    {value: surface for surface, values in _EQUIVALENT_SURFACES.items() for value in (surface, *values)}
)
"""Maps an OSM ``surface`` value to the class in `SURFACES` that produces the same vibration."""

FAMILY_OF = frozendict(
    {value: "paved" if surface in PAVED else "unpaved" for value, surface in SURFACE_OF.items()}
    | dict.fromkeys(("paved", "concrete:plates", "concrete:lanes", "cement", "wood", "metal"), "paved")
    | dict.fromkeys(("unpaved", "grass_paver", "sand", "woodchips"), "unpaved")
)
"""Maps an OSM ``surface`` value to ``paved`` or ``unpaved``."""

# The base classes of ``highway``, which are disjoint. Each grouping below is composed of them.
EXPRESSWAYS = frozenset({"motorway", "motorway_link", "trunk", "trunk_link"})
ARTERIAL_ROADS = frozenset(
    {"primary", "primary_link", "secondary", "secondary_link", "tertiary", "tertiary_link"}
)
LOCAL_ROADS = frozenset({"residential", "unclassified", "road"})
SHARED_STREETS = frozenset({"pedestrian", "living_street", "service", "track"})
"""Streets on which pedestrians use the carriageway."""
PATHS = frozenset({"cycleway", "footway", "path", "bridleway", "steps"})

MAIN_ROADS = EXPRESSWAYS | ARTERIAL_ROADS
SIDE_ROADS = LOCAL_ROADS | {"busway"}
ROADS = MAIN_ROADS | SIDE_ROADS
"""Roads whose carriageway may have a separate sidewalk."""

SURFACE_PRIOR_GROUPS = frozendict(
    main_road=MAIN_ROADS,
    side_road=SIDE_ROADS,
    service=frozenset({"service", "cycleway"}),
    pedestrian=frozenset({"footway", "pedestrian", "living_street", "steps"}),
    track=frozenset({"track"}),
    path=frozenset({"path"}),
)
"""Groups with a similar distribution of surfaces. The last group also takes all other values.

A living street is grouped with pedestrian streets, because both are often paved with stones.
"""

REPORT_GROUPS = frozendict(
    {
        "Cycleways": frozenset({"cycleway"}),
        "Main roads": ARTERIAL_ROADS,
        "Local streets": LOCAL_ROADS | {"living_street"},
        "Service roads and tracks": frozenset({"service", "track"}),
        "Footways and paths": PATHS - {"cycleway"} | {"pedestrian"},
        "Motorways and others": EXPRESSWAYS,
    }
)
"""The rows of the report's coverage table. The last group also takes all other values.

Unlike `MAIN_ROADS`, "Main roads" excludes `EXPRESSWAYS`, which riders are not expected to cover.
"""

BASE_MAP_GROUPS = frozendict(
    major=MAIN_ROADS,
    minor=LOCAL_ROADS | {"living_street", "pedestrian", "cycleway"},
    path=PATHS - {"cycleway"},
)
"""The line styles of the base map. The last group also takes all other values.

Cycleways and pedestrian streets rank as minor roads, so that they stay visible at low zoom levels.
"""

ADJECTIVAL_HIGHWAYS = frozenset(
    {"primary", "secondary", "tertiary", "residential", "unclassified", "service", "pedestrian"}
)
"""Values that need the noun "road" in a label. The distinction is grammatical, not functional."""


def get_highway_group(highway: str | None, groups: frozendict[str, frozenset[str]]) -> int:
    """Return the index in `groups` of the group that contains `highway`, or the last index if none does."""
    return next((index for index, values in enumerate(groups.values()) if highway in values), len(groups) - 1)


def are_surfaces_incompatible(tagged: str | None, measured: str | None) -> bool:
    """Return whether the OSM values `tagged` and `measured` cannot both describe one street.

    A value that is not in `FAMILY_OF` is compatible with every other value.
    """
    if tagged not in FAMILY_OF or measured not in FAMILY_OF:
        return False
    if tagged in SURFACE_OF and measured in SURFACE_OF:
        return SURFACE_OF[tagged] != SURFACE_OF[measured]
    return FAMILY_OF[tagged] != FAMILY_OF[measured]
