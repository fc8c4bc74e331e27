"""``geoannot classify``."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import typer

from geoannot.cli.options import ColumnOption, ModeOption, WorkersOption, parse_column_options
from geoannot.cli.output import print_message, print_table
from geoannot.errors import GeoannotError, UsageError
from geoannot.settings import Mode
lazy from geoannot.operations.classify import can_overwrite, classify_files


def run_command(
    paths: Annotated[list[Path], typer.Argument(metavar="RIDES_OR_PHOTOS...", help="Files or directories.")],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="A row for each window or photo.")],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="For vibration or for photos; repeat it for both. `geoannot train` lists the names.",
            show_default="the mode's built-in model, and photo-dinov2",
        ),
    ] = None,
    mode: ModeOption = Mode.BICYCLE,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="Let a more confident photo decide the windows it was taken in.")
    ] = False,
    column: ColumnOption = None,
    workers: WorkersOption = None,
) -> None:
    """Classify the surface in recordings and photos, without a map. Pass one rider's short files together."""
    if out.suffix.lower() != ".parquet":
        raise UsageError(f"--out must end in .parquet, got {out}.")
    if not can_overwrite(out):
        raise UsageError(f"{out} exists and is not a result of classify. Choose another --out.")
    result = classify_files(
        paths,
        models=model or (),
        mode=mode,
        fuse=fuse,
        ignore=[out],
        columns=parse_column_options(column),
        worker_count=workers,
    )
    for file, problem in result.skipped:
        print_message(f"Skipped {file}: {problem.message}")
    for file, problem in result.duplicates:
        print_message(f"{file}: {problem.message}")
    photos_by_problem = defaultdict(list)
    for file, problem in result.abstentions:
        photos_by_problem[problem].append(file)
    for problem, (file, *others) in photos_by_problem.items():
        print_message(f"{file}{f' and {len(others):,} more' if others else ''}: {problem.message}")
    if not result.predictions:
        raise GeoannotError(
            "Nothing could be classified."
            if result.skipped or result.abstentions
            else "There are no files to read."
        )
    result.write_parquet(out)
    counts = Counter(
        prediction.classes[index] if prediction.has_label else "(no street)"
        for prediction in result.predictions
        for index in prediction.probabilities.argmax(axis=1)
    )
    print_table(
        [
            {"label": label, "rows": count, "share": f"{count / counts.total():.0%}"}
            for label, count in counts.most_common()
        ]
    )
    print_message(f"Wrote {out}")
