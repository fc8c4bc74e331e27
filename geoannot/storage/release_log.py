"""The database's record of which sources the public map of a served campaign may contain."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from geoannot.storage.database import CampaignDatabase


class ReleaseState(NamedTuple):
    """The state of a campaign's releases.

    Attributes
    ----------
    output_directory
        The public output directory that is released in batches.
    released_s
        The Unix time of the last release; None before the first.
    published_ride_count
        The number of rides in the manifest after the last run of released sources; None during a release.
        A manifest with more rides was written by ``geoannot run``.
    """

    output_directory: Path
    released_s: float | None = None
    published_ride_count: int | None = None


@dataclass(frozen=True)
class ReleaseLog:
    """The `ReleaseState`, and the content keys of the released sources. It names no rider or file."""

    database: CampaignDatabase

    def load_state(self) -> ReleaseState | None:
        """Return the state, or None if no server has used the store."""
        with self.database.open_transaction() as connection:
            row = connection.execute("SELECT * FROM release_state").fetchone()
        return row and ReleaseState(self.database.store.directory.parent / os.fsdecode(row[0]), *row[1:])

    def load_keys(self) -> frozenset[str]:
        with self.database.open_transaction() as connection:
            return frozenset(key for (key,) in connection.execute("SELECT key FROM released_sources"))

    def save_state(
        self, state: ReleaseState, *, added_keys: Collection[str] = (), removed_keys: Collection[str] = ()
    ) -> None:
        """Replace the state and update the released keys, in one transaction."""
        path = self.database.store.make_portable_path(state.output_directory)
        with self.database.open_transaction() as connection:
            connection.execute("DELETE FROM release_state")
            connection.execute("INSERT INTO release_state VALUES (?, ?, ?)", [os.fsencode(path), *state[1:]])
            connection.executemany("DELETE FROM released_sources WHERE key = ?", zip(removed_keys))
            connection.executemany("INSERT OR IGNORE INTO released_sources VALUES (?)", zip(added_keys))
