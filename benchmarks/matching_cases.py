"""Rides with ground truth for the matching benchmark, and the route mismatch metric."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from benchmarks.harness import SHARED_DATA
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_metres_per_degree_lon
from geoannot.core.ride import Ride
from geoannot.osm import load_network
from tests.ascii_maps import create_ride, generate_gps_error_m

TOLERANCE_M = 1.0
# The route choice of simulated riders, which is deliberately not the matcher's cost model.
_ROUTING_FACTORS = frozendict(
    cycleway=0.8,
    footway=2.0,
    pedestrian=1.6,
    service=1.5,
    steps=10,
    trunk=5,
    trunk_link=5,
    motorway=100,
    motorway_link=100,
    construction=100,
)


class Case(NamedTuple):
    """A ride with its true route and, if available, the true way and position of each fix."""

    ride: Ride
    extract: Path
    true_line: shapely.Geometry
    true_way_id: np.ndarray | None = None
    true_lon_lat: np.ndarray | None = None


load_cached_network = cache(load_network)


def load_aachen_cases(split, noise_m):
    directory = SHARED_DATA / "matching" / "aachen-simulated"
    table = pq.read_table(directory / "fixes.parquet")
    all_fixes = {name: table[name].to_numpy() for name in table.column_names if name != "split"}
    cases = []
    for route in pq.read_table(directory / "routes.parquet", filters=[("split", "=", split)]).to_pylist():
        fixes = {name: column[all_fixes["ride"] == route["ride"]] for name, column in all_fixes.items()}
        ride = create_ride(fixes["t"].astype(float), fixes[f"lon{noise_m}"], fixes[f"lat{noise_m}"])
        line, lon_lat = shapely.from_wkb(route["geometry"]), np.column_stack([fixes["lon"], fixes["lat"]])
        cases.append(Case(ride, SHARED_DATA / "osm" / "aachen.osm.pbf", line, fixes["way_id"], lon_lat))
    return cases


def load_kubicka_cases():
    cases = []
    for directory in sorted((SHARED_DATA / "matching" / "kubicka").iterdir()):
        track = pyarrow.csv.read_csv(directory / "track.csv")
        ride = create_ride(*(track[name].to_numpy() for name in ("time", "lon", "lat")))
        line = shapely.from_geojson((directory / "route.geojson").read_text())
        cases.append(Case(ride, directory / "streets.osm.pbf", line))
    return cases


def load_kempen_cases():
    directory = SHARED_DATA / "rides" / "kempen"
    track, line = (
        shapely.from_geojson((directory / f"{name}.geojson").read_text()) for name in ("track", "route")
    )
    return [Case(create_ride(None, *shapely.get_coordinates(track).T), directory / "streets.osm.pbf", line)]


def simulate_cases(city, *, ride_count, noise_m, drift_s, jitter_m, interval_s=1.0, seed=0):
    """Simulate rides in `city` that stop, and that use footways and wrong-way streets as shortcuts."""
    extract = SHARED_DATA / "osm" / f"{city}.osm.pbf"
    network, rng = load_cached_network(extract), np.random.default_rng(seed)
    cases = []
    for arcs in _generate_routes(network, ride_count, rng):
        edge, is_reversed = arcs // 2, arcs % 2
        length_m = network.length_m[edge]
        junctions_m = np.append(0, np.cumsum(length_m))
        time_s, route_m = _simulate_travel(junctions_m, interval_s, rng)
        row = np.searchsorted(junctions_m, route_m, "right").clip(1, len(edge)) - 1
        offset_m = route_m - junctions_m[row]
        along_m = np.where(is_reversed[row], length_m[row] - offset_m, offset_m)
        lon_lat = network.interpolate_positions(edge[row], along_m)
        error_m = generate_gps_error_m(time_s, noise_m=noise_m, drift_s=drift_s, seed=rng.integers(1 << 30))
        east, north = (error_m + rng.normal(0, jitter_m, error_m.shape)) / METRES_PER_DEGREE
        lon, lat = lon_lat.T
        ride = create_ride(time_s, lon + east / np.cos(np.radians(lat)), lat + north)
        line = shapely.multilinestrings(network.get_linestrings(edge, np.zeros_like(length_m), length_m))
        way_id = network.get_way_column("osm_way_id", edge[row]).to_numpy()
        cases.append(Case(ride, extract, line, way_id, lon_lat))
    return cases


def _generate_routes(network, count, rng):
    """Yield the arcs of `count` least-cost routes of about 3 km, each with new random costs for the ways."""
    edges = np.arange(len(network))
    highways = network.get_way_column("highway", edges).to_pylist()
    factor = np.array([_ROUTING_FACTORS.get(highway, 1.0) for highway in highways])
    is_oneway = np.array(network.get_tag("oneway", edges).to_pylist()) == "yes"
    arc_factors = np.column_stack([factor, factor * (1 + 1.5 * is_oneway)])
    cost = (arc_factors * network.length_m[:, None]).ravel() + 0.1
    start, end = network.edge_junctions.ravel(), network.edge_junctions[:, ::-1].ravel()
    junction_count = start.max() + 1
    mapped_arcs = np.flatnonzero(~network.is_crossing.repeat(2))
    pair_keys, first_indices = np.unique((start * junction_count + end)[mapped_arcs], return_index=True)
    arcs = mapped_arcs[first_indices]
    while count:
        preference = rng.lognormal(0, 0.3, len(network.ways))[network.edge_way[arcs // 2]]
        graph = csr_array((cost[arcs] * preference, (start[arcs], end[arcs])), (junction_count,) * 2)
        distances, predecessors = dijkstra(
            graph, indices=rng.integers(junction_count), limit=3500, return_predecessors=True
        )
        destinations = np.flatnonzero(np.isfinite(distances) & (distances > 2500))
        if len(destinations) > 100:
            path = [rng.choice(destinations)]
            while predecessors[path[-1]] >= 0:
                path.append(predecessors[path[-1]])
            path = np.array(path[::-1], np.int64)
            count -= 1
            yield arcs[np.searchsorted(pair_keys, path[:-1] * junction_count + path[1:])]


def _simulate_travel(junctions_m, interval_s, rng):
    """Return the times and distances of a ride that stops for up to 90 s at about one junction per 600 m."""
    route_m = np.linspace(0, junctions_m[-1], int(junctions_m[-1]))
    stops_m = rng.choice(junctions_m, int(junctions_m[-1] / 600))
    speed_m_s = rng.uniform(3.5, 7) * (1 + 0.2 * np.sin(route_m / 70) * np.sin(route_m / 23))
    stop_distance_m = np.abs(route_m[:, None] - np.append(stops_m, -99)).min(axis=1)
    step_s = 1 / np.minimum(speed_m_s, np.sqrt(2 * stop_distance_m + 1))
    step_s[np.searchsorted(route_m, stops_m)] += rng.uniform(5, 90, len(stops_m))
    arrival_s = np.cumsum(step_s) - step_s[0]
    time_s = np.arange(0, arrival_s[-1], interval_s)
    return time_s, np.interp(time_s, arrival_s, route_m)


def compute_mismatch_m(true_line, matched_lines):
    """Return the lengths that `matched_lines` miss and add, and the length of `true_line`."""
    lat = shapely.get_coordinates(true_line)[0, 1]
    scale = np.array([compute_metres_per_degree_lon(lat), METRES_PER_DEGREE])
    expected, actual = (
        shapely.transform(line, lambda points: points * scale)
        for line in (true_line, shapely.MultiLineString(list(matched_lines)))
    )
    if actual.is_empty:
        return expected.length, 0.0, expected.length
    return _measure_difference_m(expected, actual), _measure_difference_m(actual, expected), expected.length


def _measure_difference_m(line, other):
    """Return the length of `line` that is more than `TOLERANCE_M` from `other`, sampled every 4 m or less."""
    points, part = shapely.get_coordinates(shapely.get_parts(shapely.segmentize(line, 4)), return_index=True)
    steps = np.flatnonzero(np.diff(part) == 0)
    midpoints = shapely.points((points[steps] + points[steps + 1]) / 2)
    shapely.prepare(other)
    distant_steps = steps[~shapely.dwithin(other, midpoints, TOLERANCE_M)]
    return np.hypot(*(points[distant_steps + 1] - points[distant_steps]).T).sum()
