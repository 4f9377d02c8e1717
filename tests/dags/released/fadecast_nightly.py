"""### The nightly forecast

Loads new cycler logs, retrains the model, forecasts every cell, and publishes the tables.
Until `publish` succeeds, readers keep seeing the night before, whole. Every task is safe to clear and run again.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.

| failed task | usual cause | what to do |
|---|---|---|
| `stage` | The file share is not mounted, or HDFS is down. | Restore it and clear the task. |
| `ingest` | The batch failed its quality gate. | Exclude or accept the files as the log says, and clear the task. |
| `train`, `forecast` | A container was killed for memory, or a node was lost. | Retries see to both. |
| `train` | The queue can never hold the workers. | Lower `train.workers` or change `spark.queue`, and clear it. |
| `publish` | The database is down, or refuses the password. | Fix it and clear only this task: nothing retrains. |

`fadecast status` tells how fresh the tables are, and `fadecast doctor` checks Java, storage, cluster and database.
To run for an earlier day, trigger the DAG with a `date`. Such a backfill never displaces a newer run.
"""

from datetime import UTC, datetime, timedelta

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
    default_args=DEFAULT_ARGS,
    params={"date": DATE, "inbox": INBOX},
    deadline=deadline_alerts() or None,
    doc_md=__doc__,
    tags={"fadecast"},
) as dag:
    stage = PlainStep(task_id="stage", execution_timeout=timedelta(hours=3))
    ingest = SparkStep(task_id="ingest", execution_timeout=timedelta(hours=3))
    train = SparkStep(task_id="train", execution_timeout=timedelta(hours=4))
    forecast = SparkStep(task_id="forecast", execution_timeout=timedelta(hours=2))
    publish = PlainStep(task_id="publish", execution_timeout=timedelta(hours=1), outlets=[PUBLISHED_TABLES])
    # As a teardown it also reports a failed night, without making that night look successful.
    report = PlainStep(task_id="report", execution_timeout=timedelta(minutes=30)).as_teardown()

    stage >> ingest >> train >> forecast >> publish >> report
