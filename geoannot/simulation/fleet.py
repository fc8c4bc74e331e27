"""Planning of a fleet: its riders, their setups and trips, and the ground truth of the ridden sections."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from geoannot.core.arrays import IntArray, expand_ranges
from geoannot.core.network import Network
from geoannot.core.osm_tags import SURFACES
from geoannot.errors import UsageError
from geoannot.settings import Mode
from geoannot.simulation.faults import FALSIFICATIONS, FAULTS
from geoannot.simulation.parameters import MOUNT_LOCATIONS, ROAD_RANGES, VEHICLE_RANGES, VEHICLES
from geoannot.simulation.ride import RidePlan, SimulatedRide, simulate_ride
from geoannot.simulation.road_profiles import RoadProfiles
from geoannot.simulation.routes import TripPlanner
from geoannot.simulation.setups import draw_setup

_FIRST_DAY_S = datetime(2026, 4, 1, tzinfo=UTC).timestamp()
_CAMPAIGN_DAY_COUNT = 180
_SECONDARY_SETUP_PROBABILITY = 0.12
_MEAN_SPEED_FACTOR = frozendict({Mode.BICYCLE: 0.76, Mode.SCOOTER: 0.78, Mode.CAR: 0.6})
"""Ratio of the mean speed, including stops, corners and rough surfaces, to the cruising speed."""

_SCENARIO_BOUNDS = frozendict(
    riders=(1, 100_000),
    rides_per_rider=(1, 1000),
    seed=(0, 2**63),
    minutes=(1, 720),
    rate_hz=(5, 500),
    radius_m=(1, 1_000_000),
    wrong_tag_share=(0, 1),
    faulty_share=(0, 1),
    false_share=(0, 1),
)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Parameters of a simulation. Equal scenarios on the same network produce identical fleets.

    The field names are keys of the fleet file, so renaming one changes a stored format.

    Attributes
    ----------
    riders, rides_per_rider
        Number of riders, and of rides by each.
    mode
        Bicycle, scooter or car.
    seed
        Seed of the riders and of the road profiles.
    minutes
        Approximate duration of each ride.
    rate_hz
        Sample rate of every phone. By default it is drawn for each setup.
    place
        Mount location of every phone, a key of ``MOUNT_LOCATIONS[mode]``. By default it is drawn too.
    vehicles, roads
        Keys of `VEHICLE_RANGES` and `ROAD_RANGES`.
    radius_m
        Maximum distance of a home from the centre. By default it grows with `riders` and `minutes`.
    wrong_tag_share
        Fraction of the ways with a surface tag whose true surface differs from the tag.
    faulty_share, false_share
        Fraction of the riders with one of `FAULTS`, and of `FALSIFICATIONS`. Neither affects any other
        property of the fleet.
    """

    riders: int = 12
    rides_per_rider: int = 3
    mode: Mode = Mode.BICYCLE
    seed: int = 0
    minutes: float = 10.0
    rate_hz: float | None = None
    place: str | None = None
    vehicles: str = "training"
    roads: str = "training"
    radius_m: float | None = None
    wrong_tag_share: float = 0.0
    faulty_share: float = 0.0
    false_share: float = 0.0

    def __post_init__(self) -> None:
        if self.mode not in VEHICLES:
            raise UsageError(f"mode must be one of {', '.join(VEHICLES)} in a simulation, got {self.mode}.")
        object.__setattr__(self, "mode", Mode(self.mode))
        for name, choices in (
            ("vehicles", VEHICLE_RANGES),
            ("roads", ROAD_RANGES),
            ("place", MOUNT_LOCATIONS[self.mode]),
        ):
            if (value := getattr(self, name)) not in (*choices, None):
                raise UsageError(f"{name} must be one of {', '.join(choices)}, got {value!r}.")
        for name, (minimum, maximum) in _SCENARIO_BOUNDS.items():
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise UsageError(f"{name} must be between {minimum} and {maximum}, got {value}.")
        if self.faulty_share + self.false_share > 1:
            raise UsageError(
                f"faulty_share + false_share must be at most 1, got {self.faulty_share} + {self.false_share}."
            )


