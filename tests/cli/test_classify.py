import os
import re

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.photos import require_photos_extra
from tests.surface.factories import create_vibration_columns, write_columns

NOON_S = 1_780_315_200  # 2026-06-01 12:00 UTC


def read_output():
    return pq.read_table("out.parquet").to_pydict()


def test_output_has_a_row_per_window_with_relative_times(cli, tmp_path):
    write_columns(tmp_path / "ride.csv", create_vibration_columns(10.5, start_s=NOON_S))
    result = cli("classify", "ride.csv", "--out", "out.parquet")
    rows = read_output()
    assert result.status == 0
    assert list(rows)[:5] == ["file", "start_s", "end_s", "label", "confidence"]
    assert rows["file"] == ["ride.csv"] * 9
    assert rows["start_s"] == pytest.approx(np.arange(9), abs=0.02)
    assert rows["end_s"] == pytest.approx(np.arange(9) + 2, abs=0.02)
    assert rows["time_s"][0] == pytest.approx(NOON_S + 1, abs=0.02)
    assert rows["confidence"] == pytest.approx([rows[f"p_{c}"][i] for i, c in enumerate(rows["label"])])
    assert rows["label"][0] in result.out


def test_file_name_in_latin_1_is_escaped(cli, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    write_columns(tmp_path / "ride.csv", create_vibration_columns(5))
    (tmp_path / "ride.csv").rename(path)
    assert cli("classify", path.name, "--out", "out.parquet").status == 0
    assert read_output()["file"][0].startswith("caf")


def test_invalid_files_are_reported_and_skipped(cli, tmp_path):
    write_columns(tmp_path / "rides/valid.csv", create_vibration_columns())
    write_columns(tmp_path / "rides/short.csv", create_vibration_columns(1))
    write_columns(tmp_path / "rides/slow.csv", create_vibration_columns(60, rate_hz=8))
    (tmp_path / "rides/binary.csv").write_bytes(bytes(range(256)))
    result = cli("classify", "rides", "--out", "out.parquet")
    assert result.status == 0
    assert set(read_output()["file"]) == {"valid.csv"}
    assert all(f"Skipped {name}.csv: " in result.err for name in ("short", "slow", "binary"))
    assert "at least 15 Hz" in result.err


def test_output_path_must_have_parquet_suffix(cli, tmp_path):
    write_columns(tmp_path / "ride.csv", create_vibration_columns())
    assert cli("classify", "ride.csv", "--out", "out.csv").status == 2


def test_no_output_is_written_if_every_file_is_skipped(cli, tmp_path):
    write_columns(tmp_path / "hand.csv", create_vibration_columns())
    result = cli("classify", "hand.csv", "--mode", "walk", "--out", "out.parquet")
    assert (result.status, (tmp_path / "out.parquet").exists()) == (1, False)
    assert "sensor on the shin" in result.err


@pytest.mark.parametrize("models", [["nonsense"], ["ride.csv"], ["bicycle-surface", "walk-surface"]])
def test_invalid_model_is_a_usage_error(cli, tmp_path, models):
    write_columns(tmp_path / "ride.csv", create_vibration_columns())
    assert cli("classify", "ride.csv", "--out", "out.parquet", *(f"--model={m}" for m in models)).status == 2


def test_only_previous_output_is_overwritten(cli, tmp_path):
    original_bytes = write_columns(tmp_path / "ride.csv", create_vibration_columns()).read_bytes()
    assert cli("classify", "ride.csv", "--out", "ride.csv").status == 2
    assert (tmp_path / "ride.csv").read_bytes() == original_bytes
    assert [cli("classify", ".", "--out", "out.parquet").status for _ in range(2)] == [0, 0]


def test_rider_mode_selects_the_model(cli, tmp_path):
    for rider, mode in enumerate(("bicycle", "scooter", "car")):
        write_columns(tmp_path / f"rides/rider-0{rider}/ride.csv", create_vibration_columns())
        (tmp_path / f"rides/rider-0{rider}/geoannot.toml").write_text(f'mode = "{mode}"')
    result = cli("classify", "rides", "--out", "out.parquet")
    assert sorted(set(read_output()["model"])) == ["bicycle-surface", "scooter-sidewalk"]
    assert re.search("rider-02/ride.csv: .*no built-in model", result.err)


@pytest.mark.parametrize(
    ("mode", "directory", "names"),
    [
        ("bicycle", "sensebox-b", ["01", "02", "03"]),
        ("scooter", "day-02-01", ["013", "014", "015"]),
        ("walk", "subject-3", ["03", "01"]),
    ],
)
def test_result_of_file_is_independent_of_other_files(cli, shared, mode, directory, names):
    paths = [shared / "labelled" / mode / directory / f"{name}.csv.gz" for name in names]
    options = "--mode", mode, "--workers", "1", "--out", "out.parquet"
    assert cli("classify", *paths, *options).status == 0
    batch = pq.read_table("out.parquet")
    assert cli("classify", paths[1], *options).status == 0
    alone = pq.read_table("out.parquet")
    assert len(batch) > len(alone) > 0
    assert batch.filter(pc.field("file") == alone["file"][0]).equals(alone)


def test_output_is_independent_of_file_order(cli, shared):
    files = sorted((shared / "labelled/bicycle/lueneburg-c").iterdir())
    cli("classify", *files, "--out", "out.parquet")
    expected = read_output()
    cli("classify", *files[::-1], "--out", "out.parquet")
    assert read_output() == expected


@pytest.mark.slow
def test_photo_has_a_row_and_fuse_overrides_the_windows_that_contain_it(cli, shared, tmp_path):
    require_photos_extra()
    # The ride is stationary, so its windows have low confidence.
    write_columns(tmp_path / "rides/ride.csv", create_vibration_columns(20, rms_m_s2=0.02, start_s=NOON_S))
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: "2026:06:01 12:00:10", 0x9011: "+00:00"})
    with Image.open(sorted((shared / "labelled/photos/grass").iterdir())[0]) as image:
        image.convert("RGB").save(tmp_path / "rides/lawn.jpg", exif=exif, quality=95)

    def get_grass_times_s(*options):
        assert cli("classify", "rides", "--out", "out.parquet", *options).status == 0
        rows = read_output()
        return [
            time_s - NOON_S for time_s, c in zip(rows["time_s"], rows["label"], strict=True) if c == "grass"
        ]

    assert get_grass_times_s() == [10]
    fused_times_s = get_grass_times_s("--fuse")
    assert len(fused_times_s) > 2
    assert fused_times_s == pytest.approx([10] * len(fused_times_s), abs=1.02)
