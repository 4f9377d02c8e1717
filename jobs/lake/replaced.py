"""Keeps the forecasts that people have received when their run forecasts again."""

import itertools
import json

import pyarrow as pa

from fadecast.jobs.lake.nights import is_published
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.jobs.lake.transaction import Transaction
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables.forecasts import CELL_STATUS_HISTORY, HISTORIES


def keep_replaced_forecasts(lake: Transaction, before: Snapshot, run_before: Row) -> str | None:
    """Stores the run's earlier forecasts as a run of their own, and returns its id.

    `before` and `run_before` are the lake and the run's row from before it forecast again. Nothing is stored if the
    earlier forecasts were never published, or if the new ones are the same.
    """
    run_id = run_before["run_id"]
    if not is_published(run_before, lake.runs.values()):
        return None
    originals = {table: _rows_of(before, table, run_id) for table in HISTORIES}
    if all(rows.equals(_rows_of(lake, table, run_id)) for table, rows in originals.items()):
        return None
    kept_id = next(name for number in itertools.count(1) if (name := f"{run_id}.{number}") not in lake.runs)
    for table, rows in originals.items():
        lake.append(table, with_run_id(table, rows, kept_id))
    forecast_earlier = (
        run for run in lake.runs.values() if run["forecast_at"] and run["forecast_at"] < run_before["forecast_at"]
    )
    # Training has already put the new model and `backfill` into the run's row, so these are worked out again.
    lake.runs[kept_id] = run_before | {
        "run_id": kept_id,
        "replaced_by": run_id,
        "model_version": next(iter(originals[CELL_STATUS_HISTORY]["model_version"].to_pylist()), None),
        "backfill": run_before["backfill"]
        and any(run["run_date"] > run_before["run_date"] for run in forecast_earlier),
        "state": "finished",
        "step": "publish",
        "updated_at": run_before["published_at"] or run_before["forecast_at"],
        "commit_number": 0,  # It made no commit of its own, so it must never pass for the newest run.
        **dict.fromkeys(("claim", "error", "task_errors")),
    }
    lake.run["published_at"] = None  # The new forecasts have yet to be published.
    return kept_id


def read_original_rows(lake: Snapshot, run: Row, table: Table) -> pa.Table:
    """Returns the run's rows from the version of the table that it wrote. Raises if maintenance has deleted that."""
    then = Snapshot(lake.root, json.loads(run["forecast_versions"] or run["table_versions"]))
    rows = then.reader(table).read_matching("run_id", [run["replaced_by"] or run["run_id"]])
    return with_run_id(table, rows, run["run_id"])


def with_run_id(table: Table, rows: pa.Table, run_id: str) -> pa.Table:
    place = table.schema.get_field_index("run_id")
    return rows.set_column(place, table.schema.field(place), pa.repeat(run_id, rows.num_rows))


def _rows_of(lake: Snapshot, table: Table, run_id: str) -> pa.Table:
    return lake.reader(table).read_matching("run_id", [run_id]).sort_by([(name, "ascending") for name in table.key])
