"""The index of each volunteer's files in the database, so that a request never lists a directory.

The rides directory remains the source of truth: `UploadIndex.synchronize_files` rebuilds the index from it.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from geoannot.storage.database import CampaignDatabase

MAX_REJECTIONS = 20_000
"""The number of rejections that are retained for one rider. Older ones are deleted."""
_MAX_ROW_ID = 2**63 - 1

_REFRESH_TOTALS = """
INSERT OR REPLACE INTO upload_totals
SELECT :rider, count(*), total(size_bytes), total(ride_count), total(ridden_km), total(published_km),
    total(state = 'waiting'), total(state = 'outlier'), total(state = 'unused'), max(received_s),
    (SELECT count(*) FROM rejections WHERE rider = :rider)
FROM uploads WHERE rider = :rider
"""


class Assessment(NamedTuple):
    """The one status of a stored file, in terms that its volunteer may see.

    Attributes
    ----------
    state
        ``processing``, ``waiting``, ``published``, ``withheld``, ``outlier``, ``paired``, ``photo`` or
        ``unused``.
    messages
        The problems of the recordings in the file.
    first_start_s, last_start_s
        The Unix times at which its first and its last dated ride started.
    recordings
        The status of each recording in the last run; empty until a run has read the file.
    related_names
        The names of the files that are read together with it, such as the track that it is paired with.
    """

    state: str = "processing"
    messages: tuple[str, ...] = ()
    ride_count: int = 0
    ridden_km: float = 0.0
    published_km: float = 0.0
    first_start_s: float | None = None
    last_start_s: float | None = None
    recordings: tuple[dict[str, str], ...] = ()
    related_names: tuple[str, ...] = ()


class IndexedFile(NamedTuple):
    """A stored file. `row_id` increases with the time of indexing, and is the cursor for pagination."""

    row_id: int
    name: str
    size_bytes: int
    received_s: float
    assessment: Assessment


class Rejection(NamedTuple):
    """A file that was not stored: the upload `upload`, or its member `file`, if it is an account export."""

    upload: str
    file: str
    code: str
    message: str
    start_s: float | None = None


class IndexedRejection(NamedTuple):
    """A `Rejection` in the index."""

    row_id: int
    rider: str
    received_s: float
    rejection: Rejection


class UploadTotals(NamedTuple):
    """The sums over one rider's files. The counts by state are counts of files."""

    file_count: int = 0
    size_bytes: int = 0
    ride_count: int = 0
    ridden_km: float = 0.0
    published_km: float = 0.0
    waiting_count: int = 0
    outlier_count: int = 0
    unused_count: int = 0
    last_received_s: float | None = None
    rejection_count: int = 0


