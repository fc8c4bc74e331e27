"""Compare ``geoannot tiles`` with tippecanoe, and time the web map, on real streets with synthetic values.

Run ``python -m benchmarks.tiles``; ``--alone`` skips tippecanoe, which takes about 90 s. The archives are
decoded by GDAL, which is independent of both writers.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely
from pmtiles.reader import MemorySource, all_tiles
from pyproj import Transformer

from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table, run_geoannot, run_process
from geoannot.core.osm_tags import SURFACES
from geoannot.core.schemas import Result
from geoannot.osm import load_network
from geoannot.publish.web_map import write_web_map
from geoannot.settings import IRI_CLASS_LIMITS_M_PER_KM, IRI_CLASSES, Settings
from geoannot.storage.geoparquet import decode_geometries, write_geoparquet

EDGE_COUNT = 300_000
EQUATOR_M = 40_075_017


def create_synthetic_table(network, edge, from_m, to_m):
    """Create a table of edge intervals, with a random IRI and surface per way and IRI noise per interval."""
    rng, way, row_count = np.random.default_rng(0), network.edge_way[edge], len(edge)
    way_count = len(network.ways)
    iri = np.exp(rng.normal(1.3, 0.5, way_count)[way] + rng.normal(0, 0.2, row_count)).round(3)
    riders = rng.geometric(0.3, way_count)[way] + (rng.random(row_count) < 0.2)
    interval_factor = 1.15 + 0.4 / riders
    surface = rng.choice(SURFACES, way_count, p=[0.7, 0.08, 0.1, 0.07, 0.01, 0.04])
    return pa.table(
        {
            "edge_id": network.get_edge_ids(edge),
            **{name: network.get_way_column(name, edge) for name in ("osm_way_id", "name", "highway")},
            "length_m": to_m - from_m,
            "iri_m_per_km": iri,
            "iri_low": iri / interval_factor,
            "iri_high": iri * interval_factor,
            "iri_forward_m_per_km": pa.array(iri * 1.1, mask=riders < 6),
            "iri_backward_m_per_km": pa.array(iri / 1.1, mask=riders < 6),
            "iri_class": np.array(IRI_CLASSES)[np.searchsorted(IRI_CLASS_LIMITS_M_PER_KM, iri)],
            "vibration_m_s2": iri * rng.lognormal(-0.6, 0.2, row_count),
            "surface": surface[way],
            "surface_confidence": rng.beta(8, 1, row_count),
            "osm_surface": network.get_way_column("surface", edge),
            "riders": riders,
            "measuring_riders": riders,
            "passes": riders + rng.poisson(riders),
            "last_month": rng.choice([f"2026-{month:02}" for month in range(1, 13)], way_count)[way],
            "geometry": shapely.to_wkb(network.get_linestrings(edge, from_m, to_m)),
        }
    )


def create_synthetic_edges(network, edge):
    return create_synthetic_table(network, edge, np.zeros(len(edge)), network.length_m[edge])


def create_synthetic_result(network, *, edge_count, street_count):
    """Create a result of `edge_count` edges, in complete ways, among the `street_count` central edges."""
    lon, lat = (axis[network.edge_points[:-1]] for axis in (network.lon, network.lat))
    streets = np.sort(np.argsort(np.hypot(lon - np.median(lon), lat - np.median(lat)))[:street_count])
    way_rank = np.random.default_rng(0).permutation(len(network.ways))[network.edge_way[streets]]
    edge = np.sort(streets[np.argsort(way_rank)[:edge_count]])
    section = np.flatnonzero(np.isin(network.get_section_edges(np.arange(network.edge_sections[-1])), edge))
    return Result(
        edges=create_synthetic_edges(network, edge),
        sections=create_synthetic_table(network, *network.get_section_spans(section)),
        edge_indices=edge,
        section_indices=section,
        street_indices=streets,
        network=network,
        extract=None,
        settings=Settings(simulated=True),
        manifest={"riders": 100, "rides": 2000, "km_measured": 1.0, "roughness": {}},
    )


def measure_archive(archive, edges):
    """Measure how completely `archive` represents `edges`."""
    project = Transformer.from_crs(4326, 3857, always_xy=True).transform
    lines = shapely.transform(decode_geometries(edges), project, interleaved=False)
    worst = np.argsort(edges["iri_m_per_km"].to_numpy())[-len(edges) // 100 :]
    midpoints = shapely.line_interpolate_point(lines[worst], 0.5, normalized=True)

    def read_layer(zoom, column, **options):
        return pyogrio.read_arrow(archive, layer="edges", columns=[column], ZOOM_LEVEL=zoom, **options)[1]

    def compute_visible_fraction(zoom):
        table = read_layer(zoom, "iri_class", where="iri_class = 'very_poor'")
        drawn = shapely.STRtree(shapely.get_parts(shapely.from_wkb(table.columns[-1])))
        return len(set(drawn.query(midpoints, "dwithin", EQUATOR_M / 512 / 2**zoom)[0])) / len(worst)

    drawn_m = shapely.length(shapely.from_wkb(read_layer(11, "iri_class").columns[-1])).sum()
    ids = read_layer(14, "edge_id", read_geometry=False)["edge_id"]
    return {
        "edges at z14, %": f"{100 * len(ids.unique()) / len(edges):.3f}",
        "length at z11, %": f"{100 * drawn_m / shapely.length(lines).sum():.1f}",
        "worst 1% seen at z8-z13, least %": f"{100 * min(map(compute_visible_fraction, range(8, 14))):.1f}",
        "largest tile, kB": max(len(tile) for _, tile in all_tiles(MemorySource(archive.read_bytes()))) / 1e3,
        "archive, MB": archive.stat().st_size / 1e6,
    }


def compare_tools(edges, directory, *, include_tippecanoe):
    """Yield one row of measurements per tool. Tippecanoe reads `edges` from a prebuilt FlatGeobuf file."""
    source, archive = directory / "edges.parquet", directory / "edges.pmtiles"
    write_geoparquet(edges, source)
    commands = {"geoannot tiles": lambda: run_geoannot("tiles", source, "--out", archive)}
    if include_tippecanoe:
        flatgeobuf_path = directory / "edges.fgb"
        table = pq.read_table(source, columns=edges.column_names)
        pyogrio.write_arrow(
            table, flatgeobuf_path, geometry_name="geometry", geometry_type="LineString", crs="EPSG:4326"
        )
        options = ("-q", "-f", "-Z8", "-z15", "-l", "edges", "--drop-densest-as-needed")
        commands["tippecanoe"] = lambda: run_process("tippecanoe", *options, "-o", archive, flatgeobuf_path)
    for tool, command in commands.items():
        cost = command()
        timing = {"tool": tool, "edges": len(edges), "CPU s": cost.cpu_s, "peak MB": cost.peak_mb}
        yield timing | measure_archive(archive, edges)


def main():
    include_tippecanoe = "--alone" not in sys.argv
    if include_tippecanoe and not shutil.which("tippecanoe"):
        sys.exit("Install tippecanoe, or pass --alone.")
    networks = {path.name: load_network(path) for path in sorted((SHARED_DATA / "osm").glob("*.osm.pbf"))}
    # The extracts contain fewer than EDGE_COUNT edges, so Milan is duplicated with an eastward offset.
    milan = networks["milan.osm.pbf"]
    maps = [*networks.values(), replace(milan, lon=milan.lon + np.ptp(milan.lon))]
    tables = [create_synthetic_edges(network, np.arange(len(network))) for network in maps]
    ids = [f"{edge_id}x{i}" for i, table in enumerate(tables) for edge_id in table["edge_id"].to_pylist()]
    all_edges = pa.concat_tables(tables).set_column(0, "edge_id", pa.array(ids))[:EDGE_COUNT]

    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        rows = [
            *compare_tools(edges, directory, include_tippecanoe=include_tippecanoe)
            for edges in (all_edges[:3000], all_edges)
        ]
        print_table("Tiles, zoom 8 to 15", rows)
        rows = []
        for edge_count, street_count in ((100, 10_000), (30_000, 90_000)):
            result = create_synthetic_result(milan, edge_count=edge_count, street_count=street_count)
            cpu_s = measure_cpu_s(lambda result=result: write_web_map(result, directory), repeat_count=1)
            rows.append(
                {"ridden edges": edge_count, "streets around": len(result.street_indices), "CPU s": cpu_s}
            )
        print_table("The web map, on Milan", rows)


if __name__ == "__main__":
    main()
