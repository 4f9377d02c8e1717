"""Takes single cells out of a draft, so that the rest of it can be committed."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.validate.results import ExpectationResult
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES

# What `cell_status` still says of a cell whose forecast is withheld.
KEPT_STATUS_COLUMNS = (
    "run_id",
    "run_date",
    "model_version",
    "cell_id",
    "origin_cycle",
    "last_data_at",
    "data_age_days",
)


def hold_back_cycles(lake: Transaction, stored: Snapshot, cell_ids: Collection[str]) -> None:
    """Undo the draft's changes to these cells' cycles, curves and rows of `cells`.

    Their new samples stay stored, and ingest builds the cells again on every run.
    """
    for table in (CYCLES, DISCHARGE_CURVES, INCREMENTAL_CAPACITY):
        _restore_stored_rows(lake, stored, table, cell_ids)
    earlier = {row["cell_id"]: row for row in stored.rows(CELLS)}
    rows = []
    for row in lake.rows(CELLS):
        if row["cell_id"] not in cell_ids:
            rows.append(row)
        elif row["cell_id"] in earlier:
            rows.append(earlier[row["cell_id"]])
        else:  # A new cell stays listed, without cycles.
            rows.append(row | {"cycle_count": 0, "cycles_hash": ""})
    lake.replace(CELLS, CELLS.from_rows(rows))


def hold_back_forecasts(lake: Transaction, stored: Snapshot, tables: Sequence[Table], held: Mapping[str, str]) -> None:
    """Remove this run's forecasts of the held cells from `tables`, and give each cell the status `held_back`.

    `held` maps each cell to the reason. The cells do not get their last forecast back, since a table would then mix two
    nights. Only a table without a `run_id` gets their rows back from `stored`, the lake before the draft.
    """
    this_run = [lake.run["run_id"]]
    is_held = pc.field("cell_id").isin(list(held))
    for table in tables:
        if "cell_id" not in table.schema.names:
            continue
        if "run_id" not in table.schema.names:
            _restore_stored_rows(lake, stored, table, held)
            continue
        withheld = lake.reader(table).read_matching("run_id", this_run).filter(is_held)
        lake.delete(table, "run_id", this_run, where=is_held)
        if table in (CELL_STATUS, CELL_STATUS_HISTORY):
            lake.append(table, table.from_rows(_held_status(row, held[row["cell_id"]]) for row in withheld.to_pylist()))


def _held_status(row: Row, reason: str) -> Row:
    """Return a row of `cell_status` without its forecast, and with the status `held_back` and the reason."""
    status = {"status": "held_back", "reason": reason, "at_risk": False, "newly_at_risk": False}
    return {name: row[name] for name in KEPT_STATUS_COLUMNS} | status


def held_findings(code: str, held: Mapping[str, ExpectationResult]) -> list[Row]:
    """Return a row of `quality_findings` with this code for each held-back cell, from the result that holds it."""
    return [
        {
            "code": code,
            "severity": "error",
            "cell_id": cell_id,
            "detail": result.reason(cell_id),
            "action": result.action,
        }
        for cell_id, result in sorted(held.items())
    ]


def _restore_stored_rows(lake: Transaction, stored: Snapshot, table: Table, cell_ids: Collection[str]) -> None:
    """Replace the draft's rows of these cells with those that were stored before it."""
    lake.delete(table, "cell_id", list(cell_ids))
    lake.append(table, stored.reader(table).read_cells(cell_ids))
