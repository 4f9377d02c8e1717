"""### Daytime loads

Loads and validates new cycler logs as far as the lake's `cycles` table, so that the night has less to do. It trains
and publishes nothing. While another run is writing the lake, it skips its turn.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
Nothing is lost: the next load, or the night, reads the same files.
"""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG

from fadecast_operators import DEFAULT_ARGS, INBOX, PlainStep, SparkStep

with DAG(
    "fadecast_ingest",
    schedule="0 8-20/4 * * *",
    start_date=datetime(2020, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    params={"inbox": INBOX},
    doc_md=__doc__,
    tags={"fadecast"},
) as dag:
    stage = PlainStep(task_id="stage", skip_if_busy=True, execution_timeout=timedelta(hours=1))
    ingest = SparkStep(task_id="ingest", defer_audit=True, skip_if_busy=True, execution_timeout=timedelta(hours=2))
    validate = SparkStep(task_id="validate", skip_if_busy=True, execution_timeout=timedelta(hours=2))

    stage >> ingest >> validate
