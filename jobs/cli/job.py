"""`fadecast job NAME`"""

import argparse
import re
from typing import TYPE_CHECKING

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import STEPS
from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.runner.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=STEPS, help="the step")
    add_run_arguments(parser)
    parser.add_argument("--begins-night", action="store_true", help="mark the report as outdated until it is rewritten")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-id", type=_run_id, help="the run that the step belongs to (default: night-DATE)")
    add_date(parser)
    parser.add_argument("--inbox", help="the folder with the logs (default: the `inbox` setting)")
    parser.add_argument(
        "--defer-audit",
        action="store_true",
        help="keep the step's changes out of sight until `validate` or `check` is run for the same run",
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.result_lines import log_audit_failure, result_line

    this_run = run_of(args, settings)
    if args.begins_night:
        from fadecast.jobs.runner import reporting

        reporting.mark_report_outdated(this_run)
    with log_audit_failure(report_progress):
        run_steps(this_run, [args.name])
    report_progress(result_line(settings, this_run.run_id, args.name))


def run_of(args: argparse.Namespace, settings: Settings) -> "Run":
    from fadecast.jobs.runner.run import Run

    inbox = Location(args.inbox or settings.inbox_uri)
    return Run(
        args.run_id or f"night-{args.date}", args.date, inbox, settings, report_progress, defer_audit=args.defer_audit
    )


def _run_id(text: str) -> str:
    """It names a folder, on HDFS too."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} may hold only letters, digits, '_', '.' and '-'")
    return text
