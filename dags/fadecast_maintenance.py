"""Maintain the lake once a week.

Compacts the lake (fadecast's Delta tables), deletes files that no reader needs any more, and applies any limits on
history that the `[storage]` settings give. While another run is writing the lake, it waits.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
It is not urgent: the nightly runs go on without it, and it is safe to clear and run again.
"""

from datetime import timedelta

from airflow.sdk import DAG

from fadecast_operators import PlainStep, dag_options
from fadecast_site import LABS

for lab in LABS:
    with DAG(f"{lab.name}_maintenance", schedule="0 14 * * 0", doc_md=__doc__, **dag_options(lab)) as dag:
        PlainStep(task_id="maintain", execution_timeout=timedelta(hours=4))
