import io
import os
import random
import shutil
from functools import partial

import osmium
import pyarrow.parquet as pq
import pytest

from geoannot.osm import DEMO_EXTRACT
from geoannot.pipeline.reading import isolate_failure
from geoannot.pipeline.ride_tasks import TaskContext, read_source_task
from geoannot.readers.discovery import find_sources
from geoannot.selection.records import SourceTask
from geoannot.settings import Settings
from geoannot.storage.cache import compute_content_key
from geoannot.storage.store import Store
from tests.campaigns import read_published_files

pytestmark = pytest.mark.slow


def list_cache_entries(campaign):
    return sorted(path for path in (campaign.store / "cache" / "rides").rglob("*") if path.is_file())


def test_only_new_or_changed_rides_are_read_and_the_result_is_a_fresh_runs(campaign):
    new_rides, changed, deleted = campaign.files[0], campaign.files[3], campaign.files[5]
    new_rides.rename(campaign.directory / "new_rides.csv")
    assert campaign.run().files_read == 7
    assert campaign.run().files_read == 0

    (campaign.directory / "new_rides.csv").rename(new_rides)
    deleted.unlink()
    campaign.files[1].touch()
    stat = changed.stat()
    changed.write_bytes(
        changed.read_bytes().replace(b"1,", b"2,", 50)
    )  # the same size, and then the same time
    os.utime(changed, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert campaign.run().files_read == 2

    assert read_published_files(campaign.out) == campaign.run_without_cache(workers=2)
    assert len(list_cache_entries(campaign)) == 3 * 7


def test_the_order_and_the_names_of_files_change_nothing(campaign):
    campaign.run()
    for number, file in enumerate(random.Random(0).sample(campaign.files, 8)):
        file.rename(file.with_name(f"{number}.csv"))
    assert read_published_files(campaign.out) == campaign.run_without_cache()


def test_a_new_extract_matches_again_without_reading_again(campaign):
    campaign.run()
    way = int(campaign.read_table().sort_values("length_m").osm_way_id.iloc[-1])
    extract = campaign.directory / "newer.osm.pbf"
    with osmium.SimpleWriter(extract) as writer:
        for element in osmium.FileProcessor(DEMO_EXTRACT):
            if not (element.is_way() and element.id == way):
                writer.add(element)

    assert campaign.run(osm=extract).files_read == 0
    assert way not in set(campaign.read_table().osm_way_id)
    assert read_published_files(campaign.out) == campaign.run_without_cache(osm=extract)
    assert len(list((campaign.store / "cache" / "networks").iterdir())) == 1


def test_a_run_with_nothing_new_preserves_the_files_but_rebuilds_a_missing_one(campaign):
    first = campaign.run()
    expected, written_ns = (
        read_published_files(campaign.out),
        (campaign.out / "edges.parquet").stat().st_mtime_ns,
    )
    assert str(campaign.run()) == str(first)
    assert (campaign.out / "edges.parquet").stat().st_mtime_ns == written_ns

    (campaign.out / "edges.gpkg").unlink()
    campaign.run()
    assert read_published_files(campaign.out) == expected


def test_forget_lists_asks_removes_and_republishes(campaign, cli, monkeypatch):
    campaign.run()
    rider, others = campaign.files[0].parent, len(list_cache_entries(campaign)) - 6
    assert cli("invite", rider.name, "--store", campaign.store).status == 0
    for wrong in ("nobody", "..", "", "."):
        assert cli("forget", wrong, "--yes", "--store", campaign.store).status == 2

    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    declined = cli("forget", rider.name, "--store", campaign.store)
    assert declined.status == 1
    assert all(file.name in declined.err for file in rider.iterdir())
    assert len(campaign.files) == 8

    assert cli("forget", rider.name, "--yes", "--store", campaign.store).status == 0
    assert not rider.exists()
    assert len(list_cache_entries(campaign)) == others
    assert not any(
        rider.name.encode() in content for content in read_published_files(campaign.store).values()
    )
    assert read_published_files(campaign.out) == campaign.run_without_cache()


def test_forgetting_the_last_rider_empties_the_map(campaign, cli):
    last, *others = sorted(campaign.rides.iterdir())
    for rider in others:
        shutil.rmtree(rider)
    assert campaign.run(privacy_radius_m=0).edges
    assert cli("forget", last.name, "--yes", "--store", campaign.store).status == 0
    assert campaign.read_table().empty


def test_forget_clears_every_output_that_the_store_has_published(campaign, cli):
    rider, rider_output = campaign.files[0].parent, campaign.directory / "rider_output"
    campaign.run()
    campaign.run(rides=rider, out=rider_output, privacy_radius_m=0)
    (campaign.directory / "nothing").mkdir()
    assert (
        cli("run", "nothing", "--osm", DEMO_EXTRACT, "--out", "slip", "--store", campaign.store).status == 1
    )
    assert list_cache_entries(campaign)

    assert cli("forget", rider.name, "--yes", "--store", campaign.store).status == 0
    assert len(pq.read_table(rider_output / "edges.parquet")) == 0
    assert read_published_files(campaign.out) == campaign.run_without_cache()


def test_a_stray_copy_of_a_ride_changes_nothing(campaign):
    campaign.run()
    before = read_published_files(campaign.out)
    shutil.copy(campaign.files[2], campaign.rides / "a.csv")
    campaign.run()
    assert read_published_files(campaign.out) == before


def test_a_run_from_another_directory_does_not_move_the_zones(campaign, cli, monkeypatch):
    campaign.run()
    monkeypatch.chdir(campaign.rides.parent)
    call = cli("run", "rides", "--osm", DEMO_EXTRACT, "--out", "out")
    assert (call.status, "--store" in call.err) == (2, True)


def test_a_temporarily_missing_file_is_not_cached_as_bad(campaign):
    source = find_sources([campaign.rides])[0]
    task = SourceTask(source, compute_content_key(source.files))
    context = TaskContext(
        store=Store.open(campaign.store), settings=Settings(), reading_key="", matching_key=""
    )
    read_task = partial(isolate_failure, partial(read_source_task, context=context), task)
    source.path.rename(campaign.directory / "moved")
    assert read_task().skipped
    (campaign.directory / "moved").rename(source.path)
    assert read_task().rides
