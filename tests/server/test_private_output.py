"""A private output is served only to direct requests on loopback, and never as a campaign's public map."""

import json

import httpx
import pytest

from geoannot.osm import DEMO_EXTRACT
from tests.server.sites import read_documented_proxy_directives, start_process, start_proxy


def write_output(directory, *, is_private):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "index.html").write_text("the map")
    (directory / "manifest.json").write_text(json.dumps({"geoannot_version": "0", "private": is_private}))
    return directory


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "rides.example.org"])
def test_private_output_is_refused_on_other_hosts(cli, tmp_path, host, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("opened a socket"))
    result = cli("serve", write_output(tmp_path / "map", is_private=True), "--host", host)
    assert (result.status, "only on loopback" in result.err) == (2, True)


def test_campaign_refuses_a_private_job_and_a_private_output(cli, tmp_path):
    (tmp_path / "job.toml").write_text(f'rides = "rides"\nosm = "{DEMO_EXTRACT}"\nprivate = true')
    for arguments in (
        ["--job", "job.toml"],
        [write_output(tmp_path / "map", is_private=True), "--rides", "rides"],
    ):
        result = cli("serve", *arguments, "--port", 0)
        assert (result.status, "private" in result.err) == (2, True)
    assert not (tmp_path / "rides").exists()


@pytest.mark.slow
def test_private_output_is_refused_through_a_proxy_and_for_a_foreign_host(tmp_path):
    directory = write_output(tmp_path / "map", is_private=False)
    write_output(directory / "nested", is_private=True)
    with (
        start_process(directory, "--port", 0) as (_, url),
        start_proxy(tmp_path / "default", url) as default_url,
        start_proxy(tmp_path / "documented", url, directives=read_documented_proxy_directives()) as proxy_url,
        httpx.Client(trust_env=False) as http,
    ):
        assert http.get(proxy_url).text == http.get(f"{url}nested/").text == "the map"
        assert http.get(f"{proxy_url}nested/index.html").status_code == 403

        write_output(directory, is_private=True)
        assert http.get(url).headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert http.get(url, headers={"Host": "localhost:1"}).text == "the map"
        for headers in (
            {"Host": "rides.example.org"},
            {"X-Forwarded-For": "127.0.0.1"},
            {"Via": "1.1 proxy"},
        ):
            assert http.get(url, headers=headers).status_code == 403
        assert http.get(default_url).status_code == http.get(proxy_url).status_code == 403
