"""The settings that change the result of a run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

from geoannot.errors import UsageError


class Mode(StrEnum):
    """A mode of travel."""

    BICYCLE = "bicycle"
    SCOOTER = "scooter"
    CAR = "car"
    WALK = "walk"

    @property
    def min_speed_m_s(self) -> float:
        """The speed below which the rider is stopping or pushing, and the vibration is not measured."""
        return {"bicycle": 2.0, "scooter": 2.0, "car": 3.0, "walk": 0.5}[self]


IRI_CLASSES = ("very_good", "good", "fair", "poor", "very_poor")
IRI_CLASS_LIMITS_M_PER_KM = (2.5, 3.5, 6.0, 10.0)  # Archondo-Callao 2008
MAX_PRIVACY_RADIUS_M = 5000
DEFAULT_OUTPUT_DIRECTORY = Path("output")
DEFAULT_STORE_DIRECTORY = Path(".geoannot")
MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of one run. Each is also a job file key and a keyword of `geoannot.run`.

    Attributes
    ----------
    mode
        The mode of travel, unless ``geoannot.toml`` in a rider's directory overrides it.
    since, until
        The first and the last day (UTC) on which a ride may start.
    privacy_radius_m
        A rider's passes within this distance of where they start, end or stay are not published.
    min_riders
        Sections with fewer riders are withheld. In a job with a `privacy_radius_m` of 0, the default is 1.
    excluded_ways
        The ids of OSM ways to withhold, such as a path to which rides are wrongly matched.
    iri_class_limits_m_per_km
        The upper limits of the first four of `IRI_CLASSES`.
    smoothness_limits_m_s2
        The upper vibration limits of OSM's ``smoothness`` values excellent, good, intermediate and bad.
    roughness_model, surface_model, photo_model
        A method name or a model file, instead of the built-in model.
    columns
        For loggers that are not recognised: a mapping from plain table columns to file headers.
    title
        The heading of the map and the report.
    simulated
        Whether the outputs state that the riders are simulated.
    private
        Whether the output is for the operator alone. A private job hides and withholds nothing.
    """

    mode: Mode = Mode.BICYCLE
    since: date | None = None
    until: date | None = None
    privacy_radius_m: float = 200.0
    min_riders: int = 3
    excluded_ways: tuple[int, ...] = ()
    iri_class_limits_m_per_km: tuple[float, ...] = IRI_CLASS_LIMITS_M_PER_KM
    smoothness_limits_m_s2: tuple[float, ...] = (1.0, 2.1, 4.5, 9.9)
    roughness_model: str | None = None
    surface_model: str | None = None
    photo_model: str | None = None
    columns: Mapping[str, str] = frozendict()
    title: str = "Street roughness and surface"
    simulated: bool = False
    private: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.privacy_radius_m <= MAX_PRIVACY_RADIUS_M:
            raise UsageError(
                f"privacy_radius_m must be from 0 to {MAX_PRIVACY_RADIUS_M}, got {self.privacy_radius_m}."
            )
        if self.min_riders < 1:
            raise UsageError(f"min_riders must be at least 1, got {self.min_riders}.")
        if self.since and self.until and self.since > self.until:
            raise UsageError(f"The period is empty: since {self.since} is after until {self.until}.")
        for name in ("iri_class_limits_m_per_km", "smoothness_limits_m_s2"):
            limits = getattr(self, name)
            if len(limits) != 4 or not all(a < b for a, b in pairwise((0, *limits, math.inf))):
                raise UsageError(f"{name} must be 4 strictly increasing positive numbers, got {limits}.")
