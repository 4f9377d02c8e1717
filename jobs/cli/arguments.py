"""Arguments that several commands share."""

import argparse
import re
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from fadecast.infra.storage import Location
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.runner.run import Run

INBOX_HELP = "the folder with the logs (default: the `inbox` setting)"


def add_date(parser: argparse.ArgumentParser) -> None:
    """Add `--date`, the day to run for."""
    parser.add_argument(
        "--date",
        type=parse_date,
        default=datetime.now(UTC).date(),
        metavar="YYYY-MM-DD",
        help="the day to run for; later cycles are not used (default: today, UTC)",
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that identify the run which a step or task belongs to. `run_from_arguments` reads them."""
    parser.add_argument("--run-id", type=_parse_run_id, help="the run that the step belongs to (default: night-DATE)")
    add_date(parser)
    parser.add_argument("--inbox", help=INBOX_HELP)
    parser.add_argument(
        "--defer-audit",
        action="store_true",
        help="hide the step's changes from readers until `validate` or `check` is run for the same run",
    )


def run_from_arguments(args: argparse.Namespace, settings: Settings) -> "Run":
    """Return the `Run` that the arguments of `add_run_arguments` describe."""
    from fadecast.jobs.runner.run import Run

    run_id = args.run_id or f"night-{args.date}"
    inbox = Location(args.inbox or settings.inbox_uri)
    return Run(run_id, args.date, inbox, settings, report_progress, defer_audit=args.defer_audit)


def existing_folder(path: str) -> Location:
    """Return the location of a folder of logs, given as a path or URI. Raise `UsageError` if it is not a folder."""
    folder = Location(path)
    if not folder.is_folder():
        problem = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {problem}. Name the folder that holds the cycler logs.")
    return folder


def parse_date(text: str) -> date:
    """Parse an argument such as 2026-01-15."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date; write it as 2026-01-15") from None


def _parse_run_id(text: str) -> str:
    """Return a run id unchanged if it is safe as the name of a folder, on HDFS too."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} may hold only letters, digits, '_', '.' and '-'")
    return text
