import re

import pytest

from geoannot.errors import RideError
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
FIXES = factories.get_fix_columns(RIDE)
TRIATHLON_LEGS = ((slice(400), "swimming"), (slice(400, None), "cycling"))


def test_waypoints_and_invalid_heights_are_ignored(read_content):
    content = (
        factories.encode_gpx(RIDE)
        .replace("<trk>", '<wpt lat="1" lon="2"/><trk>')
        .replace("<time>", "<ele>?</ele><time>")
    )
    assert read_content(content).track.lat.tolist() == FIXES["lat"].tolist()


def test_entities_are_rejected(read_content, tmp_path):
    private = factories.write_file(tmp_path / "private.txt", "running")
    for value in ('"running"', f'SYSTEM "{private.as_uri()}"'):
        content = factories.encode_gpx(RIDE, sport="&sport;").replace(
            "<gpx", f"<!DOCTYPE gpx [<!ENTITY sport {value}>]><gpx"
        )
        with pytest.raises(RideError) as error:
            read_content(content)
        assert error.value.code == "xml_entities"


def test_only_the_cycling_leg_of_a_triathlon_is_read(read_content):
    swim, ride = (
        factories.encode_gpx({k: v[part] for k, v in RIDE.items()}, sport=sport)
        for part, sport in TRIATHLON_LEGS
    )
    track = read_content(swim.removesuffix("</gpx>") + ride[ride.index("<trk>") :]).track
    assert track.lat.tolist() == FIXES["lat"][4:].tolist()


@pytest.mark.parametrize("markup", [b"<name>A & B</name>", b"<name>\xe9</name>", b"<x:color>red</x:color>"])
def test_invalid_markup_loses_no_point(read_content, markup):
    ride = read_content(factories.encode_gpx(RIDE).encode().replace(b"<trkseg>", markup + b"<trkseg>"))
    assert (ride.track.lat.tolist(), ride.problems[0].code) == (FIXES["lat"].tolist(), "invalid_xml")


@pytest.mark.parametrize("date", ["0000-00-00", "0001-01-01", "2026-02-30"])
def test_points_with_an_invalid_date_are_dropped_and_counted(read_content, date):
    ride = read_content(factories.encode_gpx(RIDE).replace("2026-05-28", date, 2))
    assert ride.track.time_s.tolist() == FIXES["time"][2:].tolist()
    assert "2 without a valid time" in ride.problems[0].message


def test_segment_for_each_point_is_no_pause(read_content):
    content = factories.encode_gpx(RIDE).replace("</trkpt>", "</trkpt></trkseg><trkseg>")
    assert not len(read_content(content).track.breaks)


def test_track_of_a_route_planner_is_rejected(read_content):
    content = re.sub(r'<gpx( creator="[^"]*")?', '<gpx creator="BRouter-1.7"', factories.encode_gpx(RIDE))
    with pytest.raises(RideError) as error:
        read_content(content)
    assert error.value.code == "planned_route"
