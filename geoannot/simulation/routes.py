"""Trip generation: least-cost paths from riders' homes through common hubs, so that routes overlap."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.network import Network
from geoannot.errors import GeoannotError
from geoannot.settings import Mode

# Cost per metre by highway tag. A highway without an entry is impassable.
_CYCLING_COSTS = frozendict(
    **dict.fromkeys(("residential", "living_street", "unclassified", "road", "track", "path"), 1.0),
    **dict.fromkeys(("primary", "secondary", "tertiary"), 1.1),
    cycleway=0.75,
    service=1.6,
    pedestrian=1.6,
    footway=2.5,
    bridleway=2.5,
    trunk=3.0,
)
_DRIVING_COSTS = frozendict(
    **dict.fromkeys(("motorway", "trunk", "primary", "secondary", "tertiary"), 0.7),
    unclassified=1.0,
    road=1.0,
    residential=1.1,
    living_street=2.5,
    service=3.0,
)
_MAX_HUB_COUNT = 48
_MIN_CENTRAL_JUNCTION_COUNT = 30


class Itinerary(NamedTuple):
    """Complete edges in travel order, and whether each is traversed in the order of its nodes."""

    edge: IntArray
    forward: BoolArray


class TripPlanner:
    """Router on the largest connected component that `mode` may use.

    Homes and hubs are junctions within `radius_m` of the densest part of that component.
    """

    def __init__(
        self, network: Network, mode: Mode, *, rider_count: int, radius_m: float, rng: np.random.Generator
    ) -> None:
        self._network = network
        edge, forward, cost = _build_arcs(network, mode, rng)
        start, end = (network.edge_junctions[edge, side] for side in (1 - forward, 1 * forward))
        self._junction_count = int(network.edge_junctions.max(initial=0)) + 1

        # Drop self-loops, and select the cheapest of parallel arcs.
        key = start.astype(np.int64) * self._junction_count + end
        order = np.lexsort((cost, key))
        order = order[start[order] != end[order]]
        self._arc_keys, first = np.unique(key[order], return_index=True)
        arc = order[first]
        if not len(arc):
            raise GeoannotError(f"The map has no street that a {mode} may use.")
        self._arc_edge, self._arc_forward = edge[arc], forward[arc]
        shape = (self._junction_count, self._junction_count)
        self._reversed_graph = csr_array((cost[arc], (end[arc], start[arc])), shape=shape)
        self._successors_by_target: dict[int, IntArray] = {}

        lon, lat = np.zeros((2, self._junction_count))
        point = np.where(forward, network.edge_points[edge], network.edge_points[edge + 1] - 1)
        lon[start], lat[start] = network.lon[point], network.lat[point]
        component = connected_components(self._reversed_graph, directed=False)[1]
        connected = np.flatnonzero(component == np.bincount(component[start[arc]]).argmax())
        self._central_junctions = connected[_select_central_points(lon[connected], lat[connected], radius_m)]
        self._lon, self._lat = lon, lat
        self._hubs = rng.permutation(self._central_junctions)[: min(5 + rider_count // 4, _MAX_HUB_COUNT)]

    def draw_home(self, rng: np.random.Generator) -> int:
        """Draw the index of a rider's home junction."""
        return int(rng.choice(self._central_junctions))

    def plan_round_trip(
        self, home: int, length_m: float, rng: np.random.Generator
    ) -> tuple[Itinerary, Itinerary]:
        """Return a trip of about `length_m` from `home` through successive hubs, and the return trip."""
        waypoints, outbound, total_m = [home], [home], 0.0
        while total_m < length_m:
            current = outbound[-1]
            hubs = self._hubs[self._hubs != current]
            distance_m = compute_distance_m(
                self._lon[current], self._lat[current], self._lon[hubs], self._lat[hubs]
            )
            hubs = hubs[np.argsort((distance_m + length_m / 2) * rng.uniform(0.3, 1, len(hubs)))].tolist()
            hubs_without_u_turn = (
                hub for hub in hubs if len(outbound) < 2 or self._get_successors(hub)[current] != outbound[-2]
            )
            leg = self._find_path(current, next(hubs_without_u_turn, hubs[0]))
            # The lower bound of 1 m ends the loop even if all edges have zero length.
            along_m = total_m + np.cumsum(self._network.length_m[self._build_itinerary(leg).edge].clip(1))
            edge_count = min(int(np.searchsorted(along_m, length_m)) + 1, len(along_m))
            outbound += leg[1 : edge_count + 1]
            waypoints.append(outbound[-1])
            total_m = along_m[edge_count - 1]
        inbound = [outbound[-1]]
        for waypoint in waypoints[-2::-1]:
            inbound += self._find_path(inbound[-1], waypoint)[1:]
        return self._build_itinerary(outbound), self._build_itinerary(inbound)

    def _get_successors(self, target: int) -> IntArray:
        """Return each junction's successor on its least-cost path to `target` (Dijkstra's algorithm)."""
        trees = self._successors_by_target
        if target not in trees:
            if len(trees) > 2 * _MAX_HUB_COUNT:
                # Evict all but the hubs' trees, which every rider uses.
                for junction in trees.keys() - self._hubs.tolist():
                    del trees[junction]
            trees[target] = dijkstra(self._reversed_graph, indices=target, return_predecessors=True)[1]
        return trees[target]

    def _find_path(self, start: int, target: int) -> list[int]:
        successors, junctions = self._get_successors(target), [start]
        while junctions[-1] != target:
            junctions.append(int(successors[junctions[-1]]))
        return junctions

    def _build_itinerary(self, junctions: list[int]) -> Itinerary:
        path = np.array(junctions)
        arc = np.searchsorted(self._arc_keys, path[:-1] * self._junction_count + path[1:])
        return Itinerary(self._arc_edge[arc], self._arc_forward[arc])


