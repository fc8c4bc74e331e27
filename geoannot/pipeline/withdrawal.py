"""Ensuring that a deleted ride leaves every output, even if the next run fails."""

import json
import secrets
from pathlib import Path

from geoannot.pipeline.job_history import find_last_job
from geoannot.settings import MANIFEST_FILE
from geoannot.storage.files import write_atomically
from geoannot.storage.output_record import load_output_record
from geoannot.storage.staging import list_managed_files, lock_output, read_manifest
from geoannot.storage.store import Store

_OFFLINE_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The map is offline</title>
<h1>The map is offline</h1>
<p>A ride was withdrawn, and the map could not be updated without it.
It returns after the next successful update.</p>
</html>
"""


def record_withdrawal(store: Store) -> None:
    """Record that a ride is about to be deleted, which every output of `store` must then exclude."""
    with write_atomically(store.deletion_marker) as temporary_path:
        temporary_path.write_text(secrets.token_hex(8))


def get_withdrawal_id(store: Store) -> str | None:
    """Return the id of the latest withdrawal; None if there has been none."""
    return store.deletion_marker.read_text() if store.deletion_marker.exists() else None


def is_withdrawal_pending(store: Store, output_directory: Path) -> bool:
    """Return whether `store` last published to `output_directory` before the latest withdrawal."""
    if (withdrawal_id := get_withdrawal_id(store)) is None:
        return False
    if record := load_output_record(store, output_directory):
        return record.withdrawal_id != withdrawal_id
    return find_last_job(store, output_directory) is not None


def take_output_offline(output_directory: Path) -> None:
    """Replace the files that geoannot wrote in `output_directory` with a page that explains their absence."""
    if not read_manifest(output_directory):
        return
    with lock_output(output_directory, log_message=lambda _: None):
        manifest = read_manifest(output_directory)
        # Deleting comes first, because it also succeeds on a full disk.
        for path in list_managed_files(output_directory):
            if path.name != MANIFEST_FILE:
                path.unlink()
        manifest |= {"offline": True, "riders": 0, "rides": 0, "km_ridden": 0.0, "km_measured": 0.0}
        manifest |= {"roughness": {}, "surface": {}, "files": [MANIFEST_FILE, "index.html"]}
        manifest.pop("osm_suggestions", None)
        for name, text in ((MANIFEST_FILE, json.dumps(manifest, indent=1)), ("index.html", _OFFLINE_PAGE)):
            with write_atomically(output_directory / name) as temporary_path:
                temporary_path.write_text(text)
