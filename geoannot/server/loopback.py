"""Restricting a private output to the operator's own machine."""

import ipaddress
import os
from functools import lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from geoannot.server.responses import create_error_response
from geoannot.settings import MANIFEST_FILE
from geoannot.storage.staging import read_manifest

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-connecting-ip")
_FORBIDDEN_MESSAGE = (
    "This map is private. It is served only to a browser on the server's machine, without a proxy."
)
# A page on another site could otherwise load the map's data as a script.
_LOOPBACK_HEADERS = frozendict(
    {"Cross-Origin-Resource-Policy": "same-origin", "X-Frame-Options": "SAMEORIGIN"}
)


def is_loopback_host(host: str) -> bool:
    """Return whether `host` is ``localhost`` or a loopback address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_private_output(directory: Path) -> bool:
    """Return whether the manifest in `directory` marks it as private."""
    try:
        stat = (directory / MANIFEST_FILE).stat()
    except OSError, ValueError:
        return False
    return _read_private_flag(directory, (stat.st_ino, stat.st_ctime_ns))


@lru_cache(maxsize=64)
def _read_private_flag(directory: Path, _signature: tuple[int, int]) -> bool:
    return bool(read_manifest(directory).get("private"))


def add_response_headers(send: Send, headers: frozendict[str, str]) -> Send:
    """Wrap the ASGI callable `send`, so that the response has `headers`."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(headers)
        await send(message)

    return send_with_headers


class PrivateOutputGuard:
    """Wraps an `app` that serves `directory`, and refuses requests for a private output in or below it.

    With `allows_loopback`, direct requests from this machine pass. Each request is checked, because a
    directory can be replaced while it is served.
    """

    def __init__(self, app: ASGIApp, directory: Path, *, allows_loopback: bool) -> None:
        self._app, self._directory, self._allows_loopback = app, directory, allows_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._is_private_path(scope["path"]):
            await self._app(scope, receive, send)
        elif self._allows_loopback and _is_direct_request(Request(scope)):
            await self._app(scope, receive, add_response_headers(send, _LOOPBACK_HEADERS))
        else:
            await create_error_response(Request(scope), 403, _FORBIDDEN_MESSAGE)(scope, receive, send)

    def _is_private_path(self, url_path: str) -> bool:
        path = PurePosixPath(os.path.normpath(f"/{url_path.lstrip('/')}").lstrip("/\\"))
        return any(is_private_output(self._directory / parent) for parent in (path, *path.parents))


def _is_direct_request(request: Request) -> bool:
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return False
    # A proxy in its default configuration may add no header, but then uses HTTP/1.0, which no browser does.
    is_proxied = request.scope["http_version"] == "1.0" or any(
        name.startswith(_PROXY_HEADERS) for name in request.headers
    )
    return is_loopback_host(host) and not is_proxied
