"""An Airflow scheduler and web page for one machine, listening on loopback only."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fadecast.infra.airflow.environment import airflow_environment
from fadecast.infra.processes import end_process_trees
from fadecast.schemas.errors import FadecastError, UsageError

HOST = "127.0.0.1"
START_LIMIT_S = 180
# `airflow standalone` would also open log servers on every network interface.
COMPONENTS = (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"], ["triggerer", "--skip-serve-logs"])


@dataclass(frozen=True)
class AirflowServer:
    program: Path
    home: Path
    dags: Path
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def password_file(self) -> Path:
        return self.home / "airflow" / "passwords.json"

    @property
    def log_file(self) -> Path:
        return self.home / "logs" / "airflow.log"

    @property
    def environment(self) -> dict[str, str]:
        return airflow_environment(self.home, self.dags) | {
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__CORE__PARALLELISM": "3",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        }

    @contextlib.contextmanager
    def running(self) -> Iterator[list[subprocess.Popen[bytes]]]:
        """Yields the components once they all answer, and ends them and their tasks afterwards."""
        self._require_free_port()
        for private in (self.password_file.parent, self.log_file.parent):
            private.mkdir(parents=True, exist_ok=True)
        self.password_file.parent.chmod(0o700)
        with contextlib.ExitStack() as stack:
            if self._start(["db", "migrate"], stack).wait():
                raise FadecastError(f"Airflow could not set up its database. {self.log_file} says why.")
            components = [self._start(arguments, stack) for arguments in COMPONENTS]
            self._wait_until_healthy(components)
            yield components

    def require_alive(self, components: list[subprocess.Popen[bytes]]) -> None:
        for (name, *_), process in zip(COMPONENTS, components, strict=True):
            if process.poll() is not None:
                raise FadecastError(f"Airflow's {name} has stopped. {self.log_file} says why.")

    def _start(self, arguments: list[str], stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
        # The web server prints the password that it makes up, so the log is the owner's alone.
        with open(self.log_file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            process = subprocess.Popen(
                [self.program, *arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        stack.callback(_stop, process)
        return process

    def _wait_until_healthy(self, components: list[subprocess.Popen[bytes]]) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not self._is_healthy():
            self.require_alive(components)
            if time.monotonic() > deadline:
                raise FadecastError(f"Airflow did not start in {START_LIMIT_S} s. {self.log_file} says why.")
            time.sleep(1)

    def _is_healthy(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.url}/api/v2/monitor/health", timeout=10) as reply:
                health = json.load(reply)
        except OSError:
            return False
        return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor", "triggerer"))

    def _require_free_port(self) -> None:
        try:
            socket.create_server((HOST, self.port)).close()
        except (OSError, OverflowError) as error:
            raise UsageError(f"Cannot listen on port {self.port} ({error}). Choose another with --port.") from None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Signals the whole tree, since tasks run in sessions of their own and must kill their applications."""
    if process.poll() is None:
        end_process_trees([process.pid], grace_s=15)
