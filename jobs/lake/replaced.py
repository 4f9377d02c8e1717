"""Keeps the forecasts that a run has already published when it forecasts again."""

import itertools
import json

import pyarrow as pa

from fadecast.jobs.lake.nights import forecast_time, is_published
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Savepoint, Transaction
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.forecasts import CELL_STATUS_HISTORY, HISTORIES


def keep_replaced_forecasts(transaction: Transaction, before: Savepoint) -> str | None:
    """Store the forecasts that the run had at the savepoint under a new run id, such as `RUN.1`, and return that id.

    It stores nothing, and returns None, if they were never published or the run's present forecasts are the same.
    """
    run_id = before.run["run_id"]
    if not is_published(before.run, transaction.runs.values()):
        return None
    originals = {table: _read_sorted_rows(before, table, run_id) for table in HISTORIES}
    if all(rows.equals(_read_sorted_rows(transaction, table, run_id)) for table, rows in originals.items()):
        return None

    numbered_ids = (f"{run_id}.{number}" for number in itertools.count(1))
    kept_id = next(candidate for candidate in numbered_ids if candidate not in transaction.runs)
    for table, rows in originals.items():
        transaction.append(table, with_run_id(table, rows, kept_id))
    transaction.runs[kept_id] = _kept_run_row(before, kept_id, originals[CELL_STATUS_HISTORY])
    transaction.run["published_at"] = None  # The new forecasts have yet to be published.
    return kept_id


def read_original_rows(lake: Snapshot, run: RunRow, table: Table) -> pa.Table:
    """Return the run's rows from the version of the table that it committed with its forecasts.

    Raises:
        FadecastError: Maintenance has deleted that version.
    """
    lake_then = Snapshot(lake.root, json.loads(run["forecast_versions"] or run["table_versions"]))
    id_then = run["replaced_by"] or run["run_id"]
    rows = lake_then.reader(table).read_matching("run_id", [id_then])
    return with_run_id(table, rows, run["run_id"])


def with_run_id(table: Table, rows: pa.Table, run_id: str) -> pa.Table:
    """Return the rows with every value of their `run_id` column set to this one."""
    index = table.schema.get_field_index("run_id")
    return rows.set_column(index, table.schema.field(index), pa.repeat(run_id, rows.num_rows))


def _kept_run_row(before: Savepoint, kept_id: str, statuses: pa.Table) -> RunRow:
    """Return a new row of `runs`, with the id `kept_id`, under which a run's earlier forecasts are kept.

    It is a copy of the run's row at the savepoint, marked as finished and replaced. `statuses` holds those forecasts'
    rows of `cell_status_history`, which give the model version.
    """
    run = before.run
    forecast_at = forecast_time(run)
    # Training has already put the new `model_version` and `backfill` into the run's row, so both are worked out again.
    model_version = statuses["model_version"][0].as_py() if statuses.num_rows else None
    followed_a_later_day = any(
        other["forecast_at"] and other["forecast_at"] < forecast_at and other["run_date"] > run["run_date"]
        for other in before.runs.values()
    )
    kept: RunRow = {
        **run,
        "run_id": kept_id,
        "replaced_by": run["run_id"],
        "model_version": model_version,
        "backfill": run["backfill"] and followed_a_later_day,
        "state": "finished",
        "step": "publish",
        "updated_at": run["published_at"] or forecast_at,
        "commit_number": 0,  # It made no commit of its own, so it must never pass for the newest run.
        "claim": None,
        "error": None,
        "task_errors": None,
    }
    return kept


def _read_sorted_rows(lake: Snapshot, table: Table, run_id: str) -> pa.Table:
    """Return one run's rows of a history table, sorted by the table's key so that they can be compared."""
    rows = lake.reader(table).read_matching("run_id", [run_id])
    return rows.sort_by([(name, "ascending") for name in table.key])
