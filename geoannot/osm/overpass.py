"""Download the streets around rides from the Overpass API, through the public API of osmnx.

Only complete cells of a fixed, coarse grid are requested, in sorted order. The server learns which cells
contain a ride, and nothing more precise.

Tag suggestions need the version and all tags of each way. The queries of osmnx do not request versions, and
its graphs drop most tags. So the query is passed in ``settings.overpass_settings``, and the response is taken
from a hook in ``settings.requests_kwargs``.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np
lazy import osmium
lazy import osmnx

from geoannot.core.network import Network
from geoannot.errors import GeoannotError
from geoannot.osm.cells import CELL_DEGREES, Cell, get_cell_bounds
from geoannot.osm.serialization import prepare_entry
from geoannot.storage.cache import CHECKSUM_BYTES, is_entry_valid, write_entry
from geoannot.version import __version__
lazy from geoannot.osm.extract import TIMESTAMP_HEADER, create_temporary_directory, read_ways
lazy from geoannot.osm.topology import build_network

MAX_CELL_COUNT = 100
SERVER_URL_VARIABLE = "GEOANNOT_OVERPASS_URL"
USER_AGENT = f"geoannot/{__version__}"
DOWNLOAD_TIMEOUT_S = 1800.0
"""The limit for all cells of one download, including retries."""
RETRY_DELAY_S = 55.0

_QUERY_TIMEOUT_S = 180
_REQUEST_TIMEOUT_S = _QUERY_TIMEOUT_S + 60
"""Longer than the query's, because the server may first queue the query, and then reports its timeout."""
_RETRY_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
# osmnx appends ``;(way<filter>(poly:<bounds>);>;);out;`` to the query. This filter restricts that statement
# to the preceding result, which has only nodes, so it outputs nothing and its bounds are arbitrary.
_EMPTY_WAY_FILTER = "._"
_PLACEHOLDER_BOUNDS = (3.0, 0.0, 3.001, 0.001)
_EXTRACT_ADVICE = (
    "Get an .osm.pbf extract of the area from https://download.geofabrik.de or https://extract.bbbike.org, "
    "and pass it with --osm."
)


class _ServerBusyError(Exception):
    """The server responded with one of `_RETRY_STATUSES`."""


def prepare_download(
    cells: Collection[Cell], cache_directory: Path, *, timeout_s: float = DOWNLOAD_TIMEOUT_S
) -> Path:
    """Return the entry in `cache_directory` for the network of `cells`, which `open_network` opens.

    Each cell is downloaded once, into the subdirectory ``cells``. Raise `GeoannotError` if there are too many
    `cells`, or if a download fails or is incomplete after `timeout_s`.
    """
    if len(cells) > MAX_CELL_COUNT:
        raise GeoannotError(
            f"The rides cover {len(cells)} cells of {CELL_DEGREES}°, and the limit for downloading from the "
            f"public server is {MAX_CELL_COUNT}. {_EXTRACT_ADVICE}"
        )
    deadline_s = time.monotonic() + timeout_s
    try:
        entries = [_prepare_cell(cell, cache_directory / "cells", deadline_s) for cell in sorted(cells)]
    except TimeoutError as error:
        raise _create_download_error(
            f"no result within the timeout of {timeout_s:g} s; the next run reuses the completed cells"
        ) from error
    return prepare_entry(entries, cache_directory, lambda: _read_cells(entries))


def _create_download_error(reason: str) -> GeoannotError:
    return GeoannotError(f"The streets could not be downloaded ({reason}). {_EXTRACT_ADVICE}")


def _read_cells(entries: list[Path]) -> Network:
    """Build the network of the cell `entries`, from copies without the checksum, which osmium rejects."""
    with create_temporary_directory() as temporary_directory:
        paths = [temporary_directory / entry.name for entry in entries]
        for entry, path in zip(entries, paths, strict=True):
            path.write_bytes(entry.read_bytes()[:-CHECKSUM_BYTES])
        return build_network(*read_ways(paths))


def _prepare_cell(cell: Cell, directory: Path, deadline_s: float) -> Path:
    """Return the cache entry of `cell`, whose payload is a PBF extract. Download it unless it is valid."""
    entry = directory / "{}_{}.cell".format(*cell)
    if not is_entry_valid(entry):
        document = _download_cell(cell, deadline_s)
        with write_entry(entry) as temporary_path:
            _write_extract(document, temporary_path)
    return entry


