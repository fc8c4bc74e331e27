"""Write the edge table as CSV, escaped against spreadsheet formula injection."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geoannot.core.schemas import COLUMNS, Result
from geoannot.publish.attribution import build_run_metadata
from geoannot.publish.edge_points import compute_representative_points

# A spreadsheet whose delimiter is a semicolon or a tab starts a new cell at it, even inside a quoted field.
_FORMULA_PATTERN = r"((?:^|[;\t\r\n])[\s\pZ\"]*)([=+\-@＝＋－＠])"
_COORDINATE_DECIMALS = 6


def write_spreadsheet(result: Result, path: Path) -> None:
    """Write one row per edge of `result` to `path`, with a point as its geometry and the attribution last."""
    edges = result.edges.drop_columns("geometry")
    # Excel reads UTF-8 only after a byte order mark. Readers that do not recognise the mark prepend it to the
    # first column's name, so the first column is one that no script needs.
    columns = {"row": np.arange(1, len(edges) + 1)}
    columns |= {name: _format_column(edges, name) for name in edges.column_names}
    columns["lon"], columns["lat"] = compute_representative_points(result).round(_COORDINATE_DECIMALS).T
    metadata = build_run_metadata(result)
    for name in ("simulated", "credit", "licence", "extract_date"):
        columns[name] = pa.repeat(metadata[name], len(edges))
    if result.settings.private:
        columns["private"] = pa.repeat(metadata["private"], len(edges))
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 + ",".join(columns).encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False))


def escape_formulas(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    """Insert an apostrophe in `strings` before any text that a spreadsheet would evaluate as a formula."""
    return pc.replace_substring_regex(strings, _FORMULA_PATTERN, r"\1'\2")


def _format_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    column = table[name]
    if pa.types.is_string(column.type):
        return escape_formulas(column)
    return pc.round(column, COLUMNS[name].decimals) if pa.types.is_floating(column.type) else column
