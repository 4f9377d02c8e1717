"""Voids the runs of a night that proved wrong, and undoes that.

A voided run no longer counts in any table that users see, but its rows stay in the lake. A run's *predecessor* is the
last unvoided night before it, against which changes such as `newly_at_risk` are measured.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.fade.changes import changes_since
from fadecast.jobs.fade.realised import realised_accuracy
from fadecast.jobs.lake import RunRow, Snapshot, Transaction
from fadecast.jobs.lake.nights import forecast_runs, forecast_time, shown_run
from fadecast.jobs.lake.replaced import read_original_rows
from fadecast.jobs.models.registry import Registry
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import decisions, forecasts
from fadecast.schemas.tables.forecasts import FORECAST_CHECKS

HISTORY_OF = {forecasts.FORECAST: forecasts.FORECAST_HISTORY, forecasts.CELL_STATUS: forecasts.CELL_STATUS_HISTORY}
WITHOUT_HISTORY = (forecasts.EOL_BY_MONTH, forecasts.EOL_WITHIN, *decisions.TABLES)


def find_forecast_runs(lake: Snapshot, name: str) -> list[RunRow]:
    """Return the forecast run with the id `name`, or all those for that date. Raise `UsageError` if there are none."""
    runs = [run for run in lake.run_rows() if run["forecast_at"] and name in (run["run_id"], str(run["run_date"]))]
    if not runs:
        raise UsageError(
            f"No forecasts are those of a run or day `{name}`. "
            'List them with: fadecast query "select run_id, run_date, voided_at from runs where forecast_at notnull"'
        )
    return runs


def mark_voided(run: RunRow, reason: str | None) -> RunRow:
    """Return a row of `runs` marked as voided now. With no `reason`, any earlier reason is kept."""
    # The clock of the machine that forecast may be ahead of this one's.
    voided_at = max(datetime.now(UTC), forecast_time(run))
    return run | {"voided_at": voided_at, "void_reason": reason or run["void_reason"]}


def mark_unvoided(run: RunRow) -> RunRow:
    """Return a row of `runs` with its voiding undone."""
    return run | {"voided_at": None, "void_reason": None}


def apply_voiding(lake: Transaction, settings: Settings, runs: list[RunRow], log: Callable[[str], None]) -> list[str]:
    """Store runs that were marked as voided or unvoided, and update the tables that depend on them.

    Return the ids of the runs whose status changes, such as `newly_at_risk`, were recomputed. Those are the runs that
    have a new predecessor, or that have become their day's last unvoided run.
    """
    predecessors_before = _predecessors(lake)
    counted_before = {run["run_id"] for run in forecast_runs(lake)}
    shown_before = shown_run(lake)
    lake.runs |= {run["run_id"]: run for run in runs}
    counted = {run["run_id"]: run for run in forecast_runs(lake)}
    shown = shown_run(lake)
    predecessors = _predecessors(lake)
    compared_again = [
        run_id
        for run_id, predecessor in predecessors.items()
        if run_id not in predecessors_before or predecessor != predecessors_before[run_id]
    ]
    for run_id in compared_again:
        _recompute_changes(lake, counted[run_id], predecessors[run_id])
    if shown != shown_before:
        _show_run(lake, shown, log)
    elif shown and shown["run_id"] in compared_again:
        lake.replace(forecasts.CELL_STATUS, _read_statuses(lake, shown["run_id"]))
    dropped = counted_before - counted.keys()
    lake.delete(FORECAST_CHECKS, "run_id", list(dropped))
    for run_id in sorted(counted.keys() - counted_before):
        _reopen_checks(lake, counted[run_id])
    realised, drift = realised_accuracy(lake.read(FORECAST_CHECKS))
    Registry.of(lake, settings).replace_realised(lake, realised)
    if not drift:
        lake.replace_findings(pc.field("code") == "model_drift")
    return compared_again


def _predecessors(lake: Snapshot) -> dict[str, str | None]:
    """Map the id of each day's last unvoided forecast run to the id of its predecessor, or to None if it has none.

    The predecessor is the run for the latest earlier day that was also made earlier, so a later backfill is never one.
    """
    predecessors: dict[str, str | None] = {}
    runs = forecast_runs(lake)
    for index, run in enumerate(runs):
        earlier = (other for other in reversed(runs[:index]) if forecast_time(other) < forecast_time(run))
        predecessors[run["run_id"]] = next((other["run_id"] for other in earlier), None)
    return predecessors


def _recompute_changes(lake: Transaction, run: RunRow, predecessor_id: str | None) -> None:
    """Recompute a run's status changes in `cell_status_history`, such as `newly_at_risk`, against a new predecessor.

    A cell keeps its original `change_cause` if its end of life has moved by as many cycles as it originally did.
    """
    history = forecasts.CELL_STATUS_HISTORY
    stored = _read_statuses(lake, run["run_id"]).to_pylist()
    before = {row["cell_id"]: row for row in _read_statuses(lake, predecessor_id).to_pylist()}
    as_forecast = _original_rows(run, history, lake)
    first_causes = {
        (row["cell_id"], row["eol_change_cycles"]): row["change_cause"]
        for row in (as_forecast.to_pylist() if as_forecast else stored)
    }
    rows = [row | changes_since(row, before.get(row["cell_id"])) for row in stored]
    for row in rows:
        row["change_cause"] = first_causes.get((row["cell_id"], row["eol_change_cycles"]), row["change_cause"])
    if rows != stored:
        lake.delete(history, "run_id", [run["run_id"]])
        lake.append(history, history.from_rows(rows))


def _read_statuses(lake: Snapshot, run_id: str | None) -> pa.Table:
    """Return a run's rows of `cell_status_history`, or no rows if `run_id` is None."""
    return lake.reader(forecasts.CELL_STATUS_HISTORY).read_matching("run_id", [run_id] if run_id else [])


