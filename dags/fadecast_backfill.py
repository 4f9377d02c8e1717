"""Forecast a range of earlier days.

Fills the days that have no published night: it loads once, trains and forecasts for each day as if it were that day,
and publishes once. To replace a day, first take it back with the `void` DAG.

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
    """Return the arguments of the fadecast command that forecasts the days that the parameters name."""
    return ["run", *(f"--{name}={params[name]}" for name in ("date", "until", "every"))]


for lab in LABS:
    with DAG(f"{lab.name}_backfill", schedule=None, params=PARAMS, doc_md=__doc__, **dag_options(lab)) as dag:
        Command(
            task_id="backfill",
            words=backfill_command,
            execution_timeout=timedelta(hours=24),
            outlets=[published_tables(lab)],
        )
