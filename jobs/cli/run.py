"""`fadecast run INBOX`"""

import argparse
import contextlib

from jobs.cli.arguments import add_date, existing_folder
from jobs.cli.terminal import say
from schemas.errors import FadecastError
from schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inbox", metavar="INBOX", help="the folder with the logs")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from jobs.runner import report
    from jobs.runner.night import Run
    from jobs.runner.supervisor import run_or_submit

    night = Run(f"night-{args.date}", args.date, existing_folder(args.inbox), settings, say)
    try:
        run_or_submit(night, ["ingest", "train", "forecast", "publish"])
    except FadecastError:
        with contextlib.suppress(FadecastError, OSError):  # The night's own error is the one to show.
            report.write(night)
        raise
    report.write(night)