@dataclass(frozen=True)
class UploadIndex:
    """The files, rejections and totals of each invited rider. A read does not depend on their number."""

    database: CampaignDatabase

    def add_files(self, rider: str, files: Iterable[tuple[str, int, Assessment]]) -> None:
        """Add the (name, size in bytes, assessment) `files` that are not yet indexed."""
        with self.database.open_transaction() as connection:
            _insert_files(connection, rider, [(*file, time.time()) for file in files])
            _refresh_totals(connection, rider)

    def remove_file(self, rider: str, name: str) -> None:
        with self.database.open_transaction() as connection:
            _delete_files(connection, rider, [name])
            _refresh_totals(connection, rider)

    def synchronize_files(self, rider: str, stats: Mapping[str, os.stat_result]) -> bool:
        """Make the index of `rider` list exactly the files in `stats`. Return whether it changed."""
        with self.database.open_transaction() as connection:
            rows = connection.execute("SELECT name, size_bytes FROM uploads WHERE rider = ?", [rider])
            indexed = {(os.fsdecode(name), size_bytes) for name, size_bytes in rows}
            present = {(name, stat.st_size) for name, stat in stats.items()}
            if indexed == present:
                return False
            _delete_files(connection, rider, [name for name, _ in indexed - present])
            added = [(name, size, Assessment(), stats[name].st_mtime) for name, size in present - indexed]
            _insert_files(connection, rider, sorted(added, key=lambda file: (file[3], file[0])))
            _refresh_totals(connection, rider)
            return True

    def update_assessments(self, rider: str, assessments: Mapping[str, Assessment]) -> None:
        """Replace the assessments of those of the named files that are indexed."""
        rows = [
            {"rider": rider, "name": os.fsencode(name), **_encode_assessment(assessment)}
            for name, assessment in assessments.items()
        ]
        with self.database.open_transaction() as connection:
            connection.executemany(
                "UPDATE uploads SET state = :state, ride_count = :ride_count, ridden_km = :ridden_km, "
                "published_km = :published_km, assessment = :assessment "
                "WHERE rider = :rider AND name = :name AND assessment != :assessment",
                rows,
            )
            _refresh_totals(connection, rider)

    def list_files(self, rider: str, *, limit: int, before: int | None = None) -> list[IndexedFile]:
        """Return up to `limit` files whose `row_id` is below `before`, the newest first."""
        return self._select_files(
            "rider = ? AND id < ? ORDER BY id DESC LIMIT ?", [rider, before or _MAX_ROW_ID, limit]
        )

    def get_file(self, rider: str, name: str) -> IndexedFile | None:
        return next(iter(self._select_files("rider = ? AND name = ?", [rider, os.fsencode(name)])), None)

    def get_totals(self, rider: str) -> UploadTotals:
        with self.database.open_transaction() as connection:
            row = connection.execute("SELECT * FROM upload_totals WHERE rider = ?", [rider]).fetchone()
        return UploadTotals(*row[1:]) if row else UploadTotals()

    def replace_rejections(self, rider: str, upload: str | None, rejections: Iterable[Rejection]) -> None:
        """Replace the rejections of the upload with the name `upload`, or of all uploads if it is None."""
        with self.database.open_transaction() as connection:
            connection.execute(
                "DELETE FROM rejections WHERE rider = ? AND upload = coalesce(?, upload)", [rider, upload]
            )
            connection.executemany(
                "INSERT INTO rejections SELECT NULL, name, ?, ?, ?, ?, ?, ? FROM people WHERE name = ?",
                [(time.time(), *rejection, rider) for rejection in rejections],
            )
            connection.execute(
                "DELETE FROM rejections WHERE rider = :rider AND id <= "
                "(SELECT id FROM rejections WHERE rider = :rider ORDER BY id DESC LIMIT 1 OFFSET :count)",
                {"rider": rider, "count": MAX_REJECTIONS},
            )
            _refresh_totals(connection, rider)

    def list_rejections(
        self, rider: str | None, *, limit: int, before: int | None = None
    ) -> list[IndexedRejection]:
        """Return up to `limit` rejections of `rider`, or of all riders if it is None, the newest first."""
        condition = "" if rider is None else "AND rider = :rider"
        with self.database.open_transaction() as connection:
            rows = connection.execute(
                f"SELECT * FROM rejections WHERE id < :before {condition} ORDER BY id DESC LIMIT :limit",
                {"rider": rider, "before": before or _MAX_ROW_ID, "limit": limit},
            )
            return [IndexedRejection(row[0], row[1], row[2], Rejection(*row[3:])) for row in rows]

    def _select_files(self, condition: str, parameters: list[Any]) -> list[IndexedFile]:
        query = f"SELECT id, name, size_bytes, received_s, assessment FROM uploads WHERE {condition}"
        with self.database.open_transaction() as connection:
            rows = connection.execute(query, parameters).fetchall()
        return [
            IndexedFile(row_id, os.fsdecode(name), size_bytes, received_s, _decode_assessment(assessment))
            for row_id, name, size_bytes, received_s, assessment in rows
        ]


def _encode_assessment(assessment: Assessment) -> dict[str, Any]:
    values = assessment._asdict()
    return values | {"assessment": json.dumps(values)}


def _decode_assessment(text: str) -> Assessment:
    values: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in json.loads(text).items()
    }
    return Assessment(**values)


def _insert_files(
    connection: sqlite3.Connection, rider: str, files: list[tuple[str, int, Assessment, float]]
) -> None:
    # Selecting from `people` inserts nothing for a rider whom `forget` has deleted in the meantime.
    connection.executemany(
        "INSERT OR IGNORE INTO uploads SELECT NULL, name, :name, :size_bytes, :received_s, :state, "
        ":ride_count, :ridden_km, :published_km, :assessment FROM people WHERE name = :rider",
        (
            {"rider": rider, "name": os.fsencode(name), "size_bytes": size_bytes, "received_s": received_s}
            | _encode_assessment(assessment)
            for name, size_bytes, assessment, received_s in files
        ),
    )


def _delete_files(connection: sqlite3.Connection, rider: str, names: list[str]) -> None:
    connection.executemany(
        "DELETE FROM uploads WHERE rider = ? AND name = ?", [(rider, os.fsencode(name)) for name in names]
    )


def _refresh_totals(connection: sqlite3.Connection, rider: str) -> None:
    if connection.execute("SELECT 1 FROM people WHERE name = ?", [rider]).fetchone():
        connection.execute(_REFRESH_TOTALS, {"rider": rider})