def _show_run(lake: Transaction, run: RunRow | None, log: Callable[[str], None]) -> None:
    """Replace `forecast`, `cell_status` and the other tables of latest results with the rows of `run`.

    All are emptied if `run` is None. Those in `WITHOUT_HISTORY` are restored from the table versions that the run
    committed. They are emptied, and that is logged, if the run is a backfill or those versions have been deleted.
    """
    for table, history in HISTORY_OF.items():
        lake.replace(table, lake.reader(history).read_matching("run_id", [run["run_id"]] if run else []))
    lost = []
    for table in WITHOUT_HISTORY:
        rows = _original_rows(run, table, lake) if run and not run["backfill"] else None
        lake.replace(table, table.schema.empty_table() if rows is None else rows)
        if run and rows is None:
            lost.append(f"`{table.name}`")
    if lost:
        log(f"That night's {', '.join(lost)} are no longer kept, so they are empty until the next forecast.")


def _reopen_checks(lake: Transaction, run: RunRow) -> None:
    """Restore a run's rows of `forecast_checks`, the forecast points kept for scoring.

    This is for a run that has become its day's last unvoided run. A point is left out if another run's point for the
    same cell and horizon covers some of the same cycles. Nothing is restored if maintenance has deleted the table
    version that the run wrote.
    """
    origins = defaultdict(list)
    for check in lake.rows(FORECAST_CHECKS):
        origins[check["cell_id"], check["horizon_cycles"]].append(check["origin_cycle"])

    def is_free(check: Row) -> bool:
        """Return whether every stored check of this cell and horizon starts at least a horizon away."""
        others = origins[check["cell_id"], check["horizon_cycles"]]
        return all(abs(origin - check["origin_cycle"]) >= check["horizon_cycles"] for origin in others)

    if opened := _original_rows(run, FORECAST_CHECKS, lake):
        lake.append(FORECAST_CHECKS, FORECAST_CHECKS.from_rows(row for row in opened.to_pylist() if is_free(row)))


def _original_rows(run: RunRow, table: Table, lake: Snapshot) -> pa.Table | None:
    """Return the rows that a run wrote to a table, or None if maintenance has deleted that version."""
    try:
        return read_original_rows(lake, run, table)
    except FadecastError:
        return None
