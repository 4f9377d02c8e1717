"""### The nightly forecast

Loads new cycler logs, retrains the models, forecasts every cell, and publishes the tables. Nobody sees new data until
`validate` passes, nor new forecasts until `check` does.
Until `publish` succeeds, readers keep seeing the night before, whole. Every task is safe to clear and run again.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.

| failed task | usual cause | what to do |
|---|---|---|
| `stage` | The file share is not mounted, or HDFS is down. | Restore it and clear the task. |
| `validate` | Most new files are refused or damaged. | Correct, exclude or accept them, and clear the task. |
| `validate` | The inbox is suddenly empty. | Mount its share, and clear `stage`. |
| `train`, `forecast` | A container was killed for memory, or a node was lost. | Retries see to both. |
| `train` | The queue can never hold the workers. | Lower `train.workers` or change `spark.queue`, and clear it. |
| `train_state`, `forecast_state` | Any. | Nothing is urgent: the fade forecast is published without them. |
| `check` | The forecasts lurched, or are unsound. | Promote an earlier model and clear `forecast`, or accept them. |
| `publish` | The database is down, or refuses the password. | Fix it and clear only this task: nothing retrains. |

`fadecast status` tells how fresh the tables are, and `fadecast doctor` checks Java, storage, cluster and database.
To run for an earlier day, trigger the DAG with a `date`. Such a backfill never displaces a newer run.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset

from fadecast_alerts import deadline_alerts
from fadecast_operators import DATE, DEFAULT_ARGS, INBOX, PlainStep, SparkStep

PUBLISHED_TABLES = Asset("fadecast_tables")

with DAG(
    "fadecast_nightly",
    schedule="0 1 * * *",
    start_date=datetime(2020, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    max_active_tasks=1,  # The lake has one writer at a time, so the branches take turns.
    default_args=DEFAULT_ARGS,
    params={"date": DATE, "inbox": INBOX},
    deadline=deadline_alerts() or None,
    doc_md=__doc__,
    tags={"fadecast"},
) as dag:
    stage = PlainStep(task_id="stage", execution_timeout=timedelta(hours=3))
    ingest = SparkStep(task_id="ingest", defer_audit=True, execution_timeout=timedelta(hours=3))
    validate = SparkStep(task_id="validate", execution_timeout=timedelta(hours=3))

    train = SparkStep(task_id="train", execution_timeout=timedelta(hours=4))
    forecast = SparkStep(task_id="forecast", defer_audit=True, execution_timeout=timedelta(hours=2))

    # The state branch goes second, and has little time: `check` waits for it to end, however it ends.
    briefly: dict[str, Any] = {
        "priority_weight": 0,
        "weight_rule": "absolute",
        "retries": 1,
        "execution_timeout": timedelta(hours=1),
    }
    train_state = SparkStep(task_id="train_state", **briefly)
    forecast_state = SparkStep(task_id="forecast_state", defer_audit=True, **briefly)
    state_ended = EmptyOperator(task_id="state_ended", trigger_rule="all_done")

    check = PlainStep(task_id="check", execution_timeout=timedelta(hours=1))
    publish = PlainStep(task_id="publish", execution_timeout=timedelta(hours=1), outlets=[PUBLISHED_TABLES])
    # As a teardown it also reports a failed night, without making that night look successful.
    report = PlainStep(task_id="report", execution_timeout=timedelta(minutes=30)).as_teardown()

    stage >> ingest >> validate
    validate >> train >> forecast >> check
    validate >> train_state >> forecast_state >> state_ended >> check
    check >> publish >> report
