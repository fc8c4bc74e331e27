"""Runs and deletions that cannot do what they were asked must not report success, or lose the map."""

import shutil

import osmium
import pytest

from geoannot.errors import GeoannotError
from geoannot.osm import DEMO_EXTRACT
from tests.campaigns import Campaign, copy_campaign, read_published_files

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def template(fleet_directory, tmp_path_factory):
    campaign = copy_campaign(fleet_directory / "rides", tmp_path_factory.mktemp("template"))
    campaign.run(osm=shutil.copy(DEMO_EXTRACT, campaign.directory / "city.osm.pbf"))
    return campaign


@pytest.fixture
def published(template, tmp_path):
    """A campaign that has been published, and the files of its output."""
    campaign = Campaign(shutil.copytree(template.directory, tmp_path / "campaign"))
    campaign.before, campaign.extract = (
        read_published_files(campaign.out),
        campaign.directory / "city.osm.pbf",
    )
    return campaign


def test_a_run_that_lost_most_rides_stops_unless_forced(published):
    for file in published.files[1:]:
        file.unlink()
    with pytest.raises(GeoannotError, match=r"7 of its 8 rides are missing.*--force"):
        published.run(title="A new title explains nothing")
    assert read_published_files(published.out) == published.before
    assert published.run(force=True).rides_used == 1


def test_a_run_with_a_truncated_extract_stops(published):
    ridden_ways = sorted(published.read_table().osm_way_id)
    with osmium.SimpleWriter(published.directory / "cut.osm.pbf") as writer:
        for element in osmium.FileProcessor(DEMO_EXTRACT):
            if element.is_node() or (element.is_way() and element.id < ridden_ways[len(ridden_ways) // 4]):
                writer.add(element)
    with pytest.raises(GeoannotError, match="extract is complete"):
        published.run(osm=published.directory / "cut.osm.pbf")
    assert read_published_files(published.out) == published.before


@pytest.mark.parametrize("fault", ["store moved", "rides missing", "rides unmounted"])
def test_forget_refuses_if_it_cannot_find_the_files(published, cli, fault):
    moved = published.directory / "elsewhere" / "moved"
    moved.parent.mkdir()
    (published.store if fault == "store moved" else published.rides).rename(moved)
    if fault == "rides unmounted":
        published.rides.mkdir()
    call = cli("forget", "rider-01", "--yes", "--store", moved if fault == "store moved" else published.store)
    assert (call.status, "Nothing was deleted" in call.err) == (1, True)
    assert read_published_files(published.out) == published.before


def test_forget_deletes_loose_copies_and_excludes_those_of_other_riders(published, cli):
    first, second = published.files[:2]
    shutil.copy(first, published.rides / "loose.csv")
    shutil.copy(second, published.rides / "rider-02" / "copy.csv")
    assert cli("forget", "rider-01", "--yes", "--store", published.store).status == 0
    assert not (published.rides / "loose.csv").exists()
    summary = published.run(osm=published.extract)
    assert summary.rides_used == 6
    assert [(status.file, status.problems[0].code) for status in summary.skipped] == [
        ("rider-02/copy.csv", "withdrawn")
    ]


def test_a_withdrawal_leaves_the_map_even_if_the_run_fails(published, cli):
    published.extract.write_text("damaged")
    call = cli("forget", "rider-01", "--yes", "--store", published.store)
    assert (call.status, "offline" in call.err) == (1, True)
    assert read_published_files(published.out).keys() == {"index.html", "manifest.json"}
    assert published.run().rides_used == 6
    assert len(published.read_table())
