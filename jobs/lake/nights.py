"""Which runs count as nights, and in what order. Charts, accuracy figures and checks all go by these functions.

A run is voided when `fadecast void` withdraws its forecasts. Each day has at most one run that counts: the last to
forecast for that day that is not voided. A backfill is a run for a day before the latest day that has been forecast.
"""

from collections.abc import Iterable
from datetime import date, datetime, timedelta

import pyarrow as pa

from fadecast.jobs.lake.run_rows import RunRow
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.tables.runs import DAILY_RUNS

# A run that is dated further than this after the day on which it ran is taken to be misdated.
MAX_DATE_AHEAD = timedelta(days=1)


def forecast_time(run: RunRow) -> datetime:
    """Return when the run made its forecasts. It must have some, as every run that this module returns does."""
    assert run["forecast_at"], f"Run {run['run_id']} has no forecasts."
    return run["forecast_at"]


def is_voided(run: RunRow) -> bool:
    """Return whether the run's forecasts have been voided. If it forecasts again afterwards, they count again."""
    return bool(run["voided_at"] and run["forecast_at"] and run["voided_at"] >= run["forecast_at"])


def unvoided_runs(lake: Snapshot) -> list[RunRow]:
    """Return the runs that have forecasts that are not voided, in the order in which they made them."""
    return _unvoided(lake.run_rows())


def forecast_runs(lake: Snapshot) -> list[RunRow]:
    """Return the run that counts for each day, oldest day first: the last unvoided run to forecast for that day."""
    return _last_of_each_day(unvoided_runs(lake))


def shown_run(lake: Snapshot) -> RunRow | None:
    """Return the run whose forecasts the tables `forecast` and `cell_status` show, if there is one."""
    return shown_run_among(lake.run_rows())


def shown_run_among(all_runs: Iterable[RunRow]) -> RunRow | None:
    """Return the run whose forecasts the tables `forecast` and `cell_status` show, or None if there is none.

    It is the run that counts for the latest day, ignoring dates so far ahead that they are probably mistyped. If that
    day is before the date of the last unvoided run that is not a backfill, that run is returned instead.
    """
    runs = _unvoided(all_runs)
    nights = [run for run in runs if not run["backfill"]]
    last_night_date = nights[-1]["run_date"] if nights else date.min
    # Voiding can leave a backfill as the latest day, and bring back a day later than the last night's.
    later = [run for run in _last_of_each_day(runs) if run["run_date"] >= last_night_date and not _is_dated_ahead(run)]
    candidates = later or nights
    return candidates[-1] if candidates else None


def run_before(lake: Snapshot, run_id: str, day: date) -> RunRow | None:
    """Return the run to compare the run `run_id` with: the latest other one that counts on or before `day`, if any."""
    earlier = [run for run in forecast_runs(lake) if run["run_date"] <= day and run["run_id"] != run_id]
    return earlier[-1] if earlier else None


def is_backfill(lake: Snapshot, day: date) -> bool:
    """Return whether a run for `day` is a backfill, because a later day has been forecast already."""
    return any(day < run["run_date"] and not _is_dated_ahead(run) for run in forecast_runs(lake))


def is_published(run: RunRow, runs: Iterable[RunRow]) -> bool:
    """Return whether the run's forecasts have been published, by itself or by any of `runs` after they were made."""
    forecast_at = run["forecast_at"]
    if forecast_at is None:
        return False
    return any(other["published_at"] and other["published_at"] >= forecast_at for other in runs)


def published_days(lake: Snapshot) -> set[date]:
    """Return the days whose forecasts have been published and not voided since."""
    runs = lake.run_rows()
    return {run["run_date"] for run in _unvoided(runs) if is_published(run, runs)}


def daily_runs(lake: Snapshot) -> pa.Table:
    """Return the `daily_runs` table, which lists the run that counts for each day."""
    shown = shown_run(lake)
    rows = ({**run, "is_shown": run == shown} for run in forecast_runs(lake))
    return DAILY_RUNS.from_rows({name: row[name] for name in DAILY_RUNS.schema.names} for row in rows)


def _unvoided(runs: Iterable[RunRow]) -> list[RunRow]:
    """Return those runs that have forecasts that are not voided, sorted by when they made them."""
    return sorted((run for run in runs if run["forecast_at"] and not is_voided(run)), key=forecast_time)


def _last_of_each_day(runs: list[RunRow]) -> list[RunRow]:
    """Return, for each run date, the last of the list's runs with that date. The oldest date comes first."""
    last_of_day = {run["run_date"]: run for run in runs}
    return [last_of_day[day] for day in sorted(last_of_day)]


def _is_dated_ahead(run: RunRow) -> bool:
    """Return whether the run's date is more than `MAX_DATE_AHEAD` after it made its forecasts.

    Such a date is probably mistyped, and must not turn the real nights that follow into backfills.
    """
    return run["run_date"] > forecast_time(run).date() + MAX_DATE_AHEAD
