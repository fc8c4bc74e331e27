"""Files that were misread or wrongly refused, from the shared test data."""

import numpy as np
import pytest

import geoannot
from geoannot.matching.diagnosis import explain_unmatched_fixes
from geoannot.osm import DEMO_EXTRACT
from geoannot.preprocessing import read_source
from geoannot.preprocessing.pairing import pair_recordings
from geoannot.readers.discovery import find_sources
from geoannot.reference.profile import read_profile
from geoannot.reference.survey import read_reference


@pytest.fixture
def cases(shared):
    return shared / "field-cases"


@pytest.fixture(scope="module")
def helsinki():
    return geoannot.load_network(DEMO_EXTRACT)


@pytest.mark.parametrize(
    "pattern",
    [
        "gpx-not-well-formed/*",
        "gpx-out-of-order/*",
        "gpx-segment-per-point/*",
        "gyro-degrees/*",
        "hemisphere-columns/*",
        "numeric-hhmmss/*",
        "time-column-choice/*",
        "untimed-points-dropped/no_leading_zeros.gpx",
        "wrong-gps-date/*",
    ],
)
def test_base_ride_is_read_completely(cases, pattern):
    tracks = [geoannot.read_ride(path).track for path in cases.glob(pattern)]
    assert {(len(track), np.ptp(track.time_s), len(track.breaks)) for track in tracks} == {(287, 286, 0)}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("app-exports/SimRa.zip", "coverage"),
        ("app-exports/sl-*", "roughness"),
        ("fit-lezyne/*", "coverage"),
        ("fit-sports/fit-cycling.fit", "coverage"),
        ("fit-sports/*sport*.fit", "nothing"),
        ("linear-acceleration-in-g/*", "coverage"),
        ("long-headers/*", "roughness"),
        ("phyphox-locales/*", "roughness"),
    ],
)
def test_each_file_gives_exactly_one_recording(cases, pattern, expected):
    sources = find_sources(cases.glob(pattern))
    assert {tuple(ride.usable for ride in read_source(source)) for source in sources} == {(expected,)}


@pytest.mark.parametrize("offset_s", [0, 3, 8, 60])
def test_clock_offset_of_a_pair_is_removed(cases, offset_s):
    motion = geoannot.read_ride(cases / "pair-clock-offset/ride.csv.gz")
    track = geoannot.read_ride(cases / f"pair-clock-offset/track-{offset_s:02}.gpx")
    ride, _ = pair_recordings(motion, [track])
    assert ride.motion.time_s[0] == pytest.approx(ride.track.time_s[0], abs=0.5)


def test_real_pair_with_an_elapsed_clock_is_aligned(shared):
    paths = sorted((shared / "surveys/vermont/as-published").iterdir())
    track, motion = (geoannot.read_ride(path, mode="car") for path in paths)
    ride, _ = pair_recordings(motion, [track])
    end_s = np.datetime64("2026-04-19T23:10:51", "s").astype(float)  # from the file's name
    assert (ride.usable, ride.motion.time_s[-1]) == ("roughness", pytest.approx(end_s, abs=3))


@pytest.mark.parametrize(("name", "min_length_m"), [("every20s", 957), ("every30s", 649)])
def test_sparse_track_is_matched_near_its_fixes(cases, helsinki, name, min_length_m):
    route = geoannot.match(geoannot.read_ride(cases / f"sparse-track/{name}.gpx"), helsinki)
    fixes = route.fixes().to_pandas()
    assert np.abs(route.to_m - route.from_m).sum() >= min_length_m
    assert (fixes.matched_lat - fixes.lat).abs().max() < 0.0003
    assert explain_unmatched_fixes(route) == []


@pytest.mark.parametrize("name", ["eiri", "lwp_rwp", "points", "stato", "units_row"])
def test_survey_headers_are_recognised(cases, helsinki, name):
    reference = read_reference(cases / f"survey-headers/{name}.csv", helsinki)
    assert (reference.record_count, reference.iri_m_per_km.mean()) == (15, pytest.approx(3.7, abs=0.1))


@pytest.mark.parametrize("name", ["with_gps", "with_iri"])
def test_other_quantities_are_not_wheel_tracks(cases, name):
    assert len(read_profile(cases / f"profile-extra-columns/{name}.csv")) == 2


@pytest.mark.parametrize(("name", "message"), [("feet", "--height-unit"), ("minus9999", r"199\.75 m")])
def test_unclear_profile_is_refused(cases, name, message):
    with pytest.raises(geoannot.GeoannotError, match=message):
        read_profile(cases / f"profile-dropout-and-feet/{name}.csv")
