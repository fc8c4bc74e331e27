"""Replacing the files of the output directory as one transaction."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from geoannot.errors import GeoannotError, UsageError
from geoannot.settings import MANIFEST_FILE
from geoannot.storage.files import PARTIAL_PREFIX, acquire_lock, create_temporary_name, fsync_path

# No system call replaces several files at once, and swapping the directory would displace the operator's
# files and fail on a mount point. A process in a new session therefore does the renames, and completes
# them even if the run is killed. It starts only after it has received the complete list.
# If one step is refused, it restores the earlier files from hard links, or copies where there are none.
_COMMIT_SCRIPT = """
import json, os, shutil, sys
steps, backup_directory = json.load(sys.stdin)
completed = []
try:
    for source, target in steps:
        backup = os.path.join(backup_directory, str(len(completed))) if os.path.lexists(target) else None
        if backup:
            try: os.link(target, backup)
            except OSError: shutil.copy2(target, backup)
        os.replace(source, target) if source else os.unlink(target)
        completed.append((backup, target))
except OSError as error:
    for backup, completed_target in reversed(completed):
        os.replace(backup, completed_target) if backup else os.unlink(completed_target)
    sys.exit(f"Cannot replace {target}: {error.strerror}. The earlier output is unchanged.")
"""
_FULL_DISK_BYTES = 1 << 20
"""With less free space than this, a writer's failure is attributed to a full disk."""


def read_manifest(output_directory: Path) -> dict[str, Any]:
    """Read the manifest that geoannot last wrote in `output_directory`; empty if there is none."""
    try:
        manifest = json.loads((output_directory / MANIFEST_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}
    return manifest if isinstance(manifest, dict) and "geoannot_version" in manifest else {}


def list_managed_files(output_directory: Path) -> list[Path]:
    """List the files in `output_directory` that geoannot wrote."""
    names = [Path(name) for name in read_manifest(output_directory).get("files", ())]
    paths = [output_directory / name for name in names if not name.is_absolute() and ".." not in name.parts]
    return [path for path in paths if path.is_file()]


def lock_output(
    output_directory: Path, *, log_message: Callable[[str], None]
) -> AbstractContextManager[None]:
    """Acquire the lock that serialises changes to `output_directory`."""
    return acquire_lock(output_directory / ".geoannot-lock", log_message=log_message)


@contextmanager
def stage_output(
    output_directory: Path, *, is_private: bool = False, log_message: Callable[[str], None]
) -> Iterator[Path]:
    """Lock `output_directory`, and yield an empty staging directory inside it for `commit_output`."""
    output_directory.mkdir(mode=0o700 if is_private else 0o777, parents=True, exist_ok=True)
    with lock_output(output_directory, log_message=log_message):
        for abandoned_directory in output_directory.glob(f"{PARTIAL_PREFIX}*"):
            shutil.rmtree(abandoned_directory, ignore_errors=True)
        staging_directory = output_directory / create_temporary_name()
        staging_directory.mkdir()
        try:
            yield staging_directory
        except GeoannotError:
            raise
        except Exception as error:
            # GDAL, SQLite and Arrow each report a failed write with an exception type of their own.
            is_full = shutil.disk_usage(output_directory).free < _FULL_DISK_BYTES
            if not is_full and not isinstance(error, OSError):
                raise
            reason = "the disk is full" if is_full else getattr(error, "strerror", None) or error
            raise GeoannotError(
                f"Cannot write to {output_directory}: {reason}. The earlier output is unchanged."
            ) from error
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def commit_output(staging_directory: Path, manifest: Mapping[str, Any]) -> None:
    """Write `manifest` with the list of staged files, and move all of them into the output directory."""
    output_directory = staging_directory.parent
    staged_files = sorted(path for path in staging_directory.rglob("*") if path.is_file())
    # The manifest moves first, so that it lists every new file even after a power failure.
    names = [Path(MANIFEST_FILE), *(path.relative_to(staging_directory) for path in staged_files)]
    manifest_json = json.dumps({**manifest, "files": [name.as_posix() for name in names]}, indent=1)
    (staging_directory / MANIFEST_FILE).write_text(manifest_json + "\n")

    managed_files = set(list_managed_files(output_directory))
    renames = {staging_directory / name: output_directory / name for name in names}
    for target in renames.values():
        if target.exists() and target not in managed_files:
            raise UsageError(f"{target} exists, and geoannot did not write it. Move it, or change --out.")
    directories = {target.parent for target in renames.values()}
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    for source in renames:
        fsync_path(source)
    removals = [(None, path) for path in sorted(managed_files - set(renames.values()))]
    backup_directory = staging_directory / create_temporary_name()
    backup_directory.mkdir()
    _run_commit_script([*renames.items(), *removals], backup_directory)
    for directory in directories:
        fsync_path(directory)


def _run_commit_script(steps: Sequence[tuple[Path | None, Path]], backup_directory: Path) -> None:
    """Run the (source, target) `steps`, in which a source of None removes the target."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _COMMIT_SCRIPT],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        _, stderr = process.communicate(json.dumps([steps, backup_directory], default=str))
    if process.returncode:
        raise GeoannotError(
            stderr.strip().rpartition("\n")[2] or "The process that commits the output was killed."
        )
