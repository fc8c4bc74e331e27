"""What a run reveals and withholds with default settings."""

import json
import os
import shutil

import pytest

from geoannot.errors import UsageError
from geoannot.pipeline.job import make_job
from geoannot.pipeline.runner import run_job
from tests.campaigns import read_published_files


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 3),
        ({"privacy_radius": 0}, 1),
        ({"privacy_radius": 0, "min_riders": 2}, 2),
        ({"private": True}, 1),
    ],
)
def test_the_rider_threshold_is_three_unless_privacy_is_off(options, expected):
    assert make_job({"rides": "rides", **options}).settings.min_riders == expected


def test_a_private_run_never_defaults_to_the_public_directory_of_a_job_file(tmp_path):
    (tmp_path / "job.toml").write_text('rides = "rides"\nout = "site"\nstore = "store"\nmin_riders = 5')
    job = make_job({"private": True}, job_file=tmp_path / "job.toml")
    assert job.out.is_relative_to(tmp_path / "store")
    assert (job.settings.min_riders, job.settings.privacy_radius_m) == (1, 0)


@pytest.mark.slow
def test_the_public_map_needs_three_riders_and_the_private_one_has_everything(campaign):
    public = campaign.run(min_riders=None)
    assert campaign.read_table("sections").riders.min() == 3
    assert all(text in str(public) for text in ("fewer than 3 riders", "in privacy zones", "--private"))

    before = read_published_files(campaign.out)
    for directory in (campaign.out, campaign.out / "mine"):
        with pytest.raises(UsageError, match="public output directory"):
            campaign.run(private=True, out=directory)
    assert read_published_files(campaign.out) == before

    private = campaign.run(private=True, out=None)
    assert private.km_ridden == pytest.approx(public.km_ridden + public.km_withheld, abs=0.01)
    assert (read_manifest(private.out)["private"], read_manifest(campaign.out)["private"]) == (True, False)
    assert private.out.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_deleting_a_ride_does_not_lift_its_zones(campaign):
    # A short recording in the middle of another ride hides that part of it.
    ride = campaign.files[0]
    header, *rows = ride.read_text().splitlines()
    rows = [f"{float(row.partition(',')[0]) + 86_400},{row.partition(',')[2]}" for row in rows]
    ride.with_name("short.csv").write_text("\n".join([header, *rows[len(rows) // 2 :][:1000]]))
    campaign.run()
    before = campaign.read_table("sections")
    ride.with_name("short.csv").unlink()
    summary = campaign.run()
    assert campaign.read_table("sections").equals(before)
    shutil.rmtree(campaign.store / "cache")
    (campaign.store / "kept/ledger.sqlite").unlink()
    assert campaign.run().verdicts[0].visible_km > summary.verdicts[0].visible_km


@pytest.mark.slow
def test_nested_layouts_give_the_map_of_the_flat_one(campaign):
    campaign.run(min_riders=2)
    expected = read_published_files(campaign.out)
    for index, file in enumerate(campaign.files):
        os.renames(file, campaign.rides / f"2026-0{5 + index % 2}" / file.parent.name / file.name)
    campaign.run(min_riders=2)
    assert read_published_files(campaign.out) == expected


@pytest.mark.slow
def test_one_person_in_two_directories_counts_once_and_shares_zones(campaign):
    campaign.run(min_riders=2)
    expected = campaign.read_table("sections")[["edge_id", "from_m", "riders", "passes"]]
    os.renames(campaign.files[0], campaign.rides / "weekend" / "ride.csv")
    summary = campaign.run(min_riders=2)
    assert campaign.read_table("sections")[expected.columns].equals(expected)
    assert "one address: rider-01, weekend" in str(summary)


@pytest.mark.slow
def test_a_duplicate_belongs_to_its_first_uploader_and_a_copy_stays_simulated(campaign):
    campaign.run()
    original, copy = campaign.files[-1], campaign.rides / "rider-01" / "a.csv"
    shutil.copy2(original, copy)
    os.utime(copy, (0, 0))
    uses = {status.path: status.use for status in campaign.run().verdicts}
    assert (uses[original], uses[copy]) == ("roughness", "skipped")
    assert read_manifest(campaign.out)["simulated"]


@pytest.mark.slow
def test_an_unreleased_ride_changes_no_byte_of_the_output(campaign):
    new_ride = campaign.files[0]
    new_ride.rename(campaign.directory / "new.csv")
    campaign.run()
    before = read_published_files(campaign.out)
    (campaign.directory / "new.csv").rename(new_ride)
    options = {"osm": campaign.arguments[3], "privacy_radius_m": 100, "min_riders": 1, "workers": 1}
    job = make_job({"rides": campaign.rides, "out": campaign.out, "store": campaign.store, **options})
    status = run_job(job, is_released=lambda source: source.path != new_ride).verdicts[0]
    assert read_published_files(campaign.out) == before
    assert (status.use, status.problems[0].code, status.published_km) == ("roughness", "not_released", 0)
