"""Airflow operators for fadecast's steps. They know fadecast only as an executable."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseHook, BaseOperator, Context, Param
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowNotFoundException,
    AirflowSkipException,
)

from fadecast_alerts import failure_alerts
from fadecast_site import EXECUTABLE, HOME, POSTGRES_CONNECTION

WRONG_USAGE, LAKE_BUSY = 2, 75  # fadecast's exit codes.
BUSY_WAIT_S = 30
STOP_WAIT_S = 60

DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=5), "on_failure_callback": failure_alerts()}
DATE = Param(None, type=["null", "string"], format="date", description="The day to run for. Empty: the run's own day.")
INBOX = Param(None, type=["null", "string"], description="The folder with the logs. Empty: the `inbox` setting.")


class SparkStep(SparkSubmitOperator):
    """Submits ingest, train or forecast. Every try asks fadecast for a new plan; `conf` overrides it."""

    def __init__(self, *, skip_if_busy: bool = False, **kwargs: Any) -> None:
        super().__init__(durable=False, **kwargs)  # Steps are idempotent, so a retry starts afresh.
        self.skip_if_busy = skip_if_busy
        self._running: _Process | None = None

    def execute(self, context: Context) -> None:
        _when_lake_is_free(lambda: self._submit(context), self)

    def _submit(self, context: Context) -> None:
        self._running = _Process(self)
        submission = json.loads(self._running.run(["submission", self.task_id, *_run_arguments(context)], {}))
        self.application = submission["application"]
        self._hook = _FadecastHook(submission, self.conf or {}, self._running)
        try:
            super().execute(context)
        except AirflowException:
            self._running.check()  # Raises fadecast's own sentence, in place of the whole command line.
            raise

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()


class PlainStep(BaseOperator):
    """Runs stage, publish, report or maintain on the Airflow worker."""

    def __init__(self, *, skip_if_busy: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.skip_if_busy = skip_if_busy
        self._running: _Process | None = None

    def execute(self, context: Context) -> None:
        self._running = running = _Process(self)
        secrets = _postgres_password() if self.task_id == "publish" else {}
        _when_lake_is_free(lambda: running.run(["job", self.task_id, *_run_arguments(context)], secrets), self)

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()


class _LakeBusyError(AirflowException):
    """Another run is writing the lake."""


class _Process:
    """A task's current fadecast process: its lines go to the task's log, and its exit code becomes an exception."""

    def __init__(self, task: BaseOperator) -> None:
        self._log, self._last_line = task.log, ""
        self._process: subprocess.Popen[str] | None = None

    def run(self, arguments: list[str], secrets: dict[str, str]) -> str:
        command, pipe = [EXECUTABLE, *arguments, "--home", HOME], subprocess.PIPE
        try:
            process = subprocess.Popen(command, env=os.environ | secrets, stdout=pipe, stderr=pipe, text=True)
        except FileNotFoundError:
            raise AirflowFailException(f"There is no {EXECUTABLE}. Set EXECUTABLE in fadecast_site.py.") from None
        self.follow(process, process.stderr or ())
        output = process.communicate()[0]
        self.check()
        return output

    def follow(self, process: "subprocess.Popen[str] | None", lines: Iterable[str]) -> None:
        self._process = process
        for line in filter(None, map(str.rstrip, lines)):
            self._last_line = line
            self._log.info("%s", line)

    def check(self) -> None:
        if code := self._process and self._process.returncode:
            kind = {WRONG_USAGE: AirflowFailException, LAKE_BUSY: _LakeBusyError}.get(code, AirflowException)
            raise kind(self._last_line if code > 0 else f"fadecast was killed by signal {-code}.") from None

    def stop(self) -> None:
        """SIGTERM lets fadecast kill its YARN application, which the SIGKILL of Spark's hook would leave running."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(STOP_WAIT_S)


class _FadecastHook(SparkSubmitHook):
    """Takes the master from fadecast's settings, not from a connection, and uses fadecast's own spark-submit."""

    def __init__(self, submission: dict[str, Any], conf: dict[str, Any], running: _Process) -> None:
        self._submission, self._running = submission, running
        arguments = submission["application_args"]
        super().__init__(conf=submission["conf"] | conf, name=submission["name"], application_args=arguments)

    def _resolve_connection(self) -> dict[str, Any]:
        unused = dict.fromkeys(("queue", "namespace", "principal", "keytab", "rest_endpoint"))
        return unused | {key: self._submission[key] for key in ("master", "deploy_mode")}

    def _get_spark_binary_path(self) -> list[str]:
        return list(self._submission["launcher"])

    def _process_spark_submit_log(self, itr: Iterator[Any]) -> None:
        self._running.follow(self._submit_sp, itr)


def run_id(context: Context) -> str:
    """This DAG run's name in fadecast's `runs` table."""
    kind = context["dag_run"].dag_id.removeprefix("fadecast_")
    return f"{kind}-{run_date(context)}-{context['dag_run'].run_after:%H%M%S}"


def run_date(context: Context) -> str:
    dag_run = context["dag_run"]  # A manual run may have no logical date.
    return str(context["params"].get("date") or (dag_run.logical_date or dag_run.run_after).date())


def _run_arguments(context: Context) -> list[str]:
    inbox = context["params"].get("inbox")
    return [f"--run-id={run_id(context)}", f"--date={run_date(context)}", *([f"--inbox={inbox}"] if inbox else [])]


def _when_lake_is_free(attempt: Callable[[], object], task: SparkStep | PlainStep) -> None:
    """Waiting for another run uses up no retry. The task's timeout bounds it."""
    while True:
        try:
            attempt()
            return
        except _LakeBusyError as busy:
            if task.skip_if_busy:
                raise AirflowSkipException(str(busy)) from None
            time.sleep(BUSY_WAIT_S)


def _postgres_password() -> dict[str, str]:
    try:
        password = BaseHook.get_connection(POSTGRES_CONNECTION).password
    except AirflowNotFoundException:
        return {}
    return {"PGPASSWORD": password} if password else {}
