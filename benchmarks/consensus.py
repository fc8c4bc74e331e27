"""Measure the accuracy of the surface consensus on simulated fleets, and its CPU time.

python -m benchmarks.consensus            speed
python -m benchmarks.consensus accuracy   simulated fleets, end to end
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table
from geoannot.consensus.surface.estimate import estimate_surface
from geoannot.core.osm_tags import FAMILY_OF, SURFACES
from geoannot.osm import load_network
from geoannot.selection.sidewalks import mask_sidewalk_passes
from geoannot.settings import Mode
from geoannot.simulation.fleet import plan_fleet
from geoannot.training.surface.local_prior import replace_surface_tags, simulate_fleet_passes
lazy from tests.consensus.factories import create_fleet_passes, create_tagged_network

# Except for two decision thresholds, `SurfaceParameters` was tuned on other fleets, with seeds below 300.
FLEETS = {
    "Heidelberg": ("heidelberg", {"seed": 301}),
    "Milan": ("milan", {"seed": 302}),
    "Rhein-Neckar, heavy bicycles, worn roads": (
        "rhein-neckar-roads",
        {"seed": 303, "vehicles": "heavy", "roads": "worn"},
    ),
    "Heidelberg, 10% wrong tags, 25% bad riders": (
        "heidelberg",
        {"seed": 304, "wrong_tag_share": 0.1, "faulty_share": 0.15, "false_share": 0.1},
    ),
    "Heidelberg, scooters": ("heidelberg", {"seed": 305, "mode": Mode.SCOOTER}),
    "Heidelberg, cars": ("heidelberg", {"seed": 306, "mode": Mode.CAR}),
}


def simulate_city_fleet(city, options):
    """Return the passes of a fleet in `city`, the network, and each section's true surface index or -1."""
    network = load_network(SHARED_DATA / "osm" / f"{city}.osm.pbf")
    options = {"riders": 24, "rides_per_rider": 3, "wrong_tag_share": 0.03, **options}
    passes, _, truth = simulate_fleet_passes(plan_fleet(network, **options))
    return mask_sidewalk_passes(passes, network), network, truth


def hide_tags(network, fraction):
    is_hidden = np.random.default_rng(0).random(len(network.ways)) < fraction
    return replace_surface_tags(
        network, np.where(is_hidden, None, network.ways["surface"].to_pylist()).tolist()
    )


def score_fleet(passes, network, truth):
    """Score the untagged edges with at least three riders; the last two columns cover all edges."""
    estimate = estimate_surface(passes, network)
    counts = np.zeros((len(network), len(SURFACES)))
    simulated = np.flatnonzero(truth >= 0)
    np.add.at(counts, (network.get_section_edges(simulated), truth[simulated]), 1)
    counts = counts[passes.edges]
    expected, predicted = np.array(SURFACES)[counts.argmax(axis=1)], estimate.edges["surface"]
    is_exact, is_family = predicted == expected, predicted == np.array([FAMILY_OF[name] for name in expected])
    riders = np.bincount(np.unique(np.column_stack([passes.edge_row, passes.rider]), axis=0)[:, 0])
    is_untagged = np.array(network.get_way_column("surface", passes.edges).is_null())
    # An edge that was matched but never ridden has no true surface.
    is_scored = counts.any(axis=1)
    is_selected, is_null = is_scored & is_untagged & (riders >= 3), ~predicted.astype(bool)
    is_confident = is_scored & (estimate.edges["surface_confidence"] >= 0.9)
    return {
        "model": next(iter(estimate.summary["models"].values()), {}).get("model"),
        "edges": int(is_selected.sum()),
        "asphalt %": format_percent((expected == "asphalt")[is_selected]),
        "exact value %": format_percent(is_exact[is_selected]),
        "right family only %": format_percent(is_family[is_selected]),
        "null %": format_percent(is_null[is_selected]),
        "right, of answers %": format_percent((is_exact | is_family)[is_selected & ~is_null]),
        "exact, if not asphalt %": format_percent(is_exact[is_selected & (expected != "asphalt")]),
        "edges at 0.9 or more %": format_percent(is_confident[is_scored]),
        "right, of those %": format_percent((is_exact | is_family)[is_confident]),
    }


def format_percent(mask):
    return f"{100 * mask.mean():.1f}" if len(mask) else None


def report_accuracy():
    half_tagged, untagged_rows = [], []
    for name, (city, options) in FLEETS.items():
        passes, network, truth = simulate_city_fleet(city, options)
        half_tagged.append({"fleet": name, **score_fleet(passes, hide_tags(network, 0.5), truth)})
        untagged_rows.append({"fleet": name, **score_fleet(passes, hide_tags(network, 1), truth)})
    print_table("Simulated fleets, half of the tags hidden", half_tagged)
    print_table("The same with no tags", untagged_rows)


def main():
    rows = []
    for rides in (1, 200, 2000, 8000):
        network, truth = create_tagged_network(max(15 * rides, 100), seed=0)
        passes = create_fleet_passes(
            network,
            truth,
            rider_count=max(rides // 10, 1),
            ride_count=rides,
            seed=0,
            separation=0.5,
            feature_count=22,
        )
        cpu_s = measure_cpu_s(lambda p=passes, n=network: estimate_surface(replace(p), n), repeat_count=2)
        rows.append({"passes": len(passes), "edges": len(passes.edges), "CPU s": cpu_s})
    print_table("Surface consensus, with the local model trained for every fold", rows)


if __name__ == "__main__":
    report_accuracy() if sys.argv[1:] == ["accuracy"] else main()
