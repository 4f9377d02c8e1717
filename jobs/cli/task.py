"""`fadecast task failed|succeeded`"""

import argparse
import time
from collections.abc import Callable

from fadecast.infra.storage import Location
from fadecast.jobs.cli.job import add_run_arguments, run_of
from fadecast.schemas.errors import BusyError, UsageError
from fadecast.schemas.settings import Settings

BUSY_WAIT_S = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outcome", choices=("failed", "succeeded"), help="`succeeded` withdraws an earlier failure")
    parser.add_argument("--task", metavar="NAME", help="the task (default: it is not known which one failed)")
    parser.add_argument("--error", metavar="TEXT", default="Its log in Airflow says why.", help="why it failed")
    add_run_arguments(parser)


def before_settings(args: argparse.Namespace) -> None:
    """Turns the banner red first, since what failed the task may be the settings or the lake itself."""
    from fadecast.jobs.report.banner import FAILED, show_warning

    if args.outcome == "failed" and args.task:
        warning = f"{FAILED} The task {args.task} failed: {args.error}"
        show_warning(Location(str(args.home)) / "report.html", warning)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.ledger import Ledger
    from fadecast.jobs.lake.run_kinds import NIGHT, kind_of
    from fadecast.jobs.runner import reporting
    from fadecast.jobs.runner.task_errors import UNKNOWN_TASK, clear_task_error, record_task_error

    if args.outcome == "succeeded" and not args.task:
        raise UsageError("Name the task that has succeeded, with --task.")
    this_run, lake, task = run_of(args, settings), Lake.of(settings), args.task or UNKNOWN_TASK
    if args.outcome == "failed":
        has_changed = _when_free(lambda: record_task_error(lake, this_run.run_id, args.date, task, args.error))
    else:
        has_changed = _when_free(lambda: clear_task_error(lake, this_run.run_id, task))
    # A step that succeeds withdraws its own failure, and only in a night does a `report` task follow it.
    recorded = Ledger(lake.root).runs.get(this_run.run_id)
    if has_changed or (recorded and args.task and kind_of(recorded) != NIGHT):
        reporting.refresh_status(settings)


def _when_free(change: Callable[[], bool]) -> bool:
    """Waits while another run writes the lake. Every claim lapses in the end."""
    from fadecast.jobs.lake.delta import OvertakenError

    while True:
        try:
            return change()
        except (BusyError, OvertakenError):
            time.sleep(BUSY_WAIT_S)
