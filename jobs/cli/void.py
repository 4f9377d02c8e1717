"""`fadecast void RUN`: take a run's forecasts out of the tables and their history, or bring them back."""

import argparse

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("name", metavar="RUN", help="a `run_id`, or a day as YYYY-MM-DD for all of its runs")
    exclusive = parser.add_mutually_exclusive_group()
    exclusive.add_argument("--reason", metavar="TEXT", help="why it is voided, which is kept in `runs.void_reason`")
    exclusive.add_argument("--undo", action="store_true", help="bring a voided run back")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Void or restore the named runs, publish the tables again, and rewrite the reports that are affected."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import shown_run
    from fadecast.jobs.maintain.void import apply_voiding, find_forecast_runs, mark_unvoided, mark_voided
    from fadecast.jobs.publish.step import publish
    from fadecast.jobs.runner.reporting import rewrite_reports
    from fadecast.jobs.runner.run import manual_run

    # Checked before a run is begun, so that a mistyped name leaves no failed run behind.
    find_forecast_runs(Lake.of(settings).require().snapshot(), args.name)
    changed_ids: list[str] = []
    try:
        with manual_run(settings, "void") as transaction:
            named = find_forecast_runs(transaction, args.name)
            runs = [mark_unvoided(run) if args.undo else mark_voided(run, args.reason) for run in named]
            recompared_ids = apply_voiding(transaction, settings, runs, report_progress)
            transaction.run["state"] = "finished"
            transaction.commit()
            run_ids = [run["run_id"] for run in runs]
            changed_ids = [*run_ids, *recompared_ids]
            report_progress(f"{'Brought back' if args.undo else 'Voided'}: {', '.join(run_ids)}.")
            transaction.run["step"] = "publish"
            destination = publish(transaction, settings, report_progress)
            shown = shown_run(transaction)
    finally:
        # Even if the database is down, no report may go on showing a voided night as valid.
        if changed_ids:
            rewrite_reports(settings, changed_ids)
    night = f"the forecasts of {shown['run_date']} (run {shown['run_id']})" if shown else "no forecasts"
    report_progress(
        f"{destination} now shows {night}, and so does the report. The logs and the current model are as they were."
    )
