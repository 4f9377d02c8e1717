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
START_LIMIT_S = 240
STOP_GRACE_S = 10
# Their logs tell us without a login, which their web pages would ask for.
READY_LINES = {
    "namenode": b"Leaving safe mode",
    "datanode": b"Successfully sent block report",
    "nodemanager": b"Registered with ResourceManager",
}


@dataclass(frozen=True)
class LocalCluster:
    folder: Path

    @classmethod
    def of_home(cls, home: Path) -> "LocalCluster":
        return cls(home.resolve() / "cluster")

    @property
    def conf_dir(self) -> Path:
        return self.folder / "conf"

    @property
    def security(self) -> ClusterSecurity:
        return ClusterSecurity(self.folder)

    @property
    def ports(self) -> Ports:
        first = self._state()["ports"][0]
        return Ports(*range(first, first + len(Ports._fields)))

    @property
    def options(self) -> ClusterOptions:
        """The options of the last start."""
        state = self._state()
        nodes = tuple(NodeSize(*size) for size in state.get("nodes", ()))
        return ClusterOptions(nodes, state.get("secure", False), tuple(map(tuple, state.get("overrides", ()))))

    @property
    def hdfs(self) -> str:
        return f"hdfs://{self.options.host}:{self.ports.namenode}"

    @property
    def storage_root(self) -> str:
        return self.hdfs + STORAGE_ROOT

    @property
    def resourcemanager_url(self) -> str:
        return f"{'https' if self.options.secure else 'http'}://{self.options.host}:{self.ports.resourcemanager_web}"

    def daemons(self) -> dict[str, psutil.Process | None]:
        """Each daemon of the last start, with None for one that has ended."""
        return {name: _same_process(*identity) for name, identity in self._state().get("daemons", {}).items()}

    def up(self, options: ClusterOptions, say: Callable[[str], None]) -> None:
        """Starts every daemon and returns once HDFS takes writes and every node takes containers."""
        require_java()
        jars = hadoop_jars(say)
        self.down()
        ports = free_ports(self.ports if self._state() else None)
        write_configuration(self.folder, ports, options)
        self._save({"ports": ports, **options._asdict(), "daemons": {}})
        say("Starting HDFS and YARN.")
        try:
            if options.secure:
                self.security.create(ports.kdc, _java_home())
                self._remember("kdc", self._launch("kdc", [kerberos_program("krb5kdc"), "-n"]))
            self._start("resourcemanager", jars, RESOURCEMANAGER)
            self._format_once(jars)
            self._start("namenode", jars, NAMENODE)
            self._start("datanode", jars, DATANODE)
            for number in range(1, len(options.nodes) + 1):
                self._start(f"nodemanager-{number}", jars, NODEMANAGER)
            self._wait_until_usable()
            if options.secure:
                self.security.give_folder(self.hdfs, STORAGE_ROOT)
        except BaseException:
            self.down()
            raise

    def down(self) -> int:
        """Ends the daemons and their containers, and returns how many processes that was. HDFS keeps its data."""
        processes = [*filter(None, self.daemons().values()), *self.containers()]
        ended = end_process_trees((process.pid for process in processes), STOP_GRACE_S)
        for unpacked in self.folder.glob("nodemanager-*/local"):
            _remove_read_only(unpacked)
        return ended

    def containers(self, nodemanager: str = "nodemanager-") -> list[psutil.Process]:
        """The containers' processes. They outlive a killed NodeManager, so they are known by their folder."""
        prefix = str(self.folder / nodemanager)
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if (process.info["cwd"] or "").startswith(prefix) and "/appcache/" in process.info["cwd"]
        ]

    def hadoop_command(self, name: str, jars: Path, *main: str) -> list[str]:
        """The command that runs one of Hadoop's classes with the configuration of the daemon `name`."""
        conf = self.folder / name / "conf" if name.startswith("nodemanager") else self.conf_dir
        return [
            str(_java_home() / "bin" / "java"),
            "-Xmx256m",
            *LIGHT_JVM.split(),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
            "-Djava.net.preferIPv4Stack=true",
            # Without Hadoop's native library, a NodeManager starts a `chmod` for each file that it unpacks.
            *(["-Djdk.lang.Process.launchMechanism=VFORK"] if sys.platform == "linux" else []),
            f"-Dlog4j.configuration={(self.folder / 'log4j.properties').as_uri()}",
            f"-Dhadoop.log.dir={self._log(name).parent}",
            *("-cp", os.pathsep.join(map(str, (conf, self.security.folder, jars / "*")))),
            *main,
        ]

    def _start(self, name: str, jars: Path, main_class: str) -> None:
        self._remember(name, self._launch(name, self.hadoop_command(name, jars, main_class)))

    def _remember(self, name: str, daemon: subprocess.Popen[bytes]) -> None:
        state = self._state()
        state["daemons"][name] = (daemon.pid, psutil.Process(daemon.pid).create_time())
        self._save(state)

    def _launch(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        # Containers inherit from their NodeManager. With this little, they cannot lean on our Python or our ticket.
        environment = {
            "PATH": os.defpath,
            "JAVA_HOME": str(_java_home()),
            "HADOOP_HOME": str(self.folder),
            "SPARK_LOCAL_IP": HOST,
        }
        if self.options.secure:
            environment |= self.security.environment | java_kerberos_environment(str(self.security.krb5_conf))
        with self._log(name).open("wb") as log:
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
        if (self.folder / "namenode" / "current" / "VERSION").exists():
            return
        if self._launch("format", self.hadoop_command("format", jars, NAMENODE, "-format", "-force")).wait():
            raise FadecastError(f"HDFS could not be formatted. The cause is in {self._log('format')}.")

    def _wait_until_usable(self) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not all(map(self._is_ready, self.daemons())):
            for name, process in self.daemons().items():
                if process is None:
                    raise FadecastError(f"The {name} stopped while starting. The cause is in {self._log(name)}.")
            if time.monotonic() > deadline:
                raise FadecastError(f"The cluster did not start in {START_LIMIT_S} s. See {self.folder / 'logs'}.")
            time.sleep(0.5)

    def _is_ready(self, name: str) -> bool:
        return READY_LINES.get(name.partition("-")[0], b"") in self._log(name).read_bytes()

    def _log(self, name: str) -> Path:
        (self.folder / "logs").mkdir(exist_ok=True)
        return self.folder / "logs" / f"{name}.log"

    def _state(self) -> dict[str, Any]:
        path = self.folder / "cluster.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}

    def _save(self, state: dict[str, Any]) -> None:
        (self.folder / "cluster.json").write_text(json.dumps(state))


def _same_process(pid: int, created: float) -> psutil.Process | None:
    """The process, unless it has ended or its id has since gone to another."""
    try:
        process = psutil.Process(pid)
        return process if abs(process.create_time() - created) < 2 and is_alive(process) else None
    except psutil.NoSuchProcess:
        return None


def _remove_read_only(tree: Path) -> None:
    for folder, _, _ in os.walk(tree):
        Path(folder).chmod(0o700)
    shutil.rmtree(tree)


@functools.cache
def _java_home() -> Path:
    """Asks Java where it is installed, because the `java` on the PATH may be a link or a shim."""
    answer = subprocess.run([find_java(), "-XshowSettings:properties", "-version"], capture_output=True, text=True)
    return Path(answer.stderr.split("java.home = ")[1].splitlines()[0])
