import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import geoannot
from geoannot.core.geodesy import compute_distance_m
from geoannot.errors import GeoannotError, UsageError
from geoannot.osm import DEMO_EXTRACT
from geoannot.storage.store import Store
from tests.campaigns import read_published_files

pytestmark = pytest.mark.slow


REPOSITORY = Path(__file__).parents[2]
OUTPUTS = {
    *("edges.parquet", "sections.parquet", "edges.pmtiles", "index.html", "report.html", "edges.gpkg"),
    *("edges.csv", "roughness.tif", "manifest.json", "osm/maproulette.geojsonl", "osm/suggestions.osm"),
}


def get_skip_codes(summary):
    return {Path(v.file).name: v.problems[0].code for v in summary.skipped}


def edit_csv(path, change, *, to=None):
    change(pd.read_csv(path)).to_csv(to or path, index=False)


def test_a_run_maps_the_streets_ridden_and_follows_their_true_roughness(campaign, fleet_directory):
    before = read_published_files(campaign.rides)
    summary = campaign.run(privacy_radius_m=0)

    assert (summary.rides_used, summary.skipped) == (8, [])
    assert read_published_files(campaign.rides) == before
    files = read_published_files(campaign.out)
    assert files.keys() >= OUTPUTS
    assert sorted(json.loads(files["manifest.json"])["files"]) == sorted(files)
    sections, truth = campaign.read_table("sections"), pd.read_parquet(fleet_directory / "truth.parquet")
    both = sections.assign(at=sections.from_m.round(-1)).merge(
        truth.assign(at=truth.from_m.round(1).round(-1)), on=["edge_id", "at"], suffixes=("", "_true")
    )
    assert both.length_m.sum() > 0.6 * sections.length_m.sum()
    assert both.iri_m_per_km.corr(both.iri_m_per_km_true, method="spearman") > 0.5
    edges = campaign.read_table()
    assert edges.length_m.sum() == pytest.approx(summary.km_ridden * 1000, rel=1e-3)
    assert (edges.riders <= edges.passes).all()
    assert edges.last_month.str.fullmatch(r"2026-\d\d").all()


def test_no_output_names_a_rider_a_file_a_path_or_a_day(campaign):
    campaign.files[0].rename(campaign.files[0].with_name("telltale-file.csv"))
    campaign.files[0].parent.rename(campaign.rides / "telltale-rider")
    campaign.run(since="2026-01-17")

    tables = {
        name: campaign.read_table(name).drop(columns="geometry").to_csv().encode()
        for name in ("edges", "sections")
    }
    for name, content in (read_published_files(campaign.out) | tables).items():
        assert not re.search(rb"telltale|rider-0|2026-\d\d-\d\d", content), name
        assert str(campaign.directory).encode() not in content, name


def test_nothing_is_published_near_where_a_lone_rider_starts_or_ends(campaign):
    rider = campaign.files[0].parent
    campaign.run(rides=sorted(rider.iterdir()), privacy_radius_m=200)

    for name in ("edges", "sections"):
        lines = shapely.segmentize(shapely.from_wkb(campaign.read_table(name).geometry), 0.00002)
        lon, lat = shapely.get_coordinates(lines).T
        for file in rider.iterdir():
            track = geoannot.read_ride(file).track
            assert all(
                (compute_distance_m(lon, lat, track.lon[i], track.lat[i]) > 200).all() for i in (0, -1)
            )


def test_a_ride_that_is_all_hidden_reports_it_and_leaves_valid_empty_files(campaign):
    summary = campaign.run(rides=campaign.files[0], privacy_radius_m=2000)

    assert "--private" in str(summary)
    assert read_published_files(campaign.out).keys() >= OUTPUTS
    assert campaign.read_table().empty
    assert json.loads((campaign.out / "manifest.json").read_text())["rides"] == 0


