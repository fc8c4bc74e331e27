"""The stages of one ride, in memory: extract its windows, match it, and estimate its passes."""

from collections.abc import Iterable

import numpy as np

from geoannot.core.arrays import Columns
from geoannot.core.feature_specs import POCKET_LENGTH
from geoannot.core.network import Network
from geoannot.core.passes import WINDOW_STEP_S, Passes, Windows
from geoannot.core.ride import Ride, Usable, is_in_intervals
from geoannot.core.route import Route
from geoannot.features.frames import Frames, extract_frames
from geoannot.features.pooling import pool_passes
from geoannot.features.roughness import extract_roughness_features
from geoannot.matching import match
from geoannot.roughness.regressor import attach_pass_estimates
from geoannot.settings import Settings
from geoannot.surface.inference import infer_surface_features
lazy from geoannot.roughness.baselines.features import extract_baseline_features


def extract_windows(ride: Ride, settings: Settings) -> Windows | None:
    """Extract all features from the raw samples of `ride`; None if it provides nothing but coverage.

    A window with the phone in a pocket has surface features, and NaN for every roughness feature.
    """
    is_pocket_only = ride.usable is Usable.COVERAGE and ride.track.timed and bool(ride.pocket_s)
    is_measurable = ride.usable is Usable.ROUGHNESS or is_pocket_only
    frames = extract_frames(ride, include_pocket=True) if is_measurable else None
    if frames is None:
        return None
    is_pocket = is_in_intervals(frames.time_s, ride.pocket_s) | is_pocket_only
    if not is_pocket.any():
        features = _extract_mounted_features(ride, frames, settings)
    else:
        pocket_m = np.where(is_pocket, frames.speed_m_s * WINDOW_STEP_S, 0)
        features = {POCKET_LENGTH.name: pocket_m.astype(np.float32)}
        if not is_pocket.all():
            for name, column in _extract_mounted_features(ride, frames.take(~is_pocket), settings).items():
                features[name] = np.full((len(frames), *column.shape[1:]), np.nan, np.float32)
                features[name][~is_pocket] = column
    features |= infer_surface_features(ride, frames, model=settings.surface_model)
    return Windows(time_s=frames.time_s, speed_m_s=frames.speed_m_s, features=features)


def _extract_mounted_features(ride: Ride, frames: Frames, settings: Settings) -> Columns:
    """Extract the features that require a phone fixed to the vehicle."""
    features = extract_roughness_features(ride, frames)
    if settings.roughness_model:
        features |= extract_baseline_features(ride, frames)
    return features


def estimate_passes(route: Route, windows: Windows | None) -> Passes:
    """Pool `windows` into the passes of `route`, and add the estimates that need only this ride."""
    return attach_pass_estimates(pool_passes(route, windows))


def compute_ride_passes(ride: Ride, network: Network, settings: Settings) -> Passes:
    """Compute the passes of `ride` over `network`."""
    return estimate_passes(match(ride, network), extract_windows(ride, settings))


def compute_fleet_passes(rides: Iterable[tuple[str, Ride]], network: Network, settings: Settings) -> Passes:
    """Compute the passes of (rider, ride) pairs without a store or privacy zones, for training."""
    return Passes.from_rides([(rider, compute_ride_passes(ride, network, settings)) for rider, ride in rides])
