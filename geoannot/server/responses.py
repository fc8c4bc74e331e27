"""The responses that the routes share: JSON, pages and errors."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

PAGES_DIRECTORY = Path(__file__).parent / "pages"

# The link is the credential, so responses must not be cached and the URL must not reach other sites.
PRIVATE_HEADERS = frozendict(
    {
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-Robots-Tag": "noindex",
        "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    }
)
_ERROR_HEADINGS = frozendict(
    {
        401: "This link does not work",
        403: "Access is denied",
        404: "There is no such page",
        422: "There is nothing to show",
    }
)


def create_json_response(content: Any, status_code: int = 200) -> Response:
    """Create a private response. The JSON is ASCII, since a file name may not be valid Unicode."""
    return Response(json.dumps(content) + "\n", status_code, PRIVATE_HEADERS, "application/json")


def create_error_response(
    request: Request, status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Create a page for a browser, or else JSON with the `message` as ``error``."""
    headers = PRIVATE_HEADERS | dict(headers or {})
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status_code, headers)
    # The link is relative, because a reverse proxy may add a path prefix.
    map_url = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
    page = _load_error_template().render(
        heading=_ERROR_HEADINGS.get(status_code, "That did not work"), message=message, map_url=map_url
    )
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return HTMLResponse(page, status_code, headers | {"Content-Security-Policy": policy})


def format_time(time_s: float | None) -> str | None:
    """Format the Unix time `time_s` as ISO 8601 in UTC; None if it is None or not a valid date."""
    try:
        return None if time_s is None else datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")
    except OverflowError, OSError, ValueError:
        return None


@cache
def _load_error_template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGES_DIRECTORY), autoescape=True)
    return environment.get_template("error.html")
