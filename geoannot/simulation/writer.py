"""Writing of a fleet to a directory: its rides, its ground truth and its metadata."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.schemas import CREDIT, LICENCE
from geoannot.errors import UsageError
from geoannot.readers.discovery import RIDER_FILE
from geoannot.readers.raw import SIMULATED_COLUMN
from geoannot.settings import Mode
from geoannot.simulation.fleet import Fleet
from geoannot.simulation.layout import FLEET_FILE, RIDES_DIRECTORY, TRUTH_FILE
from geoannot.storage.files import write_atomically
from geoannot.storage.geoparquet import write_geoparquet

FORMAT_VERSION = 1

_DECIMALS = frozendict(lat=7, lon=7, speed=2, accuracy=1, gx=4, gy=4, gz=4)
_DEFAULT_DECIMALS = 3


def write_fleet(fleet: Fleet, directory: Path, *, on_ride: Callable[[], object] = lambda: None) -> None:
    """Simulate the rides of `fleet` and write them to `directory`, which must be new or empty.

    `on_ride` is called after each ride. `FLEET_FILE` is written last, so it indicates a complete fleet.
    """
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"{directory} is not an empty directory. Simulated rides must not mix with others.")
    for ride in fleet:
        path = directory / RIDES_DIRECTORY / ride.plan.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_csv(ride.columns | {SIMULATED_COLUMN: np.ones(len(ride.columns["time"]))}))
        if fleet.scenario.mode is not Mode.BICYCLE:
            path.with_name(RIDER_FILE).write_text(f'mode = "{fleet.scenario.mode}"\n')
        on_ride()
    write_geoparquet(fleet.truth, directory / TRUTH_FILE, metadata={"simulated": "true"}, sort=False)
    metadata = {
        "format_version": FORMAT_VERSION,
        "simulated": True,
        "credit": CREDIT,
        "licence": LICENCE,
        "scenario": asdict(fleet.scenario),
        "rides": [{"file": plan.file, "fault": plan.fault, **asdict(plan.setup)} for plan in fleet.plans],
    }
    with write_atomically(directory / FLEET_FILE, durable=False) as temporary_path:
        temporary_path.write_text(json.dumps(metadata, indent=1) + "\n")


def encode_csv(columns: Columns) -> bytes:
    """Encode `columns` as CSV with the precision of a phone app, and with empty cells for NaN."""
    table = pa.table(
        {
            name: _round_column(values, _DECIMALS.get(name, _DEFAULT_DECIMALS))
            for name, values in columns.items()
        }
    )
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(table, buffer, pyarrow.csv.WriteOptions(quoting_header="none"))
    return buffer.getvalue()


def _round_column(values: FloatArray, decimals: int) -> pa.Array:
    """Round `values` to `decimals` digits, with ties away from zero, and convert NaN to null."""
    scale = 10.0**decimals
    magnitude = np.floor(np.abs(values, dtype=np.float64) * scale + 0.5) / scale
    return pa.array(np.copysign(magnitude, values), mask=np.isnan(values))
