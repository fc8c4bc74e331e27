"""Simulation of one ride, from its plan to the columns of its plain table."""

from dataclasses import dataclass

import numpy as np

from geoannot.core.arrays import Columns, FloatArray, IntArray, compute_offsets
from geoannot.core.network import Network
from geoannot.core.osm_tags import SURFACES
from geoannot.settings import Mode
from geoannot.simulation.faults import inject_fault
from geoannot.simulation.parameters import SURFACE_PARAMETERS
from geoannot.simulation.road_profiles import STEP_M, RoadProfiles
from geoannot.simulation.routes import Itinerary
from geoannot.simulation.sensors import simulate_gps, simulate_imu
from geoannot.simulation.setups import Setup
from geoannot.simulation.speed_profile import GRID_STEP_M, simulate_speed_profile
from geoannot.simulation.vehicle_dynamics import simulate_vibration

_SPEED_FACTORS = np.array([SURFACE_PARAMETERS[surface].speed_factor for surface in SURFACES])
_MEAN_GAP_INTERVAL_S = 1500.0


@dataclass(frozen=True, eq=False, kw_only=True)
class RidePlan:
    """The inputs of `simulate_ride`.

    Attributes
    ----------
    rider, file
        For example ``rider-01`` and ``rider-01/ride-001.csv``.
    start_s
        Start of the ride in Unix time.
    fault
        A key of `faults.FAULTS` or `faults.FALSIFICATIONS`, or None.
    """

    rider: str
    file: str
    setup: Setup
    itinerary: Itinerary
    start_s: float
    fault: str | None
    seed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedRide:
    """A simulated recording and its ground truth.

    Attributes
    ----------
    columns
        Columns of the plain table.
    time_s, along_m, surface
        Ground truth at 10 Hz: Unix time, distance from the start, and index into `SURFACES`.
    """

    plan: RidePlan
    columns: Columns
    time_s: FloatArray
    along_m: FloatArray
    surface: IntArray


def simulate_ride(plan: RidePlan, road_profiles: RoadProfiles) -> SimulatedRide:
    """Simulate the recording of `plan` on `road_profiles`. The result is deterministic."""
    rng = np.random.default_rng(plan.seed)
    network, setup, phone = road_profiles.network, plan.setup, plan.setup.phone
    edges, directions = plan.itinerary
    wheel_tracks = [
        road_profiles.draw_wheel_track(edge, forward, rng)
        for edge, forward in zip(edges.tolist(), directions.tolist(), strict=True)
    ]
    slope, surface = (np.concatenate(arrays) for arrays in zip(*wheel_tracks, strict=True))
    # A profile has an integer number of steps, so its length differs slightly from the edge's.
    profile_m = compute_offsets(np.array([len(edge_slope) for edge_slope, _ in wheel_tracks])) * STEP_M
    map_m = np.append(0, np.cumsum(network.length_m[edges]))

    grid_m = np.arange(max(int(profile_m[-1] / GRID_STEP_M), 2) + 1) * GRID_STEP_M
    lon_lat = _interpolate_itinerary(network, plan.itinerary, np.interp(grid_m, profile_m, map_m))
    east, north = np.gradient(lon_lat, axis=0).T
    heading_rad = np.unwrap(np.arctan2(north, east * np.cos(np.radians(lon_lat[:, 1]))))
    speed_factor = _SPEED_FACTORS[surface.take((grid_m / STEP_M).astype(np.int64), mode="clip")]
    if setup.mode is Mode.CAR:
        speed_factor = np.sqrt(speed_factor)
    speeds = simulate_speed_profile(setup, heading_rad, speed_factor, profile_m, rng)

    time_s = _draw_sample_times(speeds.time_s[-1], phone.rate_hz, rng)
    vibration = simulate_vibration(setup, slope, speeds, time_s, rng)
    if plan.fault:
        # A separate generator leaves all other draws independent of the fault.
        vibration = inject_fault(plan.fault, vibration, phone.rate_hz, np.random.default_rng([plan.seed, 1]))
    imu_columns = simulate_imu(setup, speeds, vibration, time_s, rng)

    fix_rows = np.unique(np.searchsorted(time_s, np.arange(0, time_s[-1])))
    fix_s = time_s[fix_rows] - phone.gps_lag_s
    fix_m = np.interp(fix_s, speeds.time_s, speeds.along_m)
    fix_lon_lat = np.column_stack([np.interp(fix_m, grid_m, degrees) for degrees in lon_lat.T])
    gps_columns = simulate_gps(phone, fix_lon_lat, np.interp(fix_s, speeds.time_s, speeds.speed_m_s), rng)
    jitter_s = rng.random(len(time_s)) * (2 * phone.jitter / phone.rate_hz)
    columns: Columns = {"time": plan.start_s + time_s + jitter_s}
    for name, values in gps_columns.items():
        columns[name] = np.full(len(time_s), np.nan)
        columns[name][fix_rows] = values
    return SimulatedRide(
        plan=plan,
        columns=columns | imu_columns,
        time_s=plan.start_s + speeds.time_s,
        along_m=np.interp(speeds.along_m, profile_m, map_m),
        surface=surface.take((speeds.along_m / STEP_M).astype(np.int64), mode="clip"),
    )


def _interpolate_itinerary(network: Network, itinerary: Itinerary, along_m: FloatArray) -> FloatArray:
    """Return (lon, lat) rows at the distances `along_m` from the start of `itinerary`."""
    length_m = network.length_m[itinerary.edge]
    end_m = np.cumsum(length_m)
    traversal = np.searchsorted(end_m[:-1], along_m)
    remaining_m = end_m[traversal] - along_m
    on_edge_m = np.where(itinerary.forward[traversal], length_m[traversal] - remaining_m, remaining_m)
    return network.interpolate_positions(itinerary.edge[traversal], on_edge_m)


def _draw_sample_times(duration_s: float, rate_hz: float, rng: np.random.Generator) -> FloatArray:
    """Return uniform sample times with Poisson-distributed gaps, as from a phone under load."""
    time_s = np.arange(int(duration_s * rate_hz)) / rate_hz
    for gap_start_s in rng.uniform(1, duration_s, rng.poisson(duration_s / _MEAN_GAP_INTERVAL_S)):
        time_s = time_s[(time_s < gap_start_s) | (time_s > gap_start_s + rng.uniform(0.5, 4))]
    return time_s
