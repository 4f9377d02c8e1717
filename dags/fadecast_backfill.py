"""Forecast a range of earlier days.

Fills the days that have no published forecast. It loads the logs once, trains and forecasts for each day from the data
up to that day, and publishes once. To replace a day's forecast, first withdraw it with the `void` DAG.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
The days before the one that failed are kept, so trigger it again from that day.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param

from fadecast_operators import ACCEPT, Command, dag_options, published_tables
from fadecast_site import LABS

# `date` and `until` are required. fadecast_void.py says why they have a default all the same.
PARAMS = {
    "date": Param(None, type="string", format="date", description="The first day."),
    "until": Param(None, type="string", format="date", description="The last day."),
    "every": Param(1, type="integer", minimum=1, description="The days between two runs."),
    "accept": ACCEPT,
}


def backfill_command(params: Mapping[str, Any]) -> list[str]:
    """Return the arguments of the `fadecast run` command that forecasts the days from `date` to `until`."""
    return ["run", f"--date={params['date']}", f"--until={params['until']}", f"--every={params['every']}"]


for lab in LABS:
    with DAG(f"{lab.name}_backfill", schedule=None, params=PARAMS, doc_md=__doc__, **dag_options(lab)) as dag:
        Command(
            task_id="backfill",
            words=backfill_command,
            execution_timeout=timedelta(hours=24),
            outlets=[published_tables(lab)],
        )
