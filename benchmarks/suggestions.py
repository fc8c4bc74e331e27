"""Evaluate one-click OSM fixes end to end: simulated riders on an extract with half its surface tags removed.

Run ``python -m benchmarks.suggestions [SEED]``.
"""

import json
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import osmium
import pyarrow.parquet as pq

from benchmarks.harness import SHARED_DATA, print_table, run_geoannot
from geoannot.core.osm_tags import SURFACES, are_surfaces_incompatible
from geoannot.osm import load_network
from geoannot.simulation.fleet import plan_fleet
from geoannot.simulation.writer import write_fleet

EXTRACTS = ("liechtenstein", "rhein-neckar-roads")  # the extracts that contain version numbers
FLEET = {"riders": 24, "rides_per_rider": 4, "minutes": 10}


def remove_half_of_surface_tags(extract, target_path, seed):
    """Copy `extract` without the surface tags of half its ways; return the removed ``surface`` values."""
    rng, removed_values = np.random.default_rng(seed), {}
    with osmium.SimpleWriter(target_path) as writer:
        ways = osmium.FileProcessor(extract).with_filter(osmium.filter.EntityFilter(osmium.osm.WAY))
        for way in ways.handler_for_filtered(writer):
            tags = dict(way.tags)
            if rng.random() < 0.5:
                removed_values[way.id] = tags.get("surface")
                tags = {key: value for key, value in tags.items() if "surface" not in key}
            writer.add_way(way.replace(tags=tags))
    return removed_values


def compute_true_surface_lengths(fleet, way_id):
    """Return the true length in metres of each surface along the entire way `way_id`, ridden or not."""
    network, lengths_m = fleet.road_profiles.network, Counter()
    row = np.searchsorted(network.ways["osm_way_id"].to_numpy(), way_id)
    for edge in np.flatnonzero(network.edge_way == row).tolist():
        surface = fleet.road_profiles.compute_truth(edge)[2]
        for index in surface:
            lengths_m[SURFACES[index]] += network.length_m[edge] / len(surface)
    return lengths_m


def find_ways_with_three_riders(fleet):
    """Return the ids of the ways with an edge on the true routes of at least three riders of `fleet`."""
    network, riders = fleet.road_profiles.network, defaultdict(set)
    for plan in fleet.plans:
        for edge in plan.itinerary.edge.tolist():
            riders[edge].add(plan.rider)
    selected_edges = [edge for edge, edge_riders in riders.items() if len(edge_riders) >= 3]
    return set(network.get_way_column("osm_way_id", np.array(selected_edges)).to_pylist())


def read_fixes(output_directory):
    """Return the tags that each one-click fix in `output_directory` sets, by way id."""
    tasks = [
        json.loads(line[1:])
        for line in (output_directory / "osm" / "maproulette.geojsonl").read_bytes().splitlines()
    ]
    changes = [
        task["cooperativeWork"]["operations"][0]["data"] for task in tasks if "cooperativeWork" in task
    ]
    return {int(change["id"].removeprefix("way/")): change["operations"][0]["data"] for change in changes}


def read_objects(path, keys=None):
    """Read the version, location or node ids, and tags of the objects in `path`, or only those in `keys`."""
    objects = osmium.FileProcessor(path, osmium.osm.NODE | osmium.osm.WAY)
    if keys is not None:
        objects = objects.with_filter(osmium.filter.IdFilter(object_id for _, object_id in keys))
    return {
        (o.type_str(), o.id): (
            o.version,
            [n.ref for n in o.nodes] if o.is_way() else (o.lon, o.lat),
            dict(o.tags),
        )
        for o in objects
    }


def evaluate_fixes(fleet, extract, removed_values, output_directory):
    fixes, ways = read_fixes(output_directory), load_network(extract).ways
    tags = dict(zip(ways["osm_way_id"].to_pylist(), map(dict, ways["tags"].to_pylist()), strict=True))
    values = {way: next(iter(fix.values())) for way, fix in fixes.items()}
    truth = {way: compute_true_surface_lengths(fleet, way) for way in fixes}
    untagged = {
        way
        for way in find_ways_with_three_riders(fleet)
        if not {"surface", "cycleway:surface"} & tags[way].keys()
    }
    edges = pq.read_table(output_directory / "edges.parquet", filters=[("riders", ">=", 3)])
    published = set(edges["osm_way_id"].to_pylist())
    was_tagged = [way for way in fixes if removed_values.get(way)]
    after = read_objects(output_directory / "osm" / "suggestions.osm")
    before = read_objects(extract, after)
    expected = {
        (object_type, object_id): (
            version,
            geometry,
            original_tags | (fixes[object_id] if object_type == "w" else {}),
        )
        for (object_type, object_id) in after
        for version, geometry, original_tags in [before[object_type, object_id]]
    }

    def format_fraction(outcomes):
        outcomes = list(outcomes)
        return f"{np.mean(outcomes):.1%} of {len(outcomes)}" if outcomes else "none"

    return {
        "right": format_fraction(truth[way].most_common(1)[0][0] == value for way, value in values.items()),
        "right along all of the way": format_fraction(
            set(truth[way]) == {value} for way, value in values.items()
        ),
        "agree with a hidden tag": format_fraction(
            not are_surfaces_incompatible(removed_values[way], values[way]) for way in was_tagged
        ),
        "recall: untagged ways that three rode": format_fraction(way in fixes for way in untagged),
        "recall: those published with three": format_fraction(way in fixes for way in untagged & published),
        "overwrite a tag": sum(bool(fix.keys() & tags[way].keys()) for way, fix in fixes.items()),
        "ways in suggestions.osm": sum(object_type == "w" for object_type, _ in after),
        "other changes in it": sum(after[name] != expected[name] for name in after),
    }


def main(seed=0):
    rows = []
    for name in EXTRACTS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory, source = Path(temporary_directory), SHARED_DATA / "osm" / f"{name}.osm.pbf"
            fleet = plan_fleet(load_network(source), seed=seed, **FLEET)
            write_fleet(fleet, directory / "fleet")
            removed_values = remove_half_of_surface_tags(source, directory / "hidden.osm.pbf", seed)
            for radius_m in (0, 200):
                options = (
                    "--osm",
                    "hidden.osm.pbf",
                    "--out",
                    "out",
                    "--privacy-radius",
                    radius_m,
                    "--min-riders",
                    1,
                )
                run_geoannot("run", "fleet/rides", *options, cwd=directory)
                metrics = evaluate_fixes(
                    fleet, directory / "hidden.osm.pbf", removed_values, directory / "out"
                )
                rows.append({"extract": name, "privacy, m": radius_m, **metrics})
    print_table(f"One-click fixes from {FLEET['riders']} simulated riders", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
