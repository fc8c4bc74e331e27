"""Releases in batches, through the function that the server runs after each change."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from geoannot.errors import GeoannotError
from geoannot.operations import releases
from geoannot.operations.releases import ReleasePolicy
from geoannot.osm import DEMO_EXTRACT
from geoannot.pipeline import executors
from geoannot.pipeline.job import make_job
from geoannot.pipeline.runner import run_job
from geoannot.pipeline.withdrawal import record_withdrawal
from geoannot.server.file_catalog import FileCatalog
from geoannot.server.republishing import update_outputs
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store
from tests.campaigns import Campaign, read_published_files
from tests.server.sites import create_gpx, create_route_gpx

pytestmark = pytest.mark.slow

WEEK_S = 7 * 86_400


class BatchedCampaign(Campaign):
    def __init__(self, directory, fleet_directory):
        super().__init__(directory)
        self.fleet_directory, self.database = fleet_directory, CampaignDatabase(Store.open(self.store))
        (self.store / "kept" / "secret").write_bytes(bytes(32))
        paths = {"rides": self.rides, "osm": DEMO_EXTRACT, "out": self.out, "store": self.store}
        self.job = make_job(paths | {"privacy_radius_m": 50})

    def add_file(self, rider, name, content):
        path = self.rides / f"rider-{rider}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def add_rides(self, riders, *, day, route=0):
        return [
            self.add_file(
                rider, f"{day}.gpx", create_route_gpx(self.fleet_directory, rider=rider, day=day, route=route)
            )
            for rider in riders
        ]

    def update_map(self, policy=ReleasePolicy.SCHEDULED):
        """Return the number of rides on the public map after an update."""
        self.summary = releases.release_rides(self.job, policy).summary
        return read_manifest(self.out)["rides"]


@pytest.fixture
def batched(tmp_path, fleet_directory, monkeypatch):
    monkeypatch.setattr(executors, "LocalExecutor", lambda *_: executors.InlineExecutor())
    return BatchedCampaign(tmp_path, fleet_directory)


@pytest.fixture
def advance_clock(monkeypatch):
    class Clock:
        offset_s = 0

        def time(self):
            return time.time() + self.offset_s

    clock = Clock()
    monkeypatch.setattr(releases, "time", clock)
    return lambda duration_s: setattr(clock, "offset_s", clock.offset_s + duration_s)


def test_release_needs_the_interval_and_three_riders_who_add_published_passes(batched, advance_clock):
    batched.add_rides([0, 1, 2], day=1)
    assert batched.update_map() == 3  # the first release does not wait
    published = read_published_files(batched.out)

    # One ride on public streets, one outside the map, and one unreadable file.
    batched.add_rides([0], day=2)
    batched.add_file(1, "far.gpx", create_gpx(3))
    batched.add_file(2, "junk.csv", b"no ride")
    advance_clock(WEEK_S + 1)
    batched.update_map()
    assert batched.summary.pending_rider_count == 1
    assert read_published_files(batched.out) == published

    batched.add_rides([1, 2], day=2)
    assert batched.update_map() == 6
    batched.add_rides([0, 1, 2], day=3)
    advance_clock(WEEK_S - 3600)
    assert batched.update_map() == 6
    assert batched.update_map(ReleasePolicy.EARLY) == 9


def test_rides_on_withheld_streets_do_not_count_towards_a_release(batched):
    batched.job = replace(batched.job, settings=replace(batched.job.settings, min_riders=4))
    batched.add_rides([0, 1, 2], day=1)
    batched.add_rides([3], day=1, route=7)
    batched.update_map()
    assert sum(status.visible_km > 0 for status in batched.summary.verdicts) == 4
    assert releases.load_release_state(batched.job).released_s is None


def test_withdrawal_is_released_at_once_without_new_rides(batched, cli):
    first, *_ = batched.add_rides([0, 1, 2, 3, 4], day=1)
    assert batched.update_map() == 5
    batched.add_rides([1, 2, 3], day=2)

    content = first.read_bytes()
    record_withdrawal(batched.database.store)
    first.unlink()
    assert batched.update_map() == 4
    first.write_bytes(content)  # a file that is sent again is new
    assert cli("forget", "rider-4", "--yes", "--store", batched.store).status == 0
    assert read_manifest(batched.out)["rides"] == batched.update_map() == 3


def test_published_rides_count_as_released_and_survive_renaming(batched):
    batched.add_rides([0, 1, 2], day=1)
    run_job(batched.job)
    batched.add_rides([0, 1, 2], day=2)
    assert batched.update_map() == 3

    run_job(batched.job)  # the operator's own run publishes everything
    assert batched.update_map() == 6
    (batched.rides / "rider-0").rename(batched.rides / "renamed")
    batched.add_rides([1], day=3)
    assert batched.update_map(ReleasePolicy.EARLY) == 6


def test_failed_release_is_not_recorded_and_a_forced_one_needs_no_riders(batched, monkeypatch):
    batched.add_rides([0, 1, 2], day=1)
    batched.update_map()
    batched.add_rides([0], day=2)
    state = releases.load_release_state(batched.job)

    def fail_to_publish_new_rides(job, *, is_released, **options):
        if len(is_released.released_keys) > 3:
            raise GeoannotError("injected")
        return run_job(job, is_released=is_released, **options)

    with monkeypatch.context() as patch:
        patch.setattr(releases, "run_job", fail_to_publish_new_rides)
        with pytest.raises(GeoannotError, match="injected"):
            batched.update_map(ReleasePolicy.FORCED)
    assert (batched.update_map(), releases.load_release_state(batched.job)) == (3, state)
    assert batched.update_map(ReleasePolicy.FORCED) == 4


def test_surface_override_is_released_at_once(batched):
    batched.add_rides([0, 1, 2], day=1)
    batched.update_map()
    batched.add_rides([0], day=2)
    edge_id = batched.read_table().edge_id.iloc[0]
    batched.database.set_surface_override(edge_id, "sett")
    assert batched.update_map() == 3
    assert batched.read_table().set_index("edge_id").surface[edge_id] == "sett"


def test_volunteer_learns_of_an_outlier_before_its_release(batched, fleet_directory):
    ride, axes = pd.read_csv(min(fleet_directory.glob("rides/*/*.csv"))), ["ax", "ay", "az"]
    noise = np.random.default_rng(0).normal(size=(6, len(ride), 3))
    for rider in range(6):
        copy = ride.assign(time=ride.time + 86_400 * rider)
        copy[axes] += 0.1 * noise[rider]
        if rider == 5:  # its vibration is unrelated to the street
            gain = np.exp(1.2 * np.sin(np.arange(len(ride)) / 900))[:, None]
            copy[axes] = ride[axes].mean().to_numpy() + gain * noise[rider]
        batched.add_file(rider, "ride.csv", copy.to_csv(index=False).encode())
        batched.database.create_token(f"rider-{rider}")
    catalog = FileCatalog(batched.job, batched.database)
    catalog.synchronize_all()

    report = update_outputs(batched.job, ReleasePolicy.SCHEDULED)
    assert report.pending_ride_count == 6
    assert [status.rider for status in report.failures] == ["rider-5"]
    assert catalog.index.get_file("rider-5", "ride.csv").assessment.state == "outlier"
    assert catalog.index.get_totals("rider-5").outlier_count == 1
