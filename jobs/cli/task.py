"""`fadecast task failed|succeeded`: record the outcome of an Airflow task."""

import argparse
import time
from collections.abc import Callable

from fadecast.infra.storage import Location
from fadecast.jobs.cli.arguments import add_run_arguments, run_from_arguments
from fadecast.schemas.errors import BusyError, UsageError
from fadecast.schemas.settings import Settings

BUSY_WAIT_S = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("outcome", choices=("failed", "succeeded"), help="`succeeded` withdraws an earlier failure")
    parser.add_argument("--task", metavar="NAME", help="the task (default: it is not known which one failed)")
    parser.add_argument("--error", metavar="TEXT", default="Its log in Airflow says why.", help="why it failed")
    add_run_arguments(parser)


def before_settings(args: argparse.Namespace) -> None:
    """If a named task has failed, put a warning at the top of the home's `report.html`.

    This comes before anything else, since the task may have failed because the settings or the lake cannot be read.
    """
    from fadecast.jobs.report.banner import FAILED, show_warning

    if args.outcome == "failed" and args.task:
        warning = f"{FAILED} The task {args.task} failed: {args.error}"
        show_warning(Location(str(args.home)) / "report.html", warning)


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Record the task's failure in `runs`, or clear it, and refresh the status in the report and published tables."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.ledger import Ledger
    from fadecast.jobs.lake.run_kinds import RunKind, kind_of
    from fadecast.jobs.runner import reporting
    from fadecast.jobs.runner.task_errors import UNKNOWN_TASK, clear_task_error, record_task_error

    if args.outcome == "succeeded" and not args.task:
        raise UsageError("Name the task that has succeeded, with --task.")
    run_id = run_from_arguments(args, settings).run_id
    lake = Lake.of(settings)
    task = args.task or UNKNOWN_TASK
    if args.outcome == "failed":
        has_changed = _retry_while_busy(lambda: record_task_error(lake, run_id, args.date, task, args.error))
    else:
        has_changed = _retry_while_busy(lambda: clear_task_error(lake, run_id, task))
    # A step that succeeds withdraws its own failure, so `has_changed` may be false with the status still out of date.
    # In a night the `report` task then updates it, but other kinds of run have no such task.
    run_row = Ledger(lake.root).runs.get(run_id)
    if has_changed or (run_row and args.task and kind_of(run_row) != RunKind.NIGHT):
        reporting.refresh_status(settings)


def _retry_while_busy(change: Callable[[], bool]) -> bool:
    """Call `change` and return its result, retrying for as long as another run is writing the lake.

    There is no time limit, because a run's claim on the lake expires if the run dies.
    """
    from fadecast.jobs.lake.delta import OvertakenError

    while True:
        try:
            return change()
        except (BusyError, OvertakenError):
            time.sleep(BUSY_WAIT_S)
