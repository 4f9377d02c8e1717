"""Running spark-submit with its output in the log file, and tracking the YARN application that it starts."""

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
from fadecast.infra.yarn.hadoop_conf import hadoop_conf_dir, local_cluster_conf_dir
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

SUBMITTED = re.compile(r"Submitt(?:ing|ed) application (application_\d+_\d+)")
KEPT_LINES = 300
KILL_WAIT_S = 1


class SparkSubmit:
    """A running spark-submit process.

    Attributes:
        application_id: The id of its YARN application, once spark-submit has printed it.
    """

    def __init__(self, settings: Settings, arguments: Sequence[str], tag: str) -> None:
        """Start spark-submit with these arguments. `tag` is the YARN tag by which `kill` finds its application."""
        self.application_id: str | None = None
        self._settings = settings
        self._tag = tag
        self._last_lines: deque[str] = deque(maxlen=KEPT_LINES)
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
        """The exit code of spark-submit, or None until `is_running_after` has seen it end."""
        return self._process.returncode

    @property
    def last_output(self) -> str:
        """The last KEPT_LINES lines that spark-submit has printed."""
        return "".join(self._last_lines.copy())

    def is_running_after(self, wait_s: float) -> bool:
        """Wait up to `wait_s` for spark-submit to end, and return whether it is still running."""
        try:
            self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            return True
        self._reader.join(wait_s)
        return False

    def diagnostics(self) -> str:
        """Return YARN's message on why the application ended, or an empty string if none can be had."""
        if not self.application_id:
            return ""
        from fadecast.infra.yarn.resourcemanager import ResourceManager

        try:
            application = ResourceManager.from_settings(self._settings).application(self.application_id)
        except ResourceManagerUnavailableError:
            return ""
        return str(application.get("diagnostics") or "")

    def kill(self) -> None:
        """End spark-submit, so that it can submit nothing more, and then kill its YARN application."""
        end_process_trees([self._process.pid])
        if self._settings.spark.on_yarn:
            from fadecast.infra.yarn.applications import kill_tagged

            kill_tagged(self._settings, self._tag)
        self.is_running_after(KILL_WAIT_S)  # Collects the exit code and the last output.

    def _read_output(self) -> None:
        """Copy spark-submit's output to the log until it ends, keeping the last lines and the application id."""
        assert self._process.stdout
        with open_log(self._settings) as log, self._process.stdout as output:
            for raw in output:
                with contextlib.suppress(OSError):  # On a full disk, keep reading, or Spark blocks.
                    log.write(raw)
                line = raw.decode(errors="replace")
                self._last_lines.append(line)
                if submitted := SUBMITTED.search(line):
                    self.application_id = submitted[1]


def _yarn_environment(settings: Settings) -> dict[str, str]:
    """Return the extra environment variables that spark-submit needs for YARN, or none for a local run."""
    if not settings.spark.on_yarn:
        return {}
    # By default Spark uploads PySpark as a zip for every application. The packed environment has it, compiled.
    environment = {"PYSPARK_ARCHIVES_PATH": "local:/nonexistent", "SPARK_SUBMIT_OPTS": LIGHT_JVM}
    environment |= java_kerberos_environment(os.environ.get("KRB5_CONFIG"))
    # A driver beside a cluster on this machine has no reason to listen to the network.
    if hadoop_conf_dir(settings) == local_cluster_conf_dir(settings):
        environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    return environment
