"""Compare `read_ride` with a baseline that only parses the same file: ``python -m benchmarks.reading``.

With the argument ``verdicts``, measure the detection rates for pockets and cars instead.
"""

import gzip
import io
import sys
import tempfile
import zipfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import fitdecode
import numpy as np
import pyarrow as pa
from lxml import etree
from pyarrow import csv, parquet

from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table, run_geoannot, run_process
from geoannot.core.ride import is_in_intervals
from geoannot.core.timeseries import compute_moving_average
from geoannot.preprocessing import create_ride_from_columns, read_ride
from geoannot.preprocessing.orientation import find_vertical
from tests.readers import factories
lazy from geoannot.osm import load_network
lazy from geoannot.simulation.fleet import plan_fleet
lazy from geoannot.simulation.ride import simulate_ride

FORMATS = SHARED_DATA / "formats"
SIMULATED_VEHICLES = (
    ("bicycle", "bicycle", 200, None),
    ("e-bike cruising at 25 km/h", "bicycle", 30, 25 / 3.6),
    ("e-bike cruising at 45 km/h", "bicycle", 30, 45 / 3.6),
    ("car in town", "car", 40, None),
    ("car cruising at 25 km/h", "car", 30, 25 / 3.6),
)
"""The name, the mode, the number of riders, and the cruising speed in m/s unless it is the default."""
FIXED_MOUNTS = ("rack", "handlebar")


def parse_csv(source, **options):
    """Parse every column with Arrow on one thread, with a known `delimiter` and `skip_rows`."""
    return csv.read_csv(
        source,
        csv.ReadOptions(use_threads=False, skip_rows=options.pop("skip_rows", 0)),
        csv.ParseOptions(delimiter=options.pop("delimiter", ",")),
        csv.ConvertOptions(**options),
    )


def parse_zip(path, **options):
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size:
                parse_csv(io.BytesIO(archive.read(member)), **options)


def parse_xml(path):
    return [
        (point.get("lat"), point.findtext("{*}time"))
        for point in etree.parse(path).iter("{*}trkpt", "{*}Trackpoint")
    ]


def parse_fit(path):
    with fitdecode.FitReader(path) as reader:
        return sum(1 for _ in reader)


def generate_cases(directory):
    """Yield the name and path of each file, and the name and function of its baseline."""
    for name, minutes in (("10 min", 10), ("2 h", 120)):
        path = factories.write_plain(
            directory / f"{minutes}.csv", factories.create_ride_columns(60 * minutes)
        )
        yield f"plain CSV, {name} at 100 Hz", path, "pyarrow", parse_csv
    ride = factories.create_ride_columns(600)
    (directory / "10.csv.gz").write_bytes(gzip.compress((directory / "10.csv").read_bytes(), 6))
    yield "plain CSV, gzipped", directory / "10.csv.gz", "pyarrow", parse_csv
    yield (
        "plain CSV, ISO times",
        factories.write_plain(directory / "iso.csv", factories.convert_to_iso_times(ride)),
        "pyarrow",
        parse_csv,
    )
    parquet.write_table(factories.create_table(ride), directory / "10.parquet")
    yield "plain Parquet", directory / "10.parquet", "pyarrow", partial(parquet.read_table, use_threads=False)
    yield "plain CSV, real, 196 Hz", SHARED_DATA / "rides/london/ride.csv", "pyarrow", parse_csv
    parse_physics_toolbox = partial(parse_csv, delimiter=";", decimal_point=",")
    yield "Physics Toolbox", FORMATS / "physics_toolbox/bike_citytrack2.csv", "pyarrow", parse_physics_toolbox
    yield (
        "AndroSensor",
        next(FORMATS.glob("androsensor/*.csv")),
        "pyarrow",
        partial(parse_csv, delimiter=";", skip_rows=1),
    )
    names = [str(number) for number in range(14)]  # SimRa's rows have one cell fewer than its header
    parse_simra = partial(
        csv.read_csv, read_options=csv.ReadOptions(use_threads=False, skip_rows=10, column_names=names)
    )
    yield "SimRa", SHARED_DATA / "rides/berlin/VM2_493290084", "pyarrow", parse_simra
    for name, file in (
        ("Sensor Logger, Android", "sensor_logger/android_1.28.zip"),
        ("Sensor Logger, iOS", "sensor_logger/ios_1.49_first90s.zip"),
        ("phyphox", "phyphox/android_full.zip"),
    ):
        yield name, FORMATS / file, "zipfile and pyarrow", parse_zip
    yield "GPX", FORMATS / "gpx/osmand_ghent.gpx", "lxml", parse_xml
    yield "TCX", FORMATS / "tcx/mapmyride_biking.tcx", "lxml", parse_xml
    yield "FIT", FORMATS / "fit/garmin-edge-500-activity.fit", "fitdecode", parse_fit


