"""What differs from site to site: where fadecast is installed, and who is alerted."""

import os
from datetime import timedelta
from typing import Any

from airflow.providers.smtp.notifications.smtp import SmtpNotifier

# The `fadecast` executable in its own environment, and the folder with its fadecast.toml, on every Airflow worker.
EXECUTABLE = os.environ.get("FADECAST_EXECUTABLE", "fadecast")
HOME = os.environ.get("FADECAST_HOME", "fadecast-home")

# The Airflow connection whose password publishes to PostgreSQL. Without it, publish uses PGPASSWORD or ~/.pgpass.
POSTGRES_CONNECTION = "fadecast_postgres"

# Alert if a night has not ended this long after it was queued. Keep `plan.deadline_hours` in step.
DEADLINE = timedelta(hours=5)

# Nobody is alerted until this names someone. Mail goes through the connection `smtp_default`.
ALERT_TO: list[str] = []
NOTIFIER = SmtpNotifier


def notifier_arguments(headline: str, detail: str) -> dict[str, Any]:
    """Any Airflow notifier will do: change NOTIFIER, and return its arguments here. Both texts are templates."""
    return {"to": ALERT_TO, "subject": headline, "html_content": f"<p>{detail}</p>"}
