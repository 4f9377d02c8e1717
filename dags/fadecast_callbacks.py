"""Callbacks that tell fadecast how tasks end.

`fadecast status`, the report's banner and the published view `freshness` then show every failure.
"""

import contextlib
import logging
import subprocess
import tempfile
from dataclasses import dataclass

from airflow.sdk import Context

from fadecast_process import ERROR_PREFIX, command_line, lab_environment, postgres_password
from fadecast_runs import run_arguments
from fadecast_site import Lab

# Airflow ends a task's callbacks after `task_success_overtime`, which is 20 s by default.
RECORD_WAIT_S = 15
# An exception may quote a whole log, and the report's banner needs only its start.
MAX_ERROR_CHARACTERS = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recorder:
    """The Airflow callbacks that record the failures of one lab's DAGs in its `runs` table."""

    lab: Lab

    def task_failed(self, context: Context) -> None:
        """Record why a task has failed. Airflow calls this once the task has no retry left."""
        cause = str(context.get("exception") or "It was stopped from outside. Its log in Airflow may say why.")
        cause = cause.removeprefix(ERROR_PREFIX).replace("\0", "")[:MAX_ERROR_CHARACTERS]
        self._record(context, "failed", f"--task={_task_name(context)}", f"--error={cause}")

    def task_succeeded(self, context: Context) -> None:
        """Remove a task's recorded failure, if the task has been run again and has now succeeded."""
        if context["ti"].try_number > 1:
            self._record(context, "succeeded", f"--task={_task_name(context)}")

    def dag_failed(self, context: Context) -> None:
        """Record a DAG run's failure that no task has reported, as when a task has its own callbacks."""
        if "dag_run" in context:  # Airflow gives none if the run had no task.
            cause = f"Airflow gives the reason `{context.get('reason')}`. See its page."
            self._record(context, "failed", f"--error={cause}")

    def _record(self, context: Context, *arguments: str) -> None:
        """Run `fadecast task` to record in the `runs` table how a task or DAG run ended. Log a warning if that fails.

        It is started in a new process session, so that it can outlast the callback while another run locks the tables.
        """
        command = command_line(self.lab, "task", *arguments, *run_arguments(context, self.lab))
        environment = lab_environment(self.lab) | postgres_password(self.lab)
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                if process.wait(RECORD_WAIT_S):
                    output.seek(0)
                    log.warning("fadecast could not record how the task ended: %s", output.read())


def _task_name(context: Context) -> str:
    """Return the name of the task's fadecast step if it has one, and otherwise its `task_id`."""
    task = context["task"]
    return str(getattr(task, "step", task.task_id))
