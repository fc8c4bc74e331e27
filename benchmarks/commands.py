"""Process-level cost of every command and Python entry point, on a small and a large input.

Each is compared with a baseline: a Python process that only reads the same input with the fastest library
for it. The large inputs are simulated in Heidelberg, which was not used for tuning.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED_DATA, print_table, run_geoannot, run_process

HEIDELBERG = SHARED_DATA / "osm" / "heidelberg.osm.pbf"
LONDON = SHARED_DATA / "rides" / "london"
LABELLED = SHARED_DATA / "labelled"

_READ_SCRIPT = """
import sys
from pathlib import Path
for root in map(Path, sys.argv[1:]):
    for path in sorted(root.rglob("*.*")) if root.is_dir() else [root]:
        if path.suffix == ".pbf":
            import osmium
            osmium.apply(str(path), osmium.filter.KeyFilter("highway"))
        elif path.suffix == ".parquet":
            import pyarrow.parquet
            pyarrow.parquet.ParquetFile(path).read()
        elif path.suffix == ".jpg":
            import PIL.Image
            PIL.Image.open(path).load()
        elif path.suffix in (".csv", ".gz", ".txt"):
            import pyarrow.csv
            pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
"""
_MATCH_SCRIPT = """
import geoannot, pathlib, sys
network = geoannot.load_network(sys.argv[2])
for path in pathlib.Path(sys.argv[1]).rglob("*.csv"):
    geoannot.match(geoannot.read_ride(path), network)
"""
_SERVE_SCRIPT = """
import subprocess, sys, urllib.request
command = [sys.executable, "-m", "geoannot", "serve", sys.argv[1], "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    url = server.stdout.readline().strip() + "edges.pmtiles"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(int(sys.argv[2])):
        opener.open(urllib.request.Request(url, headers={"Range": "bytes=0-16383"})).read()
    server.terminate()
"""


def build_python_command(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def build_cli_command(*arguments):
    return [sys.executable, "-m", "geoannot", *arguments]


def generate_cases(directory):
    """Yield each case's name, input label, command and baseline inputs. Later cases use earlier outputs."""
    run_geoannot("demo", "--out", "warm", "--store", "warm-store", cwd=directory)  # compiles the kernels
    yield "--help", "", build_cli_command("--help"), []
    yield "demo", "a new store", build_cli_command("demo"), [".geoannot/cache/demo/cache/fleet/rides"]
    yield "demo", "again", build_cli_command("demo"), []
    yield "invite", "", build_cli_command("invite", "rider-01"), []

    for name, label, options in (
        ("few", "6 rides", ("--riders", 3, "--rides-per-rider", 2)),
        ("many", "200 rides", ("--riders", 40, "--rides-per-rider", 5)),
        ("day", "8 h at 200 Hz", ("--riders", 1, "--rides-per-rider", 1, "--minutes", 480, "--rate", 200)),
    ):
        command = build_cli_command("simulate", "--osm", HEIDELBERG, "--out", name, "--seed", 77, *options)
        yield "simulate", label, command, [f"{name}/rides", HEIDELBERG]

    (directory / "one" / "rider-01").mkdir(parents=True)
    shutil.copy(LONDON / "ride.csv", directory / "one" / "rider-01")
    for label, rides, osm in (
        ("1 real ride", "one", LONDON / "streets.osm.pbf"),
        ("200 rides", "many/rides", HEIDELBERG),
    ):
        out, store, inputs = f"{rides[:3]}-out", f"{rides[:3]}-store", [rides, osm]
        yield "inspect", label, build_cli_command("inspect", rides), [rides]
        yield "classify", label, build_cli_command("classify", rides, "--out", "labels.parquet"), [rides]
        yield "match", label, build_cli_command("match", rides, "--osm", osm, "--out", "matched"), inputs
        yield "geoannot.match", label, build_python_command(_MATCH_SCRIPT, rides, osm), inputs
        call = (
            "import geoannot, sys; geoannot.run(sys.argv[1], osm=sys.argv[2], out='api', store=sys.argv[3])"
        )
        yield "geoannot.run", label, build_python_command(call, rides, osm, f"api-{store}"), inputs
        radius_m = 0 if rides == "one" else 200
        run_options = ("--osm", osm, "--out", out, "--store", store, "--privacy-radius", radius_m)
        yield "run", label, build_cli_command("run", rides, *run_options), inputs
        yield (
            "tiles",
            label,
            build_cli_command("tiles", f"{out}/edges.parquet", "--out", "t.pmtiles"),
            [f"{out}/edges.parquet"],
        )
        edge_id = (directory / out / "edges.csv").read_text().splitlines()[1].split(",")[1].strip('"')
        yield "explain", label, build_cli_command("explain", edge_id, "--store", store), []
        yield "forget", label, build_cli_command("forget", "rider-01", "--yes", "--store", store), []
    for request_count in (1, 1000):
        yield (
            "serve",
            f"start, and {request_count:,} range{'s' * (request_count > 1)}",
            build_python_command(_SERVE_SCRIPT, "man-out", request_count),
            [],
        )

    for label, path in (
        ("1 real ride", LONDON / "ride.csv"),
        ("8 h at 200 Hz", "day/rides/rider-01/ride-001.csv"),
    ):
        yield (
            "geoannot.read_ride",
            label,
            build_python_command("import geoannot, sys; geoannot.read_ride(sys.argv[1])", path),
            [path],
        )
    for label, path in (
        ("London", LONDON / "streets.osm.pbf"),
        ("Milan", SHARED_DATA / "osm" / "milan.osm.pbf"),
    ):
        load = build_python_command("import geoannot, sys; geoannot.load_network(sys.argv[1])", path)
        yield "geoannot.load_network", label, load, [path]
    photos = LABELLED / "photos" / "sett"
    command = build_cli_command("classify", photos, "--model", "photo-surface", "--out", "labels.parquet")
    yield "classify --model photo-surface", "496 photos", command, [photos]

    heights_m = np.random.default_rng(0).normal(0, 2e-4, 4_000_000).cumsum()
    profile = np.column_stack([np.arange(len(heights_m)) * 0.025, heights_m])
    np.savetxt(directory / "profile.csv", profile, "%.4f", ",", header="distance_m,height_m", comments="")
    for label, path in (
        ("544 m", SHARED_DATA / "profiles" / "sroubek" / "profile_1.txt"),
        ("100 km at 25 mm", "profile.csv"),
    ):
        yield "iri", label, build_cli_command("iri", path, "--segment", 100), [path]

    for subcommand in ("train", "evaluate"):
        yield (
            subcommand,
            "scooter-sidewalk",
            build_cli_command(subcommand, "scooter-sidewalk", LABELLED / "scooter"),
            [LABELLED / "scooter"],
        )
        yield (
            subcommand,
            "bicycle-forest",
            build_cli_command(subcommand, "bicycle-forest", LABELLED / "bicycle"),
            [LABELLED / "bicycle"],
        )


def main():
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, label, command, inputs in generate_cases(Path(temporary_directory)):
            cost = run_process(*command, cwd=temporary_directory)
            print(f"{name} {label}: {cost.wall_s:.1f} s", file=sys.stderr)
            baseline = run_process(*build_python_command(_READ_SCRIPT, *inputs), cwd=temporary_directory)
            rows.append(
                {"command": f"`{name}`", "input": label, "wall s": cost.wall_s, "CPU s": cost.cpu_s}
                | {"peak MB": cost.peak_mb, "baseline, CPU s": baseline.cpu_s}
            )
    print_table("Commands and entry points", rows)


if __name__ == "__main__":
    main()
