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
RESULT_PREFIX = "result: "  # Of the line with a step's counts and model version.


class LakeBusyError(AirflowException):
    """Another run is writing the lake."""


class Process:
    """A task's current fadecast process: its lines go to the task's log, and its exit code becomes an exception."""

    def __init__(self, task: BaseOperator, lab: Lab, variables: dict[str, str]) -> None:
        self.result: dict[str, Any] | None = None
        schema = {"FADECAST_PUBLISH__POSTGRES_SCHEMA": lab.schema} if lab.schema else {}
        self.environment = os.environ | schema | _aws_credentials(lab) | variables
        self._home, self._log, self._last_line = lab.home, task.log, ""
        self._process: subprocess.Popen[str] | None = None

    def run(self, command: str, *arguments: str) -> str:
        """Runs a fadecast command, and returns its standard output."""
        words = [EXECUTABLE, command, f"--home={self._home}", *arguments]
        with tempfile.TemporaryFile("w+") as output:
            try:
                process = subprocess.Popen(words, env=self.environment, stdout=output, stderr=PIPE, text=True)
            except FileNotFoundError:
                raise AirflowFailException(f"There is no {EXECUTABLE}. Set EXECUTABLE in fadecast_site.py.") from None
            with process:
                self.follow(process, process.stderr or ())
            self.check()
            output.seek(0)
            return output.read()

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
            kind = {WRONG_USAGE: AirflowFailException, LAKE_BUSY: LakeBusyError}.get(code, AirflowException)
            raise kind(self._last_line if code > 0 else f"fadecast was killed by signal {-code}.") from None

    def stop(self) -> None:
        """Sends SIGTERM, so that fadecast can kill its YARN application. The hook would send SIGKILL."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(STOP_WAIT_S)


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


def postgres_password(lab: Lab) -> dict[str, str]:
    """From the connection NAME_postgres. Without it, fadecast uses PGPASSWORD or ~/.pgpass."""
    password = _connection(f"{lab.name}_postgres").password
    return {"PGPASSWORD": password} if password else {}


def _aws_credentials(lab: Lab) -> dict[str, str]:
    """From the connection NAME_aws. Without it, fadecast uses the usual AWS chain."""
    connection = _connection(f"{lab.name}_aws")
    variables = {
        "AWS_ACCESS_KEY_ID": connection.login,
        "AWS_SECRET_ACCESS_KEY": connection.password,
        "AWS_SESSION_TOKEN": connection.extra_dejson.get("aws_session_token"),
        "AWS_REGION": connection.extra_dejson.get("region_name"),
        "AWS_ENDPOINT_URL": connection.extra_dejson.get("endpoint_url"),
    }
    return {name: value for name, value in variables.items() if value}


def _connection(name: str) -> Connection:
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        return Connection(conn_id=name, conn_type="generic")
