"""The columns of the published tables with their display rules, the manifest, and the result of a run.

To publish a new column, compute it in an estimator, add it to `SHARED_COLUMNS`, and regenerate the
``schemas`` directory as `geoannot.publish.table_schemas` describes. The tables, the tiles, and the map's
detail card and legend all follow from its `Column`.
"""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import pyarrow as pa

from geoannot.core.arrays import IntArray
from geoannot.core.network import Network
from geoannot.settings import Settings

FORMAT_VERSION = 2
CREDIT = "© OpenStreetMap contributors"
CREDIT_URL = "https://www.openstreetmap.org/copyright"
LICENCE = "ODbL-1.0"


@dataclass(frozen=True, kw_only=True)
class ClassScale:
    """A colouring of the map that bins a numeric column into five classes.

    Attributes
    ----------
    key
        The value of ``colour`` in the map's URL. The tile attribute is ``<key>_class``.
    limits_setting
        The field of `Settings` that contains the upper limits of the first four classes.
    description
        The caption of the legend.
    class_labels
        The label of each class, from best to worst.
    uncertainty_attribute
        The tile attribute that flags a feature as uncertain.
    """

    key: str
    limits_setting: str
    description: str
    class_labels: tuple[str, str, str, str, str]
    uncertainty_attribute: Literal["iri_unsure", "surface_unsure"]

    @property
    def attribute(self) -> str:
        return f"{self.key}_class"

    def get_limits(self, settings: Settings) -> tuple[float, ...]:
        return getattr(settings, self.limits_setting)


@dataclass(frozen=True)
class Column:
    """A column of the published tables, and how it is displayed.

    Attributes
    ----------
    name, dtype, description, nullable
        The Arrow field.
    decimals
        The precision of a floating-point column in the tables.
    display_decimals
        The precision of a floating-point column in the tiles and on the detail card.
    tile_scope
        Which features of the detailed tiles contain the value: ``all`` for edges and sections, ``edges``
        for edges only, or None.
    label, unit
        With a `label`, the detail card has a row for the value, followed by `unit`. Columns with custom
        formatting in ``card.js`` have no label.
    scale
        The colouring of the map by this column, which is titled `label`.
    """

    name: str
    dtype: pa.DataType
    description: str
    _: KW_ONLY
    nullable: bool = True
    decimals: int = 3
    display_decimals: int = 1
    tile_scope: Literal["all", "edges"] | None = None
    label: str | None = None
    unit: str = ""
    scale: ClassScale | None = None

    def create_field(self) -> pa.Field:
        return pa.field(self.name, self.dtype, self.nullable, {"description": self.description})


_EDGE_ID = Column(
    "edge_id",
    pa.string(),
    "The OSM way, and the node where the edge starts",
    nullable=False,
    tile_scope="all",
)
SHARED_COLUMNS = (
    Column("osm_way_id", pa.int64(), "The OSM way", nullable=False, tile_scope="edges"),
    Column("name", pa.string(), "The way's name in OSM", tile_scope="edges"),
    Column("highway", pa.string(), "The way's highway tag in OSM", tile_scope="edges"),
    Column(
        "length_m",
        pa.float64(),
        "The length of the geometry",
        nullable=False,
        decimals=1,
        display_decimals=0,
        tile_scope="all",
    ),
    Column("iri_m_per_km", pa.float64(), "The estimated International Roughness Index", tile_scope="all"),
    Column("iri_low", pa.float64(), "The lower end of the IRI's 90% interval", tile_scope="all"),
    Column("iri_high", pa.float64(), "The upper end of the IRI's 90% interval", tile_scope="all"),
    Column(
        "iri_forward_m_per_km",
        pa.float64(),
        "The IRI from rides in the order of the way's nodes, given enough riders",
        tile_scope="all",
        label="IRI forward",
        unit="m/km",
    ),
    Column(
        "iri_backward_m_per_km",
        pa.float64(),
        "The IRI from rides against the order of the way's nodes, given enough riders",
        tile_scope="all",
        label="IRI backward",
        unit="m/km",
    ),
    Column("iri_class", pa.string(), "very_good, good, fair, poor or very_poor"),
    Column(
        "vibration_m_s2",
        pa.float64(),
        "ISO 2631 weighted RMS on a standard bicycle at a standard speed",
        display_decimals=2,
        tile_scope="all",
        label="Vibration",
        unit="m/s²",
        scale=ClassScale(
            key="vibration",
            limits_setting="smoothness_limits_m_s2",
            description="What a standard bicycle feels at a standard speed, m/s²",
            class_labels=("Slight", "Light", "Moderate", "Strong", "Severe"),
            uncertainty_attribute="iri_unsure",
        ),
    ),
    Column("surface", pa.string(), "The surface that the rides show, as an OSM value"),
    Column(
        "surface_confidence",
        pa.float64(),
        "The probability that surface is right",
        display_decimals=2,
        tile_scope="all",
    ),
    Column(
        "osm_surface",
        pa.string(),
        "The way's surface tag in OSM, which is no evidence for surface",
        tile_scope="edges",
    ),
    Column("riders", pa.int32(), "How many people rode it", nullable=False, tile_scope="all"),
    Column("measuring_riders", pa.int32(), "How many of them recorded its vibration", nullable=False),
    Column("passes", pa.int32(), "How many times it was ridden", nullable=False, tile_scope="all"),
    Column("last_month", pa.string(), "The month of the latest dated ride, as YYYY-MM", tile_scope="all"),
    Column("match_certainty", pa.float64(), "The probability that this way was ridden and not one beside it"),
    Column(
        "gradient_percent", pa.float64(), "The rise in the order of the way's nodes, given a DEM", decimals=1
    ),
)
"""The columns of both tables, apart from their keys and geometry."""
_GEOMETRY = Column(
    "geometry", pa.binary(), "The part ridden, as WKB in longitude and latitude", nullable=False
)
_EDGE_COLUMNS = (
    _EDGE_ID,
    *SHARED_COLUMNS,
    Column("covered_share", pa.float64(), "The share of the edge that the geometry holds", nullable=False),
    _GEOMETRY,
)
_SECTION_COLUMNS = (
    _EDGE_ID,
    Column("from_m", pa.float64(), "Where along the edge the section starts", nullable=False, decimals=1),
    Column("to_m", pa.float64(), "Where along the edge the section ends", nullable=False, decimals=1),
    *SHARED_COLUMNS,
    _GEOMETRY,
)

