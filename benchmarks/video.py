"""The cost of a synthetic GoPro video of 4 GB, as a sparse file: ``python -m benchmarks.video``."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.harness import print_table, run_geoannot
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.writer import write_fleet
from tests.readers.gopro_factories import encode_payloads, write_mp4

VIDEO_BYTES = 4 * 10**9
DURATION_MINUTES = 12
"""4 GB at a camera's standard rate of 45 Mbit/s."""


def write_video(directory):
    """Write a video with the telemetry of a simulated ride on the demo's streets, and return its path."""
    scenario = {"minutes": DURATION_MINUTES, "rate_hz": 200, "place": "handlebar"}
    write_fleet(
        plan_fleet(load_network(DEMO_EXTRACT), riders=1, rides_per_rider=1, **scenario), directory / "fleet"
    )
    table = pd.read_csv(min((directory / "fleet").rglob("rider*/*.csv")))
    payloads = encode_payloads({name: table[name].to_numpy() for name in table})
    return write_mp4(
        directory / "rides/anna/GX010001.MP4", payloads, padding_bytes=VIDEO_BYTES // len(payloads)
    )


def main():
    with TemporaryDirectory() as name:
        directory = Path(name)
        path = write_video(directory)
        run = ["run", path.parents[1], "--osm", DEMO_EXTRACT, "--out", directory / "out", "--workers", 1]
        run += ["--store", directory / "store", "--privacy-radius", 0]
        commands = {"inspect": ["inspect", path], "run": run, "run again": run}
        rows = [{"command": label, **run_geoannot(*command)._asdict()} for label, command in commands.items()]
        print_table("video", rows)


if __name__ == "__main__":
    main()
