"""What the store remembers of each source after its file has been deleted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoannot.core.arrays import FloatArray
from geoannot.storage.database import CampaignDatabase


class SourceKey(NamedTuple):
    """The identity of a source: its rider and its content, whatever its name."""

    rider: str
    content_key: str


@dataclass(frozen=True, kw_only=True)
class SourceHistory:
    """The persistent inputs of pass selection.

    Attributes
    ----------
    arrival_order
        The rank of each source by the time at which a run first found it.
    deleted_locations
        The private (lon, lat) locations of each source that no longer exists. Their zones stay in force.
    withdrawn_copies
        The (source, ride index) pairs of copies that others hold of a deleted rider's rides.
    """

    arrival_order: Mapping[SourceKey, int] = frozendict()
    deleted_locations: Mapping[SourceKey, FloatArray] = frozendict()
    withdrawn_copies: frozenset[tuple[SourceKey, int]] = frozenset()


def list_recorded_sources(database: CampaignDatabase) -> list[SourceKey]:
    """List every source that a run has found, in the order of arrival."""
    with database.open_transaction() as connection:
        rows = connection.execute("SELECT rider, content_key FROM sources ORDER BY id")
        return [SourceKey(*row) for row in rows]


def record_sources(database: CampaignDatabase, locations: Mapping[SourceKey, FloatArray]) -> None:
    """Append new sources with their private `locations`, which are in the order of arrival."""
    with database.open_transaction() as connection:
        connection.executemany(
            "INSERT OR IGNORE INTO sources (rider, content_key, locations) VALUES (?, ?, ?)",
            [(*key, lon_lat.astype("<f8").tobytes()) for key, lon_lat in locations.items()],
        )


def load_source_history(database: CampaignDatabase, existing: set[SourceKey]) -> SourceHistory:
    """Load the history, given the sources that are `existing` now."""
    keys = list_recorded_sources(database)
    query = "SELECT locations FROM sources WHERE rider = ? AND content_key = ?"
    with database.open_transaction() as connection:
        deleted_locations = {
            key: np.frombuffer(connection.execute(query, key).fetchone()[0], "<f8").reshape(-1, 2)
            for key in keys
            if key not in existing
        }
        copies = connection.execute("SELECT rider, content_key, ride_index FROM withdrawn_copies").fetchall()
    return SourceHistory(
        arrival_order={key: rank for rank, key in enumerate(keys)},
        deleted_locations=deleted_locations,
        withdrawn_copies=frozenset((SourceKey(rider, key), index) for rider, key, index in copies),
    )


def delete_rider_history(
    database: CampaignDatabase,
    rider: str,
    *,
    deleted_copies: Iterable[SourceKey],
    withdrawn_copies: Iterable[tuple[SourceKey, int]],
) -> None:
    """Delete the records of `rider` and of `deleted_copies`, and exclude `withdrawn_copies` from all runs."""
    with database.open_transaction() as connection:
        connection.execute("DELETE FROM sources WHERE rider = ?", [rider])
        connection.execute("DELETE FROM withdrawn_copies WHERE rider = ?", [rider])
        connection.executemany("DELETE FROM sources WHERE rider = ? AND content_key = ?", deleted_copies)
        connection.executemany(
            "INSERT OR IGNORE INTO withdrawn_copies VALUES (?, ?, ?)",
            [(*key, index) for key, index in withdrawn_copies],
        )
