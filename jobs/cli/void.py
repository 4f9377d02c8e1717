"""`fadecast void RUN`"""

import argparse

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="a `run_id`, or a day as YYYY-MM-DD for all of its runs")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--reason", metavar="TEXT", help="why, for `runs.void_reason`")
    either.add_argument("--undo", action="store_true", help="bring a voided run back")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import shown_run
    from fadecast.jobs.maintain.void import apply_voiding, find_forecast_runs, mark_unvoided, mark_voided
    from fadecast.jobs.publish.step import publish
    from fadecast.jobs.runner.reporting import rewrite_reports
    from fadecast.jobs.runner.run import manual_run

    find_forecast_runs(Lake.of(settings).require().snapshot(), args.name)  # A slip leaves no failed run behind.
    changed_ids: list[str] = []
    try:
        with manual_run(settings, "void") as lake:
            named = find_forecast_runs(lake, args.name)
            runs = [mark_unvoided(run) if args.undo else mark_voided(run, args.reason) for run in named]
            compared_again = apply_voiding(lake, settings, runs, report_progress)
            lake.run["state"] = "finished"
            lake.commit()
            changed_ids = [*(run["run_id"] for run in runs), *compared_again]
            report_progress(f"{'Brought back' if args.undo else 'Voided'}: {', '.join(run['run_id'] for run in runs)}.")
            lake.run["step"] = "publish"
            place, shown = publish(lake, settings, report_progress), shown_run(lake)
    finally:
        if changed_ids:  # Even if the database is down, no report may go on showing a voided night as valid.
            rewrite_reports(settings, changed_ids)
    night = f"the forecasts of {shown['run_date']} (run {shown['run_id']})" if shown else "no forecasts"
    report_progress(
        f"{place} now shows {night}, and so does the report. The logs and the current model are as they were."
    )