def _download_cell(cell: Cell, deadline_s: float) -> dict[str, Any]:
    """Return the Overpass JSON of `cell`, retrying while the server is busy.

    Raise `TimeoutError` if that is impossible before `deadline_s`, a time of `time.monotonic`.
    """
    corners = np.clip(get_cell_bounds(cell), (-180, -90), (180, 90))
    bounds = ",".join(f"{degrees:.3f}" for degrees in corners[:, ::-1].ravel())
    query = f'[out:json][timeout:{_QUERY_TIMEOUT_S}];way["highway"]({bounds});out meta;>;out skel'
    while time.monotonic() < deadline_s:
        try:
            return _send_query(query, deadline_s)
        except _ServerBusyError:
            if time.monotonic() + RETRY_DELAY_S >= deadline_s:
                break
            time.sleep(RETRY_DELAY_S)
        except (OSError, ValueError) as error:
            if time.monotonic() < deadline_s:  # otherwise the deadline interrupted the request
                reason = "the server cannot be reached" if isinstance(error, OSError) else str(error)[:200]
                raise _create_download_error(reason) from error
    raise TimeoutError


def _send_query(query: str, deadline_s: float) -> dict[str, Any]:
    """Send `query` once and return its JSON result. Raise `ValueError` if that is invalid or incomplete."""
    bodies: list[bytes] = []

    def receive_response(response: Any, **_: Any) -> None:
        if response.status_code in _RETRY_STATUSES:  # osmnx would retry these without limit
            response.close()
            raise _ServerBusyError
        # A socket timeout applies to each read, so it does not limit a body that arrives slowly.
        timer = threading.Timer(deadline_s - time.monotonic(), _abort_response, [response])
        timer.start()
        try:
            bodies.append(response.content)
        finally:
            timer.cancel()

    overrides = {
        "overpass_url": os.environ.get(SERVER_URL_VARIABLE) or osmnx.settings.overpass_url,
        "overpass_settings": query,
        "http_user_agent": USER_AGENT,
        "http_referer": USER_AGENT,
        "requests_timeout": float(np.clip(deadline_s - time.monotonic(), 1e-3, _REQUEST_TIMEOUT_S)),
        "requests_kwargs": osmnx.settings.requests_kwargs | {"hooks": {"response": receive_response}},
        "cache_only_mode": True,  # raises an InterruptedError instead of building a graph
        "use_cache": False,  # the cache of osmnx is in the working directory
        "overpass_rate_limit": False,  # offline, the status check would wait for a minute
        "doh_url_template": None,  # no third party resolves the server's name
    }
    with _override_osmnx_settings(overrides), suppress(InterruptedError):
        osmnx.graph_from_bbox(_PLACEHOLDER_BOUNDS, custom_filter=_EMPTY_WAY_FILTER)
    document = json.loads(bodies[-1])  # any earlier responses are redirects
    if "remark" in document or "elements" not in document:  # an aborted query still has the status 200
        raise ValueError(document.get("remark", "the response has no OSM elements"))
    return document


def _abort_response(response: Any) -> None:
    """Interrupt the thread that is reading `response`, unless it has just finished."""
    with suppress(OSError, RuntimeError, ValueError):
        response.raw.shutdown()


@contextmanager
def _override_osmnx_settings(overrides: dict[str, Any]) -> Iterator[None]:
    """Apply `overrides` to ``osmnx.settings``. On exit, restore them and the resolver that osmnx patches."""
    original_settings = {name: getattr(osmnx.settings, name) for name in overrides}
    original_resolver = socket.getaddrinfo
    vars(osmnx.settings).update(overrides)
    try:
        yield
    finally:
        vars(osmnx.settings).update(original_settings)
        socket.getaddrinfo = original_resolver


def _write_extract(document: dict[str, Any], path: Path) -> None:
    """Write the nodes and ways of the Overpass JSON `document` to `path` as PBF."""
    header = osmium.io.Header()
    if timestamp := document.get("osm3s", {}).get("timestamp_osm_base"):
        header.set(TIMESTAMP_HEADER, timestamp)
    elements = sorted(document["elements"], key=lambda element: (element["type"], element["id"]))
    with osmium.SimpleWriter(osmium.io.File(str(path), "pbf"), header=header) as writer:
        for element in elements:
            if element["type"] == "node":
                location = element["lon"], element["lat"]
                writer.add_node(osmium.osm.mutable.Node(id=element["id"], location=location))
            elif element["type"] == "way":
                attributes = {key: element.get(key) for key in ("id", "version", "nodes", "tags")}
                writer.add_way(osmium.osm.mutable.Way(**attributes))
