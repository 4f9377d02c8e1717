"""Failure and missed-deadline alerts, sent through the notifier that fadecast_site.py names."""

from airflow.sdk import AsyncCallback, BaseNotifier, DeadlineAlert, DeadlineReference  # type: ignore[attr-defined]

from fadecast_site import ALERT_TO, DEADLINE, NOTIFIER, notifier_arguments


def failure_alerts() -> list[BaseNotifier]:
    """Return the notifiers for a task's `on_failure_callback`, or none while `ALERT_TO` is empty.

    Airflow calls them once the task has no retry left. `dag_options` already gives them to every task.

    Example:
        PlainStep(task_id="check", on_failure_callback=[*failure_alerts(), my_callback])
    """
    headline = "{{ dag.dag_id }} failed at {{ ti.task_id }}"
    detail = "Run {{ run_id }}: {{ exception | e }} The DAG's page says what to do."
    return [NOTIFIER(**notifier_arguments(headline, detail))] if ALERT_TO else []


def deadline_alerts() -> list[DeadlineAlert]:
    """Return the alerts for a DAG's `deadline`, or none while `ALERT_TO` is empty.

    They fire if a run has not ended `DEADLINE` after it was queued.

    Example:
        DAG("fadecast_nightly", deadline=deadline_alerts() or None, **dag_options(lab))
    """
    headline = "{{ dag_run.dag_id }} has missed its deadline"
    detail = "Run {{ dag_run.dag_run_id }} has not finished, so the tables still show the night before."
    if not ALERT_TO:
        return []
    # An AsyncCallback runs in the triggerer. In the executor, Airflow 3.3 would deny it the notifier's connection.
    callback = AsyncCallback(NOTIFIER, kwargs=notifier_arguments(headline, detail))
    return [DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, DEADLINE, callback)]
