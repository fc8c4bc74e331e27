"""Running a job with a progress bar, and printing its summary."""

import shlex
from collections.abc import Callable

import typer
from rich import progress as rich_progress
from rich.console import Console

from geoannot.cli.output import escape_control_characters, print_message, print_result
from geoannot.pipeline.job import Job
from geoannot.pipeline.progress import Progress
from geoannot.pipeline.runner import run_job
from geoannot.pipeline.summary import Summary, make_relative_path


class _ProgressBar(Progress):
    """A progress bar on a terminal, and a line for each stage elsewhere."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self.display = rich_progress.Progress(
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(),
            rich_progress.TaskProgressColumn("{task.completed}/{task.total}"),
            rich_progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )

    def begin_stage(self, stage: str, step_count: int | None = None) -> None:
        for task_id in self.display.task_ids:
            self.display.remove_task(task_id)
        self.display.add_task(escape_control_characters(stage), total=step_count)
        if self.display.disable:
            print_message(f"{stage} ({step_count:,})" if step_count else stage)

    def complete_step(self) -> None:
        self.display.advance(self.display.task_ids[0])


def run_and_report(
    job: Job,
    *,
    allow_empty: bool = False,
    include_problems: bool = True,
    runner: Callable[..., Summary] = run_job,
) -> None:
    """Print the summary of `runner` for `job`. Exit with 1 if no ride was used, unless `allow_empty`."""
    progress = _ProgressBar()
    with progress.display:
        summary = runner(job, progress=progress, allow_empty=allow_empty)
    if not summary.rides_used and not allow_empty:
        print_message(summary)
        print_message(
            f"geoannot: {'no ride could be used' if summary.verdicts else 'there are no files to read'}."
        )
        raise typer.Exit(1)
    print_result(summary.format_text(include_problems=include_problems))
    print_result(f"View it with: geoannot serve {shlex.quote(str(make_relative_path(job.out)))}")
