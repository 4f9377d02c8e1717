"""### Weekly maintenance

Compacts the lake, deletes files that no reader needs any more, and drops history and models past their retention,
as the `[storage]` settings say. While another run is writing the lake, it waits.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
It is not urgent: the nights go on without it, and it is safe to clear and run again.
"""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG

from fadecast_operators import DEFAULT_ARGS, PlainStep

with DAG(
    "fadecast_maintenance",
    schedule="0 14 * * 0",
    start_date=datetime(2020, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    doc_md=__doc__,
    tags={"fadecast"},
) as dag:
    PlainStep(task_id="maintain", execution_timeout=timedelta(hours=4))
