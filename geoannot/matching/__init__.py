"""Map matching: find the edges that a ride traversed, and the position of each fix on them.

The method is a hidden Markov model with a Kalman filter of the GPS drift in each state. The steps are:

1. `fixes` projects the track to metres and rejects outliers, and `noise` estimates the GPS error.
2. `downsampling` selects the fixes that become the model's observations.
3. `beam_search` decodes the model into a `lattice`.
4. `backtracking` extracts the best path and its posterior probabilities.
5. `smoothing` locates every fix along that path, and `trimming` cuts the path to the fixes.

The matcher is written here because it must return probabilities, which fastmm and Valhalla do not. On the
simulated Aachen rides of ``benchmarks.matching`` with 4 m of drift, its mismatch is 2.1% against their 11.8%
and 6.5%.
"""

import numpy as np

from geoannot.core.arrays import RecordArray
from geoannot.core.network import Network
from geoannot.core.passes import MODES
from geoannot.core.ride import Ride, Track
from geoannot.core.route import Route
from geoannot.matching.backtracking import extract_path, find_best_states
from geoannot.matching.beam_search import build_lattice
from geoannot.matching.downsampling import select_samples
from geoannot.matching.fixes import project_fixes, reject_outliers
from geoannot.matching.lattice import Lattice
from geoannot.matching.noise import GpsNoise, average_fixes, estimate_initial_noise, reestimate_noise
from geoannot.matching.smoothing import locate_fixes
from geoannot.matching.trimming import trim_path

_MAX_SEARCH_COUNT = 3
_PILOT_MIN_JITTER_M = 1.0  # more jitter than this masks the drift, so the initial estimate is usually wrong
_PILOT_MIN_SAMPLE_COUNT = 40


def match(ride: Ride, network: Network) -> Route:
    """Match a ride to a street network.

    The GPS error is estimated from the ride and the accuracy of its fixes, and the costs of ways follow from
    ``ride.mode``. The result depends only on `ride` and the edges near it.

    Parameters
    ----------
    ride
        A ride from `geoannot.read_ride`. Only its track is used.
    network
        A network from `geoannot.load_network`.

    Returns
    -------
    Route
        The route, which is split into segments at gaps in the track and where the ride leaves the network.
        It is empty if `ride` is stationary or nowhere near `network`. `Route.fixes` and `Route.stretches`
        return it as tables.
    """
    track = ride.track
    if len(track) < 2:
        return Route.empty(ride, network)
    fixes, accuracy_m = project_fixes(ride)
    initial_noise = estimate_initial_noise(fixes, accuracy_m, has_times=track.timed)
    reject_outliers(fixes, initial_noise.outlier_threshold_m, track.timed)
    if np.isinf(fixes["error_scale"]).all():
        return Route.empty(ride, network)
    samples, lattice, noise = _decode_track(track, fixes, initial_noise, network, MODES.index(ride.mode))
    path = extract_path(samples, lattice, network, noise)
    noise = noise._replace(jitter_m=initial_noise.jitter_m)  # the remaining steps use the unaveraged fixes
    route_m = locate_fixes(fixes, path, network, noise, has_times=track.timed)
    return Route(ride=ride, network=network, **trim_path(path, route_m, noise))


def _decode_track(
    track: Track, fixes: RecordArray, initial_noise: GpsNoise, network: Network, mode_index: int
) -> tuple[RecordArray, Lattice, GpsNoise]:
    """Alternate between the beam search and noise estimation. Return the last samples, lattice and noise."""
    averaged_fixes, noise = average_fixes(fixes, initial_noise)
    if initial_noise.jitter_m > _PILOT_MIN_JITTER_M:
        # A pilot search on the first quarter corrects the estimate for less than the cost of a full search.
        samples = select_samples(track, averaged_fixes, noise)
        pilot_samples = samples[: max(len(samples) // 4, _PILOT_MIN_SAMPLE_COUNT)]
        if 2 * len(pilot_samples) < len(samples):
            anchors, _ = find_best_states(build_lattice(pilot_samples, network, mode_index))
            noise = reestimate_noise(noise, pilot_samples, anchors) or noise
    for search_count in range(1, _MAX_SEARCH_COUNT + 1):
        samples = select_samples(track, averaged_fixes, noise)
        lattice = build_lattice(samples, network, mode_index)
        if search_count == _MAX_SEARCH_COUNT:
            break
        anchors, _ = find_best_states(lattice)
        if not (revised_noise := reestimate_noise(noise, samples, anchors)):
            break
        noise = revised_noise
    return samples, lattice, noise
