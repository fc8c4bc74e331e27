import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.geodesy import compute_distance_m
from geoannot.core.route import Route
from geoannot.errors import GeoannotError
from geoannot.features.pooling import pool_passes
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.preprocessing import create_ride_from_columns
from geoannot.settings import Mode
from geoannot.simulation.faults import FALSIFICATIONS, FAULTS
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.parameters import VEHICLE_RANGES, VEHICLES
from geoannot.simulation.setups import draw_setup
from geoannot.simulation.writer import encode_csv
from tests.ascii_maps import AsciiMap


@pytest.fixture(scope="module")
def helsinki():
    return load_network(DEMO_EXTRACT)


def build_true_route(network, recording, ride):
    """Return the route that an error-free matcher would produce for `ride`."""
    edge, forward = recording.plan.itinerary
    length_m = network.length_m[edge]
    along_m = np.interp(ride.track.time_s, recording.time_s, recording.along_m)
    return Route(
        ride=ride,
        network=network,
        edge=edge,
        from_m=np.where(forward, 0, length_m),
        to_m=np.where(forward, length_m, 0),
        certainty=np.ones(len(edge)),
        segment=np.zeros(len(edge), np.int64),
        fix_traversal=np.searchsorted(np.cumsum(length_m)[:-1], along_m),
        fix_along_m=along_m,
    )


def create_ride(recording):
    return create_ride_from_columns(
        recording.columns, file=recording.plan.file, mode=recording.plan.setup.mode
    )


@pytest.mark.slow
@given(
    mode=st.sampled_from(list(VEHICLES)),
    vehicles=st.sampled_from(list(VEHICLE_RANGES)),
    seed=st.integers(0, 10**9),
)
def test_every_ride_is_a_valid_recording_along_its_true_route(helsinki, mode, vehicles, seed):
    fleet = plan_fleet(
        helsinki, riders=1, rides_per_rider=2, minutes=2, mode=mode, vehicles=vehicles, seed=seed
    )
    recording = fleet[seed % 2]
    columns, (edge, forward) = recording.columns, recording.plan.itinerary
    assert (np.diff(columns["time"]) > 0).all()
    assert all(np.isfinite(columns[axis]).all() for axis in ("ax", "ay", "az"))
    junctions = helsinki.edge_junctions[edge]
    start, end = np.where(forward, junctions.T, junctions.T[::-1])
    assert np.array_equal(start[1:], end[:-1])

    ride = create_ride(recording)
    route = build_true_route(helsinki, recording, ride)
    assert 0.05 < ride.motion.vertical_m_s2.std() < 60
    remaining_m = np.cumsum(helsinki.length_m[edge])[route.fix_traversal] - route.fix_along_m
    on_edge_m = np.where(
        forward[route.fix_traversal], route.to_m[route.fix_traversal] - remaining_m, remaining_m
    )
    lon, lat = helsinki.interpolate_positions(edge[route.fix_traversal], on_edge_m).T
    assert 0.5 < np.median(compute_distance_m(lon, lat, ride.track.lon, ride.track.lat)) < 20
    assert np.isin(pool_passes(route, None).section, fleet.sections).all()


def test_fleet_has_overlapping_routes_varied_dates_stops_and_setup_changes(helsinki):
    fleet = plan_fleet(helsinki, riders=12, rides_per_rider=4, minutes=5)
    pairs = {(edge, plan.rider) for plan in fleet.plans for edge in plan.itinerary.edge}
    riders = np.bincount([edge for edge, _ in pairs])[fleet.edges]
    assert 0.25 < np.mean(riders >= 3) < 0.9
    assert np.ptp([plan.start_s for plan in fleet.plans]) > 90 * 86_400
    assert 12 < len({plan.setup.phone for plan in fleet.plans}) < 24

    recordings = [fleet[index] for index in range(0, 48, 4)]
    assert np.mean([np.ptp(r.time_s) for r in recordings]) == pytest.approx(300, rel=0.2)
    assert 0.03 < np.mean([np.mean(np.diff(r.along_m) < 0.01) for r in recordings]) < 0.25


def test_ride_is_independent_of_simulation_order(helsinki):
    first, second = (plan_fleet(helsinki, riders=3, minutes=1) for _ in range(2))
    assert encode_csv(list(first)[-1].columns) == encode_csv(second[len(second) - 1].columns)


def test_faults_change_only_the_vibration_of_affected_riders(helsinki):
    options = {"riders": 10, "rides_per_rider": 1, "minutes": 4}
    clean = plan_fleet(helsinki, **options)
    faulty = plan_fleet(helsinki, faulty_share=0.4, false_share=0.4, **options)
    assert {plan.fault for plan in faulty.plans} == {None, *FAULTS, *FALSIFICATIONS}
    assert clean.truth.equals(faulty.truth)
    for a, b in zip(clean, faulty, strict=True):
        assert np.array_equal(a.columns["lat"], b.columns["lat"], equal_nan=True)
        assert np.array_equal(a.columns["az"], b.columns["az"]) == (b.plan.fault is None)


def test_spectrum_peaks_at_twice_the_cadence(helsinki):
    fleet = plan_fleet(helsinki, riders=6, rides_per_rider=1, minutes=5, place="backpack", roads="wavy")
    power = []
    for recording in fleet:
        motion = create_ride(recording).motion
        ratio = np.fft.rfftfreq(len(motion), 1 / motion.rate_hz) / recording.plan.setup.vehicle.cadence_hz
        spectrum = np.abs(np.fft.rfft(motion.vertical_m_s2)) ** 2
        power.append([spectrum[np.abs(ratio - centre) < 0.15].mean() for centre in (1.9, 1.3)])
    assert np.median(np.divide(*np.transpose(power))) > 2


@pytest.mark.parametrize("origin", [(6.08, 50.77), (-58.4, -34.6)])
def test_single_short_edge_is_traversed_repeatedly(origin):
    fleet = plan_fleet(AsciiMap("A-B", ["AB"], origin=origin).network, riders=2, minutes=2)
    assert len(fleet.truth) == 1
    assert np.ptp(fleet[0].along_m) > 200


def test_routes_exclude_paths_for_cars_and_steps_for_all_modes():
    ascii_map = AsciiMap(
        "A----B----C----D", {"AB": {}, "BC": {"highway": "path"}, "CD": {"highway": "steps"}}
    )
    assert plan_fleet(ascii_map.network, mode=Mode.CAR).edges.tolist() == [ascii_map.get_edge_index("AB")]
    assert plan_fleet(ascii_map.network).edges.tolist() == [
        ascii_map.get_edge_index("AB"),
        ascii_map.get_edge_index("BC"),
    ]
    with pytest.raises(GeoannotError, match="no street"):
        plan_fleet(AsciiMap("A-B", {"AB": {"highway": "steps"}}).network)


def test_slow_phones_drop_samples_without_filtering():
    phones = [draw_setup(Mode.BICYCLE, np.random.default_rng(seed)).phone for seed in range(300)]
    slow_phones = [phone for phone in phones if phone.rate_hz < 30]
    assert 0.04 < len(slow_phones) / len(phones) < 0.13
    assert all(15 < phone.rate_hz < phone.bandwidth_hz for phone in slow_phones)
