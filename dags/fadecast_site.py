"""What differs from site to site: where fadecast is installed, which labs it serves, and who is alerted."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow.providers.smtp.notifications.smtp import SmtpNotifier

# The `fadecast` executable in its own environment, and the folder with its fadecast.toml, on every Airflow worker.
EXECUTABLE = os.environ.get("FADECAST_EXECUTABLE", "fadecast")
HOME = os.environ.get("FADECAST_HOME", "fadecast-home")


@dataclass(frozen=True)
class Lab:
    """A battery lab with its own settings and data, for which each of the five DAGs is created.

    Args:
        name: The prefix of the lab's DAG ids, of its asset NAME_tables, and of its optional connections
            NAME_postgres and NAME_aws.
        home: The folder with its fadecast.toml, on every Airflow worker.
        schema: Its PostgreSQL schema, in place of the home's `publish.postgres_schema`.
        schedule: The schedule of its nightly DAG, in any form that Airflow takes. None runs it only when triggered.

    Example:
        Lab("aachen", "/srv/aachen", schema="aachen", schedule="0 3 * * *")
    """

    name: str
    home: str
    schema: str | None = None
    schedule: Any = "0 1 * * *"


# Add a line for each lab.
LABS = [
    Lab("fadecast", HOME),
]

# Alert if a nightly run has not ended this long after it was queued.
# If you change it, change the setting `plan.deadline_hours` too.
DEADLINE = timedelta(hours=5)

# Nobody is alerted until this names someone. Mail goes through the connection `smtp_default`.
ALERT_TO: list[str] = []
ALERT_FROM = ""  # Empty: the first address of ALERT_TO.
NOTIFIER = SmtpNotifier


def notifier_arguments(headline: str, detail: str) -> dict[str, Any]:
    """Return the keyword arguments with which NOTIFIER sends one alert.

    To use another Airflow notifier, change NOTIFIER and return its arguments here.

    Args:
        headline: One line that says what happened. It is a Jinja template.
        detail: The run, the cause and the fix. It is a Jinja template.

    Example:
        For SlackWebhookNotifier, return {"slack_webhook_conn_id": "slack", "text": f"{headline}. {detail}"}.
    """
    sender = ALERT_FROM or ALERT_TO[0]
    return {"from_email": sender, "to": ALERT_TO, "subject": headline, "html_content": f"<p>{detail}</p>"}
