"""Surface from vibration: ``python -m benchmarks.surface [speed | stress | methods [NAME...]]``.

`speed` is the default. `stress` scores the built-in methods on perturbed recordings of held-out riders, on
simulated rides and on a ride through London. `methods` compares the methods, in about five minutes.
"""

import io
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv
from scipy.signal import resample_poly

import geoannot
from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table, run_geoannot
from geoannot import osm
from geoannot.core.osm_tags import SURFACE_OF, SURFACES
from geoannot.errors import RideError
from geoannot.features.frames import extract_frames
from geoannot.features.texture import SLOPE_COLUMNS
from geoannot.operations.surface_windows import WindowedRecording, get_rider_directory
from geoannot.preprocessing import create_ride_from_columns
from geoannot.readers.discovery import find_sources
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.writer import encode_csv
from geoannot.surface.base import Model
from geoannot.surface.inference import infer_surface_features
from geoannot.surface.registry import BICYCLE, BUILT_IN, METHODS, SCOOTER, get_method, load_model
from geoannot.training import surface
from geoannot.training.metrics import compute_scores
from geoannot.training.request import TrainingRequest
from geoannot.training.surface.datasets import read_labelled_recordings
from geoannot.training.surface.evaluation import ALL_WINDOWS_ROW, RIDER_MEAN_ROW
from geoannot.training.surface.fitting import fit_model
from geoannot.training.surface.synthetic import simulate_recordings
from tests.surface.factories import drop_gyroscope, rotate_columns, splice_recordings

LABELLED_DIRECTORY = SHARED_DATA / "labelled"
MERGED_CLASSES = frozendict.fromkeys(("gravel", "grass", "ground"), "unpaved")
MAX_SAMPLE_INTERVAL_S = 0.1


def main():
    """Time the built-in model, and compare it with parsing the ride and with the bicycle baseline."""
    network, baseline = osm.load_network(osm.DEMO_EXTRACT), get_method("bicycle-forest")
    recordings = read_labelled_recordings("bicycle-forest", [LABELLED_DIRECTORY / "bicycle"])
    forest = fit_model("bicycle-forest", recordings, seed=0)

    def run_baseline(ride):
        return baseline.compute_log_likelihoods(forest, baseline.extract_features(ride))

    rows = []
    for minutes in (10, 120):
        (simulated,) = plan_fleet(network, riders=1, rides_per_rider=1, minutes=minutes, rate_hz=100)
        ride = create_ride_from_columns(simulated.columns, file="ride.csv")
        data = encode_csv(simulated.columns)
        calls = {
            "pyarrow parse, ms": lambda data=data: pyarrow.csv.read_csv(io.BytesIO(data)),
            "built-in model, ms": partial(infer_surface_features, ride, extract_frames(ride), model=None),
            "the paper's forest, ms": partial(run_baseline, ride),
        }
        times_ms = {name: 1000 * measure_cpu_s(call) for name, call in calls.items()}
        rows.append({"samples": len(ride.motion), **times_ms})
    print_table("Surface features and model for one simulated ride at 100 Hz, CPU", rows)

    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for path in ("bicycle/lueneburg-b/01.csv.gz", "bicycle", "scooter", "walk"):
            options = "--mode", path.split("/")[0], "--out", Path(directory, "out.parquet")
            rows.append(
                {"input": path, **run_geoannot("classify", LABELLED_DIRECTORY / path, *options)._asdict()}
            )
    print_table("geoannot classify", rows)


def compare_methods(*names):
    rows = []
    for name in names or METHODS:
        mode = get_method(name).mode
        with tempfile.TemporaryDirectory() as plot_directory:
            request = TrainingRequest(data=(LABELLED_DIRECTORY / mode,))
            scores = surface.evaluate_method(name, request, Path(plot_directory))
        # Most scooter days have one class, so balanced accuracy is meaningful only over all windows.
        summary_row = ALL_WINDOWS_ROW if mode == "scooter" else RIDER_MEAN_ROW
        rows += [{"method": name, **row} for row in scores if row.pop("left_out") == summary_row]
        print(f"Scored {name}", file=sys.stderr)
    print_table("Vibration methods on held-out riders, days and subjects", rows)


def resample_columns(columns, *, rate_hz):
    """Interpolate `columns` at four times `rate_hz`, then decimate as a sensor does. Gaps are preserved."""
    time_s = columns["time"]
    oversampled_s = np.arange(time_s[0], time_s[-1], 1 / (4 * rate_hz))
    next_sample = np.searchsorted(time_s, oversampled_s[::4]).clip(1, len(time_s) - 1)
    is_valid = time_s[next_sample] - time_s[next_sample - 1] < MAX_SAMPLE_INTERVAL_S
    signals = {
        name: resample_poly(np.interp(oversampled_s, time_s, column), 1, 4, padtype="mean")[is_valid]
        for name, column in columns.items()
        if name not in ("time", "label")
    }
    return {"time": oversampled_s[::4][is_valid], "label": columns["label"][next_sample[is_valid]], **signals}


