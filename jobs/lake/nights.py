"""Which runs count as nights, and in what order. Charts, accuracy figures and checks all ask here."""

from collections.abc import Iterable
from datetime import date, timedelta
from operator import itemgetter

import pyarrow as pa

from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS


def is_voided(run: Row) -> bool:
    """Whether its forecasts have been voided. Those that it makes afterwards, if it is run again, are not."""
    return bool(run["voided_at"] and run["voided_at"] >= run["forecast_at"])


def unvoided_runs(lake: Snapshot) -> list[Row]:
    """The runs with forecasts that are not voided, in the order in which they made them."""
    return _standing(lake.rows(RUNS))


def forecast_runs(lake: Snapshot) -> list[Row]:
    """The run that counts for each day, in the order of the days: the last to forecast for it that is not voided."""
    return _one_a_day(unvoided_runs(lake))


def shown_run(lake: Snapshot) -> Row | None:
    """The run that `forecast` and `cell_status` show."""
    return shown_run_among(lake.rows(RUNS))


def shown_run_among(all_runs: Iterable[Row]) -> Row | None:
    """Returns which of these rows of `runs` the tables show."""
    runs = _standing(all_runs)
    nights = [run for run in runs if not run["backfill"]]
    first_day = nights[-1]["run_date"] if nights else date.min
    # Voiding can leave a backfill as the latest day, and bring back a day later than the last night's.
    later = [run for run in _one_a_day(runs) if run["run_date"] >= first_day and not _is_dated_ahead(run)]
    return next(reversed(later or nights), None)


def run_before(lake: Snapshot, run_id: str, day: date) -> Row | None:
    """The run against which that of `day` measures its changes."""
    earlier = [run for run in forecast_runs(lake) if run["run_date"] <= day and run["run_id"] != run_id]
    return earlier[-1] if earlier else None


def is_backfill(lake: Snapshot, day: date) -> bool:
    """Whether a later day has been forecast already."""
    return any(day < run["run_date"] and not _is_dated_ahead(run) for run in forecast_runs(lake))


def is_published(run: Row, runs: Iterable[Row]) -> bool:
    """Returns whether readers have been given the run's forecasts. Any publish takes all that were made before it."""
    made = run["forecast_at"]
    return bool(made) and any(other["published_at"] and other["published_at"] >= made for other in runs)


def published_days(lake: Snapshot) -> set[date]:
    """Returns the days whose forecasts have been published and not voided since."""
    runs = lake.rows(RUNS)
    return {run["run_date"] for run in _standing(runs) if is_published(run, runs)}


def daily_runs(lake: Snapshot) -> pa.Table:
    """`forecast_runs` as the table that analysts read."""
    shown = shown_run(lake)
    rows = (run | {"is_shown": run == shown} for run in forecast_runs(lake))
    return DAILY_RUNS.from_rows({name: row[name] for name in DAILY_RUNS.schema.names} for row in rows)


def _standing(runs: Iterable[Row]) -> list[Row]:
    return sorted((run for run in runs if run["forecast_at"] and not is_voided(run)), key=itemgetter("forecast_at"))


def _one_a_day(runs: list[Row]) -> list[Row]:
    last_of_day = {run["run_date"]: run for run in runs}
    return [last_of_day[day] for day in sorted(last_of_day)]


def _is_dated_ahead(run: Row) -> bool:
    """A run dated well ahead of when it ran, perhaps by a slip, must not turn the real nights into backfills."""
    return bool(run["run_date"] > run["forecast_at"].date() + timedelta(days=1))
