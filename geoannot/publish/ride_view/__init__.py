"""The private page of ``geoannot view``: one HTML document that makes no requests."""

import base64
import hashlib
from collections.abc import Callable
from pathlib import Path

from geoannot.core.ride import Problem
from geoannot.publish.attribution import build_osm_metadata
from geoannot.publish.ride_view.page_data import build_page_data
from geoannot.publish.ride_view.profile import OVER_LIMIT, RideView
from geoannot.publish.templating import render_template

_ASSET_DIRECTORY = Path(__file__).parent
_SCRIPT_NAMES = ("../web/dom.js", "rides.js", "map.js", "chart.js", "main.js")
_SIGNATURE = b'<meta name="generator" content="geoannot view">'
_SIGNATURE_SEARCH_BYTES = 256


def render_page(view: RideView, format_problem: Callable[[Problem], str]) -> str:
    """Render the page of `view`, with the text that `format_problem` returns for each problem."""
    rides, omitted_files, network = view.rides, view.omitted_files, view.network
    script = "\n".join((_ASSET_DIRECTORY / name).read_text("utf-8") for name in _SCRIPT_NAMES)
    style = (_ASSET_DIRECTORY / "page.css").read_text("utf-8")
    data = build_page_data(rides, network, format_problem)
    return render_template(
        "ride_view.html",
        script=script,
        style=style,
        script_hash=_compute_csp_hash(script),
        style_hash=_compute_csp_hash(style),
        data=data,
        omitted_files=omitted_files,
        format_problem=format_problem,
        is_simulated=any(ride.profile.route.ride.is_simulated for ride in rides),
        excess_ride_count=sum(item.problem.code == OVER_LIMIT for item in omitted_files),
        has_extract=network is not None,
        metadata=build_osm_metadata(network.extract_date if network else None),
    )


def is_ride_view(path: Path) -> bool:
    """Return whether `path` is a file that contains a page from `render_page`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(_SIGNATURE_SEARCH_BYTES)


def _compute_csp_hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
