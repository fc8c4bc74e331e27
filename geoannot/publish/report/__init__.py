"""Write the planners' report: one printable HTML file with inline charts."""

import calendar
import math
from pathlib import Path

from geoannot.analysis.repair_lists import select_repair_lists
from geoannot.analysis.repair_segments import MIN_SEGMENT_LENGTH_M, RepairSegments
from geoannot.analysis.totals import compute_totals, find_unmeasured_streets
from geoannot.core.geodesy import compute_distance_m
from geoannot.core.schemas import Result
from geoannot.publish.attribution import build_run_metadata
from geoannot.publish.report.overview_map import draw_overview_map
from geoannot.publish.templating import render_template

MAX_UNMEASURED_STREETS = 8
# A link opens at _MAX_LINK_ZOOM, less one level for each doubling of its diagonal beyond _LINK_DIAGONAL_M.
_MAX_LINK_ZOOM, _LINK_DIAGONAL_M = 17, 250


def write_report(result: Result, directory: Path, *, segments: RepairSegments | None = None) -> None:
    """Write ``report.html`` into `directory`. By default, `segments` is computed from `result`."""
    lists = select_repair_lists(segments or RepairSegments(result))
    page = render_template(
        "report.html",
        metadata=build_run_metadata(result),
        settings=result.settings,
        manifest=result.manifest,
        totals=compute_totals(result),
        lists=lists,
        overview=draw_overview_map(result, lists.priority),
        unmeasured_streets=find_unmeasured_streets(result, max_count=MAX_UNMEASURED_STREETS),
        min_segment_length_m=MIN_SEGMENT_LENGTH_M,
        format_map_url=_format_map_url,
        format_month=_format_month,
    )
    (directory / "report.html").write_text(page, newline="\n")


def _format_map_url(bounds: tuple[float, float, float, float]) -> str:
    """Return the relative URL of the map zoomed to `bounds`, which are west, south, east and north."""
    west, south, east, north = bounds
    diagonal_m = compute_distance_m(west, south, east, north).item()
    zoom = _MAX_LINK_ZOOM - math.log2(max(diagonal_m / _LINK_DIAGONAL_M, 1))
    return f"index.html#map={zoom:.1f}/{(south + north) / 2:.5f}/{(west + east) / 2:.5f}"


def _format_month(iso_date: str) -> str:
    """Format `iso_date`, which starts with YYYY-MM, as in "June 2025"."""
    return f"{calendar.month_name[int(iso_date[5:7])]} {iso_date[:4]}"
