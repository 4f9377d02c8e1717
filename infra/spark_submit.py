"""One spark-submit process, with its chatter in the log file, and the YARN application that it starts."""

import contextlib
import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Sequence

from fadecast.infra.hadoop_access import java_kerberos_environment
from fadecast.infra.processes import end_process_trees
from fadecast.infra.spark import LIGHT_JVM, launcher_environment, open_log, spark_home
from fadecast.infra.yarn.hadoop_conf import hadoop_conf_dir
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

SUBMITTED = re.compile(r"Submitt(?:ing|ed) application (application_\d+_\d+)")


class SparkSubmit:
    def __init__(self, settings: Settings, arguments: Sequence[str], tag: str) -> None:
        self.application_id: str | None = None
        self._settings, self._tag = settings, tag
        self._last_lines: deque[str] = deque(maxlen=300)
        environment = os.environ | launcher_environment(settings) | _yarn_environment(settings)
        environment.pop("PGPASSWORD", None)  # No Spark step needs it.
        self._process = subprocess.Popen(
            [spark_home() / "bin" / "spark-submit", *arguments],
            env=environment,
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

    def is_running_after(self, wait_s: float) -> bool:
        try:
            self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            return True
        self._reader.join(wait_s)
        return False

    def diagnostics(self) -> str:
        """What YARN says of the application's end."""
        if self.application_id:
            from fadecast.infra.yarn.resourcemanager import ResourceManager

            with contextlib.suppress(ResourceManagerUnavailableError):
                return str(
                    ResourceManager.from_settings(self._settings).application(self.application_id).get("diagnostics")
                    or ""
                )
        return ""

    def kill(self) -> None:
        """Ends spark-submit first, so that it cannot submit any more, and then its application."""
        end_process_trees([self._process.pid])
        if self._settings.spark.on_yarn:
            from fadecast.infra.yarn.applications import kill_tagged

            kill_tagged(self._settings, self._tag)
        self.is_running_after(1)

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
    environment |= java_kerberos_environment(os.environ.get("KRB5_CONFIG"))
    # A driver beside a cluster on this machine has no reason to listen to the network.
    if hadoop_conf_dir(settings) == settings.home / "cluster" / "conf":
        environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    return environment
