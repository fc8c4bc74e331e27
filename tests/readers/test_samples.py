"""Compare real files with the values that their sources state."""

from datetime import datetime

import fitdecode
import numpy as np
import pytest

from geoannot.preprocessing import read_ride
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.preprocessing.pairing import can_pair, pair_recordings

# The counts are those that the sources state, minus stale and repeated rows.
SAMPLES = [
    ("androsensor/*.csv", 1061, 2000, 0.5, 3998.0, "coverage"),
    ("fit/garmin*", 10677, 0, None, 12691.0, "coverage"),
    ("fit/2019*", 13348, 0, None, 20967.0, "coverage"),
    ("fit/sample*", 0, 0, None, None, "nothing"),
    ("gpx/bike_zwin.gpx", 1786, 0, None, 6865.167, "coverage"),
    ("gpx/no_times.gpx", 296, 0, None, None, "coverage"),
    ("gpx/osmand_ghent.gpx", 3179, 0, None, 5358.0, "coverage"),
    ("phyphox/android_1.2.0.xls", 0, 623 - 1, 208.97, 2.977, "nothing"),
    ("phyphox/android_full.zip", 193, 38569, 200.0, 192.886, "coverage"),
    ("phyphox/android_pause_gps_only.zip", 31, 0, None, 562.669 + 38.810, "coverage"),
    ("phyphox/ios_no_meta.zip", 35, 10577, 100.68, 105.048, "coverage"),
    ("phyphox/ios_semicolon_no_gps.zip", 0, 422, 100.79, 4.177, "nothing"),
    ("physics_toolbox/2023*", 0, 29806 - 52, 198.3, 1939.216, "nothing"),
    ("physics_toolbox/D2SB4206.FIT", 1477, 0, None, 1918.0, "nothing"),
    ("physics_toolbox/bike_citytrack1.csv", 131, 18252 - 2579, 100, 157.232, "roughness"),
    ("physics_toolbox/bike_citytrack2.csv", 289 - 1, 29558, 100, 296.726, "roughness"),
    ("sensor_logger/android_1.28.zip", 205, 12048, 59.36, 202.948, "nothing"),
    ("sensor_logger/ios_1.49_first90s.zip", 92 - 1, 9030, 100.46, 89.918, "roughness"),
    ("sensor_logger/ios_1.8.2.json", 5 - 2, 80 - 1, 9.96, 7.913, "coverage"),
    ("strava_export/export_min.zip", 326, 0, None, 1428.0, "nothing"),
    ("tcx/mapmyride_biking.tcx", 3105, 0, None, 3105.053, "coverage"),
    ("tcx/sup_activity_1.tcx", 111, 0, None, 1112.0, "nothing"),
    ("../rides/berlin/VM2*", 232, 5226, 7.35, 710.762, "coverage"),
    ("../rides/kempen/track.geojson", 1993, 0, None, None, "coverage"),
    ("../rides/london/ride.csv", 3699, 40208, 196, 205.595, "roughness"),
]


@pytest.fixture
def read_sample(shared):
    return lambda pattern, **options: read_ride(next((shared / "formats").glob(pattern)), **options)


def get_problem_codes(ride):
    return {problem.code for problem in ride.problems}


@pytest.mark.parametrize(("pattern", "fix_count", "sample_count", "rate_hz", "duration_s", "usable"), SAMPLES)
def test_metadata_equals_stated_values(
    read_sample, pattern, fix_count, sample_count, rate_hz, duration_s, usable
):
    ride = read_sample(pattern)
    metadata = RideMetadata.from_ride(ride)
    assert (metadata.gps_fixes, metadata.accel_samples, metadata.usable) == (fix_count, sample_count, usable)
    assert metadata.accel_rate_hz == (rate_hz and pytest.approx(rate_hz, rel=0.005))
    assert metadata.duration_s == pytest.approx(duration_s, abs=0.002)
    is_carried = any(name in pattern for name in ("ios_1.49", "android_full", "ios_no_meta"))
    assert ("loose_phone" in get_problem_codes(ride)) == is_carried
    assert ("in_vehicle" in get_problem_codes(ride)) == pattern.endswith((".FIT", "android_1.28.zip"))


