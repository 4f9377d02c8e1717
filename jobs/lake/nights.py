"""Which runs count as nights, and in what order."""

from datetime import date, timedelta

from fadecast.jobs.lake.snapshot import Row, Snapshot
from fadecast.schemas.tables.runs import RUNS


def forecast_runs(lake: Snapshot) -> list[Row]:
    """The runs that have forecast, in the order of their dates."""
    runs = (run for run in lake.rows(RUNS) if run["forecast_at"])
    return sorted(runs, key=lambda run: (run["run_date"], not run["backfill"], run["forecast_at"]))


def shown_run(lake: Snapshot) -> Row | None:
    """The run that `forecast` and `cell_status` show."""
    nights = (run for run in forecast_runs(lake) if not run["backfill"])
    return max(nights, key=lambda run: run["forecast_at"], default=None)


def run_before(lake: Snapshot, run_id: str, day: date) -> Row | None:
    """The run against which that of `day` measures its changes."""
    earlier = [run for run in forecast_runs(lake) if run["run_date"] <= day and run["run_id"] != run_id]
    return earlier[-1] if earlier else None


def is_backfill(lake: Snapshot, day: date) -> bool:
    """A run dated well ahead of when it ran, perhaps by a slip, must not turn the real nights into backfills."""
    return any(day < run["run_date"] <= run["forecast_at"].date() + timedelta(days=1) for run in forecast_runs(lake))