COLUMNS = frozendict({column.name: column for column in (*_EDGE_COLUMNS, *_SECTION_COLUMNS)})
"""The columns of either table, by name."""
EDGES = pa.schema([column.create_field() for column in _EDGE_COLUMNS])
SECTIONS = pa.schema([column.create_field() for column in _SECTION_COLUMNS])


class PublicSettings(TypedDict, closed=True):
    """The settings in the manifest. Paths and column names are excluded, because they may identify people."""

    mode: str
    since: str | None
    until: str | None
    privacy_radius_m: float
    min_riders: int
    iri_class_limits_m_per_km: list[float]
    smoothness_limits_m_s2: list[float]


class SuggestionSummary(TypedDict, closed=True):
    """The counts of the OSM tag suggestions.

    Attributes
    ----------
    tasks
        The number of MapRoulette tasks of each suggestion type.
    josm_ways
        The number of ways in the JOSM file.
    josm_left_out
        The number of ways omitted from the JOSM file, by reason.
    """

    tasks: dict[str, int]
    josm_ways: int
    josm_left_out: dict[str, int]


class Manifest(TypedDict, closed=True):
    """The content of ``manifest.json``.

    Attributes
    ----------
    roughness, surface
        The summaries of the estimators, whose keys depend on the method.
    private
        Whether the output is for the operator alone. Added when the output is committed.
    osm_suggestions
        Added by `geoannot.publish.write_outputs`.
    files
        The relative paths of the published files, added when the output is committed.
    """

    format_version: int
    geoannot_version: str
    title: str
    simulated: bool
    private: NotRequired[bool]
    credit: str
    licence: str
    extract_date: str | None
    settings: PublicSettings
    riders: int
    rides: int
    modes: list[str]
    km_ridden: float
    km_measured: float
    roughness: dict[str, Any]
    surface: dict[str, Any]
    osm_suggestions: NotRequired[SuggestionSummary]
    files: NotRequired[list[str]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The publishable result of a run. Privacy filters have been applied: no value depends on a hidden pass.

    Attributes
    ----------
    edges, sections
        Tables with the schemas `EDGES` and `SECTIONS`. Each geometry is a line in the order of the way's
        nodes. An edge's geometry is a multi-line only if an interior section was not ridden.
    edge_indices, section_indices
        The index in `network` of each row of `edges` and of `sections`, in ascending order.
    street_indices
        The indices of all edges in the area of the map, ridden or not, in ascending order.
    network
        The street network.
    extract
        The OSM file from which `network` was loaded, if any.
    settings
        The settings of the run.
    rejected_rides
        The `Passes.ride` indices that the robust fit rejected as outliers. They are never published.
    manifest
        The manifest, without the keys that are added during publishing.
    """

    edges: pa.Table
    sections: pa.Table
    edge_indices: IntArray
    section_indices: IntArray
    street_indices: IntArray
    network: Network
    extract: Path | None
    settings: Settings
    manifest: Manifest
    rejected_rides: tuple[int, ...] = ()
