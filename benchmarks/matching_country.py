"""Time and memory to load a large extract, unclipped and clipped: ``python -m benchmarks.matching_country``.

The extracts are synthetic square grids of streets at 100 m spacing. Each block has four buildings, because
real extracts consist mostly of buildings. Node ids span the range of OpenStreetMap's. Optional arguments are
the numbers of blocks per side.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import print_table, run_process

BLOCK_DEGREES = 0.0009
ORIGIN = (30.0, 0.0)
NODES_PER_BLOCK = 17  # a junction, and the four corners of four buildings
MAX_NODE_ID = 12_000_000_000
MAX_UNCLIPPED_GRID_SIZE = 700
LOAD_SCRIPT = """
import sys, numpy as np, geoannot
from tests.ascii_maps import create_ride
ride = create_ride(None, np.array([30.01, 30.02]), np.array([0.009, 0.009]))
assert len(geoannot.load_network(sys.argv[1], near=[ride] if sys.argv[2] == "clipped" else None))
"""


def write_opl(writer, *fields):
    """Concatenate `fields`, which are strings and numeric columns, to OPL lines and pass them to `writer`."""
    parts = [field if isinstance(field, str) else pa.array(field).cast(pa.string()) for field in fields]
    lines = pc.binary_join_element_wise(*parts, "\n", "").to_pylist()
    osmium.apply(osmium.io.FileBuffer("".join(lines).encode(), "opl"), writer)


def write_grid_extract(path, grid_size):
    """Write `grid_size` by `grid_size` blocks, each with two streets and four buildings, to `path`."""
    id_stride = MAX_NODE_ID // (grid_size**2 * NODES_PER_BLOCK)
    columns = np.arange(grid_size)
    corners = [
        (x + dx, y + dy)
        for x in (0.1, 0.6)
        for y in (0.1, 0.6)
        for dx, dy in ((0, 0), (0.3, 0), (0.3, 0.3), (0, 0.3))
    ]
    east, north = np.transpose([(0, 0), *corners])

    def compute_node_id(row, column, node_index=0):
        return 1 + ((row * grid_size + column) * NODES_PER_BLOCK + node_index) * id_stride

    with osmium.SimpleWriter(osmium.io.File(str(path), "pbf,add_metadata=false")) as writer:
        for row in range(grid_size):
            ids = compute_node_id(row, columns[:, None], np.arange(NODES_PER_BLOCK))
            # Without jitter, the file would compress many times better than a real one.
            jitter = np.random.default_rng(row).uniform(0, 0.05, (2, *ids.shape))
            lon = ORIGIN[0] + (columns[:, None] + east + jitter[0]) * BLOCK_DEGREES
            lat = ORIGIN[1] + (row + 1 + north + jitter[1]) * BLOCK_DEGREES
            write_opl(writer, "n", ids.ravel(), " x", lon.ravel().round(7), " y", lat.ravel().round(7))
        for row in range(grid_size):
            first_way_id, start = 1 + 6 * grid_size * row + columns, compute_node_id(row, columns)
            east_end = compute_node_id(row, np.minimum(columns + 1, grid_size - 1))
            for street, end in enumerate((east_end, compute_node_id(row + 1, columns))):
                way_id = first_way_id + street * grid_size
                write_opl(writer, "w", way_id, " Thighway=residential Nn", start, ",n", end)
            for building in range(4):
                ring = [
                    *(",n", compute_node_id(row, columns, 4 * building + corner))
                    for corner in (1, 2, 3, 4, 1)
                ]
                write_opl(
                    writer, "w", first_way_id + (2 + building) * grid_size, " Tbuilding=yes Nn", *ring[1:]
                )


def main():
    rows = []
    for grid_size in map(int, sys.argv[1:] or (300, 700)):
        with tempfile.TemporaryDirectory() as temporary_directory:
            write_grid_extract(path := Path(temporary_directory) / "country.osm.pbf", grid_size)
            for method in ("unclipped", "clipped") if grid_size <= MAX_UNCLIPPED_GRID_SIZE else ("clipped",):
                cost = run_process(
                    sys.executable, "-c", LOAD_SCRIPT, path, method, cwd=Path(__file__).parents[1]
                )
                rows.append(
                    {
                        "streets": f"{2 * grid_size**2:,}",
                        "nodes": f"{NODES_PER_BLOCK * grid_size**2:,}",
                        "file MB": path.stat().st_size / 1e6,
                        "read": method,
                        "CPU s": cost.cpu_s,
                        "peak MB": cost.peak_mb,
                    }
                )
    print_table("A large synthetic extract, and one ride", rows)


if __name__ == "__main__":
    main()
