"""Compute the IRI of a road profile by segment, with the quarter-car simulation of ASTM E1926."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.errors import GeoannotError, UsageError
from geoannot.reference.profile import WheelTrack, read_profile
from geoannot.roughness.quarter_car import COARSEST_STEP_M, compute_iri_m_per_km, compute_unsampled_fraction

_MIN_LENGTH_M = 1
_MAX_SEGMENT_COUNT = 5_000_000
_MAX_UNSAMPLED_FRACTION = 0.1
_MAX_PLAUSIBLE_IRI_M_PER_KM = 150.0
_MIN_REPORTED_REMAINDER_M = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class ProfileIri:
    """The IRI of consecutive segments of a profile.

    Attributes
    ----------
    start_m, end_m
        The stations at which each segment starts and ends.
    iri_m_per_km
        The mean over the wheel tracks. NaN where gaps make up more than a tenth of the segment.
    notes
        Messages for the user on how to interpret the values.
    """

    start_m: FloatArray
    end_m: FloatArray
    iri_m_per_km: FloatArray
    notes: tuple[str, ...]


def compute_profile_iri(
    path: Path,
    *,
    segment_m: float | None = None,
    column: str | None = None,
    distance_unit: str | None = None,
    height_unit: str | None = None,
) -> ProfileIri:
    """Read a road profile, and compute the IRI of each segment.

    Parameters
    ----------
    path
        A delimited text file of distances and heights.
    segment_m
        The length of a segment. By default, the complete profile is one segment.
    column, distance_unit, height_unit
        As in `geoannot.reference.profile.read_profile`.

    Returns
    -------
    ProfileIri
        The complete segments within the range that all wheel tracks cover.

    Raises
    ------
    UsageError
        If `segment_m` or a unit is invalid.
    GeoannotError
        If the file contains no valid profile, or its length or IRI indicates an incorrect unit.
    """
    if segment_m is not None and not 0 < segment_m < math.inf:
        raise UsageError(f"--segment must be a finite length above 0, in metres, got {segment_m:g}.")
    tracks = read_profile(path, column=column, distance_unit=distance_unit, height_unit=height_unit)
    start_m = max(track.station_m[0] for track in tracks)
    end_m = min(track.station_m[-1] for track in tracks)
    length_m = end_m - start_m
    if length_m < _MIN_LENGTH_M:
        raise GeoannotError(
            f"The profile {path} covers {max(length_m, 0):.3g} m; the minimum is {_MIN_LENGTH_M} m. "
            "If its distances are in km, add --distance-unit km."
        )
    segment_m = min(segment_m or length_m, length_m)
    if length_m / segment_m > _MAX_SEGMENT_COUNT:
        raise UsageError(
            f"--segment {segment_m:g} divides {length_m:g} m into more than {_MAX_SEGMENT_COUNT:,} segments. "
            "Choose a longer --segment."
        )
    boundaries_m = start_m + segment_m * np.arange(int(length_m / segment_m + 1e-9) + 1)

    iri_m_per_km = np.mean(
        [compute_iri_m_per_km(track.station_m, track.height_m, boundaries_m) for track in tracks], axis=0
    )
    median_m_per_km = np.median(iri_m_per_km)
    if not median_m_per_km <= _MAX_PLAUSIBLE_IRI_M_PER_KM and height_unit is None:
        raise GeoannotError(
            f"The profile {path} has a median IRI of {median_m_per_km:,.0f} m/km, but no road exceeds "
            f"{_MAX_PLAUSIBLE_IRI_M_PER_KM:.0f} m/km. Specify its height unit, as in --height-unit mm."
        )
    unsampled_fractions = [compute_unsampled_fraction(track.station_m, boundaries_m) for track in tracks]
    has_gaps = np.max(unsampled_fractions, axis=0) > _MAX_UNSAMPLED_FRACTION
    return ProfileIri(
        start_m=boundaries_m[:-1],
        end_m=boundaries_m[1:],
        iri_m_per_km=np.where(has_gaps, np.nan, iri_m_per_km),
        notes=_build_notes(tracks, remainder_m=end_m - boundaries_m[-1], has_gaps=bool(has_gaps.any())),
    )


def _build_notes(tracks: Sequence[WheelTrack], *, remainder_m: float, has_gaps: bool) -> tuple[str, ...]:
    notes = []
    if len(tracks) > 1:
        notes.append(f"This is the mean IRI of {len(tracks)} tracks. Choose one with --column.")
    if remainder_m > _MIN_REPORTED_REMAINDER_M:
        notes.append(f"The last {remainder_m:.1f} m are shorter than a segment, and are omitted.")
    if has_gaps:
        notes.append(
            f"The profile has gaps. A segment that lacks more than {_MAX_UNSAMPLED_FRACTION:.0%} of its "
            "length has no IRI."
        )
    if (step_m := np.median(np.diff(tracks[0].station_m))) > COARSEST_STEP_M:
        notes.append(
            f"The sample interval of {step_m:.2g} m exceeds {COARSEST_STEP_M} m and misses short "
            "wavelengths, so the true IRI is higher."
        )
    return tuple(notes)
