"""Downloads from a fake Overpass server on the loopback interface."""

import json
import re
import socket
import threading
import time
from contextlib import suppress
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import numpy as np
import osmnx
import pyarrow.parquet as pq
import pytest

from geoannot.errors import GeoannotError
from geoannot.osm import overpass, prepare_network_for_cells
from geoannot.osm.cells import find_cells
from geoannot.osm.overpass import MAX_CELL_COUNT, SERVER_URL_VARIABLE, prepare_download
from geoannot.osm.serialization import open_network
from geoannot.version import __version__
from tests.ascii_maps import AsciiMap

STREETS = AsciiMap("A-------B-------C\n\n\n        D", ["ABC", "BD"], origin=(6.099, 50.77))
CELLS = {(60, 507), (61, 507)}
TAGS = {"highway": "residential", "smoothness": "bad"}


def build_document():
    metadata = {"version": 4, "user": "mapper-01"}
    ways = [
        {
            "type": "way",
            "id": STREETS.get_way_id(name),
            "nodes": list(name.encode()),
            "tags": TAGS,
            **metadata,
        }
        for name in STREETS.ways
    ]
    nodes = []
    for letter, position_m in STREETS.positions_m.items():
        lon, lat = STREETS.convert_to_lon_lat(*position_m)
        nodes.append({"type": "node", "id": ord(letter), "lon": lon, "lat": lat})
    return {"osm3s": {"timestamp_osm_base": "2026-05-04T03:02:01Z"}, "elements": ways + nodes}


class OverpassHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.queries += parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["data"]
        server.request_headers = self.headers
        server.stopping.wait(server.header_delay_s)
        with suppress(ConnectionError):  # the client has timed out
            self.send_response(server.initial_statuses.pop(0) if server.initial_statuses else server.status)
            self.end_headers()
            while server.has_endless_body and not server.stopping.wait(0.02):
                self.wfile.write(b" ")
            self.wfile.write(server.body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), OverpassHandler) as server:
        server.queries, server.status, server.body = [], 200, json.dumps(build_document())
        server.initial_statuses, server.header_delay_s, server.has_endless_body = [], 0, False
        server.stopping = threading.Event()
        monkeypatch.setenv(SERVER_URL_VARIABLE, f"http://127.0.0.1:{server.server_port}/api")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(overpass, "RETRY_DELAY_S", 0.05)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.stopping.set()
        server.shutdown()


def get_global_state():
    settings = {name: getattr(osmnx.settings, name) for name in osmnx.settings.__annotations__}
    return deepcopy(settings), socket.getaddrinfo


def test_each_fixed_cell_is_requested_once(server, tmp_path):
    assert find_cells(*STREETS.generate_track("CA")[1:]) == CELLS
    entry = prepare_download(CELLS, tmp_path)
    assert [query.split("(")[1].split(")")[0] for query in server.queries] == [
        "50.668,5.949,50.832,6.151",
        "50.668,6.049,50.832,6.251",
    ]
    assert prepare_network_for_cells(None, CELLS, tmp_path) == entry
    prepare_download({(60, 507)}, tmp_path)
    assert len(server.queries) == 2


@pytest.mark.parametrize("cell", [(60, 507), (1799, -168), (-1800, 899)])
def test_request_has_complete_query_and_user_agent(server, tmp_path, cell):
    prepare_download({cell}, tmp_path)
    (query,) = server.queries
    assert re.sub(r"\([-\d.,]+\)|\(poly:'[-\d. ]+'\)", "(BOUNDS)", query) == (
        '[out:json][timeout:180];way["highway"](BOUNDS);out meta;>;out skel;(way._(BOUNDS);>;);out;'
    )
    assert server.request_headers["User-Agent"] == f"geoannot/{__version__}"


@pytest.mark.parametrize("status", [200, 500])
def test_global_state_is_restored(server, monkeypatch, tmp_path, status):
    monkeypatch.chdir(tmp_path)
    server.status, server.body = status, server.body if status == 200 else "error"
    expected = get_global_state()
    with suppress(GeoannotError):
        prepare_download(CELLS, tmp_path / "networks")
    assert server.queries
    assert get_global_state() == expected
    assert {path.name for path in tmp_path.iterdir()} <= {"networks"}


