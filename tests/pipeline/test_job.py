import json
import shutil
from dataclasses import fields
from datetime import date

import numpy as np
import pytest

from geoannot.errors import GeoannotError, UsageError
from geoannot.pipeline.job import Job, JobOptions, make_job
from geoannot.pipeline.job_history import load_job_history, save_job
from geoannot.settings import Mode, Settings
from geoannot.storage.store import Store


def create_job(tmp_path, text, **options):
    path = tmp_path / "jobs" / "job.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8-sig")
    return make_job(options, job_file=path)


def test_paths_are_read_from_the_job_files_directory_and_options_override(tmp_path):
    text = 'rides = "../rides"\nMode = "Scooter"\nsince = 2026-03-01\nprivacy-radius = 300\nworkers = 4'
    job = create_job(tmp_path, text, min_riders=3, scheduler="tcp://127.0.0.1:8786")
    assert job.rides == (tmp_path / "rides",)
    assert (job.workers, job.settings.min_riders, job.settings.privacy_radius_m) == (None, 3, 300)
    assert (job.settings.mode, job.settings.since) == (Mode.SCOOTER, date(2026, 3, 1))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("min_rider = 2", "Did you mean min_riders"),
        ("min_riders = 0", "min_riders must be at least 1, got 0"),
        ("min_riders = true", "min_riders must be an integer, got True"),
        ('since = "01/02/2026"', "YYYY-MM-DD"),
        ("since = 2026-02-01\nuntil = 2026-01-01", "period is empty"),
        ("privacy_radius_m = true", "privacy_radius_m must be a number, got True"),
        ('privacy_radius_m = "200"', "privacy_radius_m must be a number"),
        ('since = "2026-01-01garbage"', "YYYY-MM-DD"),
        ("excluded_ways = [1.5]", "list of OSM way ids"),
        ("simulated = 1", "true or false"),
        ('mode = "tram"', "bicycle, scooter"),
        ("privacy_radius_m = nan", "privacy_radius_m must be from 0"),
        ("iri_class_limits_m_per_km = [3, 2, 1, 0]", "strictly increasing"),
        ("format_version = 2", "format_version 1"),
        ("osm = ", "line 2"),
    ],
)
def test_an_invalid_job_names_the_cause(tmp_path, line, message):
    with pytest.raises(UsageError, match=message):
        create_job(tmp_path, f'rides = "rides"\n{line}\n')


def test_job_history_round_trips_and_moves_with_the_store(tmp_path):
    text = 'rides = ["a", "b"]\nuntil = 2026-03-01\nexcluded_ways = [7]\n[columns]\nlat = "Breite"'
    job = create_job(tmp_path, text, store=tmp_path / "store")
    save_job(Store.open(job.store), job)
    assert load_job_history(job.store) == [job]

    moved = tmp_path.with_name(f"{tmp_path.name}-moved")
    shutil.copytree(tmp_path, moved)
    assert load_job_history(moved / "store")[0].rides == (moved / "jobs" / "a", moved / "jobs" / "b")


def test_a_newer_store_and_a_damaged_secret_are_refused_and_preserved(tmp_path):
    store = Store.open(tmp_path / "store")
    assert store.load_secret() == store.load_secret() != Store.open(tmp_path / "other").load_secret()
    assert store.persistent_directory.stat().st_mode & 0o077 == 0
    (store.persistent_directory / "secret").write_bytes(b"short")
    with pytest.raises(GeoannotError, match="damaged"):
        store.load_secret()
    (store.persistent_directory / "store.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UsageError, match="newer"):
        Store.open(store.directory)


def test_numpy_values_and_generators_are_accepted(tmp_path):
    options = {"min_riders": np.int64(3), "privacy_radius_m": np.float32(50), "excluded_ways": np.array([7])}
    job = make_job({"rides": (path for path in [tmp_path]), **options})
    assert job.rides == (tmp_path,)
    assert job.settings == Settings(min_riders=3, privacy_radius_m=50, excluded_ways=(7,))
    assert hash(job.settings) != hash(Settings())


def test_every_setting_is_a_job_file_key():
    assert JobOptions.model_fields.keys() == {item.name for item in fields(Job) + fields(Settings)} - {
        "settings"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "rides is required"),
        (["run", "nowhere"], "nowhere does not exist"),
        (["run", ".", "--workers", "0"], "workers must be an integer of at least 1, got 0"),
        (["serve"], "no map in output"),
    ],
)
def test_a_usage_error_exits_with_2_and_names_the_cause(cli, arguments, message):
    call = cli(*arguments)
    assert (call.status, call.out) == (2, "")
    assert message in call.err
