"""Starting, watching and stopping the local cluster's processes."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fadecast.infra.hadoop_access import java_kerberos_environment
from fadecast.infra.java import find_java, require_java
from fadecast.infra.local_cluster.configuration import (
    HOST,
    ClusterOptions,
    NodeSize,
    Ports,
    free_ports,
    write_configuration,
)
from fadecast.infra.local_cluster.jars import hadoop_jars
from fadecast.infra.local_cluster.security import ClusterSecurity, kerberos_program
from fadecast.infra.processes import end_process_trees, is_alive
from fadecast.infra.spark import LIGHT_JVM
from fadecast.schemas.errors import FadecastError

NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
RESOURCEMANAGER = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
NODEMANAGER = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
OPENED_PACKAGES = ("java.lang", "java.lang.reflect", "java.io", "java.net", "java.util", "java.util.concurrent")
STORAGE_ROOT = "/fadecast"
START_TIMEOUT_S = 240
STOP_GRACE_S = 10
POLL_S = 0.5
# Two readings of one process's start time may differ by less than this.
START_TIME_TOLERANCE_S = 2
# The line that each daemon logs once it is ready. Their web pages would say so too, but may ask for a login.
READY_LINES = {
    "namenode": b"Leaving safe mode",
    "datanode": b"Successfully sent block report",
    "nodemanager": b"Registered with ResourceManager",
}


@dataclass(frozen=True)
class LocalCluster:
    """A YARN and HDFS cluster on this machine, whose configuration, data, logs and state are in `folder`."""

    folder: Path

    @classmethod
    def of_home(cls, home: Path) -> "LocalCluster":
        """Return the cluster that belongs to a fadecast home, whether or not it has been started."""
        return cls(home.resolve() / "cluster")

    @property
    def conf_dir(self) -> Path:
        """The folder with the Hadoop configuration for clients."""
        return self.folder / "conf"

    @property
    def security(self) -> ClusterSecurity:
        """The cluster's Kerberos and HTTPS files, which exist only after a start with `--secure`."""
        return ClusterSecurity(self.folder)

    @property
    def ports(self) -> Ports:
        """The ports of the last start."""
        first = self._read_state()["ports"][0]
        return Ports(*range(first, first + len(Ports._fields)))

    @property
    def options(self) -> ClusterOptions:
        """The options of the last start."""
        state = self._read_state()
        nodes = tuple(NodeSize(*size) for size in state.get("nodes", ()))
        overrides = tuple((name, value) for name, value in state.get("overrides", ()))
        return ClusterOptions(nodes, state.get("secure", False), overrides)

    @property
    def hdfs(self) -> str:
        """The NameNode's `hdfs://` address."""
        return f"hdfs://{self.options.host}:{self.ports.namenode}"

    @property
    def storage_root(self) -> str:
        """The URI to use as `storage.root` on this cluster."""
        return self.hdfs + STORAGE_ROOT

    @property
    def resourcemanager_url(self) -> str:
        """The address of the ResourceManager's web page and REST API."""
        scheme = "https" if self.options.secure else "http"
        return f"{scheme}://{self.options.host}:{self.ports.resourcemanager_web}"

    def daemons(self) -> dict[str, psutil.Process | None]:
        """Return the process of each daemon of the last start by name, with None for one that has ended."""
        return {name: _find_process(*identity) for name, identity in self._read_state().get("daemons", {}).items()}

    def up(self, options: ClusterOptions, report_progress: Callable[[str], None]) -> None:
        """Start or restart all daemons, and return once HDFS is writable and every NodeManager has registered."""
        require_java()
        jars = hadoop_jars(report_progress)
        self.down()
        ports = free_ports(self.ports if self._read_state() else None)
        write_configuration(self.folder, ports, options)
        self._write_state({"ports": ports, **options._asdict(), "daemons": {}})
        report_progress("Starting HDFS and YARN.")
        try:
            if options.secure:
                self.security.create(ports.kdc, _java_home())
                self._record_daemon("kdc", self._launch("kdc", [kerberos_program("krb5kdc"), "-n"]))
            self._start_daemon("resourcemanager", jars, RESOURCEMANAGER)
            self._format_once(jars)
            self._start_daemon("namenode", jars, NAMENODE)
            self._start_daemon("datanode", jars, DATANODE)
            for number in range(1, len(options.nodes) + 1):
                self._start_daemon(f"nodemanager-{number}", jars, NODEMANAGER)
            self._wait_until_usable()
            if options.secure:
                self.security.create_user_folder(self.hdfs, STORAGE_ROOT)
        except BaseException:
            self.down()
            raise

    def down(self) -> int:
        """End the daemons and their containers, and return how many processes that was. HDFS keeps its data."""
        processes = [*filter(None, self.daemons().values()), *self.containers()]
        ended = end_process_trees((process.pid for process in processes), STOP_GRACE_S)
        for unpacked in self.folder.glob("nodemanager-*/local"):
            _remove_read_only(unpacked)
        return ended

    def containers(self, nodemanager: str = "nodemanager-") -> list[psutil.Process]:
        """Return the processes of the containers on the NodeManagers whose name begins with `nodemanager`.

        They outlive a killed NodeManager, so they are found by their working folder.
        """
        prefix = str(self.folder / nodemanager)
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if (process.info["cwd"] or "").startswith(prefix) and "/appcache/" in process.info["cwd"]
        ]

    def hadoop_command(self, name: str, jars: Path, *main: str) -> list[str]:
        """Return the Java command that runs `main`, a Hadoop class and its arguments, configured as daemon `name`."""
        conf = self.folder / name / "conf" if name.startswith("nodemanager") else self.conf_dir
        classpath = os.pathsep.join(map(str, (conf, self.security.folder, jars / "*")))
        # Without Hadoop's native library, a NodeManager starts a `chmod` for each file that it unpacks.
        fast_launch = ["-Djdk.lang.Process.launchMechanism=VFORK"] if sys.platform == "linux" else []
        return [
            str(_java_home() / "bin" / "java"),
            "-Xmx256m",
            *LIGHT_JVM.split(),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
            "-Djava.net.preferIPv4Stack=true",
            *fast_launch,
            f"-Dlog4j.configuration={(self.folder / 'log4j.properties').as_uri()}",
            f"-Dhadoop.log.dir={self._log_file(name).parent}",
            "-cp",
            classpath,
            *main,
        ]

    def _start_daemon(self, name: str, jars: Path, main_class: str) -> None:
        """Start a Hadoop daemon, and record its process under `name`."""
        self._record_daemon(name, self._launch(name, self.hadoop_command(name, jars, main_class)))

    def _record_daemon(self, name: str, daemon: subprocess.Popen[bytes]) -> None:
        """Add a daemon's process id and start time to the state file."""
        state = self._read_state()
        state["daemons"][name] = (daemon.pid, psutil.Process(daemon.pid).create_time())
        self._write_state(state)

    def _launch(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        """Start a command in the background with a bare environment, and its output in the log file for `name`."""
        # Containers inherit from their NodeManager. A bare environment keeps our Python and ticket from them.
        environment = {
            "PATH": os.defpath,
            "JAVA_HOME": str(_java_home()),
            "HADOOP_HOME": str(self.folder),
            "SPARK_LOCAL_IP": HOST,
        }
        if self.options.secure:
            environment |= self.security.environment | java_kerberos_environment(str(self.security.krb5_conf))
        with self._log_file(name).open("wb") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _format_once(self, jars: Path) -> None:
        """Format the NameNode's storage, unless that has been done."""
        if (self.folder / "namenode" / "current" / "VERSION").exists():
            return
        if self._launch("format", self.hadoop_command("format", jars, NAMENODE, "-format", "-force")).wait():
            raise FadecastError(f"HDFS could not be formatted. The cause is in {self._log_file('format')}.")

    def _wait_until_usable(self) -> None:
        """Wait until every daemon is ready. Raise if one stops, or after START_TIMEOUT_S."""
        deadline = time.monotonic() + START_TIMEOUT_S
        while not all(map(self._is_ready, self.daemons())):
            for name, process in self.daemons().items():
                if process is None:
                    raise FadecastError(f"The {name} stopped while starting. The cause is in {self._log_file(name)}.")
            if time.monotonic() > deadline:
                raise FadecastError(f"The cluster did not start in {START_TIMEOUT_S} s. See {self.folder / 'logs'}.")
            time.sleep(POLL_S)

    def _is_ready(self, name: str) -> bool:
        """Return whether a daemon has logged its line in READY_LINES. One with no such line is always ready."""
        kind = name.partition("-")[0]  # A NodeManager's name ends in its number.
        return READY_LINES.get(kind, b"") in self._log_file(name).read_bytes()

    def _log_file(self, name: str) -> Path:
        """Return the path of a daemon's log, creating the folder if needed."""
        (self.folder / "logs").mkdir(exist_ok=True)
        return self.folder / "logs" / f"{name}.log"

    def _read_state(self) -> dict[str, Any]:
        """Return the ports, options and daemons of the last start, from cluster.json, or {} if there was none."""
        path = self.folder / "cluster.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}

    def _write_state(self, state: dict[str, Any]) -> None:
        """Write the ports, options and daemons to cluster.json."""
        (self.folder / "cluster.json").write_text(json.dumps(state))


def _find_process(pid: int, created: float) -> psutil.Process | None:
    """Return the process with this id and start time, or None if it has ended or the id has been reused."""
    try:
        process = psutil.Process(pid)
        is_same_process = abs(process.create_time() - created) < START_TIME_TOLERANCE_S
        return process if is_same_process and is_alive(process) else None
    except psutil.NoSuchProcess:
        return None


def _remove_read_only(tree: Path) -> None:
    """Delete a folder tree whose folders may be read-only."""
    for folder, _, _ in os.walk(tree):
        Path(folder).chmod(0o700)
    shutil.rmtree(tree)


@functools.cache
def _java_home() -> Path:
    """Return the folder in which Java is installed.

    Java itself is asked, because the `java` on the PATH may be a link or a shim.
    """
    completed = subprocess.run([find_java(), "-XshowSettings:properties", "-version"], capture_output=True, text=True)
    return Path(completed.stderr.split("java.home = ")[1].splitlines()[0])
