import gzip
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from geoannot.errors import RideError, UsageError
from geoannot.preprocessing import create_ride_from_columns, read_ride
from geoannot.readers.tabular import parser
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
RIDE["lon"] = -RIDE["lon"]
TEXT = factories.encode_csv(RIDE)
HEADER, ROWS = TEXT.split("\n", 1)


def assert_matches_ride(ride, *, origin_s=0.0):
    track = factories.get_fix_columns(RIDE)
    assert ride.usable == "roughness"
    assert ride.track.lat == pytest.approx(track["lat"], abs=1e-9)
    assert ride.track.lon == pytest.approx(track["lon"], abs=1e-9)
    assert ride.track.speed_m_s == pytest.approx(track["speed"], abs=1e-4)
    np.testing.assert_allclose(ride.motion.time_s + origin_s, RIDE["time"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(ride.motion.accel_m_s2, factories.get_acceleration(RIDE), atol=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        gzip.compress(TEXT.encode()),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(",", ";").replace(".", ","),
        "sep=\t\n" + TEXT.replace(",", "\t"),
        TEXT.replace(",", ", "),
        TEXT.replace("-", "−"),
        TEXT.replace("\n", ",\n") + ",,,,,,,\n  \n",
        re.sub(r"[^,\n]+", lambda cell: '"' + cell[0].replace(".", ",") + '"', TEXT),
        f"My ride, 2026\nExported,3\n\n{HEADER.upper()}\n{ROWS}",
        f"{HEADER}\ns,deg,deg,m/s,m/s2,m/s2,m/s2\n{ROWS}",
        f"{HEADER},2026\n" + ROWS.replace("\n", ",1\n"),
        f"{HEADER},label\n{ROWS}",
        TEXT + "Total,624.1,,60,1,2,11000\n",
        TEXT + "1780000012.0,,,,0.1",
        factories.encode_csv(RIDE | {"time": (RIDE["time"] * 1000).round().astype(int)}),
        factories.encode_csv({name: values[::-1] for name, values in RIDE.items()}),
        factories.encode_csv(factories.convert_to_iso_times(RIDE)),
    ],
    ids=range(19),
)
def test_csv_dialects_give_the_same_ride(read_content, content):
    assert_matches_ride(read_content(content))


def test_chunks_are_concatenated(read_content, monkeypatch):
    monkeypatch.setattr(parser, "_CHUNK_BYTES", 999)
    repeated_fixes = {
        name: np.repeat(factories.get_fix_columns(RIDE)[name], 100) for name in ("lat", "lon", "speed")
    }
    ride = read_content(
        factories.encode_csv(
            factories.convert_to_iso_times(
                RIDE | repeated_fixes | {"label": np.repeat(["sett", "asphalt"], 600)}
            )
        )
    )
    assert_matches_ride(ride)
    assert [label.text for label in ride.labels] == ["sett", "asphalt"]


@pytest.mark.parametrize("times", ["seconds", "text", "timestamps"])
def test_parquet_time_types_give_the_same_ride(tmp_path, times):
    table = factories.create_table(factories.convert_to_iso_times(RIDE) if times == "text" else RIDE)
    if times == "timestamps":
        timestamps = pa.array((RIDE["time"] * 1000).round().astype(np.int64), pa.timestamp("ms", "UTC"))
        table = table.set_column(0, "time", timestamps)
    parquet.write_table(
        table.append_column("label", pa.array(["sett"] * 600 + [None] * 600)), tmp_path / "ride"
    )
    ride = read_ride(tmp_path / "ride")
    assert_matches_ride(ride)
    assert ride.labels == ((factories.START_S, factories.START_S + 6, "sett"),)


def test_columns_in_memory_are_not_modified():
    columns = {name: values.copy() for name, values in RIDE.items()}
    assert_matches_ride(create_ride_from_columns(columns, file="memory"))
    np.testing.assert_equal(columns, RIDE)


def encode_in_other_units(headers):
    scales = {"speed": 3.6, "ax": 1 / 9.80665, "ay": 1 / 9.80665, "az": 1 / 9.80665}
    values = [
        (RIDE["time"] - factories.START_S) * 1000,
        *(RIDE[name] * scales.get(name, 1) for name in list(RIDE)[1:]),
    ]
    return factories.encode_csv(dict(zip(headers.split(","), values, strict=True)))


@pytest.mark.parametrize(
    "headers",
    [
        "time_ms,Latitude (°),Longitude (°),speed_kmh,acc_x_g,acc_y_g,acc_z_g",
        "Time since start in ms ,LOCATION Latitude : ,LOCATION Longitude : ,Speed ( Kmh),gFx,gFy,gFz",
        "t [ms],locationLatitude(WGS84),locationLongitude(WGS84),locationSpeed(km/h),"
        + ",".join(f"accelerometerAcceleration{axis}(G)" for axis in "XYZ"),
    ],
)
def test_units_are_read_from_headers(read_content, headers):
    assert_matches_ride(read_content(encode_in_other_units(headers)), origin_s=factories.START_S)


def test_column_mapping_names_unknown_headers(read_content):
    content = encode_in_other_units("Uhr,Breite,Länge,Tempo [km/h],S1,S2,S3")
    with pytest.raises(RideError, match=r"Uhr, Breite.*\[columns\]"):
        read_content(content)
    keys = ("time (ms)", "lat", "lon", "speed", "ax (g)", "ay (g)", "az (g)")
    columns = dict(zip(keys, ("Uhr", "breite", "Länge", "Tempo [km/h]", "S1", "S2", "S3"), strict=True))
    assert_matches_ride(read_content(content, columns=columns), origin_s=factories.START_S)
    with pytest.raises(UsageError, match="colour"):
        read_content(content, columns={"colour": "S1"})


def test_unstated_unit_is_inferred_from_gravity(read_content):
    ride = read_content(
        factories.encode_csv(factories.replace_acceleration(RIDE, factories.get_acceleration(RIDE) / 9.80665))
    )
    assert_matches_ride(ride)
    assert [problem.code for problem in ride.problems] == ["unit"]


@pytest.mark.parametrize(
    "values",
    [factories.get_acceleration(RIDE) * 417, factories.get_acceleration(RIDE) / 9.8 - [[0], [0], [1]]],
)
def test_unclear_unit_limits_use_to_coverage(read_content, values):
    ride = read_content(
        factories.encode_csv(factories.replace_acceleration(RIDE, values)).replace(
            "ax,ay,az", "acc_x,acc_y,acc_z"
        )
    )
    assert (ride.usable, ride.problems[0].code) == ("coverage", "unit")


def test_speed_in_another_unit_is_ignored():
    columns = factories.create_ride_columns(60)
    ride = create_ride_from_columns(columns | {"speed": columns["speed"] * 3.6}, file="kmh")
    assert ride.track.ground_speed_m_s == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize(
    ("content", "code", "pattern"),
    [
        (re.sub(r"-([\d.]+)", r"(\1)", TEXT), "bad_table", r"contains '\(13.4\)'"),
        (TEXT.replace(".", ","), "bad_table", "more values than there are column names"),
        (re.sub(r"(?m)^178\d+[.\d]*", "1.78E+09", TEXT), "rounded_times", "rounded"),
        (re.sub(r"(?m)^178\d+[.\d]*", "26:40.1", TEXT), "bad_time", "lacks hours"),
        (
            factories.encode_csv(factories.create_ride_columns(90) | {"time": np.arange(9000) * 10}),
            "time_unit",
            "unit of the time column",
        ),
        ("time,lat,lon\n03/05/2026 10:00:00,52,13\n", "ambiguous_date", "more than one way"),
        ("time,lat,lon\n", "no_rows", "no rows"),
        ("", "empty", "empty"),
        (TEXT.encode("utf-16"), "unknown_format", "UTF-8"),
        (bytes(range(256)), "unknown_format", "not in a format"),
    ],
    ids=range(10),
)
def test_invalid_tables_raise_code_and_message(read_content, content, code, pattern):
    with pytest.raises(RideError, match=pattern) as error:
        read_content(content)
    assert error.value.code == code


def test_invalid_cell_drops_one_row(read_content):
    ride = read_content(TEXT.replace(f",{RIDE['az'][500]}\n", ",#DIV/0!\n"))
    assert (len(ride.motion), [problem.code for problem in ride.problems]) == (1199, ["bad_values"])


def test_time_of_day_is_unwrapped_or_joined_with_date(read_content):
    rows = [("2026-05-31", "23:59:58"), ("2026-05-31", "23:59:59"), ("2026-06-01", "00:00:00")]
    content = "".join(f"{day},{time},52.0000{i},13\n" for i, (day, time) in enumerate(rows))
    assert read_content("note,time,lat,lon\n" + content).track.time_s.tolist() == [86398, 86399, 86400]
    dated = read_content("date,time,lat,lon\n" + content)
    assert (dated.clock, dated.track.time_s[-1]) == ("local", datetime(2026, 6, 1, tzinfo=UTC).timestamp())


def test_simra_gives_coverage_and_no_samples_on_fix_rows(read_content):
    columns = {"lat": RIDE["lat"], "lon": RIDE["lon"], "X": RIDE["ax"], "Y": RIDE["ay"], "Z": RIDE["az"]}
    table = factories.encode_csv(
        columns | {"timeStamp": (RIDE["time"] * 1000).round().astype(int), "acc": RIDE["speed"]}
    )
    ride = read_content(f"i30#1\nkey,lat,lon,ts\n0,1.5,2.5,3\n\n=========\ni30#1\n{table}")
    assert (ride.format, ride.usable, len(ride.track), len(ride.motion)) == ("simra", "coverage", 12, 1188)
    assert ride.track.accuracy_m == pytest.approx(5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_non_ascii_units_are_read_in_common_encodings(read_content, encoding):
    header = "time,lat (°),lon (°),speed,ax (m/s²),ay (m/s²),az (m/s²)"
    assert_matches_ride(read_content(f"{header}\n{ROWS}".encode(encoding)))


def test_label_in_a_legacy_encoding_keeps_its_rows(read_content):
    content = f"{HEADER},label\n" + ROWS.replace("\n", ",Pavé\n")
    ride = read_content(content.encode("cp1252"))
    assert_matches_ride(ride)
    assert [label.text for label in ride.labels] == ["pav\ufffd"]


def test_unknown_unit_is_reported_with_its_header(read_content):
    ride = read_content(TEXT.replace("az", "az (ft/s2)"))
    assert (ride.usable, ride.problems[0].code) == ("coverage", "unit")
    assert "'az (ft/s2)'" in ride.problems[0].message


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_chunks_end_at_any_line_ending(read_content, monkeypatch, line_ending):
    monkeypatch.setattr(parser, "_CHUNK_BYTES", 999)
    assert_matches_ride(read_content(TEXT.replace("\n", line_ending)))