def test_a_hidden_ride_changes_no_byte_of_the_output(campaign):
    campaign.run()
    before = read_published_files(campaign.out)
    (campaign.rides / "hidden-rider").mkdir()

    def shorten_ride(table):
        excerpt = table.iloc[len(table) // 2 :].head(3000)  # far from the rider's home, so not a housemate's
        return excerpt.assign(time=excerpt.time + 86_400, az=excerpt.az * 1.01)

    edit_csv(campaign.files[0], shorten_ride, to=campaign.rides / "hidden-rider" / "short.csv")
    assert campaign.run().rides_used == 9
    assert read_published_files(campaign.out) == before


def test_each_unusable_file_gets_its_reason_and_stops_nothing(campaign):
    first, rider = campaign.files[0], campaign.files[0].parent
    (rider / "empty.csv").touch()
    (rider / "=notes.txt").write_text("Went for a ride today.\n")
    shutil.copy(first, rider / "zz-again.csv")
    edit_csv(
        first, lambda t: t.assign(lat=t.lat - 10, time=t.time + 9999, az=t.az * 1.01), to=rider / "abroad.csv"
    )
    summary = campaign.run()

    assert summary.rides_used == 8
    codes_by_file = get_skip_codes(summary)
    assert codes_by_file.keys() == {"empty.csv", "=notes.txt", "zz-again.csv", "abroad.csv"}
    assert (codes_by_file["abroad.csv"], codes_by_file["zz-again.csv"]) == ("outside_map", "repeat")
    with summary.report.open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 12


def test_a_slow_recording_gives_coverage_and_nulls(campaign):
    edit_csv(campaign.files[0], lambda t: t[t.lat.notna()])
    campaign.run(rides=campaign.files[0], privacy_radius_m=0)

    edges = campaign.read_table()
    assert edges.length_m.sum() > 500
    assert edges[["iri_m_per_km", "iri_class", "vibration_m_s2", "surface"]].isna().all(axis=None)


def test_separate_acceleration_and_track_are_paired(campaign):
    ride = campaign.files[0]
    expected = campaign.run(rides=ride, privacy_radius_m=0).km_measured
    pair_directory = campaign.directory / "pair_directory"
    pair_directory.mkdir()
    table, trips = pd.read_csv(ride), campaign.read_table().passes.sum()
    acceleration = table[["time", "ax", "ay", "az"]]
    acceleration.head(len(table) // 2).to_csv(pair_directory / "shaking-1.csv", index=False)
    acceleration.tail(len(table) // 2).to_csv(pair_directory / "shaking-2.csv", index=False)
    for name in ("track.csv", "track-again.csv"):
        table[["time", "lat", "lon", "speed", "accuracy"]].dropna(subset="lat").to_csv(
            pair_directory / name, index=False
        )
    summary = campaign.run(rides=pair_directory, privacy_radius_m=0)

    assert [status.use for status in summary.verdicts] == ["roughness", "roughness", "skipped", "paired"]
    assert summary.km_measured == pytest.approx(expected, rel=0.05)
    assert campaign.read_table().passes.sum() == pytest.approx(trips, abs=2)


def test_period_riders_and_excluded_ways_narrow_the_map(campaign):
    campaign.run()
    edges = campaign.read_table()
    month, way = edges.last_month.max(), int(edges.osm_way_id.iloc[0])

    summary = campaign.run(since=f"{month}-01")
    assert set(campaign.read_table().last_month) == {month}
    assert set(get_skip_codes(summary).values()) == {"out_of_period"}
    assert summary.files_read == 0

    campaign.run(min_riders=2)
    assert 0 < len(campaign.read_table()) < len(edges)
    assert campaign.read_table("sections").riders.min() == 2

    campaign.run(excluded_ways=[way])
    assert set(campaign.read_table().osm_way_id) == set(edges.osm_way_id) - {way}


def test_with_no_usable_ride_the_earlier_output_stays(campaign, cli):
    campaign.run()
    before = read_published_files(campaign.out)
    for file in campaign.files:
        file.write_text("damaged")

    with pytest.raises(GeoannotError, match="No ride could be used"):
        campaign.run()
    assert cli(*campaign.arguments).status == 1
    assert read_published_files(campaign.out) == before


def test_the_public_directory_may_hold_nothing_private_and_keeps_the_operators_files(campaign):
    with pytest.raises(UsageError, match="public"):
        campaign.run(out=campaign.directory)
    with pytest.raises(UsageError, match="public"):
        campaign.run(store=campaign.out / "store")
    with pytest.raises(UsageError, match="public"):
        campaign.run(out=campaign.files[0].parent)

    campaign.out.mkdir()
    (campaign.out / "index.html").write_text("my rider_output page")
    with pytest.raises(UsageError, match="did not write"):
        campaign.run()
    assert read_published_files(campaign.out) == {"index.html": b"my rider_output page"}

    (campaign.out / "index.html").rename(campaign.out / "about.html")
    campaign.run()
    campaign.run(min_riders=2)
    assert (campaign.out / "about.html").read_text() == "my rider_output page"


def test_a_script_needs_no_main_guard(campaign):
    script = campaign.directory / "script.py"
    script.write_text(f"import geoannot\nprint(geoannot.run('rides', osm={str(DEMO_EXTRACT)!r}, workers=2))")
    output = subprocess.run(
        [sys.executable, script], cwd=campaign.directory, capture_output=True, text=True, check=True
    )
    assert (output.stdout.count("Rides used: 8"), output.stderr) == (1, "")


def test_the_demo_states_that_it_is_simulated_and_can_be_explained(cli):
    summary = cli("demo").out
    assert "simulated" in summary
    manifest = json.loads(Path("output/manifest.json").read_text())
    assert manifest["simulated"]
    assert manifest["km_measured"] > 5

    edge = pd.read_parquet("output/edges.parquet").sort_values("riders").iloc[-1]
    explanation = json.loads(cli("explain", edge.edge_id, "--json", "--store", ".geoannot/cache/demo").out)
    assert explanation["iri_m_per_km"] == pytest.approx(edge.iri_m_per_km, abs=0.01)
    # Some of the demo's riders start at one address, and count as one.
    groups = summary.partition("at one address: ")[2].partition(".")[0].split("; ")
    households = {rider: group for group in groups for rider in group.split(", ")}
    assert len({households.get(row["rider"], row["rider"]) for row in explanation["passes"]}) == edge.riders
    assert edge.edge_id in cli("explain", edge.osm_way_id, "--store", ".geoannot/cache/demo").out
    assert cli("explain", "w1n1", "--store", ".geoannot/cache/demo").status == 1


def test_the_demo_does_not_replace_a_real_map(campaign, cli):
    for file in campaign.files:
        edit_csv(file, lambda table: table.drop(columns="simulated"))
    campaign.run()
    assert cli("demo", "--out", campaign.out).status == 2


@pytest.mark.parametrize("job", sorted((REPOSITORY / "jobs").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_jobs_run_as_they_are(job, cli):
    (Store.open(Path(".geoannot")).persistent_directory / "secret").write_bytes(bytes(32))
    assert cli("run", "--job", job).status == 0
    assert json.loads(Path("output/manifest.json").read_text())["km_measured"] > 0.5


def test_the_real_london_ride_gives_plausible_values_on_its_streets_alone(shared, campaign):
    directory = shared / "rides" / "london"
    campaign.run(rides=directory / "ride.csv", osm=directory / "streets.osm.pbf", privacy_radius_m=0)

    edges, track = campaign.read_table(), geoannot.read_ride(directory / "ride.csv").track
    assert 250 < edges.length_m.sum() < 450  # of 550 m; the rest is off this map of car roads
    assert edges.iri_m_per_km.dropna().between(1, 20).all()
    assert np.average(edges.iri_m_per_km.notna(), weights=edges.length_m) > 0.8
    assert np.average(edges.surface.notna(), weights=edges.length_m) > 0.5
    midpoints = shapely.line_interpolate_point(shapely.from_wkb(edges.geometry), 0.5, normalized=True)
    assert all(compute_distance_m(track.lon, track.lat, p.x, p.y).min() < 25 for p in midpoints)


def test_the_real_berlin_ride_gives_its_route_as_coverage(shared, campaign):
    directory = shared / "rides" / "berlin"
    summary = campaign.run(
        rides=directory / "VM2_493290084", osm=directory / "streets.osm.pbf", privacy_radius_m=0
    )

    assert 1.6 < summary.km_ridden < 2.6
    assert campaign.read_table()[["iri_m_per_km", "surface"]].isna().all(axis=None)
