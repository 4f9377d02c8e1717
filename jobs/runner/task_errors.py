"""Records in `runs` how Airflow's tasks ended, since a task can fail before or without any step of ours running."""

from datetime import date

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.lake import Lake, RunRow, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.run_rows import set_step_entry, step_entries

# Stands for the task when a DAG run has failed and no task has reported why.
UNKNOWN_TASK = "a task of its DAG"


def record_task_error(lake: Lake, run_id: str, run_date: date, task: str, error: str) -> bool:
    """Record in the lake that the run has failed at this Airflow task, and return whether anything was written.

    Nothing is written for `UNKNOWN_TASK` if the run already has a failed task. If the task is an optional step (one of
    a side branch), the run does not fail, and the error goes to `step_errors` instead.
    """
    ledger = Ledger(lake.root)
    stored = ledger.runs.get(run_id)
    if task == UNKNOWN_TASK and stored and stored["task_errors"]:
        return False
    transaction = _begin_for_task(lake, ledger, run_id, stored["run_date"] if stored else run_date, task)
    run = transaction.run
    if task in STEPS and STEPS[task].branch:
        set_step_entry(run, "step_errors", task, error)
    else:
        set_step_entry(run, "task_errors", UNKNOWN_TASK, None)
        set_step_entry(run, "task_errors", task, error)
        fail_if_any_task_failed(run)
    transaction.commit(release=True)
    return True


def clear_task_error(lake: Lake, run_id: str, task: str) -> bool:
    """Withdraw the recorded failure of a task that has now succeeded, and return whether there was one.

    Unless another task is still failed, the run goes back to the state in which its last step left it.
    """
    ledger = Ledger(lake.root)
    stored = ledger.runs.get(run_id)
    if stored is None or step_entries(stored, "task_errors").keys().isdisjoint((task, UNKNOWN_TASK)):
        return False
    transaction = _begin_for_task(lake, ledger, run_id, stored["run_date"], task)
    run = transaction.run
    remove_task_error(run, task)
    steps_run = [step for step in STEPS.values() if step.name in step_entries(run, "step_seconds")]
    if steps_run:
        run.update({"error": None, "step": steps_run[-1].name, "state": steps_run[-1].state_after})
    else:
        run.update({"error": None, "step": None, "state": "finished"})
    fail_if_any_task_failed(run)
    transaction.commit(release=True)
    return True


def remove_task_error(run: RunRow, task: str) -> None:
    """Remove this task's error from the row's `task_errors`, without committing.

    It also removes the placeholder error that is recorded when a DAG run fails and no task has reported why.
    """
    set_step_entry(run, "task_errors", task, None)
    set_step_entry(run, "task_errors", UNKNOWN_TASK, None)


def fail_if_any_task_failed(run: RunRow) -> None:
    """Mark the run's row as failed at the first task in its `task_errors`, if there is one.

    A run thus stays failed for as long as one of its tasks is, even if steps beside that task have gone on.
    """
    if errors := step_entries(run, "task_errors"):
        task, error = next(iter(errors.items()))
        run.update({"state": "failed", "step": task, "error": error})


def _begin_for_task(lake: Lake, ledger: Ledger, run_id: str, run_date: date, task: str) -> Transaction:
    """Claim the lake for the run. Raise BusyError if it is claimed, unless that is for this same task of the run."""
    holder = ledger.newest_run
    if holder and holder["step"] != task:
        ledger.require_free()
    return lake.begin(run_id, run_date, ledger)