def write_long_ride(path):
    """Write 8 hours at 200 Hz with a gyroscope to `path`, one hour at a time."""
    hour = factories.create_ride_columns(3600, rate_hz=200, gyro=True)
    with pa.OSFile(str(path), "wb") as file:
        for number in range(8):
            table = factories.create_table(hour | {"time": hour["time"] + 3600 * number})
            csv.write_csv(table, file, csv.WriteOptions(include_header=not number))


def print_detection_rates():
    """Print the detection rates on simulated riders, with a seed that was not used to tune thresholds."""
    network = load_network(SHARED_DATA / "rides/kempen/streets.osm.pbf")
    fractions = defaultdict(list)
    for name, mode, riders, cruise_m_s in SIMULATED_VEHICLES:
        fleet = plan_fleet(network, riders=riders, rides_per_rider=1, minutes=5, mode=mode, seed=77)
        for plan in fleet.plans:
            vehicle = replace(plan.setup.vehicle, cruise_m_s=cruise_m_s or plan.setup.vehicle.cruise_m_s)
            setup = replace(plan.setup, vehicle=vehicle)
            recording = simulate_ride(replace(plan, setup=setup), fleet.road_profiles)
            ride = create_ride_from_columns(recording.columns, file="simulated")
            moving_s = ride.track.time_s[ride.track.ground_speed_m_s > ride.mode.min_speed_m_s]
            mount_location = recording.plan.setup.mount.place
            category = name
            if name == "bicycle":
                category += f", {'rack or handlebar' if mount_location in FIXED_MOUNTS else mount_location}"
                if mount_location == "pocket" and not ride.motion.has_gravity:
                    category += ", gravity removed"
            fractions[category].append(
                [is_in_intervals(moving_s, spans).mean() for spans in (ride.unsteady_s, ride.in_vehicle_s)]
            )
    rows = [
        {"simulated": category, "rides": len(rides)}
        | dict(
            zip(
                ("% classified as unsteady", "% classified as a vehicle"),
                100 * np.mean(rides, axis=0),
                strict=True,
            )
        )
        for category, rides in sorted(fractions.items())
    ]
    print_table("Detections in bicycle mode, as percentages of the moving time", rows)

    ratios = []
    real_paths = [*FORMATS.glob("physics_toolbox/bike*"), *SHARED_DATA.glob("labelled/bicycle/sensebox-*/*")]
    for path in [
        *real_paths,
        SHARED_DATA / "rides/london/ride.csv",
    ]:
        motion = read_ride(path).motion
        linear = motion.accel_m_s2 - compute_moving_average(
            motion.accel_m_s2, round(5 * motion.rate_hz)
        ).astype("f4")
        ratios.append(
            find_vertical(linear, motion.rate_hz, has_gravity=False).std() / motion.vertical_m_s2.std()
        )
    quantiles = dict(zip(("min", "median", "max"), np.quantile(ratios, [0, 0.5, 1]).tolist(), strict=True))
    print_table(
        "Vertical RMS without gravity over that with it, real bicycles", [{"rides": len(ratios)} | quantiles]
    )


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, rows = Path(temporary_directory), []
        for name, path, baseline_name, parse_baseline in generate_cases(directory):
            # Alternate the two calls, so that a load spike affects both.
            round_count = 1 if baseline_name == "fitdecode" or path.stat().st_size > 10e6 else 6
            calls = (partial(read_ride, path), partial(parse_baseline, path))
            times_s = [[measure_cpu_s(call, repeat_count=3) for call in calls] for _ in range(round_count)]
            read_ride_ms, baseline_ms = (1000 * np.min(times_s, axis=0)).tolist()
            rows.append(
                {"file": name, "MB": path.stat().st_size / 1e6, "read_ride, CPU ms": read_ride_ms}
                | {
                    "baseline": baseline_name,
                    "baseline, CPU ms": baseline_ms,
                    "ratio": read_ride_ms / baseline_ms,
                }
            )
        print_table("Reading and preprocessing one ride", rows)

        # Write in a subprocess, because a child's peak memory starts at that of its parent.
        writer = f"from benchmarks.reading import write_long_ride as w; w({str(directory / 'long.csv')!r})"
        run_process(sys.executable, "-c", writer)
        files = {
            "plain CSV, 10 min": directory / "10.csv",
            "Physics Toolbox": FORMATS / "physics_toolbox/bike_citytrack2.csv",
            "GPX": FORMATS / "gpx/osmand_ghent.gpx",
            "FIT": FORMATS / "fit/garmin-edge-500-activity.fit",
            "plain CSV, 8 h at 200 Hz with gyroscope": directory / "long.csv",
        }
        costs = {name: run_geoannot("inspect", path) for name, path in files.items()}
        print_table("`geoannot inspect` of one file", [{"file": n} | c._asdict() for n, c in costs.items()])


if __name__ == "__main__":
    print_detection_rates() if sys.argv[1:] == ["verdicts"] else main()
