"""Test the map across a republish, with Chromium's HTTP cache on. Request routing would disable it."""

import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.browser import browser  # noqa: F401
from tests.conftest import skip_or_fail
from tests.publish.maps import STREET_MAP, WAYS, wait_until_idle, write_test_map

# ruff: noqa: F811
pytestmark = pytest.mark.slow

NGINX_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    types {{ text/html html; text/css css; text/javascript js; }}
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root "{root}"; }}
}}
"""
RELEASE_NUMBERS = count(1)
TILES_OFFSET_POSITION = 56
CAMERA_FRAGMENT = "#map=14/{1}/{0}".format(*STREET_MAP.convert_to_lon_lat(200, -100))


def pad_archive(path, size_bytes=30_000):
    """Move the tiles beyond the client's first request, as in a city, so that they are cached separately."""
    content = bytearray(path.read_bytes())
    [tiles_offset] = struct.unpack_from("<Q", content, TILES_OFFSET_POSITION)
    struct.pack_into("<Q", content, TILES_OFFSET_POSITION, tiles_offset + size_bytes)
    content[tiles_offset:tiles_offset] = bytes(size_bytes)
    path.write_bytes(content)


def publish_release(directory):
    """Replace each file of the map by renaming, and return the IRI that identifies this release."""
    number = next(RELEASE_NUMBERS)
    staging_directory = directory.with_name("staging")
    staging_directory.mkdir(exist_ok=True)
    iri = 20.0 + number
    ways = {way: WAYS[way] for way in list(WAYS)[: 3 + number % 3]} | {2: {"iri_m_per_km": iri}}
    write_test_map(staging_directory, ways, title=f"Release {iri}")
    pad_archive(staging_directory / "edges.pmtiles")
    # Without Cache-Control, a browser reuses a file for a tenth of its age, so old files stay cached.
    modified_s = time.time() - 1e6 + 10 * number
    for source in [path for path in staging_directory.rglob("*") if path.is_file()]:
        target = directory / source.relative_to(staging_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.utime(source, (modified_s, modified_s))
        source.replace(target)
    return iri


def wait_until_listening(port, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while True:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


@pytest.fixture(params=["geoannot", "nginx"])
def host(request, tmp_path):
    """Serve a map with `geoannot serve` or with nginx's defaults, and yield its directory and URL."""
    directory = tmp_path / "output"
    publish_release(directory)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "geoannot", "serve", directory, "--port", str(port)]
    if request.param == "nginx":
        nginx = (
            shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin") or skip_or_fail("needs nginx")
        )
        (tmp_path / "nginx.conf").write_text(NGINX_CONFIGURATION.format(port=port, root=directory))
        command = [nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            wait_until_listening(port)
            yield directory, f"http://127.0.0.1:{port}/"
        finally:
            process.terminate()


@pytest.fixture
def phone(browser):
    context = browser.new_context(viewport={"width": 375, "height": 667}, reduced_motion="reduce")
    yield context.new_page()
    context.close()


def assert_shows_release(page, iri):
    """Assert that the document, its data and its tiles are all of the release with `iri`."""
    expect(page.locator("h1")).to_have_text(f"Release {iri}", timeout=30_000)
    page.wait_for_function("window.geoannotMap || document.querySelector('#notice')?.textContent")
    assert page.locator("#notice").text_content() == ""
    wait_until_idle(page)
    assert page.evaluate("DATA.repairSegments[0].iri_m_per_km") == pytest.approx(iri)
    features = "geoannotMap.querySourceFeatures('tiles', {sourceLayer: 'edges'})"
    assert max(page.evaluate(f"{features}.map((feature) => feature.properties.iri_m_per_km ?? 0)")) == iri
    expect(page.locator("#notice")).to_be_hidden()


def test_map_shows_the_latest_release_after_a_reload_a_revisit_or_a_pan(phone, host):
    directory, url = host
    url += CAMERA_FRAGMENT
    phone.goto(url)
    wait_until_idle(phone)

    # The first reload caches tiles without the header, so the second requests that with a stale If-Range.
    for _ in range(2):
        iri = publish_release(directory)
        phone.reload()
        assert_shows_release(phone, iri)

    phone.goto("about:blank")
    iri = publish_release(directory)
    phone.goto(url)  # nginx's document is still fresh in the cache
    assert_shows_release(phone, iri)

    iri = publish_release(directory)
    phone.evaluate("void geoannotMap.setZoom(16)")  # the open page requests other tiles
    assert_shows_release(phone, iri)
    assert phone.evaluate("geoannotMap.getZoom()") == 16


@pytest.mark.parametrize("host", ["nginx"], indirect=True)
def test_incomplete_upload_is_reported_without_a_reload_loop_and_does_not_stay_cached(phone, host):
    directory, url = host
    data_path = directory / "assets" / "data.js"
    old_data = shutil.copy2(data_path, directory.parent / "old.js")
    iri = publish_release(directory)
    new_data = shutil.copy2(data_path, directory.parent / "new.js")
    shutil.copy2(old_data, data_path)
    phone.goto(url + CAMERA_FRAGMENT)
    expect(phone.locator("#notice")).to_contain_text("being updated", timeout=30_000)

    shutil.copy2(new_data, data_path)
    phone.get_by_role("button", name="Reload").click()
    expect(phone.locator("#notice")).to_be_hidden()
    phone.wait_for_function(
        f"window.geoannotMap && Math.abs(DATA.repairSegments[0].iri_m_per_km - {iri}) < 0.01"
    )
    assert_shows_release(phone, iri)
