"""`fadecast load INBOX`: load and validate logs, without forecasting."""

import argparse
from datetime import UTC, datetime

from fadecast.jobs.catalog import LOAD
from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("inbox", metavar="INBOX", help="the folder with the logs")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Load the inbox's new logs into the lake and validate them. This is recorded in `runs` as `load-<time>`."""
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.run import Run

    now = datetime.now(UTC)
    inbox = existing_folder(args.inbox)
    this_run = Run(f"load-{now:%Y%m%dT%H%M%S}", now.date(), inbox, settings, report_progress)
    run_steps(this_run, LOAD)
