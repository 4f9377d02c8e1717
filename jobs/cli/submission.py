"""`fadecast submission STEP`"""

import argparse

from jobs.cli.job import add_run_arguments, run_of
from schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=("ingest", "train", "forecast"), help="the step")
    add_run_arguments(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from jobs.runner.submission import prepare_step

    _, submission = prepare_step(run_of(args, settings), args.name)
    print(submission.model_dump_json(indent=2))
