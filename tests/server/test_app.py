"""The real server on loopback, used as volunteers' scripts would."""

import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from geoannot.errors import UsageError
from tests.campaigns import read_published_files
from tests.server.sites import create_export, create_gpx, start_server, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("site"), limits="file_bytes=20_000_000") as running:
        wait_until(running.get_manifest)
        yield running


@pytest.fixture(scope="module")
def rides(fleet_directory):
    return [path.read_bytes() for path in sorted(fleet_directory.glob("rides/*/*.csv"))]


def test_without_a_token_only_the_map_is_reachable_and_it_has_ranges(site):
    part = site.http.get("/edges.pmtiles", headers={"Range": "bytes=0-6"})
    assert (part.status_code, part.content) == (206, b"PMTiles")
    assert "maplibre" in site.http.get("/").text
    for path in ("/%2e%2e/store/kept/secret", "/.geoannot-lock", "/rides", "/v/wrong/", "/v/wrong/status"):
        assert site.http.get(path).status_code in (401, 404), path
    assert site.upload_file("/v/wrong/", "ride.gpx", create_gpx(1)).status_code == 401


def test_a_ride_reaches_the_map_by_itself_and_leaves_it_when_deleted(site, rides):
    link, before = site.create_link("rider-01", consent=False), site.get_manifest()["rides"]
    assert site.upload_file(link, "ride.csv", rides[0]).status_code == 403
    site.http.post(link + "agree")

    response = site.upload_file(link, "ride.csv", rides[0])
    (stored,) = response.json()["files"]
    assert (response.status_code, stored["recordings"][0]["usable"]) == (201, "roughness")
    assert site.upload_file(link, "again.csv", rides[0]).json()["files"][0] | {"recordings": 0} == stored | {
        "new": False,
        "recordings": 0,
    }
    (listed,) = site.wait_for_run(link)["files"]
    assert site.get_manifest()["rides"] == before + 1
    assert (listed["state"], listed["recordings"][0]["use"]) == ("published", "roughness")
    assert site.http.get(f"{link}files/{stored['name']}").content == rides[0]

    assert site.http.delete(f"{link}files/{stored['name']}").is_success
    wait_until(lambda: site.get_manifest()["rides"] == before)
    assert site.list_files(link) == []


def test_volunteers_reach_only_their_files_and_a_revoked_link_nothing(site, cli):
    first, second = site.create_link("rider-02"), site.create_link("rider-03")
    name = site.upload_file(first, "ride.gpx", create_gpx(2)).json()["files"][0]["name"]
    assert site.list_files(second) == []
    for other in (name, f"../rider-02/{name}", str(site.rides / "rider-02" / name)):
        for method in ("GET", "DELETE"):
            assert site.http.request(method, f"{second}files/{quote(other, safe='')}").status_code == 404
    assert site.http.put(second + "marks/w1n1/sett").status_code == 403

    assert not any(
        first[3:-1].encode() in content for content in read_published_files(site.store / "kept").values()
    )
    assert cli("invite", "rider-02", "--revoke", "--store", site.store).status == 0
    assert site.http.get(first + "status").status_code == 401
    assert (site.rides / "rider-02" / name).exists()
    assert "rider-02\tagreed, revoked" in cli("invite", "--store", site.store).out


@pytest.mark.parametrize(
    "name", ["../../out/x.gpx", "..\\x.gpx", ".hidden", "geoannot.toml", "...", "ä" * 400]
)
def test_any_name_is_stored_as_one_visible_file_of_the_sender(site, name):
    link = site.create_link("rider-04")
    stored = site.upload_file(link, name, create_gpx(3) + b" " * len(name)).json()["files"][0]["name"]
    assert (site.rides / "rider-04" / stored).parents[1] == site.rides / "rider-04"
    assert site.http.delete(f"{link}files/{quote(stored)}").is_success


@pytest.mark.parametrize("name", ["", "..", "a/b", ".a", "a\n", "RIDER-05", "2026-05"])
def test_a_name_that_cannot_be_a_separate_directory_is_refused(site, name):
    site.create_link("rider-05")
    with pytest.raises(UsageError):
        site.create_link(name)


