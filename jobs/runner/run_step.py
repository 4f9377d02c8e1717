"""Runs one step in this process, in the run's transaction.

A step's changes are committed when it returns and rolled back if it raises. Those of an audited step are set aside
as a draft instead, which its audit applies if it passes.
"""

import contextlib
import json
import pkgutil
import time
from collections.abc import Sequence

from fadecast.jobs.catalog import STEPS, Step, steps_audited_by
from fadecast.jobs.context import AuditFailedError, StepContext
from fadecast.jobs.lake import Draft, RunRow, Savepoint, Transaction
from fadecast.jobs.lake.damage import explain_damage
from fadecast.jobs.lake.draft import remove_draft
from fadecast.jobs.lake.replaced import keep_replaced_forecasts
from fadecast.jobs.lake.run_rows import set_step_entry
from fadecast.jobs.runner.run import Run, summarise_error
from fadecast.jobs.runner.sizing import plan_in_process
from fadecast.jobs.runner.task_errors import remove_task_error
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

# The sections of the settings on which a run's steps must agree. The others may be corrected before a retry.
FROZEN_SECTIONS = ("life", "model")


def run_step(run: Run, step: Step, transaction: Transaction) -> None:
    """Run the step, and then its audit unless that is deferred, and commit each.

    Any error is raised. If the night can do without the step, because it belongs to a side branch, the error is first
    recorded in `runs.step_errors`.
    """
    try:
        drafts = [_up_to_date_draft(run, audited, transaction) for audited in steps_audited_by(step.name)]
        is_unplanned = step.spark is not None and not run.submitted
        _run_and_commit(run, step, transaction, [draft for draft in drafts if draft], make_plan=is_unplanned)
        if step.audit and not run.defer_audit:
            draft = Draft.find(transaction.root, run.run_id, step.name)
            _run_and_commit(run, STEPS[step.audit], transaction, [draft] if draft else [])
    except Exception as error:
        if step.branch:
            transaction.rollback()
            set_step_entry(transaction.run, "step_errors", step.name, summarise_error(error))
            transaction.commit()
        raise


def _up_to_date_draft(run: Run, step: Step, transaction: Transaction) -> Draft | None:
    """Return the step's stored draft for its audit to judge, or None if it has none.

    If the draft was rejected or is out of date, the step is first run again to make a new one. There are two
    exceptions. For a step of a side branch, the result is None. If Spark runs on YARN and this process is not an
    application's driver, it raises FadecastError, which tells the user to run the step again.
    """
    draft = Draft.find(transaction.root, run.run_id, step.name)
    if draft is None or (not draft.is_rejected and draft.is_up_to_date(transaction)):
        return draft
    if step.branch:
        return None
    if run.settings.spark.on_yarn and not run.submitted:
        raise FadecastError(f"What {step.name} wrote is out of date. Run {step.name} again, then {step.audit}.")
    run.log(f"{step.audit}: What {step.name} wrote is out of date, so it runs again first.")
    _run_and_commit(run, step, transaction)
    return Draft.find(transaction.root, run.run_id, step.name)


def _run_and_commit(
    run: Run, step: Step, transaction: Transaction, drafts: Sequence[Draft] = (), make_plan: bool = False
) -> None:
    """Call the step's function and commit its changes, or roll them back if it raises. Either way, record its time.

    An audit is given the `drafts` to judge, which are deleted once it has passed. If it rejects them, its results are
    still committed. With `make_plan`, the step is sized first and gets a row in `plans`.
    """
    context = _start_step(run, step, transaction, drafts)
    before = transaction.savepoint()
    started = time.monotonic()
    try:
        with plan_in_process(context) if make_plan else contextlib.nullcontext():
            _call_step_function(step, context, before)
        has_new_forecasts = transaction.run["forecast_at"] != before.run["forecast_at"]
        if has_new_forecasts and (kept_id := keep_replaced_forecasts(transaction, before)):
            context.log(f"The forecasts that this run published before are kept as run {kept_id}.")
    except BaseException as error:
        if not isinstance(error, AuditFailedError):
            transaction.rollback(before)
        _record_statistics(context, time.monotonic() - started)
        with contextlib.suppress(FadecastError, OSError):  # The step's own error is the one to show.
            transaction.commit()
        raise
    _record_statistics(context, time.monotonic() - started)
    transaction.run["state"] = step.state_after
    transaction.commit()
    for draft in drafts:  # After the commit, so that a kill leaves either the drafts or their changes.
        remove_draft(transaction.root, draft.run_id, draft.step)


def _start_step(run: Run, step: Step, transaction: Transaction, drafts: Sequence[Draft]) -> StepContext:
    """Record that the run is at this step, clear the step's earlier errors, and return the context to call it with."""

    def log(text: str) -> None:
        """Log a line of progress, prefixed with the step's name."""
        run.log(f"{step.name}: {text}")

    settings = _freeze_settings(run, step, transaction.run)
    if transaction.run["step"] != step.name or transaction.run["state"] != step.state_during:
        transaction.run.update({"step": step.name, "state": step.state_during})
        transaction.commit()
    set_step_entry(transaction.run, "step_errors", step.name, None)
    remove_task_error(transaction.run, step.name)
    return StepContext(step.name, settings, run.inbox, transaction, log, submitted=run.submitted, drafts=drafts)


def _call_step_function(step: Step, context: StepContext, before: Savepoint) -> None:
    """Call the step's function. If the step has an audit, store its changes since `before` as a draft."""
    transaction = context.transaction
    if step.audit:
        remove_draft(transaction.root, context.run_id, step.name)
    with explain_damage(transaction):
        pkgutil.resolve_name(step.function)(context)
    if step.audit:
        draft = transaction.take_draft(step.name, since=before, except_tables=step.unaudited_tables)
        draft.store(transaction.root)
        for table in draft.changed_tables:
            context.counts[f"{table.name}_rows"] = sum(file.rows for file in draft.tables[table.name].files)


def _record_statistics(context: StepContext, seconds: float) -> None:
    """Put the step's run time, Spark application id and counts into the run's row."""
    row = context.transaction.run
    set_step_entry(row, "step_seconds", context.name, round(seconds, 2))
    set_step_entry(row, "application_ids", context.name, context.application_id)
    set_step_entry(row, "counts", context.name, context.counts or None)


def _freeze_settings(run: Run, step: Step, row: RunRow) -> Settings:
    """Return the present settings, but with `[life]` and `[model]` as they were when the run began.

    A step that begins the run first records the present settings in the run's `row`.
    """
    present = run.settings.model_dump(mode="json", exclude={"home": True, "spark": {"conf"}})
    if step.opens_run or row["settings"] is None:
        row.update({"settings": json.dumps(present), "master": run.settings.spark.master})
        return run.settings
    recorded = json.loads(row["settings"])
    frozen = {}
    for section in FROZEN_SECTIONS:
        # A run that an earlier release began may lack newer settings, and hold some that have gone.
        at_start = {name: recorded[section].get(name, value) for name, value in present[section].items()}
        if at_start != present[section]:
            run.log(f"{step.name}: [{section}] has changed since this run began; the change applies from the next run.")
            frozen[section] = type(getattr(run.settings, section)).model_validate(at_start)
    return run.settings.model_copy(update=frozen)
