"""The `check` step: judges the drafted forecasts, and commits those that pass."""

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.context import AuditFailedError, StepContext
from fadecast.jobs.lake import Draft, Snapshot
from fadecast.jobs.lake.held import held_reasons
from fadecast.jobs.lake.run_rows import set_step_entry
from fadecast.jobs.validate.forecast_expectations import judge_life_changes, judge_quantiles, judge_statuses
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.hold_back import held_findings, hold_back_forecasts
from fadecast.jobs.validate.results import (
    ExpectationResult,
    apply_settings,
    cells_to_hold,
    failure_message,
    record_results,
    some_of,
)
from fadecast.jobs.validate.sudden_endings import judge_sudden_stops
from fadecast.jobs.validate.suites import CHECKED_TABLES, site_expectations
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY, FORECAST, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS


def check(context: StepContext) -> None:
    """Audit each of the run's drafts of forecasts, and commit those that pass.

    Raises:
        AuditFailedError: If a draft fails. For a step that the night can do without, such as the state model's, the
            failure is only recorded.
    """
    if not context.drafts:
        context.log("Nothing of this run awaits a check.")
    for draft in context.drafts:
        failure = _audit_draft(context, draft)
        if not failure:
            continue
        error = (
            f"The new forecasts failed their check, so the earlier ones stay. {failure} "
            "To accept them as they are, run once with `gate.enforce = false`, or with the DAG's `accept` parameter."
        )
        if STEPS[draft.step].branch is None:
            raise AuditFailedError(error)
        set_step_entry(context.transaction.run, "step_errors", draft.step, error)
        context.log(f"The night goes on without {draft.step}. {error}")


def _audit_draft(context: StepContext, draft: Draft) -> str:
    """Judge one draft, and apply it without its held-back cells if it passes. Return why it failed, or ""."""
    lake = context.transaction
    stored = lake.savepoint()
    lake.apply(draft)
    fleet_size = lake.reader(CELLS).rows
    results = apply_settings(judge_forecasts(context, draft, stored), context.settings.gate, fleet_size)
    held = cells_to_hold(results)
    reasons = {cell_id: result.reason(cell_id) for cell_id, result in held.items()}
    if CELL_STATUS.name in draft.tables:
        # A cell whose new data `validate` is holding back would otherwise look well, and later silent.
        reasons |= held_reasons(stored)
    if reasons:
        hold_back_forecasts(lake, stored, draft.changed_tables, reasons)
    failure = failure_message(results)
    if failure:
        lake.rollback(stored)
    record_results(context, draft.step, results)
    if failure:
        return failure
    if reasons:
        context.log(f"No forecast is given for {some_of(reasons)}, which the audits hold back.")
    if not _is_backfill(draft):
        code = f"{draft.step}_held_back"
        lake.replace_findings(pc.field("code") == code, held_findings(code, held))
    return ""


def judge_forecasts(context: StepContext, draft: Draft, stored: Snapshot) -> list[ExpectationResult]:
    """Return the result of every expectation of the drafted forecasts, before the gate's settings are applied.

    A backfill is not compared with the last night's forecasts.
    """
    gate = context.settings.gate
    new = _new_rows(context, draft)
    built_in = [judge_quantiles(table, rows) for table, rows in new.items()]
    if CELL_STATUS in new:
        statuses = new[CELL_STATUS].to_pylist()
        built_in.append(judge_statuses(statuses, stored.read(CELLS, ["cell_id"])["cell_id"].to_pylist()))
        if not _is_backfill(draft):
            built_in.append(judge_life_changes(statuses, stored.rows(CELL_STATUS), gate))
            built_in.append(judge_sudden_stops(context, stored, statuses))
    results = [result for result in built_in if result]
    expectations = site_expectations(gate)
    batches = []
    for table, rows in new.items():
        of_table = [expectation for expectation in expectations if expectation.table == table.name]
        if of_table and rows.num_rows:
            batches.append(Batch(table, rows.to_pandas(), of_table))
    if batches:
        from fadecast.jobs.validate.evaluation import evaluate  # This takes seconds, so it waits until needed.

        results += evaluate(batches, context.run_folder / f"data_docs_{draft.step}")
    return results


def _new_rows(context: StepContext, draft: Draft) -> dict[Table, pa.Table]:
    """Return the rows that the draft has written, for each table that `check` audits.

    A backfill, which is a night for a past date, writes only to the history tables. Its rows are read from there, and
    returned under the corresponding current tables.
    """
    lake = context.transaction
    if not _is_backfill(draft):
        return {table: lake.read(table) for table in CHECKED_TABLES if table.name in draft.tables}
    histories = {FORECAST: FORECAST_HISTORY, CELL_STATUS: CELL_STATUS_HISTORY}
    return {table: lake.reader(past).read_matching("run_id", [context.run_id]) for table, past in histories.items()}


def _is_backfill(draft: Draft) -> bool:
    """Return whether the draft is a backfill, which adds to the histories and leaves the newest forecasts alone."""
    return CELL_STATUS_HISTORY.name in draft.tables and CELL_STATUS.name not in draft.tables
