"""The inputs of the private page of rides."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.network import Network
from geoannot.core.ride import Problem
from geoannot.core.route import Route
from geoannot.defects.shocks import Shocks
from geoannot.preprocessing.metadata import RideMetadata

OVER_LIMIT = "over_limit"
"""The problem code of a ride that is omitted because the page is full."""


class MissingReason(Enum):
    """Why a section has no IRI. The value is displayed."""

    NO_ACCELERATION = "no usable acceleration was recorded"
    IN_VEHICLE = "it seems to be a motor vehicle"
    UNSTEADY = "the phone was not fixed to the vehicle"
    WALKING = "feet do not follow the street as a wheel does"
    TOO_SLOW = "too slow to measure"
    NO_TIMES = "the positions have no timestamps"


@dataclass(frozen=True, eq=False, kw_only=True)
class RideProfile:
    """The estimates of one ride along its own track.

    Attributes
    ----------
    route
        From `build_track_route`. Its ride has no motion.
    sections
        A row for each section of ``route.network``, in the order ridden: ``end_m`` along the route,
        ``speed_m_s``, ``missing_reason`` (a `MissingReason` or None), ``name``, and the published columns
        ``iri_m_per_km``, ``iri_low``, ``iri_high``, ``surface`` and ``surface_confidence``. A surface
        without a confidence is a guess.
    shocks, shock_along_m
        The shocks, and their distances along the route.
    """

    route: Route
    sections: Columns
    shocks: Shocks
    shock_along_m: FloatArray

    @property
    def measured_m(self) -> float:
        """The length of the sections that have an IRI."""
        return float(np.diff(self.sections["end_m"], prepend=0) @ np.isfinite(self.sections["iri_m_per_km"]))


@dataclass(frozen=True)
class DrawnRide:
    """A ride that the page draws."""

    metadata: RideMetadata
    profile: RideProfile


@dataclass(frozen=True)
class OmittedFile:
    """A file or recording that the page lists, with the reason that it is not drawn."""

    file: str
    problem: Problem


@dataclass(frozen=True)
class RideView:
    """The rides that a page draws, the files that it only lists, and the streets of the extract, if any."""

    rides: list[DrawnRide]
    omitted_files: list[OmittedFile]
    network: Network | None
