"""The forecast step: forecasts every known cell in Spark tasks, and scores the earlier forecasts that have come due."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from fadecast.jobs.context import StepContext
from fadecast.jobs.decisions import decide
from fadecast.jobs.fade.changes import PreviousRun
from fadecast.jobs.fade.end_dates import with_end_dates
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.groups import map_cell_groups
from fadecast.jobs.fade.migration import open_model
from fadecast.jobs.fade.realised import realised_accuracy
from fadecast.jobs.fade.task import ForecastTask
from fadecast.jobs.lake.nights import is_backfill, run_before
from fadecast.jobs.models.model_warnings import replace_warnings
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.fade.model import FadeModel
from fadecast.schemas.tables import decisions
from fadecast.schemas.tables import forecasts as tables
from fadecast.schemas.tables.ingest import CYCLES

# Of the tables that tasks write, those that show the newest night. A backfill leaves them alone.
NEWEST_NIGHT_TABLES = (tables.FORECAST, tables.EOL_BY_MONTH, tables.EOL_WITHIN)
DRIFT_ACTION = "Look for a change of protocol, lot or chamber, and record it in `cells.csv`."


def run(context: StepContext) -> None:
    """Forecast every cell, write the tables of forecasts and decisions, and score past forecasts."""
    lake = context.transaction
    life = context.settings.life
    registry = Registry.of(lake, context.settings)
    fleet = Fleet.on(context.run_date, lake, life)
    backfill = is_backfill(lake, context.run_date)
    version = lake.run["model_version"] if backfill else registry.current
    model = open_model(lake, context.settings, version, context.log) if version else FadeModel()
    forecaster = Forecaster(context.run_id, context.run_date, life, model, version, fleet.pools(context))

    written = [tables.FORECAST_HISTORY, tables.FORECAST_CHECKS]
    if not backfill:
        written += NEWEST_NIGHT_TABLES
    previous = _previous_run(context, registry, forecaster)
    checks = lake.reader(tables.FORECAST_CHECKS)
    task = ForecastTask(fleet, forecaster, previous, checks, [lake.writer(table) for table in written])
    outputs = map_cell_groups(context, task, fleet.cell_ids())
    # Remove whatever an earlier attempt at this run added.
    for history in tables.HISTORIES:
        lake.delete(history, "run_id", [context.run_id])
    for table in written:
        files = [part.files[table.name] for part in outputs if table.name in part.files]
        replaced_files = [] if table in tables.HISTORIES else lake.data_files(table)
        lake.change_files(table, add=files, remove=replaced_files)
    statuses = pa.concat_tables([tables.CELL_STATUS.schema.empty_table(), *(part.statuses for part in outputs)])
    _store_decisions(context, statuses, fleet.cells, backfill)
    _score_past_forecasts(context, registry)

    lake.run.update({"model_version": version, "backfill": backfill, "forecast_at": datetime.now(UTC)})
    counts = Counter(statuses["status"].to_pylist())
    context.counts.update(counts, cells=statuses.num_rows)
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "there are no cells yet"
    if backfill:
        summary += "; a backfill, so only the histories and the accuracy change"
    context.log(summary)


def _previous_run(context: StepContext, registry: Registry, tonight: Forecaster) -> PreviousRun | None:
    """Return the earlier forecast run that tonight's statuses are compared with, or None if there is none."""
    if (run := run_before(context.transaction, context.run_id, context.run_date)) is None:
        return None
    model = None if run["model_version"] == tonight.model_version else registry.load_if_usable(run["model_version"])
    statuses = context.transaction.reader(tables.CELL_STATUS_HISTORY).prune("run_id", [run["run_id"]])
    return PreviousRun(run["run_id"], replace(tonight, model=model) if model else None, statuses)


def _store_decisions(context: StepContext, statuses: pa.Table, cells: pa.Table, backfill: bool) -> None:
    """Work out the group lives, verdicts and stopping advice, and write their tables and `cell_status`.

    `cells` is the table `cells` as declared on the run's date. The statuses are also appended to `cell_status_history`,
    which is all that a backfill writes.
    """
    lake = context.transaction
    decided = decide(statuses, cells, context.settings.life)
    decided[tables.CELL_STATUS.name] = with_end_dates(decided[tables.CELL_STATUS.name], lake.reader(CYCLES))
    lake.append(tables.CELL_STATUS_HISTORY, decided[tables.CELL_STATUS.name])
    if not backfill:
        for table in (tables.CELL_STATUS, *decisions.TABLES):
            lake.replace(table, decided[table.name])


def _score_past_forecasts(context: StepContext, registry: Registry) -> None:
    """Write the errors of past forecasts to `accuracy`, and raise or clear the finding `model_drift`."""
    realised, drift = realised_accuracy(context.transaction.read(tables.FORECAST_CHECKS))
    registry.replace_realised(context.transaction, realised)
    replace_warnings(context.transaction, {"model_drift": drift}, {"model_drift": DRIFT_ACTION})
    if drift:
        context.log(drift)
