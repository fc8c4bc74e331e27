"""End-to-end runs on 200 and 2,000 simulated ten-minute rides: cost per ride, workers, reruns and uploads.

The rides take 7 GB. With ``python -m benchmarks.scale DIRECTORY`` they are cached in DIRECTORY.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pyarrow.csv

from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table, run_geoannot
from geoannot.simulation.layout import FLEET_FILE, RIDES_DIRECTORY
from geoannot.storage.cache import compute_content_key
from geoannot.storage.database import LINK_PATH, CampaignDatabase
from geoannot.storage.store import Store

MILAN = SHARED_DATA / "osm" / "milan.osm.pbf"


def ensure_fleet(directory, name, *options):
    if not (directory / name / FLEET_FILE).exists():
        shutil.rmtree(directory / name, ignore_errors=True)
        run_geoannot("simulate", "--osm", MILAN, "--out", directory / name, "--seed", 9, *options)
    return directory / name / RIDES_DIRECTORY


def link_files(files, directory):
    """Hard-link `files` into the rides directory `directory`, and return it."""
    for file in files:
        (directory / file.parent.name).mkdir(parents=True, exist_ok=True)
        (directory / file.parent.name / file.name).hardlink_to(file)
    return directory


def measure_run(rides, work_directory, *options, cached=False):
    """Measure a run with a cached network and a warm page cache. Unless `cached`, clear the ride cache."""
    store = Store(work_directory / "store")
    if not cached:
        compute_content_key(rides.rglob("*.csv"))
        shutil.rmtree(store.ride_cache, ignore_errors=True)
        for entry in (*store.run_cache.glob("*"), store.content_index):
            entry.unlink(missing_ok=True)
    return run_geoannot(
        "run", rides, "--osm", MILAN, "--out", work_directory / "out", "--store", store.directory, *options
    )


def measure_parse_s(files):
    one_thread = pyarrow.csv.ReadOptions(use_threads=False)
    total_s = measure_cpu_s(
        lambda: [pyarrow.csv.read_csv(file, one_thread) for file in files], repeat_count=3
    )
    return total_s / len(files)


def measure_concurrent_uploads(files, work_directory):
    """Upload `files` from 20 threads while fetching tiles, and describe the lost files and failed reads."""
    store, rides = work_directory / "upload-store", work_directory / "uploads"
    arguments = [
        "serve",
        work_directory / "upload-out",
        "--rides",
        rides,
        "--osm",
        MILAN,
        "--store",
        store,
        "--port",
        "0",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "geoannot", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    try:
        client = httpx.Client(base_url=server.stdout.readline().strip(), timeout=300, trust_env=False)
        for _ in range(600):
            if client.get("/edges.pmtiles").is_success:
                break
            time.sleep(0.2)

        def upload_files(rider_index):
            token = CampaignDatabase(Store.open(store)).create_token(f"rider-{rider_index}")
            link = LINK_PATH.format(token=token)
            client.post(link + "agree")
            lost_count = 0
            for file in files[rider_index::20]:
                stored = client.put(f"{link}files/{file.name}", content=file.read_bytes()).json()["files"][0]
                stored_path = rides / f"rider-{rider_index}" / stored["name"]
                lost_count += stored_path.read_bytes() != file.read_bytes()
            return lost_count

        start_s, reads, failed_reads = time.perf_counter(), 0, 0
        with ThreadPoolExecutor(20) as pool:
            futures = [pool.submit(upload_files, rider_index) for rider_index in range(20)]
            while not all(future.done() for future in futures) and reads < 100_000:
                reads += 1
                failed_reads += (
                    client.get("/edges.pmtiles", headers={"Range": "bytes=0-6"}).content != b"PMTiles"
                )
                time.sleep(0.02)
        lost_count, elapsed_s = sum(future.result() for future in futures), time.perf_counter() - start_s
        uploads = f"{lost_count} of {len(files)} files lost"
        return f"{uploads}, {failed_reads} of {reads} reads failed; {elapsed_s:.0f} s"
    finally:
        server.terminate()
        server.wait()


def run_benchmarks(directory, work_directory):
    city = ensure_fleet(directory, "city", "--riders", 201, "--rides-per-rider", 10, "--rate", 100)
    files = sorted(city.glob("*/*.csv"))
    day = ensure_fleet(
        directory, "day", "--riders", 1, "--rides-per-rider", 1, "--minutes", 480, "--rate", 200
    )
    small, large = (
        link_files(files[:200], work_directory / "200"),
        link_files(files[:2000], work_directory / "2000"),
    )

    measure_run(files[0], work_directory)
    single = min(measure_run(files[1], work_directory) for _ in range(3))
    long = measure_run(day, work_directory)
    small_run = min(measure_run(small, work_directory, "--workers", 1) for _ in range(2))
    # Interleave the three measurements, so that background load affects them equally.
    rounds = [
        (
            measure_run(large, work_directory, "--workers", 1),
            measure_parse_s(files[:2000:40]),
            measure_run(large, work_directory, "--workers", 2),
        )
        for _ in range(2)
    ]
    serial, parse_s, parallel = map(min, zip(*rounds, strict=True))
    cache_mb = sum(path.stat().st_size for path in (work_directory / "store").rglob("*")) / 1e6
    out_mb = sum(path.stat().st_size for path in (work_directory / "out").rglob("*")) / 1e6
    unchanged = min(measure_run(large, work_directory, cached=True) for _ in range(3))
    incremental = measure_run(link_files(files[2000:], large), work_directory, cached=True)

    runs = {"one ride": single, "one eight-hour ride at 200 Hz": long, "200 rides, one worker": small_run}
    runs |= {"2,000 rides, one worker": serial, "2,000 rides, two workers": parallel}
    runs |= {"again, with nothing new": unchanged, "again, with ten new rides": incremental}
    print_table("End-to-end runs on Milan", [{"run": name, **cost._asdict()} for name, cost in runs.items()])
    ride_s = (serial.cpu_s - small_run.cpu_s) / 1800
    ride_mb = sum(file.stat().st_size for file in files) / len(files) / 1e6
    print(f"\nA ride is {ride_mb:.1f} MB. For 2,000: store {cache_mb:.0f} MB, output {out_mb:.0f} MB.")
    rows = [
        (
            "CPU for each further ride, over pyarrow's parse",
            "3 at most",
            f"{ride_s / parse_s:.2f} ({ride_s * 1000:.1f} ms over {parse_s * 1000:.1f} ms)",
        ),
        ("2,000 rides over 200: time", "11 at most", serial.wall_s / small_run.wall_s),
        ("2,000 rides over 200: peak memory", "2 at most", serial.peak_mb / small_run.peak_mb),
        ("two workers over one: speed", "1.7 at least", serial.wall_s / parallel.wall_s),
        ("ten new rides over a full run: time", "under 0.25", incremental.wall_s / parallel.wall_s),
        (
            "twenty volunteers uploading at once",
            "nothing lost",
            measure_concurrent_uploads(files[:200], work_directory),
        ),
    ]
    print_table("Ratios", [dict(zip(("ratio", "target", "measured"), row, strict=True)) for row in rows])


def main(directory=None):
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as work_directory:
        run_benchmarks(directory or Path(work_directory), Path(work_directory))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
