"""`fadecast run INBOX`"""

import argparse
import contextlib
from datetime import date, timedelta

from fadecast.jobs.catalog import NIGHT, STEPS
from fadecast.jobs.cli.arguments import add_date, day, existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inbox", nargs="?", metavar="INBOX", help="the folder with the logs (default: the `inbox` setting)"
    )
    add_date(parser)
    parser.add_argument(
        "--until", type=day, metavar="YYYY-MM-DD", help="fill every day from --date to this one that has no night"
    )
    parser.add_argument("--every", type=int, default=1, metavar="DAYS", help="with --until: the days between two runs")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.runner import reporting
    from fadecast.jobs.runner.night import run_steps
    from fadecast.jobs.runner.result_lines import log_audit_failure
    from fadecast.jobs.runner.run import Run

    inbox = existing_folder(args.inbox or settings.inbox_uri)
    days = _days(args.date, args.until or args.date, args.every)
    days = _without_published(days, settings, is_range=args.until is not None)
    for number, night in enumerate(days, 1):
        if len(days) > 1:
            report_progress(f"Night {number} of {len(days)}: {night}")
        steps = _steps(is_first=night == days[0], is_last=night == days[-1])
        this_run = Run(f"night-{night}", night, inbox, settings, report_progress)
        reporting.mark_report_outdated(this_run)
        # The backfill DAG runs a range, and must not retry it after a failed audit.
        with log_audit_failure(report_progress) if args.until else contextlib.nullcontext():
            run_steps(this_run, steps)


def _without_published(days: list[date], settings: Settings, is_range: bool) -> list[date]:
    """Returns the days to run. A backfill fills gaps; only the newest night, asked for alone, can be run again."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import is_backfill, published_days

    lake = Lake.of(settings).snapshot()
    kept = sorted(published_days(lake).intersection(days)) if is_range or is_backfill(lake, days[0]) else []
    if kept:
        which = f"{kept[0]} is" if len(kept) == 1 else f"{len(kept):,} days from {kept[0]} to {kept[-1]} are"
        report_progress(f"{which} published already, and left alone. To replace a day, first run `fadecast void DAY`.")
    return [day for day in days if day not in kept]


def _days(first: date, last: date, every: int) -> list[date]:
    if last < first:
        raise UsageError(f"--until {last} is before --date {first}. Give the first day as --date.")
    if every < 1:
        raise UsageError("--every must be 1 or more.")
    return [first + timedelta(days=offset) for offset in range(0, (last - first).days + 1, every)]


def _steps(is_first: bool, is_last: bool) -> tuple[str, ...]:
    """A range of days loads before its first forecast, and publishes after its last."""
    daily = [place for place, name in enumerate(NIGHT) if STEPS[name].backfills]
    start = 0 if is_first else daily[0]
    stop = len(NIGHT) if is_last else daily[-1] + 1
    return NIGHT[start:stop]
