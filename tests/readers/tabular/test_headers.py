import numpy as np
import pytest

from geoannot.errors import RideError
from tests.readers import factories

RIDE = factories.create_ride_columns(90, rate_hz=25)
FIXES = factories.get_fix_columns(RIDE)
POSITIONS = {"lat": FIXES["lat"], "lon": FIXES["lon"]}
ELAPSED_S = FIXES["time"] - factories.START_S


@pytest.mark.parametrize("headers", [("N/S", "E/W"), ("lat_dir", "lon_dir"), ("LatitudeRef", "LongitudeRef")])
@pytest.mark.parametrize(("letters", "signs"), [("SW", (-1, -1)), ("nw", (1, -1)), ("NE", (1, 1))])
def test_hemisphere_columns_set_the_sign(read_content, headers, letters, signs):
    hemispheres = {header: np.full(90, letter) for header, letter in zip(headers, letters, strict=True)}
    track = read_content(factories.encode_csv(FIXES | hemispheres)).track
    assert (track.lat[0], track.lon[0]) == (signs[0] * FIXES["lat"][0], signs[1] * FIXES["lon"][0])


@pytest.mark.parametrize(
    "times",
    [
        {"millis": 1000 * ELAPSED_S},
        {"micros": 1e6 * ELAPSED_S},
        {"time": 70_000 + ELAPSED_S // 60 * 100 + ELAPSED_S % 60},
        {"time": 70_000 + ELAPSED_S},
        {"time": np.full(90, "2026:05:12:07:00:08:00:GMT"), "time_in_s": FIXES["time"]},
    ],
    ids=["millis", "micros", "hhmmss", "seconds", "unreadable text"],
)
def test_time_notations_give_the_same_steps(read_content, times):
    time_s = read_content(factories.encode_csv(times | POSITIONS)).track.time_s
    np.testing.assert_allclose(time_s - time_s[0], ELAPSED_S)


def test_common_prefix_of_headers_is_ignored(read_content):
    ride = read_content(factories.encode_csv({f"trip_sample_{name}": RIDE[name] for name in RIDE}))
    assert (ride.usable, len(ride.track)) == ("roughness", 90)


def test_table_of_trips_is_not_a_track(read_content):
    columns = {f"{end}_{name}": values for end in ("start", "end") for name, values in FIXES.items()}
    with pytest.raises(RideError, match="neither latitude and longitude"):
        read_content(factories.encode_csv(columns))


@pytest.mark.parametrize("exponent", ["×10^−", "E\u200e-", "E−", "·10^-"])
def test_exponent_in_a_locale_s_notation_is_read(read_content, exponent):
    texts = np.array([f"{10 * value:.4f}{exponent}1" for value in RIDE["az"]])
    ride = read_content(factories.encode_csv(RIDE | {"az": texts}))
    np.testing.assert_allclose(ride.motion.accel_m_s2[2], RIDE["az"], atol=1e-4)
