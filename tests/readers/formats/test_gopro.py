import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoannot.core.ride import Clock, Usable
from geoannot.errors import RideError
from geoannot.preprocessing import read_ride, read_source
from geoannot.readers.discovery import find_sources
from geoannot.readers.formats.gopro.files import is_exported_table
from geoannot.readers.formats.gopro.gpmf import Payload, decode_payloads
from geoannot.readers.formats.gopro.timing import smooth_exported_times, spread_sample_times
from tests.readers import factories
from tests.readers.factories import START_S, create_ride_columns, get_acceleration, get_fix_columns
from tests.readers.gopro_factories import encode_entry, encode_nested, encode_payloads, write_mp4

COLUMNS = create_ride_columns(40, rate_hz=200)
PAYLOADS = encode_payloads(COLUMNS)


def read_results(*paths):
    return [result for source in find_sources(paths) for result in read_source(source)]


def get_messages(ride):
    return dict(ride.problems)


def assert_matches_columns(ride, *, time_tolerance_s=0.002):
    fixes = get_fix_columns(COLUMNS)
    assert (ride.format, ride.clock, ride.usable) == ("gopro", Clock.UTC, Usable.ROUGHNESS)
    np.testing.assert_allclose(ride.motion.accel_m_s2, get_acceleration(COLUMNS), atol=0.002)
    np.testing.assert_allclose(ride.motion.time_s, COLUMNS["time"], rtol=0, atol=time_tolerance_s)
    for name in ("lat", "lon"):
        expected = np.interp(ride.track.time_s, fixes["time"], fixes[name])
        np.testing.assert_allclose(getattr(ride.track, name), expected, rtol=0, atol=1e-6)
    assert np.isnan(ride.track.accuracy_m).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gps_key": b"GPS9"},
        {"axes": "XzY"},
        {"axes": "YxZ", "model": "Hero6 Black", "has_timestamps": False},
        {"axes": "yXZ", "model": "Fusion", "has_timestamps": False},
        {"axes": "ZXY", "model": "Camera", "has_timestamps": False},
    ],
    ids=str,
)
def test_each_model_gives_the_same_ride(tmp_path, options):
    ride = read_ride(write_mp4(tmp_path / "video", encode_payloads(COLUMNS, **options)))
    assert_matches_columns(ride)
    expected_gyro = np.array([[0.1], [0.2], [0.3]]) + 0.01 * ride.motion.accel_m_s2
    np.testing.assert_allclose(ride.motion.gyro_rad_s, expected_gyro, atol=0.002)


def test_uneven_batches_give_even_times(tmp_path):
    ride = read_ride(
        write_mp4(tmp_path / "video", encode_payloads(COLUMNS, has_timestamps=False, jitter_rows=14))
    )
    assert_matches_columns(ride, time_tolerance_s=0.03)
    np.testing.assert_allclose(np.diff(ride.motion.time_s), 0.005, rtol=0.01)


@given(st.lists(st.integers(185, 215), min_size=1, max_size=80), st.floats(-1e4, 1e4))
def test_exact_batch_starts_give_exact_sample_times(counts, first_s):
    counts = np.array(counts)
    time_s = spread_sample_times(first_s + (np.cumsum(counts) - counts) / 200, counts)
    np.testing.assert_allclose(
        time_s, first_s + np.arange(counts.sum()) / 200, atol=1e-6 if len(counts) > 1 else 0.1
    )


@pytest.mark.parametrize("gps_key", [b"GPS5", b"GPS9"])
def test_rows_without_a_fix_are_dropped_and_counted(tmp_path, gps_key):
    ride = read_ride(write_mp4(tmp_path / "video", encode_payloads(COLUMNS, gps_key=gps_key, unfixed_s=5)))
    assert_matches_columns(ride)
    assert ride.track.time_s[0] == pytest.approx(START_S + 5, abs=0.01)
    assert get_messages(ride)["no_fix"].startswith("50 of the camera's 400 GPS rows")
    assert not len(
        read_ride(write_mp4(tmp_path / "poor", encode_payloads(COLUMNS, gps_key=gps_key, dop=99))).track
    )


