"""The summary of a run. It is private: it names riders and files."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import pyarrow as pa

from geoannot.core.file_status import FileStatus
from geoannot.storage.files import write_atomically
lazy from geoannot.publish.spreadsheet import escape_formulas

_MAX_EXAMPLES = 3

# Volunteers also read the problem messages, so advice that only the operator can follow is added here.
_OPERATOR_ADVICE = frozendict(
    outside_map="Give an --osm extract that covers the rides.",
    all_private="See --privacy-radius. To see the ride yourself, use `geoannot view`.",
    all_withheld="See --min-riders, and excluded_ways in the job file.",
    out_of_period="See --since and --until.",
    undated="Such rides count only without --since and --until.",
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The outcome of a run. ``print`` it for the closing summary of the command line.

    Attributes
    ----------
    out
        The output directory, or None if nothing was written because no ride could be used.
    report
        The private CSV file with a row for each of `verdicts`.
    verdicts
        The `FileStatus` of each file or recording.
    files_read
        The number of new or changed files. The others were loaded from the store.
    edges
        The number of published edges.
    km_ridden, km_measured
        The published length of street, and the part of it that has an IRI.
    km_withheld
        The length of street that was ridden but is not published.
    pending_rider_count
        For ``serve``, the number of riders whose unreleased rides would add to the next release.
    notes
        Remarks on the result as a whole.
    """

    out: Path | None
    report: Path
    verdicts: tuple[FileStatus, ...]
    files_read: int
    edges: int = 0
    km_ridden: float = 0.0
    km_measured: float = 0.0
    km_withheld: float = 0.0
    pending_rider_count: int = 0
    notes: tuple[str, ...] = ()

    @property
    def rides_used(self) -> int:
        """The number of rides that contributed passes."""
        return sum(status.is_ride for status in self.verdicts)

    @property
    def skipped(self) -> list[FileStatus]:
        """The statuses of the files that were not used."""
        return [status for status in self.verdicts if status.use == "skipped"]

    def __str__(self) -> str:
        return self.format_text()

    def format_text(self, *, include_problems: bool = True) -> str:
        """Format the closing summary, with example files for each problem if `include_problems`."""
        use_counts = Counter(status.use for status in self.verdicts)
        rides = [status for status in self.verdicts if status.is_ride]
        lines = [f"Rides used: {len(rides):,}"]
        if use_counts["coverage"]:
            lines[0] += f", {use_counts['coverage']:,} of them for coverage only"
        lines += _format_problems(rides) if include_problems else []
        # The names reveal when the directories of one person have been counted as several riders.
        if riders := sorted({status.rider or "the loose files" for status in rides}):
            ellipsis = ", ..." if len(riders) > _MAX_EXAMPLES else ""
            lines.append(f"Riders: {len(riders):,} ({', '.join(riders[:_MAX_EXAMPLES])}{ellipsis})")
        if use_counts["photo"]:
            lines.append(f"Photos used: {use_counts['photo']:,}")
        lines.append(f"Skipped: {use_counts['skipped']:,}")
        lines += _format_problems(self.skipped) if include_problems else []
        if self.out:
            lines.append(
                f"Measured: {self.km_measured:,.2f} km with an IRI, "
                f"of {self.km_ridden:,.2f} km of street published"
            )
        lines += self.notes
        if include_problems:
            lines.append(f"File statuses (private): {make_relative_path(self.report)}")
        if self.out:
            lines.append(f"Output: {make_relative_path(self.out)}")
        return "\n".join(lines)


def make_relative_path(path: Path) -> Path:
    """Make `path` relative to the working directory, if it is inside it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _format_problems(statuses: list[FileStatus]) -> list[str]:
    """Format example files for each problem code, the most frequent code first."""
    examples_by_code = defaultdict(list)
    for status in statuses:
        for problem in status.problems[: 1 if status.use == "skipped" else None]:
            examples_by_code[problem.code].append(f"  {status.file}: {problem.message}")
    lines = []
    for code, examples in sorted(examples_by_code.items(), key=lambda item: -len(item[1])):
        remainder = f"    and {len(examples) - 1:,} more with the same problem ({code})"
        lines += examples if len(examples) <= _MAX_EXAMPLES else [examples[0], remainder]
        lines += [f"    {_OPERATOR_ADVICE[code]}"] if code in _OPERATOR_ADVICE else []
    return lines


def format_status_row(status: FileStatus) -> dict[str, str]:
    """Format `status` as a row of the CSV export, or of the volunteer's ``status`` response."""
    return {
        "file": status.file,
        "use": status.use,
        "published_km": str(status.published_km),
        "codes": " ".join(problem.code for problem in status.problems),
        "problems": " ".join(problem.message for problem in status.problems),
    }


def export_file_statuses(statuses: Sequence[FileStatus], path: Path) -> None:
    """Write `statuses` to `path` as CSV, escaping text that a spreadsheet would run as a formula."""
    header = ("rider", "file", "use", "published_km", "codes", "problems")
    rows = [{"rider": status.rider, **format_status_row(status)} for status in statuses]
    columns = [
        escape_formulas(pa.array([row[name] for row in rows], pa.string())).to_pylist() for name in header
    ]
    with (
        write_atomically(path, durable=False) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])
