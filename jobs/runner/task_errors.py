"""Records in `runs` how Airflow's tasks ended, since a task can fail without any step getting to say so."""

import json
from datetime import date

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.lake import Lake, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.schemas.contract import Row

# Stands for the task when a DAG run has failed and no task has reported why.
UNKNOWN_TASK = "a task of its DAG"


def record_task_error(lake: Lake, run_id: str, run_date: date, task: str, error: str) -> bool:
    """Marks the run as failed at the task, and returns whether that changed anything.

    The night goes on without a step of a side branch, so its failure goes to `step_errors` instead.
    """
    ledger = Ledger(lake.root)
    before = ledger.runs.get(run_id, {})
    if task == UNKNOWN_TASK and before.get("task_errors"):
        return False
    writer = _claim(lake, ledger, run_id, before.get("run_date", run_date), task)
    if task in STEPS and STEPS[task].branch:
        writer.run["step_errors"] = json.dumps(json.loads(writer.run["step_errors"] or "{}") | {task: error})
    else:
        writer.run["task_errors"] = json.dumps(_errors_without(writer.run, UNKNOWN_TASK) | {task: error})
        fail_if_a_task_has(writer.run)
    writer.commit(release=True)
    return True


def clear_task_error(lake: Lake, run_id: str, task: str) -> bool:
    """Forgets the failure of a task that has now succeeded, and returns whether there was one."""
    ledger = Ledger(lake.root)
    before = ledger.runs.get(run_id, {})
    if not json.loads(before.get("task_errors") or "{}").keys() & {task, UNKNOWN_TASK}:
        return False
    writer = _claim(lake, ledger, run_id, before["run_date"], task)
    forget_task_error(writer.run, task)
    steps_done = [name for name in STEPS if name in json.loads(writer.run["step_seconds"] or "{}")]
    last_step = STEPS[steps_done[-1]] if steps_done else None
    writer.run.update(
        error=None, step=last_step and last_step.name, state=last_step.state_after if last_step else "finished"
    )
    fail_if_a_task_has(writer.run)
    writer.commit(release=True)
    return True


def forget_task_error(run: Row, task: str) -> None:
    """Removes from the run's row this task's error, and any error that no task was named for. It saves nothing."""
    errors = _errors_without(run, task, UNKNOWN_TASK)
    run["task_errors"] = json.dumps(errors) if errors else None


def fail_if_a_task_has(run: Row) -> None:
    """Keeps a run failed for as long as one of its tasks is, even if steps beside that task have gone on."""
    if errors := json.loads(run["task_errors"] or "{}"):
        task, error = next(iter(errors.items()))
        run.update(state="failed", step=task, error=error)


def _claim(lake: Lake, ledger: Ledger, run_id: str, run_date: date, task: str) -> Transaction:
    """Claims the lake for the run. Raises if it is busy, unless the last claim was made for this same task."""
    if ledger.head and ledger.head["step"] != task:
        ledger.require_free()
    return lake.begin(run_id, run_date, ledger)


def _errors_without(run: Row, *tasks: str) -> dict[str, str]:
    return {task: error for task, error in json.loads(run["task_errors"] or "{}").items() if task not in tasks}
