"""The `check` step: judges the drafted forecasts, and commits those that pass."""

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.context import AuditFailedError, StepContext
from fadecast.jobs.lake import Draft, Snapshot
from fadecast.jobs.lake.held import held_reasons
from fadecast.jobs.lake.run_rows import set_step_entry
from fadecast.jobs.validate.forecasts import no_lurch, one_status_each, sound_quantiles
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.holding import held_findings, hold_back_forecasts
from fadecast.jobs.validate.results import Result, apply_settings, cells_to_hold, failures, record, some_of
from fadecast.jobs.validate.slips import no_sudden_stop
from fadecast.jobs.validate.suites import CHECKED_TABLES, site_expectations
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY, FORECAST, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS


def check(context: StepContext) -> None:
    """Judges each of the run's drafts. A failure stops the night, unless the draft is of a side branch."""
    if not context.drafts:
        context.log("Nothing of this run awaits a check.")
    for draft in context.drafts:
        if not (why := _check(context, draft)):
            continue
        error = (
            f"The new forecasts failed their check, so the earlier ones stay. {why} "
            "To accept them as they are, run once with `gate.enforce = false`, or with the DAG's `accept` parameter."
        )
        if STEPS[draft.step].branch is None:
            raise AuditFailedError(error)
        set_step_entry(context.transaction.run, "step_errors", draft.step, error)
        context.log(f"The night goes on without {draft.step}. {error}")


def _check(context: StepContext, draft: Draft) -> str:
    """Apply the draft to the transaction if it passes. Return why it failed, or ""."""
    lake = context.transaction
    stored = lake.savepoint()
    lake.apply(draft)
    results = apply_settings(judge(context, draft, stored), context.settings.gate, lake.reader(CELLS).rows)
    held = cells_to_hold(results)
    reasons = {cell_id: broken.reason(cell_id) for cell_id, broken in held.items()}
    if CELL_STATUS.name in draft.tables:
        # A cell whose new data `validate` is holding back would otherwise look well, and later silent.
        reasons |= held_reasons(stored)
    if reasons:
        hold_back_forecasts(lake, stored, draft.changed_tables, reasons)
    if why := failures(results):
        lake.rollback(stored)
    record(context, draft.step, results)
    if why:
        return why
    if reasons:
        context.log(f"No forecast is given for {some_of(reasons)}, which the audits hold back.")
    if not _is_backfill(draft):
        code = f"{draft.step}_held_back"
        lake.replace_findings(pc.field("code") == code, held_findings(code, held))
    return ""


def judge(context: StepContext, draft: Draft, stored: Snapshot) -> list[Result]:
    """Returns the result of every expectation of the drafted forecasts, before the gate's settings are applied."""
    gate, new = context.settings.gate, _new_rows(context, draft)
    built_in = [sound_quantiles(table, rows) for table, rows in new.items()]
    if CELL_STATUS in new:
        statuses = new[CELL_STATUS].to_pylist()
        built_in.append(one_status_each(statuses, stored.read(CELLS, ["cell_id"])["cell_id"].to_pylist()))
        if not _is_backfill(draft):
            built_in.append(no_lurch(statuses, stored.rows(CELL_STATUS), gate))
            built_in.append(no_sudden_stop(context, stored, statuses))
    results = [result for result in built_in if result]
    expectations = site_expectations(gate)
    batches = []
    for table, rows in new.items():
        own = [expectation for expectation in expectations if expectation.table == table.name]
        if own and rows.num_rows:
            batches.append(Batch(table, rows.to_pandas(), own))
    if batches:
        from fadecast.jobs.validate.evaluation import evaluate

        results += evaluate(batches, context.run_folder / f"data_docs_{draft.step}")
    return results


def _new_rows(context: StepContext, draft: Draft) -> dict[Table, pa.Table]:
    """Returns the draft's rows of each audited table. Those of a backfill are read from the histories."""
    lake = context.transaction
    if not _is_backfill(draft):
        return {table: lake.read(table) for table in CHECKED_TABLES if table.name in draft.tables}
    histories = {FORECAST: FORECAST_HISTORY, CELL_STATUS: CELL_STATUS_HISTORY}
    return {table: lake.reader(past).read_matching("run_id", [context.run_id]) for table, past in histories.items()}


def _is_backfill(draft: Draft) -> bool:
    """Returns whether the draft is a backfill, which adds to the histories and leaves the newest forecasts alone."""
    return CELL_STATUS_HISTORY.name in draft.tables and CELL_STATUS.name not in draft.tables
