"""Airflow operators for fadecast's steps. They know fadecast only as an executable."""

import inspect
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, timedelta
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseHook, BaseOperator, Connection, Context, Param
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
RESULT_PREFIX = "result: "  # Of the line with a step's counts and model version.
STEP_WITH_PASSWORD = "publish"

DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=5), "on_failure_callback": failure_alerts()}
DATE = Param(None, type=["null", "string"], format="date", description="The day to run for. Empty: the run's own day.")
INBOX = Param(None, type=["null", "string"], description="The folder with the logs. Empty: the `inbox` setting.")

# SparkSubmitOperator's arguments that reach spark-submit as they are. Those that stand for a setting are named in
# SparkStep's signature, and any other is refused.
PASSED_ON = ("files", "py_files", "jars", "packages", "exclude_packages", "properties_file", "post_submit_commands")
HONOURED = (*PASSED_ON, "application", "application_args", "conf", "env_vars", "keytab", "principal")


class SparkStep(SparkSubmitOperator):
    """Submits a Spark step, or with `application` a PySpark script of your own. Every try gets a new plan."""

    def __init__(
        self,
        *,
        step: str | None = None,
        skip_if_busy: bool = False,
        defer_audit: bool = False,
        yarn_queue: str | None = None,
        deploy_mode: str | None = None,
        num_executors: int | None = None,
        executor_cores: int | None = None,
        executor_memory: str | None = None,
        driver_memory: str | None = None,
        **kwargs: Any,
    ) -> None:
        options: dict[str, Any] = kwargs | {"durable": False}  # Steps are idempotent, so a retry starts afresh.
        super().__init__(**options)
        _refuse_unsupported(self, kwargs)
        self.step, self.skip_if_busy, self.defer_audit = step or _own_name(self), skip_if_busy, defer_audit
        self._settings = {
            "SPARK__QUEUE": yarn_queue,
            "SPARK__DEPLOY_MODE": deploy_mode,
            "SPARK__EXECUTORS": num_executors,
            "TRAIN__WORKERS": num_executors,
            "SPARK__EXECUTOR_CORES": executor_cores,
            "SPARK__EXECUTOR_MEMORY_MB": executor_memory and _megabytes(executor_memory),
            "SPARK__DRIVER_MEMORY_MB": driver_memory and _megabytes(driver_memory),
        }
        self._running: _Process | None = None

    def execute(self, context: Context) -> Any:
        self._running = running = _Process(self)
        _when_lake_is_free(lambda: self._submit(context, running), self)
        return running.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def _submit(self, context: Context, running: "_Process") -> None:
        variables = {name: str(value) for name, value in (self.env_vars or {}).items()}
        submission = json.loads(running.run(self._question(context), variables | self._overrides))
        if submission is None:  # Too little work to be worth a JVM.
            running.run(["job", self.step, *_run_arguments(context, self)], variables | self._overrides)
            return
        conf = {f"spark.executorEnv.{name}": value for name, value in variables.items()} | (self.conf or {})
        passed_on = {name: getattr(self, name) for name in PASSED_ON}
        hook = _FadecastHook(submission, running, conf, env_vars=variables, **passed_on)
        try:
            hook.submit(submission["application"])
        except AirflowException:
            running.check()  # Raises fadecast's own sentence, in place of the whole command line.
            raise

    @property
    def _overrides(self) -> dict[str, str]:
        """This task's arguments, as the variables that replace their settings."""
        settings = self._settings | {"SPARK__KEYTAB": self.keytab, "SPARK__PRINCIPAL": self.principal}
        return {f"FADECAST_{name}": str(value) for name, value in settings.items() if value}

    def _question(self, context: Context) -> list[str]:
        """The command that asks fadecast how to submit the step."""
        arguments = ["submission", self.step, *_run_arguments(context, self)]
        if self.application:
            arguments += [f"--application={self.application}"]
            arguments += [f"--argument={word}" for word in self.application_args or ()]
        return arguments


