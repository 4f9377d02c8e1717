"""`fadecast void RUN`"""

import argparse

from fadecast.jobs.cli.terminal import say
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a `run_id`, or a day as YYYY-MM-DD for all of its runs")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--reason", metavar="TEXT", help="why, for `runs.void_reason`")
    either.add_argument("--undo", action="store_true", help="bring a voided run back")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import shown_run
    from fadecast.jobs.maintain.void import brought_back, runs_named, store_runs, voided
    from fadecast.jobs.publish.step import publish
    from fadecast.jobs.runner.night import changing_by_hand

    runs_named(Lake.of(settings).require().snapshot(), args.name)  # A slip leaves no failed run behind.
    with changing_by_hand(settings, "void") as lake:
        runs = [brought_back(run) if args.undo else voided(run, args.reason) for run in runs_named(lake, args.name)]
        store_runs(lake, settings, runs, say)
        lake.run["state"] = "finished"
        lake.save()
        say(f"{'Brought back' if args.undo else 'Voided'}: {', '.join(run['run_id'] for run in runs)}.")
        lake.run["step"] = "publish"
        publish(lake, settings, say)
        shown = shown_run(lake)
    night = f"the forecasts of {shown['run_date']} (run {shown['run_id']})" if shown else "no forecasts"
    say(f"{settings.published_place} now shows {night}. The logs and the current model are as they were.")