@pytest.mark.parametrize(
    ("pattern", "lat", "lon", "time"),
    [
        ("androsensor/*.csv", 22.506311, 88.3356, "2020-01-17T17:12:15.878Z"),
        ("fit/garmin*", 43.7133930, -79.3660663, "2011-09-25T13:00:22Z"),
        ("fit/2019*", 31.2534180, 121.4245758, "2019-02-17T07:10:28Z"),
        ("gpx/bike_zwin.gpx", 51.375554, 3.389536, "2025-08-31T09:57:07.797+02:00"),
        ("phyphox/android_full.zip", 65.1562399, 25.6897486, "2026-01-03T10:43:32.342Z"),
        ("physics_toolbox/bike_citytrack1.csv", 48.37150551, 10.89200421, "1970-01-01T14:34:43.532Z"),
        ("sensor_logger/ios_1.49*", 47.0596182, 11.6682490, "2025-12-01T10:41:04.320Z"),
        ("sensor_logger/*.json", 47.1291155, 15.2117543, "2022-06-14T03:15:05.473Z"),
        ("tcx/mapmyride_biking.tcx", 35.2310184, -82.4132703, "2022-11-12T15:58:31.4735Z"),
    ],
)
def test_first_fix_equals_stated_value(read_sample, pattern, lat, lon, time):
    track = read_sample(pattern).track
    assert (track.lat[0], track.lon[0]) == pytest.approx((lat, lon), abs=1e-7)
    assert track.time_s[0] == pytest.approx(datetime.fromisoformat(time).timestamp(), abs=0.002)


@pytest.mark.parametrize(
    ("pattern", "expected_m_s2"),
    [
        ("androsensor/*.csv", [-2.3032, 5.4995, 7.9188]),
        ("phyphox/*.xls", [0.02871, -0.04786, 9.84886]),
        ("phyphox/ios_semicolon*", [0.06269, -0.03508, 0.13855]),
        ("physics_toolbox/bike_citytrack1.csv", 9.80665 * np.array([0.045, -0.0059, 0.9655])),
        ("sensor_logger/android*", [1.42373, 6.9344, 7.51107]),
        ("sensor_logger/ios_1.49*", [0.25055 - 0.44942, -0.36259 - 6.54034, 1.48273 - 7.29331]),
    ],
)
def test_first_acceleration_equals_stated_value(read_sample, pattern, expected_m_s2):
    assert read_sample(pattern).motion.accel_m_s2[:, 0] == pytest.approx(expected_m_s2, abs=1e-4)


def test_phyphox_pause_is_restored(read_sample):
    track = read_sample("phyphox/android_pause*").track
    resumed_s = datetime.fromisoformat("2024-10-23T15:54:06.664Z").timestamp()
    assert track.time_s[track.breaks] == pytest.approx([resumed_s], abs=0.002)


@pytest.mark.slow
def test_recordings_with_one_hour_clock_offset_are_paired(read_sample):
    motion, track = (read_sample(f"physics_toolbox/{name}", mode="car") for name in ("2023*", "*.FIT"))
    assert can_pair(RideMetadata.from_ride(motion), RideMetadata.from_ride(track))
    paired_ride, track_index = pair_recordings(motion, [read_sample("fit/2019*", mode="car"), track])
    assert (track_index, paired_ride.usable, get_problem_codes(paired_ride)) == (
        1,
        "roughness",
        {"paired", "holes", "clipping"},
    )
    start_s = datetime.fromisoformat("2023-02-28T11:41:59.305+01:00").timestamp()
    assert paired_ride.motion.time_s[0] == pytest.approx(start_s + 2.7, abs=0.5)  # the clocks differ


def test_fit_fields_equal_fitdecode_default_output(shared):
    path = shared / "formats/physics_toolbox/D2SB4206.FIT"
    with fitdecode.FitReader(path) as reader:
        records = [m for m in reader if m.frame_type == fitdecode.FIT_FRAME_DATA and m.name == "record"]
    track = read_ride(path).track
    assert track.time_s.tolist() == [m.get_value("timestamp").timestamp() for m in records]
    assert track.lon * 2**31 / 180 == pytest.approx([m.get_value("position_long") for m in records], abs=0.01)
    assert track.speed_m_s == pytest.approx([m.get_value("enhanced_speed") for m in records])
    assert track.height_m == pytest.approx([m.get_value("enhanced_altitude") for m in records])
