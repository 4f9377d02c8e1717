"""`fadecast run INBOX`: run the nightly pipeline without Airflow."""

import argparse
import contextlib
from datetime import date, timedelta

from fadecast.jobs.catalog import NIGHT, STEPS
from fadecast.jobs.cli.arguments import INBOX_HELP, add_date, existing_folder, parse_date
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("inbox", nargs="?", metavar="INBOX", help=INBOX_HELP)
    add_date(parser)
    parser.add_argument(
        "--until",
        type=parse_date,
        metavar="YYYY-MM-DD",
        help="run every day from --date to this one that is not published yet",
    )
    parser.add_argument("--every", type=int, default=1, metavar="DAYS", help="with --until: the days between two runs")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Run the pipeline for `--date`, or with `--until` for each day in the range that is not published yet."""
    from fadecast.jobs.runner import reporting
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.result_lines import log_audit_failure
    from fadecast.jobs.runner.run import Run

    inbox = existing_folder(args.inbox or settings.inbox_uri)
    days = _days_in_range(args.date, args.until or args.date, args.every)
    days = _drop_published_days(days, settings, is_range=args.until is not None)
    for number, night in enumerate(days, 1):
        if len(days) > 1:
            report_progress(f"Night {number} of {len(days)}: {night}")
        steps = _steps_for_night(is_first=night == days[0], is_last=night == days[-1])
        this_run = Run(f"night-{night}", night, inbox, settings, report_progress)
        reporting.mark_report_outdated(this_run)
        # The backfill DAG runs a range, and reads from the log that an audit has failed, so that it does not retry.
        audit_logging = log_audit_failure(report_progress) if args.until else contextlib.nullcontext()
        with audit_logging:
            run_steps(this_run, steps)


def _drop_published_days(days: list[date], settings: Settings, is_range: bool) -> list[date]:
    """Return the days whose forecasts are not published yet, and tell the user of any that are dropped.

    Without `is_range`, the one day is kept even if it is published, unless a later day has been forecast. So the
    latest day can be run again.
    """
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import is_backfill, published_days

    lake = Lake.of(settings).snapshot()
    if not is_range and not is_backfill(lake, days[0]):
        return days
    published = sorted(published_days(lake).intersection(days))
    if published:
        first, last = published[0], published[-1]
        which = f"{first} is" if first == last else f"{len(published):,} days from {first} to {last} are"
        report_progress(f"{which} published already, and left alone. To replace a day, first run `fadecast void DAY`.")
    return [day for day in days if day not in published]


def _days_in_range(first: date, last: date, every: int) -> list[date]:
    """Return the days from `first` up to and including `last`, `every` days apart."""
    if last < first:
        raise UsageError(f"--until {last} is before --date {first}. Give the first day as --date.")
    if every < 1:
        raise UsageError("--every must be 1 or more.")
    return [first + timedelta(days=offset) for offset in range(0, (last - first).days + 1, every)]


def _steps_for_night(is_first: bool, is_last: bool) -> tuple[str, ...]:
    """Return the steps to run for one night of a range.

    Every night trains and forecasts. Only the first also loads the logs, and only the last also publishes.
    """
    daily_indices = [index for index, name in enumerate(NIGHT) if STEPS[name].backfills]
    start = 0 if is_first else daily_indices[0]
    stop = len(NIGHT) if is_last else daily_indices[-1] + 1
    return NIGHT[start:stop]
