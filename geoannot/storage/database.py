"""The campaign's SQLite database: participants, consent, surface overrides and file statuses."""

import hashlib
import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from geoannot.core.file_status import FileStatus
from geoannot.core.ride import Problem
from geoannot.errors import GeoannotError, UsageError
from geoannot.storage.store import Store

LINK_PATH = "/v/{token}/"
_BUSY_TIMEOUT_S = 30

# Migration n takes the database from user_version n to n + 1. Never edit a released one.
_MIGRATIONS = (
    (
        "CREATE TABLE people (name TEXT PRIMARY KEY, token_sha256 TEXT UNIQUE, operator INTEGER NOT NULL, "
        "agreed_to TEXT, agreed_at TEXT)",
        "CREATE TABLE marks (edge_id TEXT PRIMARY KEY, surface TEXT NOT NULL)",
    ),
    (
        "CREATE TABLE file_statuses (rider TEXT NOT NULL, file TEXT NOT NULL, use TEXT NOT NULL, "
        "problems TEXT NOT NULL, published_km REAL NOT NULL, path BLOB NOT NULL, start_s REAL, "
        "ridden_km REAL NOT NULL, visible_km REAL NOT NULL)",
        "CREATE INDEX file_statuses_by_rider ON file_statuses (rider)",
        "CREATE TABLE uploads (id INTEGER PRIMARY KEY, rider TEXT NOT NULL, name BLOB NOT NULL, "
        "size_bytes INTEGER NOT NULL, received_s REAL NOT NULL, state TEXT NOT NULL, "
        "ride_count INTEGER NOT NULL, ridden_km REAL NOT NULL, published_km REAL NOT NULL, "
        "assessment TEXT NOT NULL, UNIQUE (rider, name))",
        "CREATE INDEX uploads_by_rider ON uploads (rider)",
        "CREATE TABLE rejections (id INTEGER PRIMARY KEY, rider TEXT NOT NULL, received_s REAL NOT NULL, "
        "upload TEXT NOT NULL, file TEXT NOT NULL, code TEXT NOT NULL, message TEXT NOT NULL, start_s REAL)",
        "CREATE INDEX rejections_by_rider ON rejections (rider)",
        "CREATE TABLE upload_totals (rider TEXT PRIMARY KEY, file_count INTEGER, size_bytes INTEGER, "
        "ride_count INTEGER, ridden_km REAL, published_km REAL, waiting_count INTEGER, "
        "outlier_count INTEGER, unused_count INTEGER, last_received_s REAL, rejection_count INTEGER)",
        "CREATE TABLE released_sources (key TEXT PRIMARY KEY)",
        "CREATE TABLE release_state (output_directory BLOB NOT NULL, released_s REAL, "
        "published_ride_count INTEGER)",
        "CREATE TABLE sources (id INTEGER PRIMARY KEY AUTOINCREMENT, rider TEXT NOT NULL, "
        "content_key TEXT NOT NULL, locations BLOB NOT NULL, UNIQUE (rider, content_key))",
        "CREATE TABLE withdrawn_copies (rider TEXT NOT NULL, content_key TEXT NOT NULL, "
        "ride_index INTEGER NOT NULL, PRIMARY KEY (rider, content_key, ride_index))",
    ),
)
FORMAT_VERSION = len(_MIGRATIONS)

_SELECT_PARTICIPANTS = "SELECT name, operator, agreed_to IS NOT NULL, token_sha256 IS NULL FROM people"


class Participant(NamedTuple):
    """An invited volunteer or operator. `name` is also the name of their rides directory."""

    name: str
    is_operator: bool
    has_consented: bool
    is_revoked: bool


