"""`fadecast report`: write the morning report."""

import argparse

from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--run-id", help="a past run (default: the newest forecasts)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Write the report of the newest forecasts, or of a past run, and print its path."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import unvoided_runs
    from fadecast.jobs.report import write_report

    lake = Lake.of(settings).require().snapshot()
    if args.run_id and all(run["run_id"] != args.run_id for run in unvoided_runs(lake)):
        raise UsageError(f"No run `{args.run_id}` has forecast, or it is voided. The `runs` table lists them.")
    print(write_report(lake, settings, args.run_id))
