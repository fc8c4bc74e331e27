import os
import sqlite3

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from geoannot.storage import upload_index
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.store import Store
from geoannot.storage.upload_index import Assessment, Rejection, UploadIndex, UploadTotals


@pytest.fixture
def index(tmp_path):
    database = CampaignDatabase(Store.open(tmp_path))
    database.create_token("rider-01")
    return UploadIndex(database)


def create_stats(sizes_bytes):
    return {name: os.stat_result([0] * 6 + [size, 0, 0, 0]) for name, size in sizes_bytes.items()}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(st.dictionaries(st.sampled_from(["a", "b/c", "ä", "\udcff", "d", "e"]), st.integers(0, 9)))
def test_pages_and_totals_equal_the_directory_after_synchronizing(index, sizes_bytes):
    index.synchronize_files("rider-01", create_stats(sizes_bytes))
    files = []
    while page := index.list_files("rider-01", limit=2, before=files[-1].row_id if files else None):
        files += page
    assert sorted((file.name, file.size_bytes) for file in files) == sorted(sizes_bytes.items())
    assert index.get_totals("rider-01")[:2] == (len(sizes_bytes), sum(sizes_bytes.values()))


def test_reading_a_page_and_the_totals_is_independent_of_the_file_count(index, monkeypatch):
    def count_instructions():
        calls, connect = [], sqlite3.connect

        def connect_and_count(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(lambda: calls.append(None), 1)
            return connection

        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", connect_and_count)
            assert (
                len(index.list_files("rider-01", limit=20)) == 20 <= index.get_totals("rider-01").file_count
            )
        return len(calls)

    counts = []
    for file_count in (50, 5000):
        index.synchronize_files("rider-01", create_stats(dict.fromkeys(map(str, range(file_count)), 1)))
        counts.append(count_instructions())
    assert counts[0] == counts[1] > 0


def test_only_the_latest_rejections_are_retained(index, monkeypatch):
    monkeypatch.setattr(upload_index, "MAX_REJECTIONS", 2)
    for name in "abcc":
        index.replace_rejections("rider-01", name, [Rejection(name, name, "empty", "It is empty.")])
    assert [row.rejection.file for row in index.list_rejections(None, limit=9)] == ["c", "b"]


def test_deleted_participant_leaves_no_row_and_gains_none(index):
    def add_rows():
        index.add_files("rider-01", [("secret.csv", 1, Assessment())])
        index.replace_rejections("rider-01", "a", [Rejection("a", "secret.gpx", "empty", "It is empty.")])

    add_rows()
    index.database.delete_participant("rider-01")
    add_rows()
    assert index.get_totals("rider-01") == UploadTotals()
    assert not any(text in index.database.store.database.read_bytes() for text in (b"rider-01", b"secret"))
