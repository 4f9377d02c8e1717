"""Submitting a step's Spark application through the Spark provider's hook.

The command `fadecast submission` prints the application's *plan* as JSON: its master, properties and arguments. The
plan also names a *launcher*, a fadecast command that takes spark-submit's arguments, runs it and supervises it.
"""

import contextlib
import os
import shlex
import signal
import tempfile
import time
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException

from fadecast_process import STOP_WAIT_S, Output
from fadecast_site import Lab

POLL_S = 0.1
# The hook takes a single program as spark-submit, and gives neither its process id nor its stderr. This script does.
LAUNCH_SCRIPT = """\
#!/bin/sh
echo $$ > {pid_file}
exec {launcher} "$@" 2> {stderr_file}
"""


class PlannedMasterHook(SparkSubmitHook):
    """A SparkSubmitHook whose master comes from fadecast's plan, so that a site needs no Spark connection."""

    def __init__(self, master: str, **options: Any) -> None:
        """Take the Spark master, such as `yarn`, and SparkSubmitHook's other arguments."""
        self.master = master
        super().__init__(**options)

    def get_connection(self, conn_id: str) -> Connection:  # type: ignore[override]
        """Return a connection to the planned master, in place of one from Airflow's database."""
        return Connection(conn_id=conn_id, conn_type="spark", host=self.master)


class Application:
    """One Spark application, as `fadecast submission` has planned it."""

    def __init__(self, lab: Lab, submission: dict[str, Any], output: Output) -> None:
        """Take the JSON that `fadecast submission` printed, and the Output that will receive the stderr."""
        self._submission = submission
        self._output = output
        self._attempts_folder = Path(lab.home, "attempts").absolute()  # /tmp often forbids running a script.
        self._pid_file: Path | None = None

    def run(self, environment: dict[str, str], conf: dict[str, Any], **hook_options: Any) -> None:
        """Submit the application and wait for it. If it fails, raise with fadecast's message on why.

        `conf` overrides the planned Spark properties, and `hook_options` go to SparkSubmitHook.
        """
        self._attempts_folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._attempts_folder) as folder:
            script = Path(folder, "spark-submit")
            stderr_file = Path(folder, "stderr")
            self._pid_file = Path(folder, "pid")
            self._write_script(script, stderr_file)
            planned = {key: self._submission[key] for key in ("master", "name", "deploy_mode", "application_args")}
            conf = self._submission["conf"] | conf
            hook = PlannedMasterHook(spark_binary=str(script), conf=conf, **planned, **hook_options)
            try:
                hook.submit(self._submission["application"], env=environment)
                has_failed = False
            except AirflowException:  # Its message is the whole command line.
                has_failed = True
            except BaseException:  # Such as the task's timeout.
                self.stop()
                raise
            self._output.read(stderr_file.read_text(errors="replace").splitlines())
        if has_failed and not self._output.last_line:
            raise AirflowException("fadecast was killed while it ran spark-submit.")
        if has_failed:
            result = self._output.result or {}
            raise self._output.failure(result.get("exit_code", 1))

    def stop(self) -> None:
        """Send SIGTERM to the process that the hook has started, and wait up to `STOP_WAIT_S` for it to end.

        On SIGTERM, that process kills its YARN application. The hook's own `on_kill` would send SIGKILL.
        """
        if self._pid_file is None:
            return
        with contextlib.suppress(FileNotFoundError, ValueError, ChildProcessError):  # Not started, or ended.
            pid = int(self._pid_file.read_text())
            deadline = time.monotonic() + STOP_WAIT_S
            if _is_running(pid):
                os.kill(pid, signal.SIGTERM)
            while _is_running(pid) and time.monotonic() < deadline:
                time.sleep(POLL_S)

    def _write_script(self, script: Path, stderr_file: Path) -> None:
        """Write the script that the hook runs as spark-submit. It saves its process id, and runs the launcher."""
        text = LAUNCH_SCRIPT.format(
            launcher=shlex.join(self._submission["launcher"]),
            pid_file=shlex.quote(str(self._pid_file)),
            stderr_file=shlex.quote(str(stderr_file)),
        )
        script.write_text(text)
        script.chmod(0o700)


def _is_running(child_pid: int) -> bool:
    """Return whether a child process still runs, without collecting its exit code, which the hook needs."""
    return os.waitid(os.P_PID, child_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