@dataclass(frozen=True)
class CampaignDatabase:
    """The database of `store`, which the server and the commands may use concurrently."""

    store: Store

    def create_token(self, name: str, *, is_operator: bool = False) -> str:
        """Create a token for the participant `name`, replacing any earlier one. Only its hash is stored."""
        token = secrets.token_urlsafe(24)
        with self.open_transaction() as connection:
            connection.execute(
                "INSERT INTO people (name, token_sha256, operator) VALUES (:name, :hash, :operator) "
                "ON CONFLICT (name) DO UPDATE SET token_sha256 = :hash, operator = :operator",
                {"name": name, "hash": _hash_token(token), "operator": is_operator},
            )
        return token

    def revoke_token(self, name: str) -> bool:
        """Revoke the token of `name`, keeping the consent record. Return whether the participant exists."""
        with self.open_transaction() as connection:
            cursor = connection.execute("UPDATE people SET token_sha256 = NULL WHERE name = ?", [name])
            return cursor.rowcount > 0

    def delete_participant(self, name: str) -> None:
        with self.open_transaction() as connection:
            connection.execute("DELETE FROM people WHERE name = ?", [name])
            for table in ("uploads", "rejections", "upload_totals"):
                connection.execute(f"DELETE FROM {table} WHERE rider = ?", [name])

    def get_participant_by_token(self, token: str) -> Participant | None:
        with self.open_transaction() as connection:
            query = f"{_SELECT_PARTICIPANTS} WHERE token_sha256 = ?"
            row = connection.execute(query, [_hash_token(token)]).fetchone()
        return row and _parse_participant(row)

    def list_participants(self) -> list[Participant]:
        with self.open_transaction() as connection:
            return list(map(_parse_participant, connection.execute(f"{_SELECT_PARTICIPANTS} ORDER BY name")))

    def record_consent(self, name: str, terms: str) -> None:
        """Record the first `terms` that the participant `name` accepted, and the time."""
        with self.open_transaction() as connection:
            connection.execute(
                "UPDATE people SET agreed_to = ?, agreed_at = ? WHERE name = ? AND agreed_to IS NULL",
                [terms, datetime.now(UTC).isoformat(timespec="seconds"), name],
            )

    def set_surface_override(self, edge_id: str, surface: str | None) -> None:
        """Record the true `surface` of `edge_id`, or remove the override if `surface` is None."""
        with self.open_transaction() as connection:
            connection.execute("DELETE FROM marks WHERE edge_id = ?", [edge_id])
            if surface:
                connection.execute("INSERT INTO marks VALUES (?, ?)", [edge_id, surface])

    def get_surface_overrides(self) -> dict[str, str]:
        with self.open_transaction() as connection:
            return dict(connection.execute("SELECT edge_id, surface FROM marks ORDER BY edge_id"))

    def replace_file_statuses(self, statuses: Iterable[FileStatus]) -> None:
        """Replace all file statuses with `statuses`, in one transaction."""
        rows = (
            (rider, file, use, json.dumps(problems), published_km, os.fsencode(path), *other_fields)
            for rider, file, use, problems, published_km, path, *other_fields in statuses
        )
        with self.open_transaction() as connection:
            connection.execute("DELETE FROM file_statuses")
            connection.executemany("INSERT INTO file_statuses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def get_file_statuses(self, rider: str | None = None) -> list[FileStatus]:
        """Return the file statuses of the last run, for one `rider` or for all."""
        condition, parameters = ("", []) if rider is None else ("WHERE rider = ?", [rider])
        with self.open_transaction() as connection:
            rows = connection.execute(f"SELECT * FROM file_statuses {condition} ORDER BY rowid", parameters)
            return [_parse_file_status(row) for row in rows]

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection, and commit if the block succeeds. An older database is migrated first."""
        path = self.store.database
        try:
            with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S)) as connection, connection:
                connection.execute("PRAGMA secure_delete = ON")  # overwrites the rows of a deleted rider
                if _get_version(connection) != FORMAT_VERSION:
                    _migrate_schema(connection, path)
                yield connection
        except sqlite3.DatabaseError as error:
            raise GeoannotError(f"Cannot use the database {path}: {error}.") from error


def _get_version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _migrate_schema(connection: sqlite3.Connection, path: Path) -> None:
    connection.execute("BEGIN IMMEDIATE")
    version = _get_version(connection)  # read again, since another process may have migrated it
    if version > FORMAT_VERSION:
        raise UsageError(f"{path} has user_version {version}, from a newer geoannot. Upgrade to use it.")
    for statement in [*statements for statements in _MIGRATIONS[version:]]:
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    connection.commit()


def _parse_participant(row: tuple[str, int, int, int]) -> Participant:
    return Participant(row[0], *map(bool, row[1:]))


def _parse_file_status(row: tuple[Any, ...]) -> FileStatus:
    rider, file, use, problems, published_km, path, *other_fields = row
    problems = tuple(Problem(*problem) for problem in json.loads(problems))
    return FileStatus(rider, file, use, problems, published_km, Path(os.fsdecode(path)), *other_fields)


def _hash_token(token: str) -> str:
    # A token is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
