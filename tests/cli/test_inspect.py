import gzip
import json

import pytest

from tests.photos import require_photos_extra
from tests.preprocessing.factories import (
    RIDE_WITH_OTHER_STOPS,
    RIDE_WITH_STOPS,
    RIDE_WITHOUT_STOPS,
)
from tests.readers.factories import (
    encode_csv,
    encode_fit,
    get_motion_columns,
    write_file,
)


def test_inspect_reports_pairs_duplicates_and_skipped_files(cli, tmp_path):
    motion_columns = get_motion_columns(RIDE_WITH_STOPS) | {"time": RIDE_WITH_STOPS["time"] + 3600}
    files = {
        "accel.csv": encode_csv(motion_columns),
        "watch.fit": encode_fit(RIDE_WITH_STOPS, sport=17),
        "other.csv": encode_csv(RIDE_WITH_OTHER_STOPS | {"time": RIDE_WITH_OTHER_STOPS["time"] + 9e5}),
        "notes.txt": "Dear all",
    }
    files["other again"] = gzip.compress(files["other.csv"].encode())
    for name, content in files.items():
        write_file(tmp_path / name, content)
    result = cli("inspect", *files, "--json")
    records = {record["file"]: record for record in map(json.loads, result.out.splitlines())}
    assert result.status == 0
    assert records["other.csv"] == {
        "file": "other.csv",
        "format": "plain",
        "gps_fixes": 400,
        "accel_samples": 10_000,
        "accel_rate_hz": 25.0,
        "duration_s": 399.96,
        "usable": "roughness",
        "problems": [],
        "problem_codes": [],
    }
    assert {name: (record["usable"], *record["problem_codes"]) for name, record in records.items()} == {
        "accel.csv": ("roughness", "paired"),
        "watch.fit": ("nothing", "paired"),
        "other.csv": ("roughness",),
        "other again": ("nothing", "repeat"),
        "notes.txt": ("nothing", "no_rows"),
    }
    result = cli("inspect", ".")
    assert "whose clock differs by 1 h" in result.out
    assert "watch.fit: half of a pair" in result.out
    assert "2  good for roughness and surface" in result.err


@pytest.mark.slow
def test_two_photos_are_not_duplicates(cli, shared):
    require_photos_extra()
    result = cli("inspect", *(shared / "formats/jpeg_exif").glob("*.jpg"), "--json")
    assert [json.loads(line)["problem_codes"] for line in result.out.splitlines()] == [["photo"]] * 2


def test_inspect_exit_status(cli, tmp_path):
    write_file(tmp_path / "a.csv", encode_csv(RIDE_WITHOUT_STOPS).replace("time,", "Uhr,"))
    assert cli("inspect", write_file(tmp_path / "empty", "")).status == 1
    assert cli("inspect", "missing").status == cli("inspect", "a.csv", "--column", "colour=Uhr").status == 2
    assert "good for roughness" in cli("inspect", "a.csv", "--column", "time=Uhr").out
