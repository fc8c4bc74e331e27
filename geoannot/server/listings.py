"""The paginated JSON listings of the upload index."""

from collections.abc import Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from geoannot.server.responses import format_time
from geoannot.storage.upload_index import IndexedFile, IndexedRejection, Rejection, UploadIndex, UploadTotals

DEFAULT_PAGE_SIZE = 1000
_MAX_DIGITS = 18


def list_files(index: UploadIndex, rider: str, request: Request) -> dict[str, Any]:
    """Return the page of the files of `rider` that `request` selects, and the URL of the next page."""
    limit, before = _parse_pagination(request)
    files = index.list_files(rider, limit=limit + 1, before=before)
    return {"files": list(map(_format_file, files[:limit])), "next": _format_next_url(request, files, limit)}


def list_rejections(index: UploadIndex, rider: str | None, request: Request) -> dict[str, Any]:
    """Return the page of the rejections of `rider`, or of all riders, that `request` selects."""
    limit, before = _parse_pagination(request)
    rows = index.list_rejections(rider, limit=limit + 1, before=before)
    rejected = [
        {"rider": row.rider, "received": format_time(row.received_s), **format_rejection(row.rejection)}
        for row in rows[:limit]
    ]
    return {"rejected": rejected, "next": _format_next_url(request, rows, limit)}


def format_rejection(rejection: Rejection) -> dict[str, Any]:
    """Format the reason why a file was not stored."""
    upload, file, code, message, start_s = rejection
    return {"upload": upload, "file": file, "code": code, "problem": message, "start": format_time(start_s)}


def format_totals(totals: UploadTotals) -> dict[str, Any]:
    """Format the total contribution of one rider."""
    return {
        "files": totals.file_count,
        "bytes": totals.size_bytes,
        "rides": totals.ride_count,
        "ridden_km": round(totals.ridden_km, 2),
        "published_km": round(totals.published_km, 2),
        "waiting": totals.waiting_count,
        "outliers": totals.outlier_count,
        "unused": totals.unused_count,
        "rejected": totals.rejection_count,
        "last_received": format_time(totals.last_received_s),
    }


def _format_file(file: IndexedFile) -> dict[str, Any]:
    assessment = file.assessment
    return {
        "name": file.name,
        "bytes": file.size_bytes,
        "received": format_time(file.received_s),
        "state": assessment.state,
        "messages": assessment.messages,
        "rides": assessment.ride_count,
        "ridden_km": assessment.ridden_km,
        "published_km": assessment.published_km,
        "first_start": format_time(assessment.first_start_s),
        "last_start": format_time(assessment.last_start_s),
        "recordings": assessment.recordings,
    }


def _parse_pagination(request: Request) -> tuple[int, int | None]:
    values = {key: request.query_params[key] for key in ("limit", "before") if key in request.query_params}
    for key, value in values.items():
        if not (value.isascii() and value.isdigit() and len(value) <= _MAX_DIGITS and int(value) > 0):
            raise HTTPException(400, f"{key} must be a positive integer, got {value!r}.")
    return int(values.get("limit", DEFAULT_PAGE_SIZE)), int(values.get("before", 0)) or None


def _format_next_url(
    request: Request, rows: Sequence[IndexedFile | IndexedRejection], limit: int
) -> str | None:
    """Return the URL of the page after the first `limit` of `rows`, relative to that of `request`."""
    if len(rows) <= limit:
        return None
    return f"{request.scope['path'].rpartition('/')[2]}?limit={limit}&before={rows[limit - 1].row_id}"
