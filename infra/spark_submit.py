"""One spark-submit process, with its chatter in the log file, and the YARN application that it starts."""

import contextlib
import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import psutil

from infra.spark import LIGHT_JVM, launcher_environment, open_log, spark_home
from schemas.errors import UnansweredError
from schemas.settings import Settings

if TYPE_CHECKING:
    from infra.yarn.resourcemanager import ResourceManager

SUBMITTED = re.compile(r"Submitt(?:ing|ed) application (application_\d+_\d+)")
YARN_COMMAND = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"


class SparkSubmit:
    def __init__(self, settings: Settings, arguments: Sequence[str], tag: str) -> None:
        self.application_id: str | None = None
        self._settings, self._tag = settings, tag
        self._last_lines: deque[str] = deque(maxlen=300)
        self._environment = os.environ | launcher_environment(settings) | _yarn_environment(settings)
        self._environment.pop("PGPASSWORD", None)  # No Spark step needs it.
        self._process = subprocess.Popen(
            [spark_home() / "bin" / "spark-submit", *arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    @property
    def last_output(self) -> str:
        return "".join(self._last_lines.copy())

    def runs_on(self, wait_s: float) -> bool:
        try:
            self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            return True
        self._reader.join(wait_s)
        return False

    def diagnostics(self) -> str:
        """What YARN says of the application's end."""
        if self.application_id:
            with contextlib.suppress(UnansweredError):
                return str(self._resourcemanager().application(self.application_id).get("diagnostics") or "")
        return ""

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            for process in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.runs_on(5)
        if not self._settings.spark.on_yarn:
            return
        try:
            self._resourcemanager().kill_tagged(self._tag)
        except UnansweredError:  # A secured web interface refuses us; Hadoop's own client can use the Kerberos ticket.
            if self.application_id:
                command = [str(spark_home() / "bin" / "spark-class"), YARN_COMMAND, "application", "-kill"]
                with open_log(self._settings) as log:
                    subprocess.run([*command, self.application_id], env=self._environment, stdout=log, stderr=log)

    def _resourcemanager(self) -> "ResourceManager":
        from infra.yarn.resourcemanager import ResourceManager

        return ResourceManager.of(self._settings)

    def _read_output(self) -> None:
        assert self._process.stdout
        with open_log(self._settings) as log, self._process.stdout as output:
            for raw in output:
                with contextlib.suppress(OSError):  # On a full disk, keep reading, or Spark blocks.
                    log.write(raw)
                self._last_lines.append(line := raw.decode(errors="replace"))
                if submitted := SUBMITTED.search(line):
                    self.application_id = submitted[1]


def _yarn_environment(settings: Settings) -> dict[str, str]:
    if not settings.spark.on_yarn:
        return {}
    # Left alone, Spark uploads PySpark as a zip for every application. The packed environment has it, compiled.
    environment = {"PYSPARK_ARCHIVES_PATH": "local:/nonexistent", "SPARK_SUBMIT_OPTS": LIGHT_JVM}
    # A driver beside a cluster on this machine has no reason to listen to the network.
    if os.environ.get("HADOOP_CONF_DIR") == str(settings.home / "cluster" / "conf"):
        environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    return environment
