import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

from geoannot.core.ride import Photo, Ride
from geoannot.errors import RideError
from geoannot.preprocessing import read_ride, read_source
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.readers import registry
from geoannot.readers.discovery import find_sources
from geoannot.readers.formats.photo import read_photo
from geoannot.readers.formats.tables import read_columns
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
FIXES = factories.get_fix_columns(RIDE)
POSITIONS = np.column_stack([FIXES["lon"], FIXES["lat"]]).tolist()
TIMES = [factories.format_iso_time(time_s) for time_s in FIXES["time"]]


def encode_tcx(sport="Biking"):
    points = "".join(
        f"<Trackpoint><Time>{time}</Time><Position><LatitudeDegrees>{lat}</LatitudeDegrees>"
        f"<LongitudeDegrees>{lon}</LongitudeDegrees></Position></Trackpoint>"
        for time, (lon, lat) in zip(TIMES, POSITIONS, strict=True)
    )
    return (
        f'   <?xml version="1.0"?><TrainingCenterDatabase><Activity Sport="{sport}"><Lap><Track>'
        f"<Trackpoint><Time>{TIMES[0]}</Time></Trackpoint>{points}</Track></Lap></Activity></TrainingCenterDatabase>"
    )


def create_feature(geometry_type, coordinates, **properties):
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": geometry_type, "coordinates": coordinates},
    }


POINTS = [
    create_feature("Point", position, time=time) for position, time in zip(POSITIONS, TIMES, strict=True)
]
TRACKS = {
    "gpx": factories.encode_gpx(RIDE),
    "gpx with a BOM and spaces": "\ufeff\n " + factories.encode_gpx(RIDE),
    "gpx in UTF-16": factories.encode_gpx(RIDE).encode("utf-16"),
    "tcx": gzip.compress(encode_tcx().encode()),
    "fit": factories.encode_fit(RIDE),
    "fit, big-endian": factories.encode_fit(RIDE, order=">"),
    "fit with compressed timestamps": factories.encode_fit(RIDE, compressed=True),
    "fit, chained": b"".join(
        factories.encode_fit({k: v[part] for k, v in RIDE.items()}) for part in np.s_[:600, 600:]
    ),
    "geojson line": json.dumps(create_feature("LineString", POSITIONS, coordTimes=TIMES)),
    "geojson points": json.dumps({"type": "FeatureCollection", "features": POINTS}),
}


@pytest.mark.parametrize("name", TRACKS)
def test_track_formats_give_the_same_fixes(read_content, name):
    ride = read_content(TRACKS[name])
    assert (ride.format, ride.usable, ride.clock) == (name.split()[0].strip(","), "coverage", "utc")
    assert ride.track.time_s.tolist() == FIXES["time"].tolist()
    np.testing.assert_allclose(
        np.column_stack([ride.track.lon, ride.track.lat]), POSITIONS, atol=1e-7, rtol=0
    )


def test_multilinestring_without_times_breaks_between_lines(read_content):
    ride = read_content(
        json.dumps({"type": "MultiLineString", "coordinates": [POSITIONS[:5], POSITIONS[5:]]})
    )
    assert (ride.clock, ride.usable, ride.track.breaks.tolist()) == ("none", "coverage", [5])


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (factories.encode_gpx(RIDE)[:200], "damaged"),
        (factories.encode_fit(RIDE)[:60], "damaged"),
        ("$GPRMC,070008.00,A,6010.1768,N,02456.2336,E,0.0,0.0,120526,,,A*5D\n" * 3, "unknown_format"),
        (factories.encode_fit(RIDE, file_type=6), "not_an_activity"),
        (factories.encode_gpx(RIDE).replace("trk", "rte"), "planned_route"),
        ('[{"a": ' * 5000, "damaged"),
        ('{"name": "me"}', "unknown_format"),
        ("<html><body/></html>", "unknown_format"),
        (b"PAR1 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0 and no more", "damaged"),
    ],
    ids=range(10),
)
def test_invalid_files_raise_problem_code(read_content, content, code):
    with pytest.raises(RideError) as error:
        read_content(content)
    assert error.value.code == code


FIT = factories.encode_fit(RIDE)
COMPLETE_FILES = {
    "gpx": factories.encode_gpx(RIDE).encode(),
    "fit": FIT,
    "unsaved fit": FIT[:4] + bytes(4) + FIT[8:],
}


