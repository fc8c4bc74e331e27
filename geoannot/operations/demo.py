"""``demo``: simulated riders on the bundled streets of Helsinki."""

import shutil
from pathlib import Path

from geoannot.errors import UsageError
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.pipeline.job import Job, make_job
from geoannot.pipeline.progress import NO_PROGRESS
from geoannot.simulation.layout import FLEET_FILE, RIDES_DIRECTORY
from geoannot.storage.files import acquire_lock
from geoannot.storage.staging import read_manifest
from geoannot.storage.store import Store
lazy from geoannot.simulation.fleet import plan_fleet
lazy from geoannot.simulation.writer import write_fleet


def prepare_demo(output_directory: Path, store_directory: Path) -> Job:
    """Simulate the demo's fleet unless it exists, and return its job.

    The demo has a separate store inside `store_directory`, so that it never prunes a real campaign's cache.
    """
    if not read_manifest(output_directory).get("simulated", True):
        raise UsageError(f"{output_directory} contains a map of real rides. Give the demo another --out.")
    store = Store.open(Store.open(store_directory).cache_directory / "demo")
    fleet_directory = store.cache_directory / "fleet"
    with acquire_lock(store.lock_file, log_message=NO_PROGRESS.begin_stage):
        if not (fleet_directory / FLEET_FILE).exists():
            shutil.rmtree(fleet_directory, ignore_errors=True)
            network = load_network(DEMO_EXTRACT, cache=store.network_cache)
            write_fleet(
                plan_fleet(network, riders=80, rides_per_rider=1, rate_hz=100, seed=1), fleet_directory
            )
    return make_job(
        {
            "rides": fleet_directory / RIDES_DIRECTORY,
            "osm": DEMO_EXTRACT,
            "out": output_directory,
            "store": store.directory,
            "title": "Helsinki demo",
        }
    )
