"""A small simulated campaign to run jobs on, with helpers to compare outputs and inject faults."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

import geoannot
from geoannot.osm import DEMO_EXTRACT
from geoannot.storage.store import Store


def read_published_files(directory):
    """Return the content of every visible file under `directory`, by relative path."""
    names = (path.relative_to(directory) for path in sorted(directory.rglob("*")) if path.is_file())
    return {str(name): (directory / name).read_bytes() for name in names if not str(name).startswith(".")}


def create_fault_environment(directory, fault):
    """Return an environment in which every Python process first runs the code `fault`."""
    directory.mkdir(exist_ok=True)
    (directory / "sitecustomize.py").write_text(f"import os, signal, sys\n{fault}")
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(directory), str(Path(geoannot.__file__).parents[1])])
    }


@dataclass
class Campaign:
    directory: Path

    def __post_init__(self):
        self.rides, self.out, self.store = (self.directory / name for name in ("rides", "out", "store"))

    @property
    def files(self):
        return sorted(self.rides.glob("*/*.csv"))

    @property
    def arguments(self):
        paths = ["--osm", DEMO_EXTRACT, "--out", self.out, "--store", self.store]
        return ["run", self.rides, *paths, "--privacy-radius", 100, "--min-riders", 1]

    def run(self, **options):
        defaults = {"osm": DEMO_EXTRACT, "out": self.out, "store": self.store}
        defaults |= {"privacy_radius_m": 100, "min_riders": 1}
        workers = {} if "scheduler" in options else {"workers": 1}
        return geoannot.run(options.pop("rides", self.rides), **defaults | workers | options)

    def run_without_cache(self, **options):
        """Return the files that a run with an empty cache and the same secret publishes."""
        directory = self.directory / "uncached"
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(self.store / "kept", directory / "store" / "kept")
        self.run(out=directory / "out", store=directory / "store", **options)
        return read_published_files(directory / "out")

    def read_table(self, name="edges"):
        return pq.read_table(self.out / f"{name}.parquet").to_pandas()

    def start_command(self, *options, fault=""):
        """Start the command line, with `fault` as code that it and each of its workers run first."""
        return subprocess.Popen(
            [sys.executable, "-m", "geoannot", *map(str, [*self.arguments, *options])],
            env=create_fault_environment(self.directory / "site", fault),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run_command(self, *options, fault=""):
        with self.start_command(*options, fault=fault) as process:
            output = process.communicate(timeout=600)[0]
        return process.returncode, output


def copy_campaign(rides_directory, directory):
    """Create a campaign in `directory` from a copy of `rides_directory`, with a fixed secret."""
    campaign = Campaign(directory)
    shutil.copytree(rides_directory, campaign.rides)
    (Store.open(campaign.store).persistent_directory / "secret").write_bytes(bytes(32))
    return campaign
