import pytest

from geoannot.preprocessing import extract_export_activities
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
GPX = factories.encode_gpx(RIDE)
STRAVA = factories.create_strava_export(RIDE)


@pytest.mark.parametrize("is_archived", [True, False])
def test_strava_export_yields_activities_and_added_recordings(read_statuses, tmp_path, is_archived):
    members = STRAVA | {"mine.csv": factories.encode_csv(RIDE), "more/a.gpx": GPX}
    factories.write_files(
        tmp_path,
        {"export": factories.encode_zip(members)}
        if is_archived
        else factories.prefix_names("export", members),
    )
    expected = {
        "activities/7.gpx.gz": "coverage",
        "activities/8.gpx": "nothing",
        "activities/9.fit": "damaged",
        "activity 3": "not_exported",
    }
    assert read_statuses(tmp_path) == factories.prefix_names(
        "export", expected | {"mine.csv": "roughness", "more/a.gpx": "coverage"}
    )


def test_listed_activity_without_a_file_has_a_status(read_statuses, tmp_path):
    listing = STRAVA["activities.csv"] + "5,x,e,Ride,\n6,x,f,Ride,activities/absent.gpx\n"
    factories.write_files(tmp_path, {"export": factories.encode_zip(STRAVA | {"activities.csv": listing})})
    statuses = read_statuses(tmp_path)
    assert (statuses["export/activity 5"], statuses["export/activity 6"]) == ("not_recorded", "not_exported")


def test_every_activity_is_extracted_or_has_a_problem(read_statuses, tmp_path):
    inner = {
        "1.fit": factories.encode_fit(RIDE),
        "2.fit": factories.encode_fit(RIDE, sport=1),
        "3.fit": factories.encode_fit(RIDE, file_type=32),
    }
    garmin = {
        "DI_CONNECT/DI-Connect-Uploaded-Files/part1.zip": factories.encode_zip(inner),
        "DI_CONNECT/user.json": "{}",
    }
    factories.write_files(
        tmp_path,
        {
            "garmin.zip": factories.encode_zip(garmin),
            "strava.zip": factories.encode_zip(STRAVA),
            "a.gpx": GPX,
        },
    )
    factories.write_file(
        tmp_path / "twice.zip", factories.encode_zip({"strava.zip": factories.encode_zip(STRAVA)})
    )
    usable, unusable = extract_export_activities(tmp_path / "garmin.zip")
    assert (usable.content, usable.problem, unusable.problem.code) == (inner["1.fit"], None, "other_sport")
    for name in ("strava.zip", "twice.zip"):
        activities = list(extract_export_activities(tmp_path / name))
        assert [activity.content for activity in activities if not activity.problem] == [GPX.encode()]
        codes = [activity.problem.code for activity in activities if activity.problem]
        assert sorted(codes) == ["damaged", "not_exported", "other_sport"]
    assert extract_export_activities(tmp_path / "a.gpx") is None
    assert (
        extract_export_activities(
            factories.write_file(tmp_path / "one.zip", factories.encode_zip(factories.encode_phyphox(RIDE)))
        )
        is None
    )
    assert sorted(read_statuses(tmp_path / "garmin.zip").values()) == ["coverage", "nothing"]


def test_preprocessing_error_skips_only_its_recording(read_statuses, tmp_path):
    rounded_times = factories.encode_csv(RIDE | {"time": RIDE["time"].round(-4)})
    factories.write_file(tmp_path / "a.zip", factories.encode_zip({"1.csv": rounded_times, "2.gpx": GPX}))
    assert read_statuses(tmp_path) == {"a.zip/1.csv": "rounded_times", "a.zip/2.gpx": "coverage"}