PERTURBATIONS = frozendict(
    {
        "as recorded": lambda columns: columns,
        "rotated": partial(rotate_columns, seed=0),
        **{f"{rate_hz} Hz": partial(resample_columns, rate_hz=rate_hz) for rate_hz in (128, 50, 25)},
        "no gyroscope": drop_gyroscope,
    }
)


def compute_accuracy(models_and_recordings):
    """Compute the balanced accuracy, with the unpaved surfaces merged and paving stones excluded."""
    predicted = [
        *np.array(model.classes)[model.predict_probabilities(recording.windows).argmax(axis=1)]
        for model, recording in models_and_recordings
    ]
    true = [SURFACE_OF.get(label, label) for _, r in models_and_recordings for label in r.labels]
    true, predicted = (np.array([MERGED_CLASSES.get(c, c) for c in labels]) for labels in (true, predicted))
    is_scored = ~np.isin(true, ("", "paving_stones"))
    return compute_scores(true[is_scored], predicted[is_scored])["balanced_accuracy"]


def compute_held_out_accuracy(models_by_rider, recordings):
    """Average the accuracy over riders. Scooter days are scored together, because most have one class."""
    groups = defaultdict(list)
    for recording in recordings:
        model = models_by_rider[recording.rider]
        groups["all" if model.method.mode == "scooter" else recording.rider].append((model, recording))
    return np.mean([compute_accuracy(group) for group in groups.values()])


def generate_variants(method_name, original_recordings):
    """Yield a description and the recordings of each variant of the labelled data of `method_name`."""
    method, columns_by_rider = get_method(method_name), defaultdict(list)
    for source in find_sources([LABELLED_DIRECTORY / method.mode]):
        table = pyarrow.csv.read_csv(source.path)
        columns = {name: table[name].to_numpy() for name in table.column_names}
        columns_by_rider[get_rider_directory(source)].append(columns)

    def create_recordings(transform):
        recordings = []
        for rider, rider_columns in columns_by_rider.items():
            for columns in transform(rider_columns):
                with suppress(RideError):
                    ride = create_ride_from_columns(columns, file="", mode=method.mode)
                    recordings.append(WindowedRecording.from_ride(ride, method, rider=rider))
        return recordings

    for description, perturb in PERTURBATIONS.items():
        yield description, create_recordings(partial(map, perturb))
    if method_name == BICYCLE:
        yield "only asphalt", [r for r in original_recordings if "asphalt" in r.labels]
        yield "only unpaved", [r for r in original_recordings if MERGED_CLASSES.keys() & set(r.labels)]
        yield (
            "spliced from segments of 30 s",
            create_recordings(lambda recordings: [splice_recordings(recordings, seed) for seed in range(8)]),
        )
    if method_name == SCOOTER:
        for recording in original_recordings:
            recording.windows.features[:, SLOPE_COLUMNS] = np.nan
        yield "without slopes, as in a run", original_recordings


def run_stress_tests():
    for mode, name in BUILT_IN.items():
        recordings, built_in = read_labelled_recordings(name, [LABELLED_DIRECTORY / mode]), load_model(name)
        models_by_rider = {}
        for rider in {recording.rider for recording in recordings}:
            file = fit_model(
                name, [recording for recording in recordings if recording.rider != rider], seed=0
            )
            models_by_rider[rider] = Model(built_in.method, replace(file, metadata=built_in.file.metadata))
        rows = [
            {
                "recordings": description,
                "balanced accuracy": compute_held_out_accuracy(models_by_rider, variant)
                if variant
                else "rejected",
            }
            for description, variant in generate_variants(name, recordings)
        ]
        print_table(f"{name}: balanced accuracy on held-out riders", rows)
    score_rides_with_gps()


def score_rides_with_gps():
    model = load_model(BICYCLE)
    datasets = {
        f"simulated, {' and '.join(surfaces)}": simulate_recordings(BICYCLE, 3, surfaces, 30)
        for surfaces in (("asphalt",), ("gravel",), ("sett",), ("asphalt", "gravel"), ("asphalt", "sett"))
    }
    datasets["simulated, all six"] = simulate_recordings(BICYCLE, 3, SURFACES, 30)
    ride = geoannot.read_ride(SHARED_DATA / "rides/london/ride.csv")
    route = geoannot.match(ride, geoannot.load_network(SHARED_DATA / "rides/london/streets.osm.pbf"))
    london = WindowedRecording.from_ride(ride, model.method, rider="")
    tags = route.network.get_way_column("surface", route.edge).to_pylist()
    labels = np.array([*(tag or "" for tag in tags), ""])  # an unmatched fix has the index -1
    traversal = route.fix_traversal[np.searchsorted(ride.track.time_s, london.windows.time_s)]
    datasets["London, against OSM"] = [replace(london, labels=labels[traversal])]

    rows = [
        {"rides": name, "balanced accuracy": compute_accuracy([(model, r) for r in recordings])}
        for name, recordings in datasets.items()
    ]
    print_table("The built-in bicycle model on single rides: asphalt, sett, unpaved", rows)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["speed"]
    {"speed": main, "stress": run_stress_tests, "methods": compare_methods}[command](*arguments)