@given(st.sampled_from(sorted(COMPLETE_FILES)), st.floats(0.6, 0.98), st.sampled_from([b"", bytes(2)]))
def test_truncated_track_keeps_its_first_fixes(tmp_path_factory, file_format, fraction, unwritten):
    content = COMPLETE_FILES[file_format][: int(fraction * len(COMPLETE_FILES[file_format]))] + unwritten * (
        1 if file_format == "fit" else 500
    )
    ride = read_ride(factories.write_file(tmp_path_factory.getbasetemp() / "cut", content))
    assert (ride.usable, ride.problems[0].code) == ("coverage", "cut_short")
    assert len(ride.track) >= (fraction - 0.3) * len(TIMES)
    assert ride.track.lon == pytest.approx(FIXES["lon"][: len(ride.track)], abs=1e-6)
    assert ride.track.time_s == pytest.approx(FIXES["time"][: len(ride.track)], abs=0.5)


@pytest.mark.parametrize(
    ("content", "mode", "usable"),
    [
        (factories.encode_gpx(RIDE, sport="Running"), "bicycle", "nothing"),
        (factories.encode_gpx(RIDE, sport="VirtualRide"), "bicycle", "nothing"),
        (factories.encode_gpx(RIDE, sport="unknown"), "bicycle", "coverage"),
        (factories.encode_fit(factories.create_ride_columns(12, speed=1.4), sport=11), "walk", "coverage"),
        (factories.encode_fit(RIDE, sport=2), "car", "nothing"),
        (encode_tcx("Other"), "bicycle", "coverage"),
    ],
    ids=range(6),
)
def test_usable_depends_on_sport_and_mode(read_content, content, mode, usable):
    assert read_content(content, mode=mode).usable == usable


def create_valid_files():
    short = factories.create_ride_columns(6, rate_hz=25, gyro=True)
    table = io.BytesIO()
    parquet.write_table(factories.create_table(short), table)
    contents = [
        factories.encode_csv(short),
        factories.encode_csv(factories.convert_to_iso_times(short)),
        table.getvalue(),
        *TRACKS.values(),
    ]
    contents += [
        factories.encode_zip(factories.encode_phyphox(short)),
        factories.encode_sensor_logger_json(factories.encode_sensor_logger(short)),
    ]
    return [content.encode() if isinstance(content, str) else content for content in contents]


@pytest.mark.slow
@settings(max_examples=400)
@given(
    content=st.sampled_from(create_valid_files()),
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 9),
            st.binary(max_size=3)
            | st.sampled_from([b"1e308", b"-", b'"', b",", b"\n", b"inf", b"99999", b"[", b":"]),
        ),
        max_size=4,
    ),
)
def test_corrupt_files_never_raise(tmp_path_factory, content, edits):
    for fraction, deleted_bytes, inserted in edits:
        offset = int(fraction * len(content))
        content = content[:offset] + inserted + content[offset + deleted_bytes :]
    (source,) = find_sources([factories.write_file(tmp_path_factory.getbasetemp() / "damaged", content)])
    results = list(read_source(source))
    assert results
    for ride in (result for result in results if hasattr(result, "track")):
        json.dumps(vars(RideMetadata.from_ride(ride)), allow_nan=False)
        assert not ride.track.timed or (np.diff(ride.track.time_s) > 0).all()
        assert ride.motion is None or (np.diff(ride.motion.time_s) > 0).all()


def test_reader_can_yield_recordings_and_photos(tmp_path, monkeypatch):
    def read_video(file):
        frame = io.BytesIO()
        Image.new("RGB", (8, 8)).save(frame, "PNG")
        yield read_columns(RIDE)
        yield read_photo(frame.getvalue(), file=f"{file.name}/frame")

    video_format = registry.FileFormat(lambda head: head.startswith(b"VIDEO"), read_video)
    monkeypatch.setattr(registry, "FILE_FORMATS", (video_format, *registry.FILE_FORMATS))
    (source,) = find_sources([factories.write_file(tmp_path / "video", "VIDEO")])
    assert [type(result) for result in read_source(source)] == [Ride, Photo]


@pytest.mark.slow
def test_sensor_tables_import_neither_pandas_nor_other_readers(tmp_path):
    iso_columns = factories.convert_to_iso_times(RIDE)
    colon_times = np.array([time[11:-1].replace(".", ":") for time in iso_columns["time"]])
    files = {
        "numeric.csv": factories.encode_csv(RIDE | {"label": np.repeat("sett", len(colon_times))}),
        "truncated.csv": factories.encode_csv(RIDE) + "1780000012.0,,,,-",
        "iso.csv": factories.encode_csv(iso_columns),
        "time_of_day.csv": factories.encode_csv(RIDE | {"time": colon_times}),
        "phyphox.zip": factories.encode_zip(factories.encode_phyphox(RIDE)),
    }
    script = "import sys, geoannot; geoannot.read_ride(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, factories.write_files(tmp_path, files)]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "fitdecode", "lxml", "xlrd", "PIL"} & set(modules)
