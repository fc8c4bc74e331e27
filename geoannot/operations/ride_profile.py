"""The estimates of one ride along its own track, from the stages and estimators of a run."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geoannot.consensus.roughness import estimate_iri
from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.network import Network
from geoannot.core.ride import Ride, is_in_intervals
from geoannot.core.route import Route
from geoannot.defects.shocks import detect_shocks
from geoannot.matching.track_route import build_track_route
from geoannot.pipeline.ride_stages import estimate_passes, extract_windows
from geoannot.publish.ride_view.profile import MissingReason, RideProfile
from geoannot.settings import Mode, Settings
lazy from geoannot.matching import match

_NUMBER_COLUMNS = ("iri_m_per_km", "iri_low", "iri_high", "surface_confidence")


def compute_ride_profile(ride: Ride) -> RideProfile | None:
    """Estimate each section of the track of `ride`. Return None if it has no track, or does not move."""
    route = build_track_route(ride)
    network = route.network
    if not len(network):
        return None
    _, from_m, to_m = network.get_section_spans(np.arange(network.edge_sections[-1]))
    length_m, end_m = to_m - from_m, np.cumsum(to_m - from_m)
    is_matched = route.fix_traversal >= 0
    fix_along_m, fix_time_s = route.fix_along_m[is_matched], ride.track.time_s[is_matched]

    sections = _estimate_sections(route, len(end_m))
    sample_time_s = np.interp(end_m - np.outer([0.9, 0.5, 0.1], length_m), fix_along_m, fix_time_s)
    sections["end_m"] = end_m
    sections["speed_m_s"] = 0.8 * length_m / (sample_time_s[2] - sample_time_s[0])
    reasons = _find_missing_reasons(ride, sample_time_s)
    sections["missing_reason"] = np.where(np.isnan(sections["iri_m_per_km"]), reasons, np.array(None))
    shocks = detect_shocks(ride)
    return RideProfile(
        route=replace(route, ride=replace(ride, motion=None)),
        sections=sections,
        shocks=shocks,
        shock_along_m=np.interp(shocks.time_s, fix_time_s, fix_along_m),
    )


def add_street_names(profile: RideProfile, network: Network) -> RideProfile:
    """Name each section of `profile` after the street of `network` that its middle fix is matched to."""
    route, end_m = match(profile.route.ride, network), profile.sections["end_m"]
    fixes = np.flatnonzero(profile.route.fix_traversal >= 0)
    midpoint_m = end_m - np.diff(end_m, prepend=0) / 2
    nearest = np.rint(np.interp(midpoint_m, profile.route.fix_along_m[fixes], fixes)).astype(np.int64)
    # The index of an unmatched fix is -1, which selects the final None.
    names = np.array([*network.get_way_column("name", route.edge).to_pylist(), None], object)
    return replace(profile, sections=profile.sections | {"name": names[route.fix_traversal[nearest]]})


def _estimate_sections(route: Route, section_count: int) -> Columns:
    """Return the columns that a run on the ride of `route` alone would publish, for every section.

    Where it would publish no surface, ``surface`` is the pass's most likely class, without a confidence.
    """
    sections: Columns = {name: np.full(section_count, np.nan) for name in _NUMBER_COLUMNS}
    sections |= {name: np.full(section_count, None) for name in ("surface", "name")}
    settings = Settings(mode=route.ride.mode)
    windows = extract_windows(route.ride, settings)
    if windows is not None and len(passes := estimate_passes(route, windows)):
        estimates = estimate_iri(passes, route.network, settings, None).sections
        surfaces = estimate_surface(passes, route.network)
        estimates |= surfaces.sections
        for name in (*_NUMBER_COLUMNS, "surface"):
            sections[name][passes.sections] = estimates[name]
        is_unknown = ~sections["surface"][passes.section].astype(bool)
        sections["surface"][passes.section[is_unknown]] = surfaces.passes["surface"][is_unknown]
    return sections


def _find_missing_reasons(ride: Ride, sample_time_s: FloatArray) -> NDArray[np.object_]:
    """Return why each section would have no IRI. `sample_time_s` has a column for each section."""
    reasons = np.full(sample_time_s.shape[1], MissingReason.NO_ACCELERATION)
    if not ride.track.timed:
        return np.full_like(reasons, MissingReason.NO_TIMES)
    # Each reason overrides the previous ones.
    if ride.motion:
        speed_m_s = ride.track.interpolate_speed(sample_time_s.ravel()).reshape(sample_time_s.shape)
        reasons[(speed_m_s < ride.mode.min_speed_m_s).any(axis=0)] = MissingReason.TOO_SLOW
    reasons[is_in_intervals(sample_time_s, ride.unsteady_s).any(axis=0)] = MissingReason.UNSTEADY
    if ride.mode is Mode.WALK:
        reasons[:] = MissingReason.WALKING
    reasons[is_in_intervals(sample_time_s, ride.in_vehicle_s).any(axis=0)] = MissingReason.IN_VEHICLE
    return reasons
