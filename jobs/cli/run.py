"""`fadecast run INBOX`"""

import argparse

from jobs.cli.arguments import add_date, existing_folder
from jobs.cli.terminal import say
from schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inbox", metavar="INBOX", help="the folder with the logs")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from jobs.steps.night import Run, run_steps

    night = Run(f"night-{args.date}", args.date, existing_folder(args.inbox), settings, say)
    run_steps(night, ["ingest", "train", "forecast", "publish"])