@pytest.mark.parametrize(("created_s", "clock"), [(START_S, Clock.LOCAL), (1_451_606_400, Clock.ELAPSED)])
def test_camera_without_gps_uses_its_own_date_unless_that_was_reset(tmp_path, created_s, clock):
    ride = read_ride(
        write_mp4(tmp_path / "video", encode_payloads(COLUMNS, gps_key=None), created_s=created_s)
    )
    assert (ride.clock, len(ride.track)) == (clock, 0)
    assert ride.motion.time_s[0] == pytest.approx(START_S if clock.dated else 7, abs=0.01)


def test_time_lapse_without_timestamps_is_timed_by_gps():
    payloads = encode_payloads(COLUMNS, has_timestamps=False)
    telemetry, _ = decode_payloads(Payload(index / 15, data) for index, data in enumerate(payloads))
    np.testing.assert_allclose(np.diff(telemetry.gps["time"]), 0.1, rtol=0.01)


def test_bare_payloads_are_read_without_accessories_and_up_to_a_truncation(read_content):
    accessory = encode_nested(b"DEVC", encode_entry(b"DVID", b"L", b"\0\0\0\2", 4))
    assert_matches_columns(read_content(accessory.join(PAYLOADS)))
    ride = read_content(b"".join(PAYLOADS)[:-100])
    assert len(ride.motion) == 39 * 200
    assert get_messages(ride)["dropped_rows"].startswith("1 of the 40 telemetry payloads")


def test_damaged_payloads_leave_a_gap(tmp_path):
    ride = read_ride(write_mp4(tmp_path / "video", [*PAYLOADS[:10], bytes(99), bytes(99), *PAYLOADS[12:]]))
    expected_s = np.delete(COLUMNS["time"], np.s_[2000:2400])
    np.testing.assert_allclose(ride.motion.time_s, expected_s, rtol=0, atol=0.002)
    assert get_messages(ride)["dropped_rows"].startswith("2 of the 40")


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, len(PAYLOADS[0]) - 1) | st.integers(0, 100), st.integers(0, 255)))
def test_corrupt_payload_does_not_affect_the_values_of_the_others(changes):
    data = bytes(changes.get(index, byte) for index, byte in enumerate(PAYLOADS[3]))
    telemetry, _ = decode_payloads(map(Payload, range(4), [*PAYLOADS[:3], data], strict=True))
    np.testing.assert_allclose(
        telemetry.accel.values[:, :600], np.array(get_acceleration(COLUMNS))[:, :600], atol=0.002
    )


def test_unusable_videos_name_the_cause(tmp_path, read_content):
    with pytest.raises(RideError, match=r"no GoPro telemetry.*original file") as error:
        read_ride(write_mp4(tmp_path / "edited.mp4", []))
    assert error.value.code == "no_telemetry"
    with pytest.raises(RideError, match=r"truncated.*battery") as error:
        read_content(write_mp4(tmp_path / "video", PAYLOADS).read_bytes()[:50_000])
    assert error.value.code == "damaged"


@pytest.mark.parametrize("has_timestamps", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("GX010056.MP4", "GX020056.MP4", "GL010056.LRV", "GX010056.THM"),
        ("GOPR0056.MP4", "GP010056.MP4", "GOPR0056.LRV", "GOPR0056.THM"),
        ("gh010056.mp4", "gl020056.lrv", "gl010056.lrv", "gh020056.thm"),
        (f"{'f' * 16}/GX010056.MP4", f"{'0' * 16}/GX020056.MP4", "GL010056.LRV", f"{'1' * 16}/GX010056.THM"),
    ],
    ids=lambda names: names[0],
)
def test_chapters_are_one_ride_without_their_previews(tmp_path, names, has_timestamps):
    directory, payloads = tmp_path / "rides" / "anna", encode_payloads(COLUMNS, has_timestamps=has_timestamps)
    paths = [directory / name for name in names]
    for path, chapter in zip(paths, [payloads[:25], payloads[25:], payloads[:25], []], strict=True):
        write_mp4(path, chapter)
    archive = factories.write_file(
        tmp_path / "card.zip", factories.encode_zip({name: (directory / name).read_bytes() for name in names})
    )
    assert [source.rider for source in find_sources([directory.parent])] == ["anna"]
    for inputs, file in [
        ([directory.parent], "anna"),
        (paths, directory.as_posix()),
        ([archive], archive.as_posix()),
    ]:
        (ride,) = read_results(*inputs)
        assert ride.file == f"{file}/{names[0]}"
        assert_matches_columns(ride)
        assert not len(ride.motion.breaks)


