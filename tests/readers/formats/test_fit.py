import struct

import pytest

from geoannot.errors import RideError
from geoannot.readers.formats import fit
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
FIXES = factories.get_fix_columns(RIDE)
FIT = factories.encode_fit(RIDE)


def test_relative_timestamps_give_elapsed_clock(read_content):
    assert read_content(factories.encode_fit(RIDE, epoch_s=factories.START_S - 50)).clock == "elapsed"


@pytest.mark.parametrize("content", [FIT[:-2] + bytes(2), FIT + bytes(100)], ids=["no checksum", "padding"])
def test_missing_checksum_and_trailing_bytes_are_accepted(read_content, content):
    ride = read_content(content)
    assert ride.track.time_s.tolist() == FIXES["time"].tolist()
    assert "cut_short" not in [problem.code for problem in ride.problems]


def test_action_camera_positions_are_converted_to_utc(read_content):
    uptime_s, fit_time_s = 100, round(factories.START_S) - 631_065_600
    # A timestamp_correlation message, then gps_metadata messages with milliseconds.
    body = struct.pack("<BBBHB", 0x40, 0, 0, 162, 2) + bytes([253, 4, 0x86, 1, 4, 0x86])
    body += struct.pack("<BII", 0, fit_time_s, uptime_s)
    body += struct.pack("<BBBHB", 0x40, 0, 0, 160, 4) + bytes(
        [253, 4, 0x86, 0, 2, 0x84, 1, 4, 0x85, 2, 4, 0x85]
    )
    for index, position in enumerate(zip(FIXES["lat"], FIXES["lon"], strict=True)):
        semicircles = (round(degrees * 2**31 / 180) for degrees in position)
        body += struct.pack("<BIHii", 0, uptime_s + index, 250, *semicircles)
    ride = read_content(factories.encode_fit_container(body))
    assert (ride.clock, ride.track.time_s.tolist()) == ("utc", (FIXES["time"] + 0.25).tolist())
    assert ride.track.lat == pytest.approx(FIXES["lat"], abs=1e-7)


@pytest.mark.parametrize("limit", ["MAX_FIT_BYTES", "MAX_FIT_MESSAGES"])
def test_file_over_a_limit_is_rejected(read_content, monkeypatch, limit):
    monkeypatch.setattr(fit, limit, 10)
    with pytest.raises(RideError) as error:
        read_content(FIT)
    assert error.value.code == "too_large"
