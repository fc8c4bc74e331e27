"""The fixed, coarse grid whose cells are the unit of downloading and clipping."""

import math

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.core.geodesy import compute_cell_indices

type Cell = tuple[int, int]
"""The column and row of a cell: its west and south bounds divided by `CELL_DEGREES`."""

CELL_DEGREES = 0.1

# About 3.5 km. A cell with its margin must contain all background streets that are drawn around its published
# sections. Otherwise those streets would reveal whether a hidden ride entered the adjacent cell.
_MARGIN_DEGREES = 0.032


def find_cells(lon: FloatArray, lat: FloatArray) -> set[Cell]:
    """Return the cells that contain any finite position in `lon` and `lat`."""
    positions = np.array([lon, lat])
    cells = compute_cell_indices(positions[:, np.isfinite(positions).all(axis=0)], CELL_DEGREES)
    is_new = (np.diff(cells, prepend=np.inf) != 0).any(axis=0)
    return {(column, row) for column, row in cells[:, is_new].T.tolist()}


def get_cell_bounds(cell: Cell) -> FloatArray:
    """Return the south-west and north-east corners of `cell`, including its margin, as (lon, lat) rows."""
    south_west = np.array(cell) * CELL_DEGREES
    lon_scale = 1 / max(math.cos(math.radians(south_west[1] + CELL_DEGREES / 2)), 0.1)
    margin = _MARGIN_DEGREES * np.array([lon_scale, 1])
    return np.array([south_west - margin, south_west + CELL_DEGREES + margin])