def test_chapter_without_a_fix_gets_the_time_of_the_next(tmp_path):
    payloads = encode_payloads(COLUMNS, unfixed_s=10, has_timestamps=False)
    write_mp4(tmp_path / "GX010056.MP4", payloads[:10])
    write_mp4(tmp_path / "GX020056.MP4", payloads[10:])
    assert_matches_columns(*read_results(tmp_path))


def test_chapters_that_are_not_consecutive_stay_apart(tmp_path, read_statuses):
    later = encode_payloads(COLUMNS | {"time": COLUMNS["time"] + 3600})
    for name, payloads in {
        "GX010056": PAYLOADS,
        "GX020056": later,
        "GX030056": [],
        "GX040056": later,
    }.items():
        write_mp4(tmp_path / f"{name}.MP4", payloads)
    factories.write_file(tmp_path / "GX010057.THM", b"\xff\xd8\xff")
    assert read_statuses(tmp_path) == {
        **dict.fromkeys(["GX010056.MP4", "GX020056.MP4", "GX040056.MP4"], "roughness"),
        "GX030056.MP4": "no_telemetry",
        "GX010057.THM": "auxiliary_file",
    }


def encode_table(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]).encode()


def create_export(layout, rows=slice(None)):
    """Return the tables of `rows` of `COLUMNS`, by the suffix of their names. The first row has no fix."""
    columns = {name: values[rows] for name, values in COLUMNS.items()}
    fixes, (x, y, z) = get_fix_columns(columns), get_acceleration(columns)
    time_ms, fix_ms = (1000 * (time_s - columns["time"][0]) for time_s in (columns["time"], fixes["time"]))
    dates, fix_dates = (list(map(factories.format_iso_time, table["time"])) for table in (columns, fixes))
    ones = np.ones(len(fix_ms))
    gps, fix_type = (fixes["lat"], fixes["lon"], ones, fixes["speed"], ones), np.append(0, 3 * ones[1:])
    if layout == "milliseconds":
        header = "Milliseconds,Latitude,Longitude,Altitude,Speed,Speed3D,TS,GpsAccuracy,GpsFix"
        return {
            "-accl": encode_table("Milliseconds,AcclX,AcclY,AcclZ", time_ms, x, y, z),
            "-gyro": encode_table("Milliseconds,GyroX,GyroY,GyroZ", time_ms, x / 50, y / 50, z / 50),
            "-gps": encode_table(header, fix_ms, *gps, 1e6 * fixes["time"], 420 * ones, fix_type),
        }
    header = "cts,date,GPS (Lat.) [deg],GPS (Long.) [deg],GPS (Alt.) [m]"
    if layout == "GPS5":
        accel_header = ",".join(f'"Accelerometer ({axis}) [m/s2]"' for axis in "zxy")
        gyro_header = ",".join(f"Gyroscope ({axis}) [rad/s]" for axis in "zxy")
        header += ",GPS (2D speed) [m/s],GPS (3D speed) [m/s],precision,fix"
    else:
        accel_header, gyro_header = "Accelerometer [m/s²],1,2", "Gyroscope [rad/s],1,2"
        header += ",GPS (2D) [m/s],GPS (3D) [m/s],GPS (DOP),GPS (fix)"
    dop = ones * (420 if layout == "GPS5" else 4.2)
    return {
        "_HERO9 Black-ACCL": encode_table(f"cts,date,{accel_header}", time_ms, dates, z, x, y),
        "_HERO9 Black-GYRO": encode_table(f"cts,date,{gyro_header}", time_ms, dates, z / 50, x / 50, y / 50),
        f"_HERO9 Black-{layout}": encode_table(header, fix_ms, fix_dates, *gps, dop, fix_type),
        "_HERO9 Black-SHUT": encode_table(
            "cts,date,Exposure time (shutter speed) [s]", fix_ms, fix_dates, ones
        ),
    }


