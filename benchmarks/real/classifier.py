"""The per-ride surface classifiers on riders, sensors and days that they were not trained on.

Every file is classified alone. The baseline is a logistic regression on the log RMS of the vertical
acceleration, over the speed where it is known, with the same windows, smoothing of features and folds.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import geoannot
from benchmarks.harness import SHARED_DATA
from benchmarks.real.datasets import NEUKOELLN, load_rides
from geoannot.core.osm_tags import FAMILY_OF, SURFACE_OF, SURFACES
from geoannot.errors import RideError
from geoannot.features.texture import compute_log_speed_ratio
from geoannot.operations.surface_windows import WindowedRecording
from geoannot.simulation.degradation import Degradation
from geoannot.surface.base import Model
from geoannot.surface.registry import BICYCLE, SCOOTER, WALK, get_method, load_model
from geoannot.training.surface.fitting import fit_calibrated_model
from geoannot.training.surface.neukoelln import attach_labels, is_held_out

_MIN_CONFIDENCE = 0.9
_GROUP_OF = frozendict({name: "unpaved" for name in SURFACES if FAMILY_OF[name] == "unpaved"})
_GOAL_BY_CLASSES = frozendict(
    {("asphalt", "sett", "unpaved"): "0.85", ("asphalt", "paving_stones", "sett"): "0.80"}
)
_DECIMATED_RATES_HZ = (50, 20)
_TRAINING_ONLY = "from training, not from choosing the settings"


def extract_log_rms(motion, frames):
    """Return the baseline's feature of each of `frames`, and a mask that selects all of them."""
    log_rms = np.log10(frames.vertical_m_s2.std(axis=1) + 1e-3) - compute_log_speed_ratio(frames)
    return log_rms[:, None], np.ones(len(frames), bool)


def read_labelled_rides(mode):
    """Read the (rider, ride) pairs of `mode` that have labels."""
    paths = sorted((SHARED_DATA / "labelled" / mode).glob("*/*.csv.gz"))
    rides = ((path.parent.name, geoannot.read_ride(path, mode=mode)) for path in paths)
    return [(rider, ride) for rider, ride in rides if ride.labels]


def extract_recordings(method_name, rides):
    """Extract the windows of `rides`, with the baseline's feature appended as the last column."""
    method, recordings = get_method(method_name), []
    baseline_method = replace(method, feature_extractor=extract_log_rms)
    for rider, ride in rides:
        with suppress(RideError):
            recording = WindowedRecording.from_ride(ride, method, rider=rider)
            features = np.hstack(
                [recording.windows.features, baseline_method.extract_features(ride).features]
            )
            labels = np.array([SURFACE_OF.get(label, label) for label in recording.labels], object)
            windows = replace(recording.windows, features=features)
            recordings.append(replace(recording, windows=windows, labels=labels))
    return recordings


def drop_baseline_feature(recording):
    return replace(recording, windows=replace(recording.windows, features=recording.windows.features[:, :-1]))


def fit_baseline(recordings, classes):
    """Fit the baseline to the windows of `classes`, with the same weight for each class and its riders."""
    table = pd.concat(
        pd.DataFrame({"x": r.windows.features[:, -1], "label": r.labels, "rider": r.rider})
        for r in recordings
    )
    table = table[table["label"].isin(classes)].replace(
        {"label": dict(_GROUP_OF)} if "sett" in classes else {}
    )
    window_counts = table.groupby(["label", "rider"])["x"].transform("size")
    weights = 1 / (window_counts * table.groupby("label")["rider"].transform("nunique"))
    return LogisticRegression().fit(table[["x"]].to_numpy(), table["label"], weights / weights.mean())


def fit_models(method_name, recordings):
    """Fit and calibrate `method_name`, and fit the baseline."""
    file = fit_calibrated_model(method_name, [*map(drop_baseline_feature, recordings)], seed=0)
    model = Model(get_method(method_name), file)
    return model, fit_baseline(recordings, model.classes)


def predict_windows(models, recordings):
    """Return a row for each labelled window of `recordings`, with the prediction of each of `models`."""
    (model, baseline), tables = models, []
    group_of = _GROUP_OF if model.file.method == BICYCLE else {}
    for recording in recordings:
        probabilities = model.predict_probabilities(drop_baseline_feature(recording).windows)
        baseline_probabilities = baseline.predict_proba(recording.windows.features[:, -1:])
        predicted = np.array(model.classes)[probabilities.argmax(axis=1)]
        true_groups = [group_of.get(label, label) for label in recording.labels]
        baseline_groups = baseline.classes_[baseline_probabilities.argmax(axis=1)]
        columns = {
            "rider": recording.rider,
            "true": true_groups,
            "geoannot": [group_of.get(label, label) for label in predicted],
            "geoannot is correct": predicted == recording.labels,
            "geoannot confidence": probabilities.max(axis=1),
            "baseline": baseline_groups,
            "baseline is correct": baseline_groups == true_groups,
            "baseline confidence": baseline_probabilities.max(axis=1),
        }
        tables.append(pd.DataFrame(columns)[recording.labels != ""])
    return pd.concat(tables, ignore_index=True)


def fit_folds(method_name, recordings):
    """Fit the models without each rider of `recordings` in turn."""
    riders = sorted({recording.rider for recording in recordings})
    return {rider: fit_models(method_name, [r for r in recordings if r.rider != rider]) for rider in riders}


