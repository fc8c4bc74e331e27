"""The reading path that `run`, `inspect`, `match` and `classify` share."""

import json
import shutil
from functools import partial

import pandas as pd
import pytest

from geoannot.osm import DEMO_EXTRACT
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.readers.discovery import find_sources


@pytest.fixture
def mixed_rides(campaign):
    """A directory with a pair of halves, a ride and its duplicate, and an empty file."""
    directory = campaign.directory / "mixed"
    directory.mkdir()
    table = pd.read_csv(campaign.files[0])
    table[["time", "ax", "ay", "az"]].to_csv(directory / "motion.csv", index=False)
    table[["time", "lat", "lon"]].dropna().to_csv(directory / "track.csv", index=False)
    for name in ("a.csv", "b.csv"):
        shutil.copy(campaign.files[2], directory / name)
    (directory / "empty.csv").touch()
    return directory


@pytest.mark.slow
def test_every_command_reports_the_same_problems(campaign, mixed_rides, cli):
    statuses = campaign.run(rides=mixed_rides, privacy_radius_m=0).verdicts
    messages = {status.file: [problem.message for problem in status.problems] for status in statuses}
    assert [status.use for status in statuses] == ["roughness", "skipped", "skipped", "roughness", "paired"]
    for worker_count in (1, 2):
        lines = cli("inspect", mixed_rides, "--json", "--workers", worker_count).out.splitlines()
        assert {line["file"]: line["problems"] for line in map(json.loads, lines)} == messages
    for arguments in (
        ["match", "--osm", DEMO_EXTRACT, "--out", "matched"],
        ["classify", "--out", "a.parquet"],
    ):
        call = cli(*arguments, mixed_rides)
        assert call.status == 0
        assert all(f"{name}: {messages[name][0]}" in call.err for name in ("b.csv", "empty.csv"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["match", "--osm", DEMO_EXTRACT, "--out", "matched"], ["classify", "--out", "a.parquet"]]
)
def test_every_command_takes_a_column_mapping(campaign, cli, arguments):
    table = pd.read_csv(campaign.files[0]).rename(columns={"lat": "p", "lon": "q", "az": "r"})
    table.to_csv("logger.csv", index=False)
    run_command = partial(cli, *arguments, "logger.csv")
    assert run_command().status == 1
    assert run_command("--column", "lat=p", "--column", "lon=q", "--column", "az=r").status == 0


def test_a_bug_skips_one_source_and_logs_the_traceback(campaign, caplog):
    def get_file_name(ride):
        return 1 / 0 if ride.file.endswith("001.csv") else ride.file

    sources = find_sources([campaign.files[0].parent])
    (_, failed), (_, succeeded) = read_sources(sources, ReadOptions(extract_ride=get_file_name))
    assert [problem.code for _, problem in failed.skipped] == ["bug"]
    assert [ride.value for ride in succeeded.rides] == [sources[1].name]
    assert "Traceback" in caplog.text
