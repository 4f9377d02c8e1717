"""`fadecast load INBOX`"""

import argparse
from datetime import UTC, datetime

from fadecast.jobs.catalog import LOAD
from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inbox", metavar="INBOX", help="the folder with the logs")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.run import Run

    now = datetime.now(UTC)
    run_steps(
        Run(f"load-{now:%Y%m%dT%H%M%S}", now.date(), existing_folder(args.inbox), settings, report_progress), LOAD
    )
