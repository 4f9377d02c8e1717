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

from fadecast.infra.airflow.environment import airflow_environment, airflow_log_file
from fadecast.infra.processes import end_process_trees
from fadecast.schemas.errors import FadecastError, UsageError

HOST = "127.0.0.1"
START_TIMEOUT_S = 180
STOP_GRACE_S = 15
HEALTH_TIMEOUT_S = 10
POLL_S = 1
# `airflow standalone` would also open log servers on every network interface.
COMPONENTS = (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"], ["triggerer", "--skip-serve-logs"])


@dataclass(frozen=True)
class AirflowServer:
    """The processes of one Airflow on this machine.

    Attributes:
        program: The `airflow` executable.
        home: The fadecast home, which holds Airflow's database and log.
        dags: The folder with the DAG files.
        port: The port of the web page.
    """

    program: Path
    home: Path
    dags: Path
    port: int

    @property
    def url(self) -> str:
        """The address of the web page."""
        return f"http://{HOST}:{self.port}"

    @property
    def password_file(self) -> Path:
        """The JSON file in which Airflow keeps the web page's generated password."""
        return self.home / "airflow" / "passwords.json"

    @property
    def log_file(self) -> Path:
        """The file that receives every component's output."""
        return airflow_log_file(self.home)

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that every component is started with."""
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
        """Start Airflow, yield its processes once all are healthy, and end them and their tasks afterwards."""
        self._require_free_port()
        for folder in (self.password_file.parent, self.log_file.parent):
            folder.mkdir(parents=True, exist_ok=True)
        self.password_file.parent.chmod(0o700)
        with contextlib.ExitStack() as stack:
            if self._start(["db", "migrate"], stack).wait():
                raise FadecastError(f"Airflow could not set up its database. {self.log_file} says why.")
            components = [self._start(arguments, stack) for arguments in COMPONENTS]
            self._wait_until_healthy(components)
            yield components

    def require_alive(self, components: list[subprocess.Popen[bytes]]) -> None:
        """Raise FadecastError if one of the processes from `running` has stopped."""
        for (name, *_), process in zip(COMPONENTS, components, strict=True):
            if process.poll() is not None:
                raise FadecastError(f"Airflow's {name} has stopped. {self.log_file} says why.")

    def _start(self, arguments: list[str], stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
        """Start `airflow` with these arguments, and have `stack` stop it on exit."""
        # The web server prints the password that it generates, so only the owner may read the log.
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
        """Wait until Airflow reports itself healthy. Raise if a component stops, or after START_TIMEOUT_S."""
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._is_healthy():
            self.require_alive(components)
            if time.monotonic() > deadline:
                raise FadecastError(f"Airflow did not start in {START_TIMEOUT_S} s. {self.log_file} says why.")
            time.sleep(POLL_S)

    def _is_healthy(self) -> bool:
        """Return whether the web server reports the scheduler, DAG processor and triggerer as healthy."""
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(f"{self.url}/api/v2/monitor/health", timeout=HEALTH_TIMEOUT_S) as reply:
                health = json.load(reply)
        except OSError:
            return False
        return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor", "triggerer"))

    def _require_free_port(self) -> None:
        """Raise UsageError if the web page's port cannot be listened on."""
        try:
            socket.create_server((HOST, self.port)).close()
        except (OSError, OverflowError) as error:
            raise UsageError(f"Cannot listen on port {self.port} ({error}). Choose another with --port.") from None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End a process and all its descendants, if it still runs.

    Tasks run in separate sessions, and each needs the signal so that it kills its Spark application.
    """
    if process.poll() is None:
        end_process_trees([process.pid], grace_s=STOP_GRACE_S)
