"""The `validate` step: judges what ingest has drafted, and commits it only if it passes."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import AuditFailedError, StepContext
from fadecast.jobs.ingest.inbox.file_record import RowCounts
from fadecast.jobs.lake import Draft
from fadecast.jobs.lake.held import CELL_HELD_BACK, held_cells
from fadecast.jobs.validate.accepting import remember_acceptances, without_accepted_rows
from fadecast.jobs.validate.batch import NewData, built_in_expectations
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.holding import held_findings, hold_back_cycles
from fadecast.jobs.validate.results import Result, apply_settings, cells_to_hold, failures, record
from fadecast.jobs.validate.slips import no_sudden_end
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
    if not context.drafts:
        context.log("Nothing of this run awaits validation.")
        return
    (draft,), lake = context.drafts, context.transaction
    stored = lake.savepoint()
    lake.apply(draft)
    new = NewData.between(stored, lake, context.run_id)
    results = apply_settings(judge(context, new), context.settings.gate, lake.reader(CELLS).rows, held_cells(stored))
    if held := cells_to_hold(results):
        hold_back_cycles(lake, stored, held)
    file_findings = lake.reader(QUALITY_FINDINGS).read_matching("path", [row["path"] for row in new.files])
    if why := failures(results):
        lake.rollback(stored)
    record(context, draft.step, results)
    if why:
        _reject(context, draft, new.files, [*file_findings.to_pylist(), *_batch_findings(results)])
        raise AuditFailedError(
            f"The new data failed validation, and none of it is loaded. {why} "
            "To accept it as it is, run once with `gate.enforce = false`, or with the DAG's `accept` parameter."
        )
    remember_acceptances(lake, results, new.cell_ids)
    outdated = pc.field("code").isin([BATCH_FAILED, CELL_HELD_BACK])
    lake.replace_findings(outdated, [*_batch_findings(results), *held_findings(CELL_HELD_BACK, held)])


def judge(context: StepContext, new: NewData) -> list[Result]:
    """Return the result of every expectation of the new data, before the gate's settings are applied."""
    gate, results = context.settings.gate, judge_trends(context, new)
    expectations = [*built_in_expectations(new, gate), *site_expectations(gate)]
    if not new.judged_files and not new.cell_ids:
        return results
    results.append(no_sudden_end(context, new.stored, new.cell_ids))
    from fadecast.jobs.validate.evaluation import evaluate  # This takes seconds, so it waits until there is new data.

    batches = []
    for table in VALIDATED_TABLES:
        own = [expectation for expectation in expectations if expectation.table == table.name]
        if own and (frame := new.frame(context, table)) is not None:
            batches += without_accepted_rows(context, new, Batch(table, frame, own))
    return [*evaluate(batches, context.run_folder / "data_docs"), *results]


def _reject(context: StepContext, draft: Draft, batch_files: Sequence[Row], findings: Sequence[Row]) -> None:
    """Records what was seen and why it failed, and none of its data. The next try reads the files again."""
    lake = context.transaction
    files = {row["path"]: row for row in lake.rows(FILES)}
    for row in batch_files:
        is_good = row["status"] in ("loaded", "duplicate")
        files[row["path"]] = row | {"context_hash": None} | (NOT_LOADED if is_good else {})
    if batch_files:
        lake.replace(FILES, FILES.from_rows(files[path] for path in sorted(files)))
    paths = pa.array([row["path"] for row in batch_files], pa.string())
    lake.replace_findings(pc.field("path").isin(paths) | (pc.field("code") == BATCH_FAILED), findings)
    draft.is_rejected = True
    draft.store(lake.root)


def _batch_findings(results: Sequence[Result]) -> list[Row]:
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