def _build_arcs(
    network: Network, mode: Mode, rng: np.random.Generator
) -> tuple[IntArray, BoolArray, FloatArray]:
    """Return the edge, direction and cost of each directed arc that `mode` may use."""
    cost_by_highway = _DRIVING_COSTS if mode is Mode.CAR else _CYCLING_COSTS
    first_edges = np.unique(network.edge_way, return_index=True)[1]
    mode_key = "motor_vehicle" if mode is Mode.CAR else "bicycle"
    tags = (network.get_tag(key, first_edges).to_pylist() for key in ("access", mode_key, "area", "oneway"))
    highways = network.get_way_column("highway", first_edges).to_pylist()
    contraflow_factor = 30.0 if mode is Mode.CAR else 2.5

    way_costs = np.full((2, len(network.ways)), np.inf)
    for way, highway, access, mode_access, area, oneway in zip(
        network.edge_way[first_edges], highways, *tags, strict=True
    ):
        if (mode_access or access) not in ("no", "private") and area != "yes":
            cost = cost_by_highway.get((highway or "").removesuffix("_link"), np.inf)
            cost = min(cost, 1.0) if mode_access == "designated" and highway == "footway" else cost
            way_costs[0, way] = cost * (contraflow_factor if oneway == "yes" else 1)
            way_costs[1, way] = cost * (contraflow_factor if oneway == "-1" else 1)
    way_costs *= rng.uniform(0.85, 1.15, len(network.ways))  # route preferences common to all riders
    cost = way_costs[:, network.edge_way] * (network.length_m + 2)
    forward, edge = np.nonzero(np.isfinite(cost))
    return edge, forward == 1, cost[forward, edge]


def _select_central_points(lon: FloatArray, lat: FloatArray, radius_m: float) -> IntArray:
    """Return the indices of the points within `radius_m` of the densest grid cell.

    On a sparse map, return the nearest `_MIN_CENTRAL_JUNCTION_COUNT` points instead.
    """
    cell = np.rint(lon * 50).astype(np.int64) * 100_000 + np.rint(lat * 70).astype(np.int64)
    cells, counts = np.unique(cell, return_counts=True)
    in_densest = cell == cells[counts.argmax()]
    distance_m = compute_distance_m(np.median(lon[in_densest]), np.median(lat[in_densest]), lon, lat)
    point_count = max(int((distance_m < radius_m).sum()), _MIN_CENTRAL_JUNCTION_COUNT)
    return np.argsort(distance_m, kind="stable")[:point_count]
