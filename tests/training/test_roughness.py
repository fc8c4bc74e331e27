import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from geoannot.consensus.roughness import baseline
from geoannot.core.grouping import average_by_group
from geoannot.core.passes import Passes
from geoannot.osm import DEMO_EXTRACT, load_network
from geoannot.reference.survey import Reference
from geoannot.roughness.baselines.features import compute_pass_features
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.writer import write_fleet
from geoannot.training.request import TrainingRequest
from geoannot.training.roughness.datasets import load_dataset
from geoannot.training.roughness.evaluation import Comparison

METHOD = "whole-body-vibration"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    plan = plan_fleet(load_network(DEMO_EXTRACT), riders=6, rides_per_rider=2, minutes=4, place="handlebar")
    write_fleet(plan, directory)
    return directory


@pytest.fixture(scope="module")
def dataset(fleet):
    return load_dataset(TrainingRequest(data=(fleet,)))


def test_scores_match_hand_computed_values():
    scores = Comparison(np.array([2.0, 4.0, 6.0]), np.array([3.0, 4.0, 5.0])).compute_scores()
    assert list(scores.values()) == pytest.approx([3, (2 / 3) ** 0.5, 0.75, 100 * 2 / 9, 1])


@pytest.mark.slow
def test_evaluate_prints_one_table_and_writes_plots(cli, fleet, tmp_path):
    call = cli("evaluate", f"crowd,{METHOD}", fleet, "--json")
    rows = {(row["method"], row["on"]): row for row in map(json.loads, call.out.splitlines())}
    default_row, baseline_row = (rows[method, "ways with 3 riders"] for method in ("crowd", METHOD))
    assert default_row["count"] == baseline_row["count"] > 10
    assert baseline_row["truth"] == "simulated"
    assert baseline_row["rank_correlation"] > 0.3
    plots = {f"{METHOD}-{name}.png" for name in ("agreement", "importance", "learning-curve")}
    assert {path.name for path in (tmp_path / "evaluation").iterdir()} == {"crowd-agreement.png", *plots}


@pytest.mark.slow
def test_run_uses_trained_model_file(cli, fleet, tmp_path):
    assert cli("train", METHOD, fleet, "--out", "model.npz").status == 0
    options = ("--osm", DEMO_EXTRACT, "--roughness-model", "model.npz", "--privacy-radius", 0, "--workers", 1)
    assert cli("run", fleet / "rides" / "rider-01", *options).status == 0
    summary = json.loads((tmp_path / "output" / "manifest.json").read_text())["roughness"]
    assert (summary["method"], summary["scale"]) == (METHOD, "simulation")
    assert pq.read_table(tmp_path / "output" / "edges.parquet")["iri_m_per_km"].drop_null()


@pytest.mark.slow
def test_named_method_uses_reference_scale_or_reports_simulation(dataset):
    def estimate_with_reference(factor=None, rows=slice(None)):
        truth = dataset.reference
        reference = factor and Reference(
            section=truth.section[rows],
            iri_m_per_km=factor * truth.iri_m_per_km[rows],
            record=truth.record[rows],
        )
        return baseline.estimate_with_baseline(
            dataset.passes, dataset.network, model=METHOD, reference=reference
        )

    simulated, calibrated, doubled, undersized = (
        estimate_with_reference(),
        estimate_with_reference(1),
        estimate_with_reference(2),
        estimate_with_reference(2, slice(2)),
    )
    assert [e.summary["scale"] for e in (simulated, calibrated, undersized)] == [
        "simulation",
        "reference",
        "simulation",
    ]
    assert "surveyed ways" in undersized.summary["scale_note"]
    assert doubled.edges["iri_m_per_km"] == pytest.approx(
        2 * calibrated.edges["iri_m_per_km"], 0.01, nan_ok=True
    )
    assert 1 < np.nanmedian(simulated.edges["iri_m_per_km"]) < 10
    is_finite = np.isfinite(simulated.edges["iri_m_per_km"])
    assert (
        np.diff([simulated.edges[n][is_finite] for n in ("iri_low", "iri_m_per_km", "iri_high")], axis=0) > 0
    ).all()


@pytest.mark.slow
def test_rider_counts_once_and_edges_weight_sections_by_length(dataset):
    passes, network = dataset.passes, dataset.network
    duplicated = Passes.concatenate([passes, passes.take(passes.rider == 0)])
    once, twice = (
        baseline.estimate_with_baseline(p, network, model=METHOD, reference=None)
        for p in (passes, duplicated)
    )
    assert twice.sections["iri_m_per_km"] == pytest.approx(once.sections["iri_m_per_km"], nan_ok=True)
    edge, from_m, to_m = network.get_section_spans(passes.sections)
    expected = average_by_group(
        np.searchsorted(passes.edges, edge), once.sections["iri_m_per_km"], to_m - from_m
    )
    assert once.edges["iri_m_per_km"] == pytest.approx(expected, nan_ok=True)


@pytest.mark.slow
def test_baseline_publishes_each_direction_with_enough_riders(dataset):
    sections, filtered = (
        baseline.estimate_with_baseline(
            dataset.passes, dataset.network, model=METHOD, reference=None, min_riders=min_riders
        ).sections
        for min_riders in (1, 7)
    )
    forward, backward = sections["iri_forward_m_per_km"], sections["iri_backward_m_per_km"]
    is_forward_only = np.isfinite(forward) & np.isnan(backward)
    assert is_forward_only.any()
    assert forward[is_forward_only] == pytest.approx(sections["iri_m_per_km"][is_forward_only])
    assert np.array_equal(np.isfinite(np.fmax(forward, backward)), np.isfinite(sections["iri_m_per_km"]))
    assert np.isnan(filtered["iri_forward_m_per_km"]).all()  # the fleet has 6 riders


@pytest.mark.slow
def test_first_pass_of_ride_has_no_previous_section(dataset):
    features = compute_pass_features(dataset.passes, dataset.network)
    is_first = np.diff(dataset.passes.ride, prepend=-1) != 0
    rows = np.flatnonzero(np.isfinite(features["previous_bri"]))
    assert not is_first[rows].any()
    assert len(rows) > len(is_first) / 2
    assert np.array_equal(features["previous_bri"][rows], features["bri"][rows - 1])


@pytest.mark.slow
def test_estimate_without_passes_is_empty(dataset):
    estimate = baseline.estimate_with_baseline(
        Passes.from_rides([]), dataset.network, model=METHOD, reference=None
    )
    assert not len(estimate.edges["iri_m_per_km"])


@pytest.mark.slow
def test_usage_errors_name_the_cause(cli, fleet, tmp_path):
    for arguments, expected_message in (
        (("train", "crowd", fleet, "--out", "m.npz"), "needs no training"),
        (("evaluate", METHOD, tmp_path), "--reference"),
        (("evaluate", METHOD, fleet, tmp_path), "one simulated fleet"),
    ):
        call = cli(*arguments)
        assert call.status == 2
        assert expected_message in call.err
