"""Running a DAG once, with Airflow's task runner but no scheduler or web server."""

import contextlib
import json
import re
import subprocess
import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path

from fadecast.infra.airflow.dag_files import PACKAGED_DAGS
from fadecast.infra.airflow.environment import airflow_environment, airflow_log_file
from fadecast.schemas.errors import FadecastError

# Matches a step's line of progress, which begins with the step's name. It leaves out errors (`fadecast:`), the JSON for
# XCom (`result:`), and Airflow's own lines, which begin with a capital.
STEP_LINE = re.compile(r"(?!fadecast|result)[a-z_]+: ")
ERROR_PREFIX = "fadecast: "


def run_nightly_dag(home: Path, inbox: str, day: date, report_progress: Callable[[str], None]) -> None:
    """Run the packaged nightly DAG once on `home`, for this inbox and day."""
    run_dag(PACKAGED_DAGS / "fadecast_nightly.py", home, {"inbox": inbox, "date": day.isoformat()}, report_progress)


def run_dag(file: Path, home: Path, parameters: dict[str, str], report_progress: Callable[[str], None]) -> None:
    """Run the DAG in `file` once, in a child process, and raise FadecastError with the cause if a task fails.

    The steps' progress lines go to `report_progress`. All that Airflow prints is appended to logs/airflow.log.
    """
    log_file = airflow_log_file(home)
    log_file.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", __name__, str(file), json.dumps(parameters)]
    environment = airflow_environment(home.absolute(), file.parent) | {"AIRFLOW__LOGGING__JSON_LOGS": "true"}
    errors = []
    with (
        log_file.open("ab", buffering=0) as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as airflow,
    ):
        for line in airflow.stdout or ():
            log.write(line)
            message = _logged_message(line)
            if STEP_LINE.match(message):
                report_progress(message)
            elif message.startswith(ERROR_PREFIX):
                errors.append(message.removeprefix(ERROR_PREFIX))
    if airflow.returncode:
        raise FadecastError(errors[0] if errors else f"The DAG failed. {log_file} says why.")


def _logged_message(line: bytes) -> str:
    """Return the message in a line of Airflow's JSON log, or an empty string for any other line."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return str(json.loads(line)["event"])
    return ""


def _run_in_this_process(file: Path, parameters: dict[str, str]) -> int:
    """Run the DAG that is named after `file`, without retries, and return 0 if every task succeeded or else 1."""
    from airflow.dag_processing.dagbag import DagBag
    from airflow.utils import db

    db.initdb()
    sys.path.append(str(file.parent))
    dag = DagBag(file).dags[file.stem]
    for task in dag.tasks:
        task.retries = 0  # Someone is watching, and would rather see the error than wait.
    run = dag.test(logical_date=None, run_conf=parameters)
    return 0 if all(task.state == "success" for task in run.get_task_instances()) else 1


if __name__ == "__main__":
    sys.exit(_run_in_this_process(Path(sys.argv[1]), json.loads(sys.argv[2])))
