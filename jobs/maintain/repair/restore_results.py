"""Restores the tables that the inbox cannot give again: forecasts, models and the records of audits."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import RunRow, TableReader
from fadecast.jobs.lake.nights import shown_run_among
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan, format_names
from fadecast.jobs.maintain.void import HISTORY_OF, WITHOUT_HISTORY
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.state import STATE_FORECAST

NEWEST_NIGHT_OF = {history: table for table, history in HISTORY_OF.items()}
# An earlier version of these would put another night's rows among tonight's.
WRITTEN_EACH_NIGHT = (*WITHOUT_HISTORY, STATE_FORECAST)


def restore_results(plan: RepairPlan, copies: Copies, table: Table) -> None:
    """Add to the plan the lost rows of a results table that survive elsewhere, and record the other losses."""
    lost_rows = sum(file.rows for file in plan.damaged[table])
    loss = f"`{table.name}` loses {lost_rows:,} rows"
    if table in WRITTEN_EACH_NIGHT:
        plan.losses.append(f"{loss}, until the next forecast writes it again.")
    elif table in HISTORY_OF or table in NEWEST_NIGHT_OF:
        _restore_forecasts(plan, copies, table, lost_rows)
    elif (rows := _missing_rows_of_last_undamaged(copies, table)).num_rows:
        plan.restored.append(copies.write_scratch(table, rows))
        plan.losses.append(f"{loss}. In their place come {rows.num_rows:,} from its last whole version.")
    else:
        plan.losses.append(f"{loss}.")


def _restore_forecasts(plan: RepairPlan, copies: Copies, table: Table, lost_rows: int) -> None:
    """Add to the plan the lost rows of `forecast`, `cell_status` or one of their history tables.

    The newest night is both in such a table and in its history, so each can restore the other. Rows of the `lost_rows`
    that no copy holds are recorded as a loss.
    """
    runs = [run for run in plan.ledger.runs.values() if run["forecast_at"]]
    if table in HISTORY_OF:
        shown = shown_run_among(runs)
        runs = [shown] if shown else []
    incomplete = []
    for run in runs:
        if not any(file.may_hold("run_id", [run["run_id"]]) for file in plan.damaged[table]):
            continue
        cell_ids = pc.unique(copies.present.reader(table).read_matching("run_id", [run["run_id"]], ["cell_id"])[0])
        has_copy = False
        for copy in _copies_of_run(copies, table, run):
            rows = copy.read_matching("run_id", [run["run_id"]])
            has_copy |= rows.num_rows > 0
            if (missing := rows.filter(~pc.field("cell_id").isin(cell_ids))).num_rows:
                plan.restored.append(copies.write_scratch(table, missing))
                cell_ids = pa.concat_arrays([cell_ids, pc.unique(missing["cell_id"])])
                lost_rows -= missing.num_rows
        if not has_copy or not len(cell_ids):
            incomplete.append(run["run_id"])
    if lost_rows > 0:
        of_runs = f" of the runs {format_names(incomplete)}" if incomplete else ""
        plan.losses.append(f"`{table.name}` loses {lost_rows:,} rows{of_runs}.")


def _copies_of_run(copies: Copies, table: Table, run: RunRow) -> Iterator[TableReader]:
    """Yield readers that may still hold a run's forecast rows.

    These are the table's counterpart (its history, or the table that it is the history of) now, and both as the run
    left them.
    """
    counterpart = (HISTORY_OF | NEWEST_NIGHT_OF)[table]
    as_forecast = copies.snapshot_at(json.loads(run["forecast_versions"] or run["table_versions"]))
    yield from (copies.present.reader(counterpart), as_forecast.reader(counterpart), as_forecast.reader(table))


def _missing_rows_of_last_undamaged(copies: Copies, table: Table) -> pa.Table:
    """Return the rows of the table's last undamaged version that its intact files do not have."""
    key = table.key or table.schema.names
    intact = {tuple(row[name] for name in key) for row in copies.present.rows(table)}
    earlier = copies.last_undamaged(table).rows(table)
    return table.from_rows(row for row in earlier if tuple(row[name] for name in key) not in intact)