def test_of_an_account_export_only_the_rides_are_stored_and_the_others_have_reasons(site):
    link = site.create_link("rider-06")
    assert site.upload_file(link, "export.zip", create_export()[:-40]).status_code == 422

    response = site.upload_file(link, "export.zip", create_export())
    assert response.status_code == 201
    assert list(read_published_files(site.rides / "rider-06").values()) == [create_gpx(4)]
    expected = {
        ("export.zip/activities/2.gpx", "other_sport", "2026-05-05T10:00:00+00:00"),
        ("export.zip/activities/3.fit", "empty", None),
        ("export.zip/activity 4", "not_recorded", None),
    }
    for rejected in (response.json()["rejected"], site.http.get(link + "rejected").json()["rejected"]):
        assert {(row["file"], row["code"], row["start"]) for row in rejected} == expected
    assert site.list_files(link)[0]["first_start"] == "2026-05-04T10:00:00+00:00"
    assert site.http.delete(link + "rejected").json()["rejected"] == []


def test_a_broken_or_oversized_upload_leaves_nothing_and_can_be_sent_again(site):
    link, content = site.create_link("rider-07"), create_gpx(6)
    with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as connection:
        head = f"PUT {link}files/ride.gpx HTTP/1.1\r\nHost: x\r\nContent-Length: {len(content)}\r\n\r\n"
        connection.sendall(head.encode() + content[:1000])
        wait_until(lambda: list((site.rides / "rider-07").glob("*")))
        assert site.list_files(link) == []
    wait_until(lambda: not list((site.rides / "rider-07").glob("*")))

    assert site.upload_file(link, "big.csv", (bytes(10**6) for _ in range(21))).status_code == 413
    assert site.upload_file(link, "empty.csv", b"").status_code == 422
    assert site.upload_file(link, "ride.gpx", content).status_code == 201
    assert list(read_published_files(site.rides / "rider-07").values()) == [content]


def test_twenty_volunteers_at_once_lose_nothing_while_the_map_is_read(site):
    def upload_and_verify(number):
        link, content = site.create_link(f"volunteer-{number}"), create_gpx(number)
        assert site.upload_file(link, "ride.gpx", content).status_code == 201
        assert site.http.get("/edges.pmtiles", headers={"Range": "bytes=0-6"}).content == b"PMTiles"
        return list(read_published_files(site.rides / f"volunteer-{number}").values()) == [content]

    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(upload_and_verify, range(7, 27)))


def test_an_acknowledged_upload_outlives_a_killed_server_and_a_full_disk_is_never_acknowledged(tmp_path):
    with start_server(tmp_path) as site:
        link = site.create_link("rider-01")
        name = site.upload_file(link, "ride.gpx", create_gpx(1)).json()["files"][0]["name"]
    with start_server(tmp_path, limits="reserved_disk_bytes=10**18") as site:
        assert site.http.get(f"{link}files/{name}").content == create_gpx(1)
        assert site.upload_file(link, "more.gpx", create_gpx(2)).status_code == 507
        assert len(site.list_files(link)) == 1


def test_status_is_paginated_and_lists_files_that_the_operator_adds(site):
    link = site.create_link("rider-10")
    site.upload_file(link, "ride.gpx", create_gpx(28))
    for number in range(4):
        (site.rides / "rider-10" / f"{number}.txt").write_text("copied")
    names, url = [], "status?limit=2"
    while url:
        status = site.http.get(link + url).json()
        names, url = names + [file["name"] for file in status["files"]], status["next"]
    assert names == [file["name"] for file in site.list_files(link)]
    assert len(set(names)) == status["totals"]["files"] == 5
    assert site.http.get(link + "status?limit=0").status_code == 400


def test_only_the_operator_reaches_the_dashboard_and_the_private_map(site):
    link, operator_link = site.create_link("rider-11"), site.create_link("operator", operator=True)
    for path in ("dashboard", "map/", "map/manifest.json", "riders/rider-11/files", "marks"):
        statuses = [site.http.get(prefix + path).status_code for prefix in (operator_link, link, "/v/wrong/")]
        assert statuses == [200, 403, 401], path
    assert site.http.post(link + "release?force=true").status_code == 403
    response = site.http.get(operator_link + "map/manifest.json")
    assert (response.json()["private"], response.headers["Cache-Control"]) == (True, "no-store")
    assert site.http.get(operator_link + "map/%2e%2e/files.csv").status_code == 404


def test_inviting_again_keeps_the_role_without_a_role_option(cli):
    for options, expected in (
        (["--operator"], "operator"),
        ([], "operator"),
        (["--volunteer"], "not yet agreed"),
    ):
        assert cli("invite", "organiser", *options).status == 0
        assert cli("invite").out == f"organiser\t{expected}\n"
