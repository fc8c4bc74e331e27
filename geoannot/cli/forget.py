"""``geoannot forget``."""

from typing import Annotated

import typer

from geoannot.cli.options import StoreOption
from geoannot.cli.output import escape_control_characters, print_message
from geoannot.errors import GeoannotError
from geoannot.settings import DEFAULT_STORE_DIRECTORY
lazy from geoannot.cli.progress import run_and_report
lazy from geoannot.operations.delete_rider import delete_rider, plan_deletion
lazy from geoannot.operations.releases import run_released_job
lazy from geoannot.pipeline.summary import make_relative_path


def run_command(
    rider: Annotated[str, typer.Argument(help="The name of the rider's directory.")],
    *,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Continue although the rides or the output cannot be found.")
    ] = False,
    store: StoreOption = DEFAULT_STORE_DIRECTORY,
) -> None:
    """Delete a rider's files and everything derived from them, and publish again without them."""
    plan = plan_deletion(store, rider, force=force, log_message=print_message)
    for file in plan.foreign_copies.values():
        print_message(
            f"{file} is a copy of one of their rides. It stays on the disk, but is never used again."
        )
    print_message("This permanently deletes:")
    for path in plan.list_paths():
        target = f", but NOT its target {path.resolve()}" if path.is_symlink() else ""
        print_message(f"  {make_relative_path(path)}{target}")
    if plan.is_invited:
        print_message("  their upload link, and the record of their consent")
    locations = ", ".join(str(make_relative_path(path)) for path in (store, *(job.out for job in plan.jobs)))
    print_message(f"  all that was measured from their rides, in {locations}")
    if not yes:
        typer.confirm(escape_control_characters(f"Forget {rider}?"), abort=True, err=True)
    failures = []
    for job in delete_rider(plan, log_message=print_message):
        try:
            run_and_report(job, allow_empty=True, runner=run_released_job)
        except (GeoannotError, OSError) as error:
            failures.append(str(error))
    if failures:
        raise GeoannotError("\n".join(["Their files are deleted, but:", *failures]))
    print_message("Copies of the output that you put elsewhere, and your backups, still need replacing.")
