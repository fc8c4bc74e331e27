"""The time and page size of ``geoannot view`` on synthetic inputs: ``python -m benchmarks.view``."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import print_table
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_metres_per_degree_lon
from geoannot.core.timeseries import DAY_S
from tests.readers.factories import create_ride_columns, encode_gpx


def create_winding_ride(duration_s, *, rate_hz, day=0):
    """Return the plain table of a ride at 5 m/s, whose heading is a random walk."""
    columns = create_ride_columns(duration_s, rate_hz=rate_hz)
    is_fix = np.isfinite(columns["lat"])
    heading = day + np.cumsum(np.random.default_rng(day).normal(0, 0.05, is_fix.sum()))
    columns["lat"][is_fix] = (52 + np.cumsum(5 * np.cos(heading)) / METRES_PER_DEGREE).round(7)
    columns["lon"][is_fix] = (13 + np.cumsum(5 * np.sin(heading)) / compute_metres_per_degree_lon(52)).round(
        7
    )
    return columns | {"time": columns["time"] + day * DAY_S}


def write_ride(path, duration_s):
    columns = create_winding_ride(duration_s, rate_hz=100)
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    pyarrow.csv.write_csv(pa.table(arrays), path)
    return path


def write_export(path, ride_count):
    with zipfile.ZipFile(path, "w") as archive:
        for day in range(ride_count):
            archive.writestr(
                f"activities/{day}.gpx", encode_gpx(create_winding_ride(3600, rate_hz=1, day=day))
            )
    return path


def measure_view(path):
    page_path = path.with_suffix(".html")
    start = os.times()
    subprocess.run(
        [sys.executable, "-m", "geoannot", "view", path, "--out", page_path], check=True, capture_output=True
    )
    end = os.times()
    cpu_s = end.children_user + end.children_system - start.children_user - start.children_system
    return {"CPU s": round(cpu_s, 1), "page, kB": page_path.stat().st_size // 1000}


def main():
    with TemporaryDirectory() as name:
        directory = Path(name)
        paths = {
            "30 minutes at 100 Hz": write_ride(directory / "short.csv", 1800),
            "8 hours at 100 Hz": write_ride(directory / "long.csv", 8 * 3600),
            "300 GPS tracks of 1 hour": write_export(directory / "export.zip", 300),
        }
        print_table("view", [{"input": label, **measure_view(path)} for label, path in paths.items()])


if __name__ == "__main__":
    main()
