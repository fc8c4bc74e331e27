import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from geoannot.cli import main
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.writer import write_fleet
from tests.campaigns import copy_campaign

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def skip_or_fail(reason):
    """Skip because a prerequisite is not installed, except in CI, which installs all of them."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The directory of real maps, rides and labels beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED_DATA


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, from a temporary directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def fleet_directory(tmp_path_factory):
    """Four simulated riders with two rides each, on the demo's streets."""

    directory = tmp_path_factory.mktemp("fleet")
    scenario = {"riders": 4, "rides_per_rider": 2, "minutes": 5, "rate_hz": 100, "place": "handlebar"}
    write_fleet(plan_fleet(load_network(DEMO_EXTRACT), **scenario), directory)
    return directory


@pytest.fixture
def campaign(fleet_directory, tmp_path):
    """A modifiable copy of that fleet's rides, with a store whose secret is fixed."""
    return copy_campaign(fleet_directory / "rides", tmp_path)