def test_ways_are_deduplicated_and_keep_versions_and_tags(tmp_path):
    network = open_network(prepare_download(CELLS, tmp_path))
    assert network.extract_date == "2026-05-04"
    assert network.ways["version"].to_pylist() == [4, 4]
    assert network.get_tag("smoothness", np.arange(len(network))).to_pylist() == ["bad"] * 3


def test_damaged_cell_is_downloaded_again(server, tmp_path):
    entry = prepare_download(CELLS, tmp_path)
    next((tmp_path / "cells").iterdir()).write_bytes(b"damaged")
    assert prepare_download(CELLS, tmp_path) == entry
    assert len(server.queries) == 3


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, "error"),
        (200, "<html>Log in</html>"),
        (200, "[]"),
        (200, json.dumps(build_document() | {"remark": "timed out"})),
    ],
    ids=["server error", "captive portal", "other JSON", "aborted query"],
)
def test_failed_download_is_reported_and_not_cached(server, tmp_path, status, body):
    server.status, server.body = status, body
    with pytest.raises(GeoannotError, match=r"could not be downloaded.*geofabrik.*--osm"):
        prepare_download(CELLS, tmp_path)
    assert not list(tmp_path.rglob("*.*"))


def test_busy_server_is_retried(server, tmp_path):
    server.initial_statuses = [429, 502, 504]
    assert len(open_network(prepare_download(CELLS, tmp_path))) == 3
    assert len(server.queries) == 3 + len(CELLS)


@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"header_delay_s": 30}, {"has_endless_body": True}], ids=str
)
def test_download_stops_at_timeout(server, tmp_path, fault):
    vars(server).update(fault)
    start_s = time.monotonic()
    with pytest.raises(GeoannotError, match=r"timeout of 0\.5 s.*--osm"):
        prepare_download(CELLS, tmp_path, timeout_s=0.5)
    assert time.monotonic() - start_s < 10
    assert not list(tmp_path.rglob("*.*"))


def test_connection_error_recommends_extract(monkeypatch, tmp_path):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # bound, but not listening
        monkeypatch.setenv(SERVER_URL_VARIABLE, f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/api")
        with pytest.raises(GeoannotError, match=r"cannot be reached.*geofabrik.*--osm"):
            prepare_download(CELLS, tmp_path)


def test_too_many_cells_are_rejected_without_request(server, tmp_path):
    with pytest.raises(GeoannotError, match="--osm"):
        prepare_download({(column, 0) for column in range(MAX_CELL_COUNT + 1)}, tmp_path)
    assert not server.queries


@pytest.mark.slow
def test_run_without_extract_downloads_once(cli, server, tmp_path):
    STREETS.write_track(tmp_path / "a.csv", "ABD")
    for _ in range(2):
        assert cli("run", "a.csv", "--privacy-radius", 0).status == 0
    assert pq.read_table("output/edges.parquet")["osm_way_id"].to_pylist() in ([1, 2], [2, 1])
    assert len(server.queries) == len(CELLS)


@pytest.mark.slow
def test_ride_in_cells_without_streets_is_reported(cli, server, tmp_path):
    server.body = json.dumps({"elements": []})
    STREETS.write_track(tmp_path / "a.csv", "ABD")
    result = cli("run", "a.csv")
    assert "outside the map" in result.out + result.err


@pytest.mark.slow
def test_run_without_usable_ride_downloads_nothing_and_writes_valid_files(cli, server, tmp_path):
    (tmp_path / "a.csv").touch()
    assert cli("run", "a.csv").status == 1
    assert (len(pq.read_table("output/edges.parquet")), server.queries) == (0, [])


def test_match_without_extract_downloads(cli, tmp_path):
    STREETS.write_track(tmp_path / "a.csv", "ABD")
    assert cli("match", "a.csv", "--out", "out").status == 0
    assert pq.read_table("out/routes.parquet")["osm_way_id"].to_pylist() == [1, 2]
