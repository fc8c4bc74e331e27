import io
import os
import sys
import tarfile

import pytest

from geoannot.errors import UsageError
from geoannot.readers.discovery import find_sources
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
GPX = factories.encode_gpx(RIDE)
STRAVA = factories.create_strava_export(RIDE)


def test_sources_have_rider_mode_and_files(tmp_path):
    factories.write_files(
        tmp_path,
        {"loose.gpx": GPX, "rider-01/2026/a.gpx": GPX, "rider-02/b.gpx": GPX, "output/edges.csv": "x"}
        | {"rider-02/geoannot.toml": 'mode = "Scooter"', ".hidden/c.gpx": GPX, "rider-01/.DS_Store": "x"}
        | {"~$notes.xlsx": "x"}
        | factories.prefix_names("My Experiment", factories.encode_phyphox(RIDE))
        | factories.prefix_names("rider-02/monday", factories.encode_sensor_logger(RIDE)),
    )
    (tmp_path / "rider-01" / "loop").symlink_to(tmp_path)
    sources = find_sources([tmp_path], ignore=[tmp_path / "output"])
    assert [(source.name, source.rider, source.mode, len(source.files)) for source in sources] == [
        ("My Experiment", "", "bicycle", 3),
        ("loose.gpx", "", "bicycle", 1),
        ("rider-01/2026/a.gpx", "rider-01", "bicycle", 1),
        ("rider-02/b.gpx", "rider-02", "scooter", 1),
        ("rider-02/monday", "rider-02", "scooter", 5),
    ]


@pytest.mark.parametrize(
    ("directories", "riders"),
    [
        (["2026-05", "2026_06_03", "July 2026", "08.2026", "2026 09 Sept"], [""]),
        (["2025", "2026"], [""]),
        (["04 April", "May", "june", "other"], ["", "other"]),
        (["2026-05", "rider-01", "rider-02"], ["", "rider-01", "rider-02"]),
        (["april", "june", "rider-01", "rider-02"], ["april", "june", "rider-01", "rider-02"]),
        (["01", "02", "2001", "rider-2026-05"], ["01", "02", "2001", "rider-2026-05"]),
    ],
)
def test_date_directories_are_not_riders(tmp_path, directories, riders):
    factories.write_files(tmp_path, {f"{directory}/a.gpx": GPX for directory in directories})
    assert sorted({source.rider for source in find_sources([tmp_path])}) == riders


def test_file_under_two_input_paths_is_one_source(tmp_path):
    assert len(find_sources([tmp_path, factories.write_file(tmp_path / "a.gpx", GPX)])) == 1


@pytest.mark.parametrize("content", ['mode = "horse"', "mode: scooter", 'mod = "car"'])
def test_invalid_rider_file_skips_only_that_rider(read_statuses, tmp_path, content):
    factories.write_files(
        tmp_path, {"rider-01/a.gpx": GPX, "rider-01/geoannot.toml": content, "rider-02/a.gpx": GPX}
    )
    assert read_statuses(tmp_path) == {"rider-01/a.gpx": "rider_file", "rider-02/a.gpx": "coverage"}
    assert tmp_path / "rider-01/geoannot.toml" in find_sources([tmp_path])[0].files
    with pytest.raises(UsageError, match=r"geoannot\.toml"):
        find_sources([tmp_path / "rider-01"])


def test_upload_directory_is_not_a_rider(tmp_path):
    names = ["0123456789abcdef/a.gpx", "fedcba9876543210/a.gpx", "fedcba9876543210/b.gpx"]
    sources = find_sources([factories.write_files(tmp_path, dict.fromkeys(names, GPX))])
    assert [source.rider for source in sources] == ["", "fedcba9876543210", "fedcba9876543210"]


def test_unpacked_export_belongs_to_its_rider_directory(tmp_path):
    factories.write_files(
        tmp_path, factories.prefix_names("rider-01", STRAVA) | factories.prefix_names("rider-02", STRAVA)
    )
    assert [source.rider for source in find_sources([tmp_path])] == ["rider-01", "rider-02"]


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject undecodable names")
def test_undecodable_names_are_escaped_and_paths_stay_usable(read_statuses, tmp_path):
    name, tar_buffer = os.fsdecode(b"caf\xe9"), io.BytesIO()
    path = factories.write_file(tmp_path / name / f"{name}.gpx", GPX)
    with tarfile.open(fileobj=tar_buffer, mode="w") as tar:
        tar.add(path, path.name)
    files = {"a.tar": tar_buffer.getvalue()} | factories.prefix_names(name, factories.encode_phyphox(RIDE))
    factories.write_files(tmp_path / name, files)
    assert {source.rider for source in find_sources([tmp_path])} == {r"caf\xe9"}
    assert read_statuses(tmp_path) == {
        r"caf\xe9/a.tar/caf\xe9.gpx": "coverage",
        r"caf\xe9/caf\xe9": "roughness",
        r"caf\xe9/caf\xe9.gpx": "coverage",
    }
    assert read_statuses(path) == {rf"{tmp_path}/caf\xe9/caf\xe9.gpx": "coverage"}
