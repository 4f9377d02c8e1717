"""The `validate` step: judges what ingest has drafted, and commits it only if it passes."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import AuditFailedError, StepContext
from fadecast.jobs.ingest.inbox.file_record import RowCounts
from fadecast.jobs.lake import Draft
from fadecast.jobs.lake.held import CELL_HELD_BACK, held_cells
from fadecast.jobs.validate.accepted_rows import remember_acceptances, without_accepted_rows
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.hold_back import held_findings, hold_back_cycles
from fadecast.jobs.validate.ingest_expectations import built_in_expectations
from fadecast.jobs.validate.new_data import NewData
from fadecast.jobs.validate.results import (
    ExpectationResult,
    apply_settings,
    cells_to_hold,
    failure_message,
    record_results,
)
from fadecast.jobs.validate.sudden_endings import judge_sudden_ends
from fadecast.jobs.validate.suites import VALIDATED_TABLES, site_expectations
from fadecast.jobs.validate.trends import judge_trends
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS, FILES, QUALITY_FINDINGS
from fadecast.schemas.tables.validation import describe_unmet_expectation

BATCH_FAILED = "batch_failed"
NOT_LOADED = {
    "status": "refused",
    "reason": "Its batch failed validation, so it is not loaded yet. It is read again on the next run.",
} | vars(RowCounts())


def validate(context: StepContext) -> None:
    """Audit the run's draft of new data, and commit it without the cells that are held back.

    Raises:
        AuditFailedError: If an expectation fails for the whole batch. Then none of its data is loaded.
    """
    if not context.drafts:
        context.log("Nothing of this run awaits validation.")
        return
    (draft,) = context.drafts
    lake = context.transaction
    stored = lake.savepoint()
    lake.apply(draft)
    new = NewData.between(stored, lake, context.run_id)
    fleet_size = lake.reader(CELLS).rows
    results = apply_settings(judge_new_data(context, new), context.settings.gate, fleet_size, held_cells(stored))
    held = cells_to_hold(results)
    if held:
        hold_back_cycles(lake, stored, held)
    file_findings = lake.reader(QUALITY_FINDINGS).read_matching("path", [row["path"] for row in new.files])
    failure = failure_message(results)
    if failure:
        lake.rollback(stored)
    record_results(context, draft.step, results)
    if failure:
        _reject(context, draft, new.files, [*file_findings.to_pylist(), *_batch_findings(results)])
        raise AuditFailedError(
            f"The new data failed validation, and none of it is loaded. {failure} "
            "To accept it as it is, run once with `gate.enforce = false`, or with the DAG's `accept` parameter."
        )
    remember_acceptances(lake, results, new.cell_ids)
    outdated = pc.field("code").isin([BATCH_FAILED, CELL_HELD_BACK])
    lake.replace_findings(outdated, [*_batch_findings(results), *held_findings(CELL_HELD_BACK, held)])


def judge_new_data(context: StepContext, new: NewData) -> list[ExpectationResult]:
    """Return the result of every expectation of the new data, before the gate's settings are applied.

    If there are no new files or cells to judge, only the trends are judged.
    """
    gate = context.settings.gate
    results = judge_trends(context, new)
    expectations = [*built_in_expectations(new, gate), *site_expectations(gate)]
    if not new.judged_files and not new.cell_ids:
        return results
    results.append(judge_sudden_ends(context, new.stored, new.cell_ids))
    from fadecast.jobs.validate.evaluation import evaluate  # This takes seconds, so it waits until there is new data.

    batches = []
    for table in VALIDATED_TABLES:
        of_table = [expectation for expectation in expectations if expectation.table == table.name]
        frame = new.rows_to_judge(context, table) if of_table else None
        if frame is not None:
            batches += without_accepted_rows(context, new, Batch(table, frame, of_table))
    return [*evaluate(batches, context.run_folder / "data_docs"), *results]


def _reject(context: StepContext, draft: Draft, batch_files: Sequence[Row], findings: Sequence[Row]) -> None:
    """Mark the draft as rejected, and record its files and findings but none of its data.

    The next attempt reads the files again.
    """
    lake = context.transaction
    files = {row["path"]: row for row in lake.rows(FILES)}
    for row in batch_files:
        rejected = row | {"context_hash": None}  # Without it, the next attempt reads the file again.
        if row["status"] in ("loaded", "duplicate"):
            rejected |= NOT_LOADED
        files[row["path"]] = rejected
    if batch_files:
        lake.replace(FILES, FILES.from_rows(files[path] for path in sorted(files)))
    paths = pa.array([row["path"] for row in batch_files], pa.string())
    lake.replace_findings(pc.field("path").isin(paths) | (pc.field("code") == BATCH_FAILED), findings)
    draft.is_rejected = True
    lake.require_claim()
    draft.store(lake.root)


def _batch_findings(results: Sequence[ExpectationResult]) -> list[Row]:
    """Return a row of `quality_findings` for each result that failed, or that failed and was accepted."""
    severities = {"failed": "error", "accepted": "warning"}
    return [
        {
            "code": BATCH_FAILED,
            "severity": severities[result.outcome],
            "detail": describe_unmet_expectation(result.expectation, result.detail),
            "action": result.action,
        }
        for result in results
        if result.outcome in severities
    ]
