"""Domain-randomised training data for the IRI network, far more varied than the simulator's.

A network trained only on the simulator could infer the IRI from artefacts of its tyres or its pavement
types. Here a vehicle is a random cascade of resonances with unit gain at long wavelengths, and a road has a
random spectrum, so that only the physical relation is common to all examples. The literals in this module
are the sampling ranges. The order of the draws determines the training data of each seed.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.fft import irfft, rfft, rfftfreq

from geoannot.core.arrays import FloatArray
from geoannot.core.geodesy import METRES_PER_DEGREE
from geoannot.core.network import Network
from geoannot.core.passes import Passes, Windows
from geoannot.core.ride import Clock, Ride, Track, Usable
from geoannot.core.route import Route
from geoannot.features.frames import extract_frames
from geoannot.features.pooling import pool_passes
from geoannot.features.roughness import extract_roughness_features
from geoannot.osm.topology import RAW_WAYS_SCHEMA, build_network
from geoannot.roughness import iso_2631, quarter_car
from geoannot.settings import Mode
from geoannot.simulation.road_profiles import STEP_M, generate_iso_8608_slope
from geoannot.simulation.speed_profile import generate_smooth_noise
from geoannot.training.roughness.synthetic_vehicles import generate_motion, sample_log_uniform

RIDER_COUNT = 6
_STEP_COUNT = 1 << 16


class TrainingBatch(NamedTuple):
    """The passes of a few riders. `truth` has a row per pass, with the log IRI and the log vibration."""

    passes: Passes
    truth: FloatArray


def compute_route_passes(route: Route) -> Passes:
    """Compute the passes of `route` as a run does, with only the roughness features."""
    frames = extract_frames(route.ride) if route.ride.usable is Usable.ROUGHNESS else None
    if frames is None:
        return pool_passes(route, None)
    features = extract_roughness_features(route.ride, frames)
    return pool_passes(route, Windows(time_s=frames.time_s, speed_m_s=frames.speed_m_s, features=features))


def generate_synthetic_batch(mode: Mode, rng: np.random.Generator) -> TrainingBatch:
    """Generate one straight street of many pavements, and `RIDER_COUNT` rides over all or part of it."""
    slope, network = _generate_street(rng)
    height_m = np.append(0, np.cumsum(slope, dtype=np.float64)) * STEP_M
    edge, _, to_m = network.get_section_spans(np.arange(network.edge_sections[-1]))
    limits = np.rint(np.append(0, (np.cumsum(network.length_m) - network.length_m)[edge] + to_m) / STEP_M)
    iri = quarter_car.compute_iri_m_per_km(np.arange(_STEP_COUNT + 1) * STEP_M, height_m, limits * STEP_M)
    weighted_m_s2 = irfft(rfft(slope) * iso_2631.compute_response_m_s2(rfftfreq(_STEP_COUNT, STEP_M)))
    vibration = np.sqrt(np.add.reduceat(weighted_m_s2**2, limits[:-1].astype(np.int64)) / np.diff(limits))

    # Speeds within a region are correlated, through its traffic, terrain and common bicycle types.
    mean_speed_m_s = sample_log_uniform(rng, 7, 24) if mode is Mode.CAR else sample_log_uniform(rng, 3.6, 6.6)
    routes = (_generate_route(mode, slope, network, mean_speed_m_s, rng) for _ in range(RIDER_COUNT))
    passes = Passes.from_rides(
        [(str(rider), compute_route_passes(route)) for rider, route in enumerate(routes)]
    )
    return TrainingBatch(passes, np.log([iri, vibration]).T[passes.section])


def _generate_street(rng: np.random.Generator) -> tuple[FloatArray, Network]:
    """Generate the slope at intervals of `STEP_M`, and the network of the street."""
    median_iri, log_iri_sd = sample_log_uniform(rng, 1.6, 7), rng.uniform(0.25, 0.65)
    mean_waviness, waviness_sd = rng.uniform(1.8, 2.6), rng.uniform(0.1, 0.33)
    texture_probability, defects_per_m = rng.uniform(-0.2, 0.7), sample_log_uniform(rng, 1e-3, 3e-2)
    slope, edge_ends = np.zeros(_STEP_COUNT, np.float32), [0]
    while (start := edge_ends[-1]) < _STEP_COUNT:
        steps = int(sample_log_uniform(rng, 25, 400) / STEP_M)
        steps = _STEP_COUNT - start if start + steps > _STEP_COUNT - 400 else steps
        iri = min(median_iri * np.exp(log_iri_sd * rng.standard_normal()), rng.uniform(10, 18))
        waviness = np.clip(mean_waviness + waviness_sd * rng.standard_normal(), 1.5, 3.2)
        segment = generate_iso_8608_slope(steps, iri, waviness, rng)
        segment *= np.exp(rng.uniform(0, 0.3) * generate_smooth_noise(steps, 30 / STEP_M, rng))
        if rng.random() < texture_probability:
            texture_m = sample_log_uniform(rng, 3e-4, 2.5e-3) * (iri / 4) ** 0.6
            correlation_steps = sample_log_uniform(rng, 0.04, 0.25) / STEP_M
            segment += np.diff(texture_m * generate_smooth_noise(steps + 1, correlation_steps, rng)) / STEP_M
        for offset in rng.integers(steps - 80, size=rng.poisson(defects_per_m * steps * STEP_M * iri / 4)):
            width = int(sample_log_uniform(rng, 0.08, 1.5) / STEP_M)
            depth_m = sample_log_uniform(rng, 0.003, 0.04) * min(1, 2 * width * STEP_M) * rng.choice([-1, 1])
            defect_m = depth_m * np.hanning(width + 1) ** rng.uniform(0.2, 1)
            segment[offset : offset + width] += np.diff(defect_m) / STEP_M
        slope[start : start + steps] = segment
        junctions = rng.integers(200, steps - 200, rng.poisson(steps * STEP_M / 120))
        edge_ends += [*(start + np.unique(junctions // 200) * 200).tolist(), start + steps]

    return slope, build_straight_street(np.array(edge_ends) * STEP_M)


def build_straight_street(junctions_m: FloatArray) -> Network:
    """Build a street along the equator, with one way between each two consecutive `junctions_m`."""
    lon = (junctions_m / METRES_PER_DEGREE).tolist()
    way = {"version": 1, "tags": [("highway", "residential")], "lat": [0, 0]}
    ways = [
        way | {"osm_way_id": i + 1, "node_ids": [i + 1, i + 2], "lon": lon[i : i + 2]}
        for i in range(len(lon) - 1)
    ]
    return build_network(pa.Table.from_pylist(ways, RAW_WAYS_SCHEMA), source="the synthetic street")


def build_straight_route(ride: Ride, network: Network, fix_along_m: FloatArray) -> Route:
    """Build the route of `ride` along `network`, a straight street, with its fixes at `fix_along_m`."""
    return Route(
        ride=ride,
        network=network,
        edge=np.arange(len(network)),
        from_m=np.zeros(len(network)),
        to_m=network.length_m,
        certainty=np.ones(len(network)),
        segment=np.zeros(len(network), np.int64),
        fix_traversal=np.zeros(len(fix_along_m), np.int64),
        fix_along_m=fix_along_m,
    )


def _generate_route(
    mode: Mode, slope: FloatArray, network: Network, mean_speed_m_s: float, rng: np.random.Generator
) -> Route:
    """Generate one ride over `slope`, with one fix per second that has errors in speed and position."""
    street_m = _STEP_COUNT * STEP_M - 5
    ride_m = street_m if rng.random() < 0.7 else sample_log_uniform(rng, 150, street_m)
    cruise_m_s = max(mean_speed_m_s * sample_log_uniform(rng, 0.72, 1.35), 2.7)
    fix_count = int(2 * ride_m / cruise_m_s) + 10
    log_speed_sd, speed_period_s = rng.uniform(0.03, 0.25), sample_log_uniform(rng, 6, 40)
    speed_m_s = cruise_m_s * np.exp(log_speed_sd * generate_smooth_noise(fix_count, speed_period_s, rng))
    for stop in rng.integers(fix_count, size=rng.poisson(fix_count / 300 * rng.random())):
        speed_m_s *= (np.abs(np.arange(fix_count) - stop) / rng.uniform(4, 10) - 0.3).clip(0.01, 1)
    along_m = np.cumsum(speed_m_s) - speed_m_s / 2
    fix_count = max(int(np.searchsorted(along_m, ride_m)), 6)
    speed_m_s, along_m = speed_m_s[:fix_count], along_m[:fix_count] + 4 + rng.uniform(0, street_m - ride_m)
    motion = generate_motion(mode, slope, speed_m_s, along_m, rng)

    speed_sd_m_s = rng.uniform(0.3, 0.6) if rng.random() < 0.2 else rng.uniform(0.03, 0.3)
    speed_error_m_s = speed_sd_m_s * generate_smooth_noise(fix_count, sample_log_uniform(rng, 1, 5), rng)
    position_error_m = rng.uniform(1, 5) * generate_smooth_noise(fix_count, 30, rng)
    lag_s = rng.uniform(0, 0.3 if mode is Mode.CAR else 0.6)
    zeros = np.zeros(fix_count)
    track = Track(
        time_s=np.arange(fix_count, dtype=float),
        lon=zeros,
        lat=zeros,
        speed_m_s=(speed_m_s + speed_error_m_s).clip(0),
        accuracy_m=zeros,
    )
    ride = Ride(
        file="",
        format="",
        mode=mode,
        clock=Clock.ELAPSED,
        track=track,
        motion=motion,
        usable=Usable.ROUGHNESS,
    )
    fix_along_m = np.maximum.accumulate(along_m + position_error_m - lag_s * speed_m_s)
    return build_straight_route(ride, network, fix_along_m)