class PlainStep(BaseOperator):
    """Runs a step that needs no Spark, on the Airflow worker."""

    def __init__(
        self, *, step: str | None = None, skip_if_busy: bool = False, defer_audit: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.step, self.skip_if_busy, self.defer_audit = step or _own_name(self), skip_if_busy, defer_audit
        self._running: _Process | None = None

    def execute(self, context: Context) -> Any:
        self._running = running = _Process(self)
        secrets = _postgres_password() if self.step == STEP_WITH_PASSWORD else {}
        _when_lake_is_free(lambda: running.run(["job", self.step, *_run_arguments(context, self)], secrets), self)
        return running.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()


class _LakeBusyError(AirflowException):
    """Another run is writing the lake."""


class _Process:
    """A task's current fadecast process: its lines go to the task's log, and its exit code becomes an exception."""

    def __init__(self, task: BaseOperator) -> None:
        self.result: dict[str, Any] | None = None
        self._log, self._last_line = task.log, ""
        self._process: subprocess.Popen[str] | None = None

    def run(self, arguments: list[str], variables: dict[str, str]) -> str:
        """Runs a fadecast command with further environment variables, and returns its standard output."""
        command, pipe = [EXECUTABLE, *arguments, "--home", HOME], subprocess.PIPE
        try:
            process = subprocess.Popen(command, env=os.environ | variables, stdout=pipe, stderr=pipe, text=True)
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
            if line.startswith(RESULT_PREFIX + "{"):
                self.result = json.loads(line.removeprefix(RESULT_PREFIX))

    def check(self) -> None:
        """Raises if the process has failed."""
        if code := self._process and self._process.returncode:
            kind = {WRONG_USAGE: AirflowFailException, LAKE_BUSY: _LakeBusyError}.get(code, AirflowException)
            raise kind(self._last_line if code > 0 else f"fadecast was killed by signal {-code}.") from None

    def stop(self) -> None:
        """Sends SIGTERM, so that fadecast can kill its YARN application. The hook would send SIGKILL."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(STOP_WAIT_S)


class _FadecastHook(SparkSubmitHook):
    """Runs fadecast's own spark-submit. It rests on three private members of the hook, which a test pins."""

    def __init__(self, submission: dict[str, Any], running: _Process, conf: dict[str, Any], **options: Any) -> None:
        self._submission, self._running = submission, running
        planned = {key: submission[key] for key in ("name", "deploy_mode", "application_args")}
        super().__init__(conf=submission["conf"] | conf, **planned, **options)

    def get_connection(self, conn_id: str) -> Connection:  # type: ignore[override]
        """The master comes from fadecast's settings, so a site needs no Spark connection."""
        return Connection(conn_id=conn_id, conn_type="spark", host=self._submission["master"])

    def _get_spark_binary_path(self) -> list[str]:
        return list(self._submission["launcher"])

    def _process_spark_submit_log(self, itr: Iterator[Any]) -> None:
        self._running.follow(self._submit_sp, itr)


def run_id(context: Context) -> str:
    """This DAG run's name in fadecast's `runs` table."""
    kind = context["dag_run"].dag_id.removeprefix("fadecast_")
    return f"{kind}-{run_date(context)}-{context['dag_run'].run_after:%H%M%S}"


def run_date(context: Context) -> str:
    """The `date` parameter, or else the run's day in the DAG's time zone."""
    moment = context["dag_run"].logical_date or context["dag_run"].run_after  # A manual run may have no logical date.
    zone = context["dag"].timezone if "dag" in context else UTC
    return str(context["params"].get("date") or moment.astimezone(zone).date())


def _run_arguments(context: Context, task: SparkStep | PlainStep) -> list[str]:
    arguments = [f"--run-id={run_id(context)}", f"--date={run_date(context)}"]
    if inbox := context["params"].get("inbox"):
        arguments.append(f"--inbox={inbox}")
    if task.defer_audit:
        arguments.append("--defer-audit")
    return arguments


def _own_name(task: BaseOperator) -> str:
    """The `task_id` as it was written, without the prefix of a task group."""
    return task.task_id.rpartition(".")[2]


def _refuse_unsupported(task: SparkStep, given: dict[str, Any]) -> None:
    known = inspect.signature(SparkSubmitOperator.__init__).parameters
    changed = [name for name, value in given.items() if value and name in known and value != known[name].default]
    refused = [name for name in changed if name not in HONOURED]
    if task.proxy_user:
        raise ValueError(
            f"{task.task_id}: SparkStep takes no `proxy_user`, since fadecast also writes HDFS from the Airflow "
            "worker. Use that user's `keytab` and `principal`, or without Kerberos set HADOOP_USER_NAME."
        )
    if refused:
        raise ValueError(
            f"{task.task_id}: SparkStep takes no `{refused[0]}`. Use `conf`, or the [spark] section of fadecast.toml."
        )


def _megabytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([mg])b?", str(size).strip().lower())):
        raise ValueError(f"{size!r} is no memory size. Write it as 512m or 2g.")
    return int(match[1]) * (1024 if match[2] == "g" else 1)


def _when_lake_is_free(attempt: Callable[[], object], task: SparkStep | PlainStep) -> None:
    """Makes the attempt again while another run writes the lake. That uses up no retry, only the task's timeout."""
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
