import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.core.file_status import FileStatus
from geoannot.core.ride import Problem
from geoannot.errors import UsageError
from geoannot.storage.database import FORMAT_VERSION, CampaignDatabase
from geoannot.storage.store import Store

STATUSES = st.builds(
    FileStatus,
    rider=st.sampled_from(["", "a", "'; DROP TABLE people; --"]),
    file=st.text(),
    use=st.sampled_from(["roughness", "skipped"]),
    problems=st.lists(st.builds(Problem, st.text(), st.text()), max_size=2).map(tuple),
    published_km=st.floats(0, 1e3),
    path=st.sampled_from([Path("rides/a.csv"), Path("m\udcfcller.csv")]),
)


@given(statuses=st.lists(STATUSES, max_size=5))
def test_file_statuses_round_trip(tmp_path_factory, statuses):
    database = CampaignDatabase(Store.open(tmp_path_factory.getbasetemp() / "statuses"))
    database.replace_file_statuses(statuses)
    assert database.get_file_statuses() == statuses
    assert database.get_file_statuses("a") == [status for status in statuses if status.rider == "a"]


def test_a_newer_database_is_refused(tmp_path):
    store = Store.open(tmp_path)
    with closing(sqlite3.connect(store.database)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(UsageError, match="newer"):
        CampaignDatabase(store).list_participants()