@dataclass(frozen=True, eq=False)
class Fleet:
    """A lazy sequence of rides: indexing or iterating simulates the requested `plans`."""

    scenario: Scenario
    road_profiles: RoadProfiles
    plans: tuple[RidePlan, ...]

    def __len__(self) -> int:
        return len(self.plans)

    def __getitem__(self, index: int) -> SimulatedRide:
        return simulate_ride(self.plans[index], self.road_profiles)

    def __iter__(self) -> Iterator[SimulatedRide]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def edges(self) -> IntArray:
        """Sorted indices of the ridden edges."""
        return np.unique(np.concatenate([plan.itinerary.edge for plan in self.plans]))

    @cached_property
    def sections(self) -> IntArray:
        """Sorted indices of the sections of `edges`, one for each row of `truth`."""
        offsets = self.road_profiles.network.edge_sections
        return expand_ranges(offsets[self.edges], offsets[self.edges + 1] - offsets[self.edges])[1]

    @cached_property
    def truth(self) -> pa.Table:
        """Ground truth of `sections`, with the geometry as WKB."""
        network = self.road_profiles.network
        edge_truths = (self.road_profiles.compute_truth(edge) for edge in self.edges.tolist())
        iri, vibration, surface = (np.concatenate(arrays) for arrays in zip(*edge_truths, strict=True))
        edge, from_m, to_m = network.get_section_spans(self.sections)
        geometry = shapely.to_wkb(network.get_linestrings(edge, from_m, to_m))
        return pa.table(
            {
                "osm_way_id": network.get_way_column("osm_way_id", edge),
                "edge_id": network.get_edge_ids(edge),
                "from_m": from_m,
                "to_m": to_m,
                "iri_m_per_km": iri,
                "vibration_m_s2": vibration,
                "surface": np.array(SURFACES)[surface],
                "geometry": pa.array(geometry, pa.binary()),
            }
        )


def plan_fleet(network: Network, **options: Any) -> Fleet:
    """Plan the rides of a simulated fleet.

    Parameters
    ----------
    network
        Street network to ride on.
    **options
        Fields of `Scenario`.

    Returns
    -------
    Fleet
        The planned rides. Each is simulated when it is accessed.

    Raises
    ------
    UsageError
        If an option is out of range.
    GeoannotError
        If `network` has no street that the mode may use.
    """
    scenario = Scenario(**options)
    mode, seed, ride_count = scenario.mode, scenario.seed, scenario.rides_per_rider
    cruising_s = 60 * scenario.minutes * _MEAN_SPEED_FACTOR[mode]
    median_length_m = cruising_s * math.sqrt(math.prod(VEHICLES[mode]["cruise_m_s"]))
    radius_m = scenario.radius_m or 0.4 * median_length_m * max(scenario.riders / 12, 1) ** 0.35
    planner = TripPlanner(
        network, mode, rider_count=scenario.riders, radius_m=radius_m, rng=np.random.default_rng([seed, 3])
    )
    fault_by_rider = _assign_faults(scenario)

    plans = []
    for rider_index in range(scenario.riders):
        rng = np.random.default_rng([seed, 4, rider_index])
        rider = f"rider-{rider_index + 1:0{max(len(str(scenario.riders)), 2)}}"
        primary_setup, secondary_setup = (
            draw_setup(
                mode, rng, vehicles=scenario.vehicles, mount_location=scenario.place, rate_hz=scenario.rate_hz
            )
            for _ in range(2)
        )
        home, length_m = planner.draw_home(rng), cruising_s * primary_setup.vehicle.cruise_m_s
        # A rider repeats a few habitual trips, in alternating directions.
        trip_count = min(ride_count, 2 + math.isqrt(ride_count))
        trips = [planner.plan_round_trip(home, length_m, rng) for _ in range(trip_count)]
        days = np.sort(rng.choice(max(_CAMPAIGN_DAY_COUNT, ride_count), ride_count, replace=False))
        for ride_index, day in enumerate(days.tolist()):
            uses_secondary = ride_index > 0 and rng.random() < _SECONDARY_SETUP_PROBABILITY
            repetition, trip_index = divmod(ride_index, trip_count)
            plans.append(
                RidePlan(
                    rider=rider,
                    file=f"{rider}/ride-{ride_index + 1:03}.csv",
                    setup=(secondary_setup if uses_secondary else primary_setup).draw_daily_variation(rng),
                    itinerary=trips[trip_index][(trip_index + repetition) % 2],
                    start_s=_FIRST_DAY_S + 86_400 * day + int(rng.integers(6 * 3600, 19 * 3600)),
                    fault=fault_by_rider.get(rider_index),
                    seed=int(rng.integers(2**63)),
                )
            )
    road_profiles = RoadProfiles(network, seed, ROAD_RANGES[scenario.roads], scenario.wrong_tag_share)
    return Fleet(scenario, road_profiles, tuple(plans))


def _assign_faults(scenario: Scenario) -> dict[int, str]:
    """Return the fault by rider index.

    Phone faults and falsifications are assigned from opposite ends of one random permutation.
    """
    rng = np.random.default_rng([scenario.seed, 5])
    permutation = rng.permutation(scenario.riders).tolist()
    fault_by_rider: dict[int, str] = {}
    for riders, fraction, faults in (
        (permutation, scenario.faulty_share, FAULTS),
        (permutation[::-1], scenario.false_share, FALSIFICATIONS),
    ):
        names = rng.permutation(list(faults)).tolist()
        rider_count = math.ceil(fraction * scenario.riders - 1e-9)
        fault_by_rider |= {rider: names[i % len(names)] for i, rider in enumerate(riders[:rider_count])}
    return fault_by_rider
