"""Runs one step in this process. The changes of an audited step go to a draft, which its audit commits."""

import contextlib
import json
import pkgutil
import time

from fadecast.jobs.catalog import STEPS, Step
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Draft, Transaction
from fadecast.jobs.lake.damage import naming_damage
from fadecast.jobs.lake.replaced import keep_replaced_forecasts
from fadecast.jobs.runner.run import Run
from fadecast.jobs.runner.sizing import planned_here
from fadecast.jobs.runner.task_errors import forget_task_error
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import ALL_TABLES

# The sections on which a run's steps must agree. The others may be corrected before a retry.
FROZEN_SECTIONS = ("life", "model")


def run_step(run: Run, name: str, writer: Transaction) -> None:
    step = STEPS[name]
    audited = [other for other in STEPS.values() if other.audit == name]
    drafts = [draft for other in audited if (draft := _current_draft(run, other, writer))]
    _call(run, step, writer, drafts, planned=True)
    if step.audit and not run.defer_audit:
        draft = Draft.find(writer.root, run.run_id, name)
        _call(run, STEPS[step.audit], writer, [draft] if draft else [], planned=False)


def _current_draft(run: Run, step: Step, writer: Transaction) -> Draft | None:
    """The step's draft, if it has one. If the lake has changed under it, the step is first run again."""
    draft = Draft.find(writer.root, run.run_id, step.name)
    if draft is None or (not draft.is_rejected and writer.can_commit(draft)):
        return draft
    if step.branch:
        return None
    if run.settings.spark.on_yarn and not run.submitted:
        raise FadecastError(f"What {step.name} wrote is out of date. Run {step.name} again, then {step.audit}.")
    run.say(f"{step.audit}: What {step.name} wrote is out of date, so it runs again first.")
    _call(run, step, writer, [], planned=False)
    return Draft.find(writer.root, run.run_id, step.name)


def _call(run: Run, step: Step, writer: Transaction, drafts: list[Draft], planned: bool) -> None:
    def say(text: str) -> None:
        run.say(f"{step.name}: {text}")

    settings = _frozen_settings(run, step, writer)
    context = StepContext(step.name, settings, run.inbox, writer, say, submitted=run.submitted, drafts=drafts)
    if (writer.run["step"], writer.run["state"]) != (step.name, step.state_during):
        writer.run.update(step=step.name, state=step.state_during)
        writer.commit()
    context.note("step_errors", step.name, None)
    forget_task_error(writer.run, step.name)
    row_before, lake_before, started = dict(writer.run), writer.without_draft(), time.monotonic()
    try:
        with planned_here(context) if planned and step.spark and not run.submitted else contextlib.nullcontext():
            _do(step, context)
        has_new_forecasts = writer.run["forecast_at"] != row_before["forecast_at"]
        if has_new_forecasts and (kept_id := keep_replaced_forecasts(writer, lake_before, row_before)):
            say(f"The forecasts that this run published before are kept as run {kept_id}.")
    except BaseException:
        writer.run.update(row_before)
        raise
    finally:
        context.note("step_seconds", step.name, round(time.monotonic() - started, 2))
        context.note("application_ids", step.name, context.application_id)
        context.note("counts", step.name, context.counts or None)
    writer.run["state"] = step.state_after
    if drafts:
        writer.commit()  # First, so that a kill leaves either the drafts or their changes.
        for draft in drafts:
            draft.file(writer.root).remove()


def _do(step: Step, context: StepContext) -> None:
    with naming_damage(context.transaction):
        if step.audit:
            _write_draft(step, context)
        else:
            pkgutil.resolve_name(step.function)(context)


def _write_draft(step: Step, context: StepContext) -> None:
    lake, draft = context.transaction, Draft(run_id=context.run_id, step=step.name)
    draft.file(lake.root).remove()
    with lake.drafting(draft, except_tables=step.unaudited_tables):
        pkgutil.resolve_name(step.function)(context)
    draft.store(lake.root)
    for table in (table for table in ALL_TABLES if table.name in draft.tables):
        context.counts[f"{table.name}_rows"] = sum(file.rows for file in draft.tables[table.name].files)


def _frozen_settings(run: Run, step: Step, writer: Transaction) -> Settings:
    present = run.settings.model_dump(mode="json", exclude={"home": True, "spark": {"conf"}})
    if step.opens_run or writer.run["settings"] is None:
        writer.run.update(settings=json.dumps(present), master=run.settings.spark.master)
    recorded = json.loads(writer.run["settings"])
    frozen = {}
    for section in FROZEN_SECTIONS:
        # A run that an earlier release began may lack newer settings, and hold some that have gone.
        as_begun = {name: recorded[section].get(name, value) for name, value in present[section].items()}
        if as_begun != present[section]:
            run.say(f"{step.name}: [{section}] has changed since this run began; the change applies from the next run.")
            frozen[section] = type(getattr(run.settings, section)).model_validate(as_begun)
    return run.settings.model_copy(update=frozen)
