"""The configuration of an Airflow that keeps its database and log in a fadecast home folder."""

import os
from pathlib import Path

from fadecast.infra.airflow.dag_files import installed_program


def airflow_environment(home: Path, dags: Path) -> dict[str, str]:
    """Return the environment variables for an Airflow that lives in `home` and reads its DAGs from `dags`.

    The configuration of any other Airflow is dropped, so that its database is never touched. Its connections are kept.
    """
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
    }
    return inherited | {
        "FADECAST_HOME": str(home),
        "FADECAST_EXECUTABLE": str(installed_program("fadecast")),
        "AIRFLOW_HOME": str(home / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
        "PYTHONUNBUFFERED": "1",
    }


def airflow_log_file(home: Path) -> Path:
    """Return the file in the home folder that receives Airflow's output."""
    return home / "logs" / "airflow.log"
