"""`fadecast report`"""

import argparse

from schemas.errors import UsageError
from schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-id", help="a past run (default: the newest forecasts)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from jobs.lake import Lake
    from jobs.lake.nights import forecast_runs
    from jobs.report import write_report

    lake = Lake.of(settings).require().snapshot()
    if args.run_id and all(run["run_id"] != args.run_id for run in forecast_runs(lake)):
        raise UsageError(f"No run `{args.run_id}` has forecast. The `runs` table lists those that have.")
    print(write_report(lake, settings, args.run_id))
