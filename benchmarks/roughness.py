"""The accuracy of the default IRI estimate and of the baselines on simulated fleets, and on real rides.

Every ride is preprocessed and matched as in a run. The cities, seeds, vehicle ranges and road ranges are
all held out from training.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from benchmarks.harness import SHARED_DATA, print_table
from geoannot.consensus.roughness import baseline
from geoannot.consensus.roughness.estimate import estimate_roughness
from geoannot.core.arrays import compute_offsets
from geoannot.core.feature_specs import IRI_BAND_ESTIMATE, IRI_ESTIMATE
from geoannot.core.grouping import average_by_group, count_distinct_by_group, sum_by_group
from geoannot.core.passes import Passes
from geoannot.core.ride import Track, Usable
from geoannot.matching import match
from geoannot.osm import load_network
from geoannot.pipeline.ride_stages import compute_ride_passes
from geoannot.preprocessing import create_ride_from_columns, read_ride
from geoannot.reference.survey import Reference
from geoannot.roughness import quarter_car
from geoannot.roughness.baselines import fitting
from geoannot.roughness.baselines.features import compute_pass_features
from geoannot.roughness.regressor import attach_pass_estimates
from geoannot.settings import Mode
from geoannot.simulation.faults import FALSIFICATIONS, FAULTS
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.ride import simulate_ride
from geoannot.simulation.road_profiles import STEP_M
from geoannot.training.roughness.datasets import BASELINE_SETTINGS
from geoannot.training.roughness.synthetic import (
    build_straight_route,
    build_straight_street,
    compute_route_passes,
)

SCENARIOS = (("aachen", "heavy", "worn"), ("milan", "light", "wavy"), ("liechtenstein", "light", "worn"))
"""The city, vehicle range and road range of each fleet."""
RIDER_COUNT, RIDES_PER_RIDER, MIN_LONG_WAY_M = 24, 2, 50
MIN_PASS_M = 30
ASSUMED_SPEED_M_S = 4.5


def compute_rider_passes(recording, network):
    """Return the rider and the passes of a simulated `recording`, including the baseline features."""
    plan = recording.plan
    ride = create_ride_from_columns(recording.columns, file=plan.file, mode=plan.setup.mode)
    return plan.rider, compute_ride_passes(ride, network, BASELINE_SETTINGS)


class WayValues(NamedTuple):
    """The true and predicted values of the ways that at least three riders measured."""

    length_m: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray

    def select_long_ways(self):
        return WayValues(*(column[self.length_m >= MIN_LONG_WAY_M] for column in self))

    @property
    def rmse(self):
        return float(np.sqrt(np.mean((self.prediction - self.truth) ** 2)))

    @property
    def rank_correlation(self):
        return float(spearmanr(self.truth, self.prediction).statistic)


def concatenate_ways(parts):
    return WayValues(*map(np.concatenate, zip(*parts, strict=True)))


class Trial:
    """One fleet, its passes, and the default estimate. Masks have a row for each of `passes.sections`."""

    def __init__(self, network, **scenario):
        self.network = network
        self.fleet = plan_fleet(network, riders=RIDER_COUNT, rides_per_rider=RIDES_PER_RIDER, **scenario)
        self.rides = [compute_rider_passes(recording, network) for recording in self.fleet]
        self.passes = passes = Passes.from_rides(self.rides)
        self.estimate = estimate_roughness(passes, network)
        self.edge, from_m, to_m = network.get_section_spans(passes.sections)
        self.way, self.length_m = network.edge_way[self.edge], to_m - from_m
        measured = passes.take(passes.measured_m > 0)
        rider_count = count_distinct_by_group(
            network.edge_way[measured.edge], measured.rider, len(network.ways)
        )
        self.has_three_riders = rider_count[self.way] >= 3
        # A section that was matched but not ridden has no ground truth.
        self.is_scored = np.isin(passes.sections, self.fleet.sections)
        self.is_scored &= np.isfinite(self.estimate.sections["iri_m_per_km"])

    def get_truth(self, column="iri_m_per_km"):
        rows = np.searchsorted(self.fleet.sections, self.passes.sections)
        return self.fleet.truth[column].to_numpy().take(rows, mode="clip")

    def average_by_length(self, group, values, mask):
        """Return the total length and the mean of `values` of each `group`, over the sections in `mask`."""
        index, length_m = np.unique(group[mask], return_inverse=True)[1], self.length_m[mask]
        return sum_by_group(index, length_m), average_by_group(index, values[mask], length_m)

    def aggregate_ways(self, prediction, column="iri_m_per_km", mask=True):
        mask = self.is_scored & self.has_three_riders & np.isfinite(prediction) & mask
        length_m, truth = self.average_by_length(self.way, self.get_truth(column), mask)
        return WayValues(length_m, truth, self.average_by_length(self.way, prediction, mask)[1])

    def evaluate_default(self, column="iri_m_per_km", mask=True):
        return self.aggregate_ways(self.estimate.sections[column], column, mask)

    def compute_interval_coverage(self, estimate, mask):
        """Return whether the interval of each edge in `estimate` contains its true IRI."""
        mask = self.is_scored & mask
        truth = self.average_by_length(self.edge, self.get_truth(), mask)[1]
        edges = np.searchsorted(self.passes.edges, np.unique(self.edge[mask]))
        return (estimate.edges["iri_low"][edges] <= truth) & (truth <= estimate.edges["iri_high"][edges])

    def build_reference(self, mask):
        rows = np.flatnonzero(self.is_scored & mask)
        return Reference(section=self.passes.sections[rows], iri_m_per_km=self.get_truth()[rows], record=rows)

    def evaluate_ideal_profiler(self):
        """Evaluate an error-free profiler on the wheel path of every ride: a lower bound on the error."""
        rng, first_section = np.random.default_rng(0), self.network.edge_sections
        total, count = np.zeros((2, first_section[-1]))
        for plan in self.fleet.plans:
            slopes, sections, steps = [], [], []
            for edge, forward in zip(*(part.tolist() for part in plan.itinerary), strict=True):
                slopes.append(self.fleet.road_profiles.draw_wheel_track(edge, forward, rng)[0])
                sections.append(
                    np.arange(first_section[edge], first_section[edge + 1])[:: 1 if forward else -1]
                )
                steps.append(np.diff(np.linspace(0, len(slopes[-1]), len(sections[-1]) + 1).astype(int)))
            height_m = np.append(0, np.cumsum(np.concatenate(slopes), dtype=float)) * STEP_M
            limits_m = compute_offsets(np.concatenate(steps)) * STEP_M
            iri = quarter_car.compute_iri_m_per_km(np.arange(len(height_m)) * STEP_M, height_m, limits_m)
            np.add.at(total, np.concatenate(sections), iri)
            np.add.at(count, np.concatenate(sections), 1)
        return self.aggregate_ways((total / np.maximum(count, 1))[self.passes.sections])

    def evaluate_baseline(self, method):
        """Evaluate `method`: in sample if it is a parametric formula, and out of fold otherwise."""
        features = compute_pass_features(self.passes, self.network)
        reference = self.build_reference(True)
        examples, rows = baseline.build_surveyed_examples(self.passes, self.network, features, reference)
        estimator, pass_iri = fitting.tune_estimator(method, examples, 0), np.full(len(self.passes), np.nan)
        if method in ("double-integration", "whole-body-vibration"):
            fitted = fitting.fit_estimator(method, estimator, examples)
            pass_iri[rows] = fitting.predict_iri(method, fitted, examples.features)
        else:
            pass_iri[rows] = fitting.predict_out_of_fold(method, examples, 0, estimator=estimator)
        return self.aggregate_ways(baseline.compute_section_means(self.passes, pass_iri)[0])


def compute_percentage(masks):
    return round(100 * np.concatenate(masks).mean())


def build_accuracy_row(name, trials):
    ways = concatenate_ways(t.evaluate_default() for t in trials)
    vibration = concatenate_ways(t.evaluate_default("vibration_m_s2") for t in trials)
    long_ways = ways.select_long_ways()
    return {
        "fleet": name,
        "ways": len(ways.truth),
        "RMSE": ways.rmse,
        "rank": ways.rank_correlation,
        f"RMSE from {MIN_LONG_WAY_M} m": long_ways.rmse,
        f"rank from {MIN_LONG_WAY_M} m": long_ways.rank_correlation,
        "bias %": round(100 * (ways.prediction.mean() / ways.truth.mean() - 1)),
        "coverage %": compute_percentage(
            [t.compute_interval_coverage(t.estimate, t.has_three_riders) for t in trials]
        ),
        "coverage %, 1-2 riders": compute_percentage(
            [t.compute_interval_coverage(t.estimate, ~t.has_three_riders) for t in trials]
        ),
        "vibration error %": round(100 * np.median(np.abs(vibration.prediction / vibration.truth - 1))),
    }


def build_method_rows(mode, trials, methods):
    results = {"default": concatenate_ways(t.evaluate_default() for t in trials)}
    results |= {method: concatenate_ways(t.evaluate_baseline(method) for t in trials) for method in methods}
    return [
        {"mode": mode, "method": method, "RMSE": ways.rmse, "rank": ways.rank_correlation}
        | {f"RMSE from {MIN_LONG_WAY_M} m": ways.select_long_ways().rmse}
        for method, ways in results.items()
    ]


def build_lower_bound_row(mode, trials):
    results = [t.evaluate_default() for t in trials]
    rescaled = concatenate_ways(
        w._replace(prediction=w.prediction * w.truth.mean() / w.prediction.mean()) for w in results
    )
    profiled = concatenate_ways(t.evaluate_ideal_profiler() for t in trials)
    return {
        "mode": mode,
        "RMSE, true scale": rescaled.rmse,
        "RMSE, profiler": profiled.rmse,
        f"from {MIN_LONG_WAY_M} m": profiled.select_long_ways().rmse,
        "rank, profiler": profiled.rank_correlation,
    }


def build_single_ride_row(mode, trials):
    """Score each pass of `MIN_PASS_M` or more without consensus, as stored and by the band network alone."""
    errors = {IRI_ESTIMATE: [], IRI_BAND_ESTIMATE: []}
    for trial in trials:
        passes = trial.passes
        mask = trial.is_scored[passes.section_row] & (passes.measured_m >= MIN_PASS_M)
        for spec, parts in errors.items():
            log_error = passes.get_feature(spec, "log_value") - np.log(trial.get_truth()[passes.section_row])
            parts.append(np.abs(np.expm1(log_error[mask])))
    own, bands = (round(100 * np.nanmedian(np.concatenate(parts))) for parts in errors.values())
    return {"mode": mode, "median error %": own, "of the band network, where resolved": bands}


def build_fault_rows(trial):
    """Measure how each fault of the most active rider changes the sections shared with three others."""
    passes, network = trial.passes, trial.network
    pairs = np.array([passes.section_row, passes.rider])[:, passes.measured_m > 0]
    section_row, rider = np.unique(pairs, axis=1)
    has_four_riders = (np.bincount(section_row) >= 4)[section_row]
    faulty_rider = sum_by_group(rider, has_four_riders).argmax()
    sections = passes.sections[section_row[(rider == faulty_rider) & has_four_riders]]
    plans = trial.fleet.plans[RIDES_PER_RIDER * faulty_rider :][:RIDES_PER_RIDER]
    other_rides = [ride for ride in trial.rides if ride[0] != plans[0].rider]

    def estimate_iri(rides):
        merged = Passes.from_rides(rides)
        iri = estimate_roughness(merged, network).sections["iri_m_per_km"]
        return iri[np.searchsorted(merged.sections, sections)]

    control_iri, rows = estimate_iri(other_rides), []
    for fault, description in {
        None: "a rider without a fault, as a control",
        **FAULTS,
        **FALSIFICATIONS,
    }.items():
        recordings = (simulate_ride(replace(plan, fault=fault), trial.fleet.road_profiles) for plan in plans)
        iri = estimate_iri(
            other_rides + [compute_rider_passes(recording, network) for recording in recordings]
        )
        median, percentile_95 = np.nanpercentile(100 * np.abs(iri / control_iri - 1), [50, 95])
        rows.append({"added": description, "median %": median, "95th percentile %": percentile_95})
    return rows


def build_reference_row(name, trials):
    """Calibrate with a survey of every tenth way, and score on the other ways."""
    before, after, coverage = [], [], []
    for trial in trials:
        is_held_out = trial.way % 10 > 0
        calibrated = estimate_roughness(
            trial.passes, trial.network, reference=trial.build_reference(~is_held_out)
        )
        before.append(trial.evaluate_default(mask=is_held_out))
        after.append(trial.aggregate_ways(calibrated.sections["iri_m_per_km"], mask=is_held_out))
        coverage.append(trial.compute_interval_coverage(calibrated, is_held_out))
    return {
        "mode": name,
        "RMSE without": concatenate_ways(before).rmse,
        "RMSE with": concatenate_ways(after).rmse,
        "coverage %": compute_percentage(coverage),
    }


def build_labelled_rows():
    """Compute the median IRI on each labelled surface of real recordings, without consensus."""
    street, rows = build_straight_street(np.arange(0, 20_001, 50.0)), []
    for directory in sorted(
        (SHARED_DATA / "labelled" / "bicycle").glob("sensebox-*")
    ):  # the others are pockets
        iri_by_label = {}
        for ride in (ride for ride in map(read_ride, sorted(directory.iterdir())) if ride.labels):
            time_s = np.arange(ride.motion.time_s[0], ride.motion.time_s[-1])
            zeros = np.zeros_like(time_s)
            track = Track(
                time_s=time_s, lon=zeros, lat=zeros, speed_m_s=zeros + ASSUMED_SPEED_M_S, accuracy_m=zeros
            )
            ride = replace(ride, track=track, usable=Usable.ROUGHNESS, unsteady_s=())
            route = build_straight_route(ride, street, ASSUMED_SPEED_M_S * (time_s - time_s[0]))
            passes = attach_pass_estimates(compute_route_passes(route))
            iri, midpoint_s = (
                np.exp(passes.get_feature(IRI_ESTIMATE, "log_value")),
                (passes.start_s + passes.end_s) / 2,
            )
            for start_s, end_s, label in ride.labels:
                mask = (start_s < midpoint_s) & (midpoint_s < end_s) & (passes.measured_m > 20)
                iri_by_label.setdefault(label, []).extend(iri[mask])
        medians = {
            label: round(float(np.nanmedian(iri_by_label[label])), 1) if iri_by_label.get(label) else None
            for label in ("asphalt", "paving_stones", "sett", "compacted")
        }
        rows.append({"rider": directory.name} | medians)
    return rows


def build_london_rows():
    directory = SHARED_DATA / "rides" / "london"
    network = load_network(directory / "streets.osm.pbf")
    passes = attach_pass_estimates(compute_route_passes(match(read_ride(directory / "ride.csv"), network)))
    edges = estimate_roughness(passes, network).edges
    tags = network.get_way_column("surface", passes.edges).to_pylist()
    return [
        {"OSM surface": tag, "length_m": round(length_m)}
        | {name: round(float(edges[name][row]), 1) for name in edges}
        for row, (tag, length_m) in enumerate(zip(tags, network.length_m[passes.edges], strict=True))
        if length_m >= 20
    ]


def main():
    networks = {city: load_network(SHARED_DATA / "osm" / f"{city}.osm.pbf") for city, _, _ in SCENARIOS}
    trials_by_mode = {
        mode: [
            Trial(networks[city], mode=mode, seed=10 * mode_index + seed, vehicles=vehicles, roads=roads)
            for seed, (city, vehicles, roads) in enumerate(SCENARIOS)
        ]
        for mode_index, mode in enumerate((Mode.BICYCLE, Mode.SCOOTER, Mode.CAR))
    }
    rows = [build_accuracy_row(mode, trials) for mode, trials in trials_by_mode.items()]
    rows += [
        build_accuracy_row(f"{mode}, {', '.join(scenario)}", [trial])
        for mode, trials in trials_by_mode.items()
        for scenario, trial in zip(SCENARIOS, trials, strict=True)
    ]
    print_table("Ways that three riders measured (m/km)", rows)
    print_table(
        "Lower bounds on the error", [build_lower_bound_row(*item) for item in trials_by_mode.items()]
    )
    print_table("One pass alone", [build_single_ride_row(*item) for item in trials_by_mode.items()])
    bicycle_methods = ("double-integration", "whole-body-vibration", "trail-hybrid")
    rows = build_method_rows("bicycle", trials_by_mode[Mode.BICYCLE], bicycle_methods)
    rows += build_method_rows("car", trials_by_mode[Mode.CAR], ("car-network",))
    print_table("Baseline methods, fitted to the ground truth", rows)
    print_table("Change in a section from one added rider", build_fault_rows(trials_by_mode[Mode.BICYCLE][0]))
    rows = [build_reference_row(*item) for item in trials_by_mode.items()]
    print_table("With a reference on a tenth of the ways", rows)
    print_table(f"Real recordings at an assumed {ASSUMED_SPEED_M_S} m/s", build_labelled_rows())
    print_table("The real ride in London", build_london_rows())


if __name__ == "__main__":
    main()
