from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.file_status import FileStatus
from geoannot.core.ride import Problem
from geoannot.readers.discovery import Source
from geoannot.server.assessments import add_private_outliers, assess_files, format_volunteer_message
from geoannot.settings import Mode

ROOT = Path("/srv/rides")
DIGEST, OTHER_DIGEST = "0123456789abcdef", "fedcba9876543210"
OUTLIER, NOT_RELEASED = Problem("outlier", "It is an outlier."), Problem("not_released", "It is waiting.")


def assess_statuses(*recordings, rider="rider-01", prefix=""):
    """Return the assessment of one upload, whose `recordings` are the keywords of their statuses."""
    name, path = f"{prefix}{rider}/{DIGEST}/ride.zip", ROOT / rider / DIGEST / "ride.zip"
    source = Source(path=path, name=name, rider=rider, mode=Mode.BICYCLE, files=(path,))
    statuses = [
        FileStatus(
            rider, f"{name}/{index}.csv", **{"use": "roughness", "problems": (), "path": path} | fields
        )
        for index, fields in enumerate(recordings)
    ]
    return assess_files(statuses, [source], [ROOT], {rider})[rider][f"{DIGEST}/ride.zip"]


@pytest.mark.parametrize(
    ("use", "codes", "expected"),
    [
        ("roughness", [], "published"),
        ("coverage", ["not_released"], "waiting"),
        ("roughness", ["not_released", "all_withheld"], "withheld"),
        ("roughness", ["all_private"], "withheld"),
        ("roughness", ["outlier", "not_released"], "outlier"),
        ("skipped", ["outside_map"], "unused"),
        ("paired", ["paired"], "paired"),
    ],
)
def test_each_status_has_one_state(use, codes, expected):
    assert (
        assess_statuses({"use": use, "problems": [Problem(code, "Text.") for code in codes]}).state
        == expected
    )


def test_archive_sums_its_rides_and_names_those_with_problems():
    assessment = assess_statuses(
        {"ridden_km": 2.0, "published_km": 1.5, "start_s": 200.0},
        {"ridden_km": 3.0, "start_s": 100.0, "problems": [NOT_RELEASED]},
        {"use": "skipped", "problems": [Problem("damaged", "It is damaged.")]},
    )
    assert assessment[:7] == ("waiting", ("2.csv: It is damaged.",), 2, 5.0, 1.5, 100.0, 200.0)
    assert [row["file"] for row in assessment.recordings] == [f"ride.zip/{index}.csv" for index in range(3)]


@given(
    rider=st.text("aä .'-", max_size=8).map("r{}1".format),
    prefix=st.sampled_from(["", f"{ROOT}/"]),
)
def test_messages_contain_no_directories(rider, prefix):
    problem = Problem("paired", f"The positions come from {prefix}{rider}/{OTHER_DIGEST}/track.gpx.")
    assessment = assess_statuses({"problems": [problem]}, rider=rider, prefix=prefix)
    assert assessment.messages == ("The positions come from track.gpx.",)
    assert assessment.related_names == (OTHER_DIGEST,)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("bug", "geoannot failed on the file: OSError: /srv/rides/rider-01"),
        ("rider_file", "rider-01/geoannot.toml must contain only a line like mode."),
        ("no_columns", "The columns are unknown. Name them under [columns] in a job file."),
        ("time_unit", "The unit is unclear. State it in the column mapping."),
    ],
)
def test_operator_advice_is_replaced(code, message):
    formatted = format_volunteer_message(Problem(code, message))
    assert "organiser" in formatted
    assert not any(term in formatted for term in ("/", "job file", "mapping"))


def test_private_run_reveals_outliers_among_unpublished_rides_only():
    waiting = FileStatus("rider-01", "a.csv", "roughness", (NOT_RELEASED,))
    published = FileStatus("rider-01", "b.csv", "roughness", (), published_km=1.0)
    private = [status._replace(problems=(OUTLIER,)) for status in (waiting, published)]
    merged = add_private_outliers([waiting, published], private)
    assert [status.problems for status in merged] == [(OUTLIER, NOT_RELEASED), ()]
