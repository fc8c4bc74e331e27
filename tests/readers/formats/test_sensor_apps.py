from pathlib import Path

import numpy as np
import pytest
from lxml import etree

from geoannot.preprocessing import read_ride
from tests.readers import factories

RIDE = factories.create_ride_columns(12)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("container", ["zip", "directory", "json"])
def test_sensor_logger_containers_give_the_same_ride(tmp_path, container, sign):
    members = factories.encode_sensor_logger(RIDE, sign=sign)
    annotations = "".join(
        f"{(factories.START_S + elapsed_s) * 1e9:.0f},{elapsed_s},{text}\n"
        for elapsed_s, text in ((2, "Sett "), (7, "gravel"))
    )
    members["Annotation.csv"] = "time,seconds_elapsed,text\n" + annotations
    if container == "directory":
        for name, content in members.items():
            factories.write_file(tmp_path / "ride" / name, content)
    else:
        factories.write_file(
            tmp_path / "ride",
            factories.encode_zip(members)
            if container == "zip"
            else factories.encode_sensor_logger_json(members),
        )
    ride = read_ride(tmp_path / "ride")
    assert (ride.format, ride.usable, ride.problems, len(ride.track)) == (
        "sensor_logger",
        "roughness",
        (),
        12,
    )
    assert np.corrcoef(ride.motion.vertical_m_s2, RIDE["az"])[0, 1] > 0.999
    assert [(round(label.start_s - factories.START_S), label.text) for label in ride.labels] == [
        (2, "sett"),
        (7, "gravel"),
    ]


@pytest.mark.parametrize(("delimiter", "decimal_separator"), [",.", "\t.", ";.", "\t,", ";,"])
def test_phyphox_pause_is_restored(read_content, delimiter, decimal_separator):
    starts = ((0, factories.START_S), (5.995, factories.START_S + 105.995))
    ride = read_content(
        factories.encode_zip(
            factories.encode_phyphox(
                RIDE, delimiter=delimiter, decimal_separator=decimal_separator, starts=starts
            )
        )
    )
    assert (ride.format, ride.clock, ride.usable) == ("phyphox", "utc", "roughness")
    assert (ride.motion.breaks.tolist(), ride.track.breaks.tolist()) == ([600], [6])
    assert ride.motion.time_s[600] == pytest.approx(factories.START_S + 106, abs=1e-4)
    np.testing.assert_allclose(ride.motion.accel_m_s2, factories.get_acceleration(RIDE), atol=1e-5)


def test_phyphox_tables_may_have_any_name(read_content):
    members = factories.encode_phyphox(RIDE)
    renamed = dict(
        zip(("Beschleunigung.csv", "Standort.csv", "meta/time.csv"), members.values(), strict=True)
    )
    assert read_content(factories.encode_zip(renamed)).usable == "roughness"


def test_bundled_phyphox_experiment_exports_readable_tables(read_content):
    experiment = etree.parse(Path(__file__).parents[3] / "geoannot/server/pages/geoannot.phyphox")
    columns = factories.create_ride_columns(12, gyro=True)
    columns["time"] = columns["time"] - factories.START_S
    track = factories.get_fix_columns(columns)
    sensors = {
        "accelerometer": {"t": columns["time"]} | {axis: columns[f"a{axis}"] for axis in "xyz"},
        "gyroscope": {"t": columns["time"]} | {axis: columns[f"g{axis}"] for axis in "xyz"},
        None: {"t": track["time"], "v": track["speed"], "z": np.full(12, 30), "accuracy": np.full(12, 4)}
        | track,
    }
    buffers = {
        output.text: sensors[output.getparent().get("type")].get(output.get("component"))
        for output in experiment.iterfind("input/*/output")
    }
    assert (
        set(buffers)
        == set(experiment.xpath("//container/text()"))
        >= set(experiment.xpath("//view//input/text()"))
    )
    members = {
        f"{table.get('name')}.csv": factories.encode_csv(
            {data.get("name"): buffers[data.text] for data in table}
        )
        for table in experiment.iterfind("export/set")
    }
    ride = read_content(factories.encode_zip(members))
    assert (ride.usable, ride.problems) == ("roughness", ())
    assert (ride.motion.gyro_rad_s.shape, ride.track.accuracy_m[0]) == ((3, 1200), 4)
