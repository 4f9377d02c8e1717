"""Make the nightly forecast.

Loads new cycler logs, retrains the models, forecasts every cell, and publishes the tables. Nobody sees new data until
`validate` passes, nor new forecasts until `check` does.
Until `publish` succeeds, readers see the previous run's complete tables. Every task is safe to clear and run again.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.

| failed task | usual cause | what to do |
|---|---|---|
| `stage` | The file share is not mounted, or HDFS is down. | Restore it and clear the task. |
| `validate` | Most new files are refused or damaged. | Correct them and clear it, or trigger with `accept`. |
| `validate` | The inbox is suddenly empty. | Mount its share, and clear `stage`. |
| `train`, `forecast` | A container was killed for memory, or a node was lost. | Nothing: the retry is resized. |
| `train` | The queue can never hold the workers. | Lower `train.workers` or change `spark.queue`, and clear it. |
| `train_state`, `forecast_state` | Any. | Nothing is urgent: the fade forecast is published without them. |
| `check` | The forecasts moved abruptly, or are invalid. | Trigger with `promote` or with `accept`. |
| `publish` | The database is down, or refuses the password. | Fix it and clear only this task: nothing retrains. |

`validate` and `check` are the *audits*. A failed one is not retried, so you can trigger with `accept` at once.
The asset event that `publish` emits lists whatever needs attention.

A cell is *held back* when one changed value would suddenly end its life: its new cycles or its forecast are withheld.
If the change is right, trigger with the cell's id in `confirm`.

To withdraw a run's published forecasts, use the `void` DAG. To forecast earlier days, use the `backfill` DAG.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param

from fadecast_alerts import deadline_alerts
from fadecast_operators import ACCEPT, DATE, INBOX, Command, PlainStep, SparkStep, dag_options, published_tables
from fadecast_site import LABS, Lab

CONFIRM = Param(None, type=["null", "array"], description="Held-back cells whose change is right, one on each line.")
PROMOTE = Param(None, type=["null", "integer"], description="The version of a model to use from now on, until `unpin`.")
UNPIN = Param(False, type="boolean", description="Let training replace a model that was promoted by hand.")
MODEL = Param("fade", enum=["fade", "state"], description="Which model `promote` and `unpin` are about.")


def confirm_command(params: Mapping[str, Any]) -> list[str] | None:
    """Return the arguments of `fadecast confirm` for the held-back cells in `params`, or None if it names none."""
    return ["confirm", "--", *map(str, params["confirm"])] if params["confirm"] else None


def promote_command(params: Mapping[str, Any]) -> list[str] | None:
    """Return the arguments of `fadecast models promote` or `fadecast models unpin`, or None if neither is asked for.

    `promote` makes a model the current one, and pins it so that training does not replace it. `unpin` removes the pin.
    """
    model = f"--model={params['model']}"
    if params["promote"] is not None:
        return ["models", "promote", str(params["promote"]), model]
    if params["unpin"]:
        return ["models", "unpin", model]
    return None


def add_tasks(lab: Lab) -> None:
    """Add the nightly tasks and their dependencies to the DAG of the enclosing `with DAG(...)` block."""
    stage = PlainStep(task_id="stage", begins_night=True, execution_timeout=timedelta(hours=3))
    confirm = Command(task_id="confirm", words=confirm_command, execution_timeout=timedelta(hours=1))
    ingest = SparkStep(task_id="ingest", defer_audit=True, execution_timeout=timedelta(hours=3))
    validate = SparkStep(task_id="validate", execution_timeout=timedelta(hours=3))

    train = SparkStep(task_id="train", execution_timeout=timedelta(hours=4))
    promote = Command(task_id="promote", words=promote_command, execution_timeout=timedelta(hours=1))
    forecast = SparkStep(task_id="forecast", defer_audit=True, execution_timeout=timedelta(hours=2))

    # `check` waits for the state branch to succeed or fail, so that branch runs second and has a short timeout.
    state_options: dict[str, Any] = {
        "priority_weight": 0,
        "weight_rule": "absolute",
        "retries": 1,
        "execution_timeout": timedelta(hours=1),
    }
    train_state = SparkStep(task_id="train_state", **state_options)
    forecast_state = SparkStep(task_id="forecast_state", defer_audit=True, **state_options)
    state_ended = EmptyOperator(task_id="state_ended", trigger_rule="all_done")

    check = PlainStep(task_id="check", execution_timeout=timedelta(hours=1))
    publish = PlainStep(task_id="publish", execution_timeout=timedelta(hours=1), outlets=[published_tables(lab)])
    # As a teardown task it also runs after a failure, and its success does not make the failed run look successful.
    report = PlainStep(task_id="report", execution_timeout=timedelta(minutes=30)).as_teardown()

    confirm >> stage >> ingest >> validate
    validate >> train >> promote >> forecast >> check
    validate >> train_state >> forecast_state >> state_ended >> check
    check >> publish >> report


for lab in LABS:
    with DAG(
        f"{lab.name}_nightly",
        schedule=lab.schedule,
        max_active_tasks=1,  # The lake has one writer at a time, so the branches take turns.
        params={
            "date": DATE,
            "inbox": INBOX,
            "accept": ACCEPT,
            "confirm": CONFIRM,
            "promote": PROMOTE,
            "unpin": UNPIN,
            "model": MODEL,
        },
        deadline=deadline_alerts() or None,
        doc_md=__doc__,
        **dag_options(lab),
    ) as dag:
        add_tasks(lab)
