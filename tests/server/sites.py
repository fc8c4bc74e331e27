"""A real server on loopback, and files to send to it."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import pandas as pd

from geoannot.operations.invite import invite_participant
from geoannot.osm import DEMO_EXTRACT
from geoannot.storage.database import CampaignDatabase
from geoannot.storage.store import Store
from tests.campaigns import Campaign
from tests.conftest import skip_or_fail


def wait_until(condition, timeout_s=240):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.2)


class Site(Campaign):
    def create_link(self, name, *, consent=True, operator=False):
        link = (
            f"/v/{invite_participant(CampaignDatabase(Store.open(self.store)), name, is_operator=operator)}/"
        )
        if consent and not operator:
            self.http.post(link + "agree").raise_for_status()
        return link

    def upload_file(self, link, name, content):
        return self.http.put(f"{link}files/{quote(name, safe='')}", content=content)

    def list_files(self, link):
        return self.http.get(link + "status").json()["files"]

    def get_manifest(self):
        response = self.http.get("/manifest.json")
        return response.json() if response.is_success else {}

    def wait_for_run(self, link):
        """Wait until the server is idle, and return the status of the volunteer with `link`."""
        wait_until(lambda: not self.http.get(link + "status").json()["updating"])
        return self.http.get(link + "status").json()


@contextmanager
def start_process(*arguments, limits="", environment=None):
    """Run ``geoannot serve`` with `arguments`, and yield its process and its URL."""
    code = (
        "import functools, geoannot.cli, geoannot.server.app as app, geoannot.server.republishing as module\n"
        f"app.Limits = functools.partial(app.Limits, {limits})\nmodule.DEBOUNCE_S = 0.3\ngeoannot.cli.main()"
    )
    command = [sys.executable, "-c", code, "serve", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, env=environment
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield process, url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_server(directory, *, settings="privacy_radius_m = 0", port=0, **options):
    """Serve the campaign in `directory`. By default, privacy is off, so each ride is published at once."""
    site, job = Site(directory), directory / "job.toml"
    job.write_text(f'rides = "rides"\nosm = "{DEMO_EXTRACT}"\nout = "out"\nstore = "store"\n{settings}')
    with (
        start_process("--job", job, "--port", port, **options) as (site.process, site.url),
        httpx.Client(base_url=site.url, timeout=240, trust_env=False) as site.http,
    ):
        yield site


def create_gpx(number, sport="cycling"):
    points = "".join(
        f'<trkpt lat="{48 + i * 5e-5:.6f}" lon="{number}">'
        f"<time>2026-05-{number:02}T10:{i // 60:02}:{i % 60:02}Z</time></trkpt>"
        for i in range(200)
    )
    return f'<gpx version="1.1"><trk><type>{sport}</type><trkseg>{points}</trkseg></trk></gpx>'.encode()


def create_export():
    """Return a Strava export with a ride, a run, a damaged ride and a ride that was entered by hand."""
    export = io.BytesIO()
    with zipfile.ZipFile(export, "w") as archive:
        listing = "Activity ID,Activity Date,Activity Name,Activity Type,Filename\n"
        listing += "1,x,Ride,Ride,activities/1.gpx\n2,x,Run,Run,activities/2.gpx\n"
        listing += "3,x,Ride,Ride,activities/3.fit\n4,x,Ride,Ride,\n"
        archive.writestr("activities.csv", listing)
        archive.writestr("activities/1.gpx", create_gpx(4))
        archive.writestr("activities/2.gpx", create_gpx(5, "running"))
        archive.writestr("activities/3.fit", b"")
        archive.writestr("contacts.csv", "Email\nsomeone@example.org\n")
    return export.getvalue()


def create_route_gpx(fleet_directory, *, rider, day, route=0):
    """Return a GPS track along a ride of the fleet, on `day`. Each `rider` index has other endpoints."""
    fixes = pd.read_csv(sorted(fleet_directory.glob("rides/*/*.csv"))[route], usecols=["lat", "lon"]).dropna()
    fixes = fixes[fixes.ne(fixes.shift()).any(axis=1)].iloc[15 * (rider + 1) : -15 * (rider + 1)]
    points = "".join(
        f'<trkpt lat="{lat + day * 1e-6:.7f}" lon="{lon:.7f}">'
        f"<time>2026-05-{day:02}T{8 + rider:02}:{index // 60:02}:{index % 60:02}Z</time></trkpt>"
        for index, (lat, lon) in enumerate(zip(fixes.lat, fixes.lon, strict=True))
    )
    return f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>'.encode()


@contextmanager
def start_proxy(directory, upstream_url, *, directives=""):
    """Run nginx on loopback in front of `upstream_url`, and yield its URL, which has a path prefix."""
    executable = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if executable is None:
        skip_or_fail("needs nginx on PATH")
    directory.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    temporary_paths = (
        f"{name}_temp_path {directory};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/pid; events {{}}\n"
        f"http {{ access_log off; {' '.join(temporary_paths)} server {{ listen 127.0.0.1:{port};\n"
        f"location /rides/ {{ proxy_pass {upstream_url}; {directives} }} }} }}"
    )

    def is_listening():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    command = [executable, "-p", directory, "-c", directory / "nginx.conf", "-e", directory / "error.log"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(is_listening, timeout_s=20)
            yield f"http://127.0.0.1:{port}/rides/"
        finally:
            process.kill()


def read_documented_proxy_directives():
    """Return the directives of the nginx example in the documentation, without its ``proxy_pass``."""
    text = (Path(__file__).parents[2] / "docs" / "campaign.md").read_text()
    return re.search(r"proxy_pass [^;]+;(.*?)\}", text, re.DOTALL)[1]
