"""Running the `fadecast` executable for a task, with its lab's home folder, PostgreSQL schema and credentials."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from subprocess import PIPE
from typing import Any

from airflow.sdk import BaseHook, BaseOperator, Connection
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowNotFoundException,
    AirflowSkipException,
)

from fadecast_site import EXECUTABLE, Lab

# fadecast's exit codes.
WRONG_USAGE = 2
LAKE_BUSY = 75

BUSY_WAIT_S = 30
STOP_WAIT_S = 60
RESULT_PREFIX = "result: "  # Begins the line of JSON with a step's counts and model version, or with how it failed.
ERROR_PREFIX = "fadecast: "  # Begins the line with the cause of a failure and its fix.


class LakeBusyError(AirflowException):
    """Another run holds the write lock on the lake, fadecast's Delta tables."""


class Output:
    """What a fadecast process has printed on stderr.

    Attributes:
        result: The parsed JSON of its `result:` line, if it has printed one.
        last_line: Its last line, which after a failure gives the cause and the fix.
    """

    def __init__(self, task: BaseOperator) -> None:
        """Start with no output, and send what is read to this task's log."""
        self.result: dict[str, Any] | None = None
        self.last_line = ""
        self._log = task.log

    def read(self, lines: Iterable[str]) -> None:
        """Copy the lines to the task's log, and keep the last one and the parsed JSON of any `result:` line."""
        for line in filter(None, map(str.rstrip, lines)):
            self.last_line = line
            self._log.info("%s", line)
            if line.startswith(RESULT_PREFIX + "{"):
                self.result = json.loads(line.removeprefix(RESULT_PREFIX))

    def failure(self, exit_code: int) -> Exception:
        """Return the exception for a process that has failed, whose type tells Airflow whether to retry the task.

        Wrong usage and a failed audit are not retried. The audit would fail again, and its retries would delay the
        run that accepts it.
        """
        if exit_code < 0:
            return AirflowException(f"fadecast was killed by signal {-exit_code}.")
        audit_failed = self.result is not None and self.result.get("audit_failed")
        if exit_code == WRONG_USAGE or audit_failed:
            return AirflowFailException(self.last_line)
        if exit_code == LAKE_BUSY:
            return LakeBusyError(self.last_line)
        return AirflowException(self.last_line)


class Process:
    """A runner of fadecast commands for one task. It logs their stderr, and raises if one fails."""

    def __init__(self, task: BaseOperator, lab: Lab, variables: dict[str, str]) -> None:
        """Prepare to run commands in the lab's environment, with these extra environment variables."""
        self.environment = lab_environment(lab) | variables
        self.output = Output(task)
        self._lab = lab
        self._process: subprocess.Popen[str] | None = None

    def run(self, command: str, *arguments: str) -> str:
        """Run a fadecast command and return its standard output, or raise the exception from `Output.failure`."""
        words = command_line(self._lab, command, *arguments)
        with tempfile.TemporaryFile("w+") as stdout:
            try:
                self._process = subprocess.Popen(words, env=self.environment, stdout=stdout, stderr=PIPE, text=True)
            except FileNotFoundError:
                raise AirflowFailException(f"There is no {EXECUTABLE}. Set EXECUTABLE in fadecast_site.py.") from None
            self.output.read(self._process.stderr or ())
            self._process.communicate()
            if self._process.returncode:
                raise self.output.failure(self._process.returncode)
            stdout.seek(0)
            return stdout.read()

    def stop(self) -> None:
        """Send the running command SIGTERM and wait for it, so that fadecast can kill its YARN application."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(STOP_WAIT_S)


def command_line(lab: Lab, command: str, *arguments: str) -> list[str]:
    """Return the argument list that runs a fadecast command on the lab's home."""
    return [EXECUTABLE, command, f"--home={lab.home}", *arguments]


def when_lake_is_free(attempt: Callable[[], object], skip_if_busy: bool) -> None:
    """Call `attempt`, and again after a wait for as long as it raises LakeBusyError.

    Waiting uses up the task's timeout, but none of its retries. With `skip_if_busy`, the task is skipped instead.
    """
    while True:
        try:
            attempt()
            return
        except LakeBusyError as busy:
            if skip_if_busy:
                raise AirflowSkipException(str(busy)) from None
            time.sleep(BUSY_WAIT_S)


def lab_environment(lab: Lab) -> dict[str, str]:
    """Return the environment variables with which the lab's fadecast commands run.

    They are the Airflow worker's own, plus the lab's PostgreSQL schema, plus the AWS_* variables from the lab's
    optional Airflow connection `<lab name>_aws`.
    """
    connection = _optional_connection(f"{lab.name}_aws")
    environment = dict(os.environ)
    if connection.login:  # The worker's own session token would not match the connection's keys.
        environment.pop("AWS_SESSION_TOKEN", None)
    variables = {
        "FADECAST_PUBLISH__POSTGRES_SCHEMA": lab.schema,
        "AWS_ACCESS_KEY_ID": connection.login,
        "AWS_SECRET_ACCESS_KEY": connection.password,
        "AWS_SESSION_TOKEN": connection.extra_dejson.get("aws_session_token"),
        "AWS_IAM_ROLE_ARN": connection.extra_dejson.get("role_arn"),
        "AWS_REGION": connection.extra_dejson.get("region_name"),
        "AWS_ENDPOINT_URL": connection.extra_dejson.get("endpoint_url"),
    }
    return environment | {name: value for name, value in variables.items() if value}


def postgres_password(lab: Lab) -> dict[str, str]:
    """Return {"PGPASSWORD": ...} from the Airflow connection `<lab name>_postgres`, or {} if it has no password.

    Without it, fadecast uses the worker's PGPASSWORD or ~/.pgpass.
    """
    password = _optional_connection(f"{lab.name}_postgres").password
    return {"PGPASSWORD": password} if password else {}


def _optional_connection(name: str) -> Connection:
    """Return the Airflow connection of this name, or an empty one if there is none."""
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        return Connection(conn_id=name, conn_type="generic")
