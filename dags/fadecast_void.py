"""Withdraw a published nightly run.

Removes the forecasts of a run that has proved wrong from the published tables, their history and the report, so that
readers see the run before it. Its row in the `runs` table stays, and the `undo` parameter brings the forecasts back.

**If it fails**, the last line of the task's log that begins with `fadecast:` names the cause and the fix.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param

from fadecast_operators import Command, dag_options, published_tables
from fadecast_site import LABS

# `run` is required, since its default of None is not a string. With no default at all, a failed `airflow dags test`
# would end in "No value passed", because Airflow 3.3 ignores the given value when it calls the DAG's failure callback.
PARAMS = {
    "run": Param(
        None, type="string", description="A `run_id` of the `runs` table, or a date for all runs of that day."
    ),
    "reason": Param(None, type=["null", "string"], description="Why, for the record."),
    "undo": Param(False, type="boolean", description="Bring a voided night back."),
}


def void_command(params: Mapping[str, Any]) -> list[str]:
    """Return the arguments of `fadecast void`, which withdraws a run's forecasts, or with `undo` restores them."""
    options = []
    if params["undo"]:
        options.append("--undo")
    elif params["reason"]:
        options.append(f"--reason={params['reason']}")
    return ["void", *options, "--", params["run"]]


for lab in LABS:
    with DAG(f"{lab.name}_void", schedule=None, params=PARAMS, doc_md=__doc__, **dag_options(lab)) as dag:
        Command(
            task_id="void", words=void_command, execution_timeout=timedelta(hours=1), outlets=[published_tables(lab)]
        )
