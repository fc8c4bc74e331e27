"""``geoannot inspect``."""

import json
import textwrap
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import ColumnOption, ModeOption, WorkersOption, parse_column_options
from geoannot.cli.output import print_message, print_result
from geoannot.errors import GeoannotError
from geoannot.settings import Mode
lazy from geoannot.operations.inspect import inspect_sources
lazy from geoannot.preprocessing.metadata import RideMetadata
lazy from geoannot.readers.discovery import find_sources

_JSON_FIELDS = ("file", "format", "gps_fixes", "accel_samples", "accel_rate_hz", "duration_s", "usable")
_USE_LABELS = frozendict(
    roughness="good for roughness and surface", coverage="good for coverage only", nothing="adds nothing"
)


def run_command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Recordings, archives or directories.")
    ],
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each recording.")] = False,
    mode: ModeOption = Mode.BICYCLE,
    column: ColumnOption = None,
    workers: WorkersOption = None,
) -> None:
    """Report what each recording is usable for, and its problems."""
    columns = parse_column_options(column)
    recordings = inspect_sources(find_sources(files, mode=mode), columns=columns, worker_count=workers)
    for metadata in recordings:
        print_result(_format_json(metadata) if as_json else _format_text(metadata))
    if all(metadata.format == "unknown" for metadata in recordings):
        raise GeoannotError("No recording was found.")
    if len(recordings) > 1 and not as_json:
        counts = Counter(map(_get_use_label, recordings))
        print_message(
            "\n".join(["In all:", *(f"{count:7,}  {label}" for label, count in counts.most_common())])
        )


def _get_use_label(metadata: RideMetadata) -> str:
    codes = [code for code, _ in metadata.problems]
    if codes == ["paired"] and not metadata.accel_samples:
        return "half of a pair"
    return "good for surface only" if codes == ["photo"] else _USE_LABELS[metadata.usable]


def _format_json(metadata: RideMetadata) -> str:
    record = {name: getattr(metadata, name) for name in _JSON_FIELDS}
    record["problems"] = [message for _, message in metadata.problems]
    record["problem_codes"] = [code for code, _ in metadata.problems]
    return json.dumps(record)


def _format_text(metadata: RideMetadata) -> str:
    details = [metadata.format] if metadata.format != "unknown" else []
    if metadata.duration_s is not None:
        minutes, seconds = divmod(round(metadata.duration_s), 60)
        details.append(f"{minutes} min {seconds} s")
    if metadata.gps_fixes:
        details.append(f"{metadata.gps_fixes:,} GPS {'fix' if metadata.gps_fixes == 1 else 'fixes'}")
    if metadata.accel_samples:
        details.append(f"{metadata.accel_samples:,} readings at {metadata.accel_rate_hz:.4g} Hz")
    lines = [
        f"{metadata.file}: {_get_use_label(metadata)}",
        *([f"  {', '.join(details)}"] if details else []),
    ]
    for _, message in metadata.problems:
        lines.append(textwrap.fill(message, 100, initial_indent="  - ", subsequent_indent="    "))
    return "\n".join(lines)
