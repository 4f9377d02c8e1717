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
    name: str
    """It begins the names of the lab's DAGs, of its asset, and of its connections NAME_postgres and NAME_aws."""
    home: str
    schema: str | None = None
    """Its PostgreSQL schema, in place of the home's `publish.postgres_schema`."""
    schedule: Any = "0 1 * * *"
    """Of its night. None runs it only when triggered."""


# Add a line for each further lab, such as Lab("aachen", "/srv/aachen", schema="aachen", schedule="0 3 * * *").
LABS = [
    Lab("fadecast", HOME),
]

# Alert if a night has not ended this long after it was queued. Keep `plan.deadline_hours` in step.
DEADLINE = timedelta(hours=5)

# Nobody is alerted until this names someone. Mail goes through the connection `smtp_default`.
ALERT_TO: list[str] = []
ALERT_FROM = ""  # Empty: the first address of ALERT_TO.
NOTIFIER = SmtpNotifier


def notifier_arguments(headline: str, detail: str) -> dict[str, Any]:
    """Any Airflow notifier will do: change NOTIFIER, and return its arguments here. Both texts are templates."""
    sender = ALERT_FROM or ALERT_TO[0]
    return {"from_email": sender, "to": ALERT_TO, "subject": headline, "html_content": f"<p>{detail}</p>"}
