"""Runs the `fadecast` executable for a task, with its lab's home, schema and credentials."""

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

WRONG_USAGE, LAKE_BUSY = 2, 75  # fadecast's exit codes.
BUSY_WAIT_S = 30
STOP_WAIT_S = 60
RESULT_PREFIX = "result: "  # Of the line with a step's counts and model version, or with how it failed.
ERROR_PREFIX = "fadecast: "  # Of the line with the cause and the fix.


class LakeBusyError(AirflowException):
    """Another run is writing the lake."""


class Output:
    """What a fadecast process has said on stderr."""

    def __init__(self, task: BaseOperator) -> None:
        self.result: dict[str, Any] | None = None
        self.last_line = ""
        self._log = task.log

    def read(self, lines: Iterable[str]) -> None:
        """Passes the lines on to the task's log, and keeps the result and the last line."""
        for line in filter(None, map(str.rstrip, lines)):
            self.last_line = line
            self._log.info("%s", line)
            if line.startswith(RESULT_PREFIX + "{"):
                self.result = json.loads(line.removeprefix(RESULT_PREFIX))

    def failure(self, exit_code: int) -> Exception:
        """Returns the exception for a process that has failed, which tells Airflow whether to retry the task.

        A failed audit would fail again, and its retries would keep the run that accepts it waiting.
        """
        if exit_code < 0:
            return AirflowException(f"fadecast was killed by signal {-exit_code}.")
        if exit_code == WRONG_USAGE or (self.result or {}).get("audit_failed"):
            return AirflowFailException(self.last_line)
        return LakeBusyError(self.last_line) if exit_code == LAKE_BUSY else AirflowException(self.last_line)


class Process:
    """A task's current fadecast process: its lines go to the task's log, and its exit code becomes an exception."""

    def __init__(self, task: BaseOperator, lab: Lab, variables: dict[str, str]) -> None:
        self.environment = lab_environment(lab) | variables
        self.output = Output(task)
        self._lab = lab
        self._process: subprocess.Popen[str] | None = None

    def run(self, command: str, *arguments: str) -> str:
        """Runs a fadecast command, and returns its standard output."""
        words = command_line(self._lab, command, *arguments)
        with tempfile.TemporaryFile("w+") as printed:
            try:
                self._process = subprocess.Popen(words, env=self.environment, stdout=printed, stderr=PIPE, text=True)
            except FileNotFoundError:
                raise AirflowFailException(f"There is no {EXECUTABLE}. Set EXECUTABLE in fadecast_site.py.") from None
            self.output.read(self._process.stderr or ())
            self._process.communicate()
            if self._process.returncode:
                raise self.output.failure(self._process.returncode)
            printed.seek(0)
            return printed.read()

    def stop(self) -> None:
        """Sends SIGTERM, so that fadecast can kill its YARN application."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(STOP_WAIT_S)


def command_line(lab: Lab, command: str, *arguments: str) -> list[str]:
    return [EXECUTABLE, command, f"--home={lab.home}", *arguments]


def when_lake_is_free(attempt: Callable[[], object], skip_if_busy: bool) -> None:
    """Makes the attempt again while another run writes the lake. That uses up no retry, only the task's timeout."""
    while True:
        try:
            attempt()
            return
        except LakeBusyError as busy:
            if skip_if_busy:
                raise AirflowSkipException(str(busy)) from None
            time.sleep(BUSY_WAIT_S)


def lab_environment(lab: Lab) -> dict[str, str]:
    """Returns the worker's environment, with the lab's schema and what its connection NAME_aws holds."""
    connection, environment = _optional_connection(f"{lab.name}_aws"), dict(os.environ)
    if connection.login:  # The worker's own token belongs to other keys.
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
    """Returns the password of the connection NAME_postgres. Without it, fadecast uses PGPASSWORD or ~/.pgpass."""
    password = _optional_connection(f"{lab.name}_postgres").password
    return {"PGPASSWORD": password} if password else {}


def _optional_connection(name: str) -> Connection:
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        return Connection(conn_id=name, conn_type="generic")