def predict_folds(models_by_rider, recordings):
    """Predict each rider's `recordings` with the models that were fitted without that rider."""
    riders = sorted({recording.rider for recording in recordings})
    tables = (predict_windows(models_by_rider[n], [r for r in recordings if r.rider == n]) for n in riders)
    return pd.concat(tables, ignore_index=True)


def build_accuracy_row(table, classes, *, data, held_out):
    """Average the recall over the riders that have a class, then over `classes`. Other classes are errors."""
    table = table[table["true"].isin(classes)]
    is_correct = table[["geoannot", "baseline"]].eq(table["true"], axis=0)
    recall = is_correct.groupby([table["true"], table["rider"]]).mean().groupby("true").mean()
    return {
        "data": data,
        "measure": f"balanced accuracy: {', '.join(recall.index)}",
        **{name: f"{value:.2f}" for name, value in recall.mean().items()},
        "goal": _GOAL_BY_CLASSES.get(classes),
        "held out": held_out,
    }


def build_confidence_row(table, *, data, held_out):
    """Score the confident windows. A label that is not a class, such as concrete plates, is an error."""

    def format_precision(name):
        is_confident = table[f"{name} confidence"] >= _MIN_CONFIDENCE
        if not is_confident.any():
            return "never as confident"
        return f"{table[f'{name} is correct'][is_confident].mean():.0%} (of {is_confident.mean():.0%})"

    return {
        "data": data,
        "measure": f"right at a confidence of {_MIN_CONFIDENCE} or more (of this fraction of windows)",
        **{name: format_precision(name) for name in ("geoannot", "baseline")},
        "goal": "90%",
        "held out": held_out,
    }


def build_bicycle_rows(table, **description):
    rows = [build_accuracy_row(table, classes, **description) for classes in _GOAL_BY_CLASSES]
    return [*rows, build_confidence_row(table, **description)]


def decimate_ride(ride, rate_hz):
    """Drop samples of `ride` without filtering, to about `rate_hz`."""
    return replace(
        ride, motion=Degradation(sample_step=round(ride.motion.rate_hz / rate_hz)).degrade_motion(ride.motion)
    )


def read_london_recording():
    """Read the London ride, labelled with the ``surface`` tags of the ways that it is matched to."""
    directory = SHARED_DATA / "rides" / "london"
    ride = geoannot.read_ride(directory / "ride.csv")
    route = geoannot.match(ride, geoannot.load_network(directory / "streets.osm.pbf"))
    (recording,) = extract_recordings(BICYCLE, [("london", ride)])
    tags = route.network.get_way_column("surface", route.edge).to_pylist()
    labels = np.array([*(SURFACE_OF.get(tag, "") for tag in tags), ""], object)  # -1 is an unmatched fix
    traversal = route.fix_traversal[np.searchsorted(ride.track.time_s, recording.windows.time_s)]
    return replace(recording, labels=labels[traversal])


def measure_bicycle_rows():
    rides = read_labelled_rides("bicycle")
    survey = extract_recordings(BICYCLE, [("", ride) for ride in load_rides(NEUKOELLN).values()])
    survey = attach_labels(survey, NEUKOELLN.directory)
    recordings = extract_recordings(BICYCLE, rides) + [r for r in survey if not is_held_out(r)]
    folds = fit_folds(BICYCLE, recordings)
    table = predict_folds(folds, recordings)
    held_out = f"each setup, {_TRAINING_ONLY}"
    rows = build_bicycle_rows(table, data="six bicycle setups", held_out=held_out)
    rows += [
        build_confidence_row(setup_table, data=name, held_out=held_out)
        for name, setup_table in table.groupby(
            [Path(rider).name.partition("-")[0] for rider in table["rider"]]
        )
    ]
    for rate_hz in _DECIMATED_RATES_HZ:
        decimated = extract_recordings(BICYCLE, [(rider, decimate_ride(r, rate_hz)) for rider, r in rides])
        data = f"five bicycle setups, samples dropped to {rate_hz} Hz"
        rows += build_bicycle_rows(predict_folds(folds, decimated), data=data, held_out=held_out)

    test_days, data = [*filter(is_held_out, survey)], "Neukölln, five days"
    shipped = load_model(BICYCLE), fit_baseline(recordings, SURFACES)
    rows += build_bicycle_rows(predict_windows(shipped, test_days), data=data, held_out="these days")
    table = predict_folds(folds, test_days)
    rows += build_bicycle_rows(table, data=data, held_out="these days; the rider from training")
    table, description = predict_windows(shipped, [read_london_recording()]), {"held_out": "the ride"}
    rows.append(build_accuracy_row(table, ("asphalt", "sett"), data="London, OSM tags", **description))
    return [*rows, build_confidence_row(table, data="London, OSM tags", **description)]


def measure_rows():
    rows = measure_bicycle_rows()
    for method_name, data, unit in (
        (SCOOTER, "scooter, five days", "day"),
        (WALK, "eight walkers", "walker"),
    ):
        recordings = extract_recordings(method_name, read_labelled_rides(get_method(method_name).mode))
        table = predict_folds(fit_folds(method_name, recordings), recordings)
        description = {"data": data, "held_out": f"each {unit}, {_TRAINING_ONLY}"}
        rows.append(build_accuracy_row(table, tuple(table["true"].unique()), **description))
        rows.append(build_confidence_row(table, **description))
    return rows
