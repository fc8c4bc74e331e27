import io
import json

import geopandas
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyarrow.csv import read_csv

from geoannot.core.ride import Usable
from geoannot.preprocessing import read_ride
from geoannot.readers.discovery import find_sources
from geoannot.settings import Mode
from geoannot.simulation.writer import encode_csv


@given(arrays(float, (2, 5), elements=st.floats(-2e9, 2e9) | st.just(np.nan)))
def test_csv_round_trips_values_at_column_precision(values):
    table = read_csv(io.BytesIO(encode_csv({"time": np.arange(5.0), "ax": values[0], "speed": values[1]})))
    for name, expected, step in (("ax", values[0], 1e-3), ("speed", values[1], 1e-2)):
        assert np.array(table[name].to_pylist(), float) == pytest.approx(
            expected, abs=0.501 * step, nan_ok=True
        )


def test_simulate_writes_readable_rides_and_ground_truth(cli, tmp_path):
    arguments = ("simulate", "--riders", 2, "--minutes", 2, "--mode", "scooter", "--rate", 80)
    assert cli(*arguments).status == 0
    directory = tmp_path / "simulated"
    sources = find_sources([directory / "rides"], mode=Mode.BICYCLE)
    assert [(s.rider, s.mode) for s in sources] == [(f"rider-0{n}", Mode.SCOOTER) for n in (1, 1, 1, 2, 2, 2)]
    ride = read_ride(sources[0].path, mode=Mode.SCOOTER)
    assert (ride.usable, round(ride.motion.rate_hz)) == (Usable.ROUGHNESS, 80)
    truth = geopandas.read_parquet(directory / "truth.parquet")
    assert truth.iri_m_per_km.between(0.1, 40).all()
    assert truth.crs.is_geographic
    assert truth.geometry.is_valid.all()
    assert json.loads((directory / "fleet.json").read_text())["simulated"] is True

    second_call = cli(*arguments)
    assert second_call.status == 2
    assert "not an empty directory" in second_call.err


@pytest.mark.parametrize(
    "option",
    [
        "--riders=0",
        "--mode=walk",
        "--roads=icy",
        "--place=console",
        "--minutes=nan",
        "--seed=-1",
        "--wrong-tags=5",
    ],
)
def test_invalid_option_exits_with_usage_error(cli, tmp_path, option):
    assert cli("simulate", option).status == 2
    assert not (tmp_path / "simulated").exists()