@pytest.mark.parametrize("layout", ["milliseconds", "GPS5", "GPS9"])
def test_exported_tables_of_all_chapters_are_one_ride(tmp_path, layout):
    for suffix, data in create_export(layout, slice(4000)).items():
        factories.write_file(tmp_path / f"GX010056{suffix}.csv", data)
    for suffix, data in create_export(layout, slice(4000, None)).items():
        factories.write_file(tmp_path / f"GX020056{suffix}.csv.gz", gzip.compress(data))
    (ride,) = read_results(tmp_path)
    assert_matches_columns(ride)
    np.testing.assert_allclose(ride.motion.gyro_rad_s, ride.motion.accel_m_s2 / 50, atol=1e-5)
    assert get_messages(ride)["no_fix"].startswith("2 of")


def test_exported_times_lose_their_steps_but_not_their_gaps():
    true_s = np.delete(np.arange(20_000) / 200, np.s_[7100:7500])
    exported_s = true_s + 0.011 * (true_s // 1 % 5 - 2)
    time_s = smooth_exported_times(exported_s)
    np.testing.assert_allclose(time_s, true_s, atol=0.015)
    np.testing.assert_allclose(np.diff(time_s), np.diff(true_s), rtol=0.01)
    shuffled_s = np.random.default_rng(0).permutation(true_s)
    np.testing.assert_array_equal(smooth_exported_times(shuffled_s), shuffled_s)


def test_renamed_tables_are_recognised_by_their_headers(read_content):
    accel, gyro, gps, _ = create_export("GPS5").values()
    assert (read_content(accel).format, read_content(accel).clock) == ("gopro", Clock.UTC)
    assert (read_content(gps).format, read_content(gps).usable) == ("gopro", Usable.COVERAGE)
    assert read_content(gps.decode().replace("(", "（").replace(")", "）").encode()).format == "gopro"
    with pytest.raises(RideError, match="Send the ACCL and GPS tables"):
        read_content(gyro)


@pytest.mark.parametrize(
    "header",
    [
        "Milliseconds,AccX,AccY,AccZ,GyroX,GyroY,GyroZ",
        "Milliseconds,Latitude,Longitude",
        "time,GPS Lat,GPS Lon",
    ],
)
def test_tables_of_other_loggers_are_not_exports(header):
    assert not is_exported_table(f"{header}\n1,2,3\n".encode())


@pytest.mark.parametrize(
    ("name", "sample_count", "fix_count", "rate_hz"),
    [("max-heromode.mp4", 2082, 191, 197.5), ("hero7.mp4", 2379, 0, 198), ("hero11.raw", 2192, 110, 199.3)],
)
def test_real_telemetry(shared, name, sample_count, fix_count, rate_hz):
    ride = read_ride(shared / "formats/gopro" / name)
    assert (ride.format, len(ride.motion), len(ride.track)) == ("gopro", sample_count, fix_count)
    np.testing.assert_allclose(np.diff(ride.motion.time_s), 1 / rate_hz, rtol=0.01)
    assert ride.motion.gyro_rad_s is not None
    assert ride.motion.accel_m_s2.mean(axis=1)[2] == pytest.approx(9.8, abs=1.5)  # each camera is upright
    if name.startswith("max"):
        assert (ride.track.lat[0], ride.track.lon[0]) == pytest.approx((33.126770, -117.327344), abs=1e-6)
        assert ride.track.time_s[17] == pytest.approx(1_574_120_716.47, abs=0.1)


def test_real_export_is_one_ride(shared):
    (ride,) = read_results(*(shared / "formats/gopro").glob("GX010056-*"))
    assert (ride.format, ride.clock, ride.usable) == ("gopro", Clock.UTC, Usable.ROUGHNESS)
    assert ride.motion.time_s[0] == pytest.approx(1_688_913_797.6, abs=0.1)
    assert ride.motion.gyro_rad_s is not None
    # The file has one gap, and one repeated reading, which is dropped.
    assert np.count_nonzero(np.abs(197 * np.diff(ride.motion.time_s) - 1) > 0.02) == 2
    assert "poor_gps" not in get_messages(ride)
