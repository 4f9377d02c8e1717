"""Load new logs during the day.

Loads new cycler logs into the lake (fadecast's Delta tables), cuts them into cycles and validates them, so that the
nightly run has less to do. It trains and publishes nothing. While another run is writing the lake, it is skipped.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
Nothing is lost: the next load, or the nightly run, reads the same files.
"""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG

from fadecast_operators import ACCEPT, INBOX, PlainStep, SparkStep, dag_options
from fadecast_site import LABS

TASK_OPTIONS: dict[str, Any] = {"skip_if_busy": True, "execution_timeout": timedelta(hours=2)}

for lab in LABS:
    with DAG(
        f"{lab.name}_ingest",
        schedule="0 8-20/4 * * *",
        params={"inbox": INBOX, "accept": ACCEPT},
        doc_md=__doc__,
        **dag_options(lab),
    ) as dag:
        stage = PlainStep(task_id="stage", **TASK_OPTIONS)
        ingest = SparkStep(task_id="ingest", defer_audit=True, **TASK_OPTIONS)
        validate = SparkStep(task_id="validate", **TASK_OPTIONS)

        stage >> ingest >> validate
