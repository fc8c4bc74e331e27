"""The store, job file, fleet and tables that commit 3a8143f wrote still open."""

import json

import geopandas
import pytest

import geoannot
from geoannot.pipeline.job import make_job
from geoannot.pipeline.job_history import load_job_history
from geoannot.storage.database import CampaignDatabase, Participant
from geoannot.storage.store import Store


def test_invitations_consent_and_surface_overrides_survive_the_migration(release_directory):
    expected = json.loads((release_directory / "campaign.json").read_text())
    database = CampaignDatabase(Store.open(release_directory / "campaign/store"))
    assert {name: database.get_participant_by_token(token) for name, token in expected["tokens"].items()} == {
        "rider-01": Participant("rider-01", is_operator=False, has_consented=True, is_revoked=False),
        "rider-02": None,
        "organiser": Participant("organiser", is_operator=True, has_consented=False, is_revoked=False),
    }
    assert [participant.is_revoked for participant in database.list_participants()] == [False, False, True]
    assert database.get_surface_overrides() == expected["marks"]


def test_the_job_history_equals_the_job_file(release_directory):
    job = make_job({}, job_file=release_directory / "campaign/job.toml")
    assert load_job_history(job.store) == [job]
    assert (job.settings.privacy_radius_m, job.settings.columns) == (50, {"lat": "Breite"})


@pytest.mark.slow
def test_a_run_replaces_the_output_with_the_same_zones_and_overrides(release_directory, cli):
    directory = release_directory / "campaign"
    ((edge_id, surface),) = json.loads((release_directory / "campaign.json").read_text())["marks"].items()
    released = geopandas.read_parquet(directory / "output/sections.parquet")
    assert cli("tiles", directory / "output/edges.parquet", "--out", "edges.pmtiles").status == 0
    assert cli("explain", edge_id, "--store", directory / "store").status == 0

    summary = geoannot.run(job=directory / "job.toml")
    current = geopandas.read_parquet(directory / "output/sections.parquet")
    assert (summary.rides_used, summary.notes[0]) == (4, "The riders are simulated.")
    assert set(released.columns) <= set(current.columns)
    assert set(zip(current.edge_id, current.from_m, strict=True)) == set(
        zip(released.edge_id, released.from_m, strict=True)
    )
    assert set(current.surface[current.edge_id == edge_id]) == {surface}
