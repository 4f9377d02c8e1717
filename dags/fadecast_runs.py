"""How a DAG run is named and dated in fadecast's `runs` table."""

from airflow.sdk import Context

from fadecast_site import Lab

# Someone has chosen the logical date of these runs: a person, or a TriggerDagRunOperator.
TRIGGERED_RUN_TYPES = ("manual", "operator_triggered")


def run_id(context: Context, lab: Lab) -> str:
    """Return the DAG run's id in fadecast's `runs` table, such as `nightly-2026-01-10-093000`."""
    kind = context["dag_run"].dag_id.removeprefix(f"{lab.name}_")
    return f"{kind}-{run_date(context)}-{context['dag_run'].run_after:%H%M%S}"


def run_date(context: Context) -> str:
    """Return the run's date as YYYY-MM-DD.

    It is the `date` parameter if that is given. Otherwise it is the day, in the DAG's time zone, of a triggered run's
    logical date, or of the time at which a scheduled run is due.
    """
    run = context["dag_run"]
    # Under a timetable of data intervals, a scheduled run's logical date is its interval's start: the day before.
    moment = run.logical_date if run.run_type in TRIGGERED_RUN_TYPES and run.logical_date else run.run_after
    return str(context["params"].get("date") or moment.astimezone(context["dag"].timezone).date())


def run_arguments(context: Context, lab: Lab) -> list[str]:
    """Return the `--run-id` and `--date` arguments that tell fadecast which run a task belongs to."""
    return [f"--run-id={run_id(context, lab)}", f"--date={run_date(context)}"]
