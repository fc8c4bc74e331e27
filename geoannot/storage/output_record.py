"""What the store remembers of the last run into each output directory."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from geoannot.storage.cache import compute_key
from geoannot.storage.files import write_atomically
from geoannot.storage.store import Store, read_json_object


@dataclass(frozen=True, kw_only=True)
class OutputRecord:
    """The state from which an output was published.

    Attributes
    ----------
    withdrawal_id
        The latest withdrawal that the output excludes; None if there had been none.
    ridden_km
        The matched length of each ride, by its fingerprint.
    """

    withdrawal_id: str | None
    ridden_km: dict[str, float]


def compute_output_key(store: Store, output_directory: Path) -> str:
    """Compute a key for `output_directory` that is unchanged if the whole campaign is moved."""
    return compute_key(os.fspath(store.make_portable_path(output_directory)))


def load_output_record(store: Store, output_directory: Path) -> OutputRecord | None:
    """Load the record of `output_directory`, or return None if there is none."""
    path = _get_record_path(store, output_directory)
    return OutputRecord(**read_json_object(path)) if path.exists() else None


def save_output_record(store: Store, output_directory: Path, record: OutputRecord) -> None:
    """Save `record` for `output_directory`. Requires the lock of `store`."""
    with write_atomically(_get_record_path(store, output_directory)) as temporary_path:
        temporary_path.write_text(json.dumps(asdict(record)))


def _get_record_path(store: Store, output_directory: Path) -> Path:
    return store.persistent_directory / "outputs" / f"{compute_output_key(store, output_directory)}.json"
