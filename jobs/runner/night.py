"""Runs steps in order. The command line, the DAGs' tasks and a Spark application's driver all come through here."""

import contextlib
import pkgutil
from collections.abc import Sequence

from fadecast.jobs.catalog import STEPS, Step
from fadecast.jobs.lake import Lake, RunRow, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.run_rows import set_step_entry
from fadecast.jobs.runner.idle import has_work, reason_to_skip
from fadecast.jobs.runner.run import Run, record_outcome, summarise_error
from fadecast.jobs.runner.run_step import run_step
from fadecast.jobs.runner.submission import prepare_step
from fadecast.jobs.runner.supervisor import supervise
from fadecast.schemas.errors import BusyError, FadecastError


def run_steps(run: Run, names: Sequence[str]) -> None:
    """Run the named steps in order, and record in `runs` how they went.

    Each step's changes are committed together when it ends, or rolled back if it fails. Steps that only read, such as
    `report`, run last, and also after a failure.
    """
    if _must_submit_to_yarn(run) and "ingest" in names:
        names = ["stage", *names]  # It copies the inbox to where containers can read it.
    steps = [STEPS[name] for name in names]
    readers = [pkgutil.resolve_name(step.function) for step in steps if step.only_reads]
    try:
        _run_writing_steps(run, [step for step in steps if not step.only_reads])
    except FadecastError:
        for read in readers:
            with contextlib.suppress(FadecastError, OSError):  # The night's own error is the one to show.
                read(run)
        raise
    for read in readers:
        read(run)


def _run_writing_steps(run: Run, steps: Sequence[Step]) -> None:
    """Run each step that is not to be skipped, in this process or as a YARN application.

    Consecutive steps in this process share one claim on the lake. If a step of a side branch fails, the rest of that
    branch is skipped and the other steps go on. Its error is raised only if `steps` has nothing but side branches.
    """
    has_main_branch = any(step.branch is None for step in steps)
    failed_branches: set[str] = set()
    transaction: Transaction | None = None
    with contextlib.ExitStack() as claim:
        for step in steps:
            if step.branch in failed_branches:
                continue
            if reason := reason_to_skip(run, step.name, transaction):
                run.log(f"{step.name}: Skipped, because {reason}.")
                continue
            try:
                if step.spark and _must_submit_to_yarn(run) and has_work(run, step.name):
                    transaction = None
                    claim.close()  # The application's driver claims the lake itself.
                    attempt, submission = prepare_step(run, step.name)
                    supervise(attempt, submission.arguments, run.log)
                else:
                    # Claimed only now, since a claim for nothing would mark a finished run as running again.
                    transaction = transaction or claim.enter_context(record_outcome(_begin(run, step)))
                    run_step(run, step, transaction)
            except Exception as error:
                if step.branch is None or not has_main_branch or isinstance(error, BusyError):
                    raise
                run.log(f"{step.name}: It failed, and the night goes on without it. {summarise_error(error)}")
                failed_branches.add(step.branch)


def _must_submit_to_yarn(run: Run) -> bool:
    """Return whether Spark runs on YARN while this process is not already the driver of an application."""
    return run.settings.spark.on_yarn and not run.submitted


def _begin(run: Run, step: Step) -> Transaction:
    """Claim the lake for the run, record that it is at this step, and return its transaction.

    This clears the run's `error`. If that came from a step that the night can do without (of a side branch), or such
    a step was killed, the failure is kept in `step_errors`.
    """
    lake = Lake.of(run.settings)
    run_changes = {"step": step.name, "state": step.state_during, "error": None}
    stored = Ledger(lake.root).runs.get(run.run_id)
    if stored and (failed_step := _failed_side_step(stored)):
        set_step_entry(stored, "step_errors", failed_step, stored["error"] or "Its process was killed.")
        run_changes["step_errors"] = stored["step_errors"]
    return lake.begin(run.run_id, run.run_date, None, **run_changes)


def _failed_side_step(run: RunRow) -> str | None:
    """Return the name of the run's last step if it belongs to a side branch and failed or never ended, else None."""
    step = STEPS.get(run["step"] or "")
    if step and step.branch and (run["state"] == "failed" or run["claim"]):
        return step.name
    return None
