"""Starting, watching and stopping the local cluster's processes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from infra.java import find_java, require_java
from infra.local_cluster.configuration import HOST, NodeSize, Ports, free_ports, write_configuration
from infra.local_cluster.jars import hadoop_jars
from infra.spark import LIGHT_JVM
from schemas.errors import FadecastError

NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
RESOURCEMANAGER = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
NODEMANAGER = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
OPENED_PACKAGES = ("java.lang", "java.lang.reflect", "java.io", "java.net", "java.util", "java.util.concurrent")
START_LIMIT_S = 240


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
    def ports(self) -> Ports:
        return Ports(*self._state()["ports"])

    @property
    def node_sizes(self) -> list[NodeSize]:
        return [NodeSize(*size) for size in self._state().get("nodes", ())]

    @property
    def hdfs(self) -> str:
        return f"hdfs://{HOST}:{self.ports.namenode}"

    @property
    def resourcemanager_url(self) -> str:
        return f"http://{HOST}:{self.ports.resourcemanager_web}"

    def daemons(self) -> dict[str, psutil.Process | None]:
        """Each daemon of the last start, with None for one that has ended."""
        return {name: _same_process(*identity) for name, identity in self._state().get("daemons", {}).items()}

    def up(self, nodes: Sequence[NodeSize], say: Callable[[str], None]) -> None:
        """Starts every daemon and returns once HDFS takes writes and every node takes containers."""
        require_java()
        jars = hadoop_jars(say)
        self.down()
        ports = free_ports(self.ports if self._state() else None)
        write_configuration(self.folder, ports, nodes)
        self._save({"ports": ports, "nodes": nodes, "daemons": {}})
        say("Starting HDFS and YARN.")
        try:
            self._start("resourcemanager", jars, RESOURCEMANAGER)
            self._format_once(jars)
            self._start("namenode", jars, NAMENODE)
            self._start("datanode", jars, DATANODE)
            for number in range(1, len(nodes) + 1):
                self._start(f"nodemanager-{number}", jars, NODEMANAGER)
            self._wait_until_usable(len(nodes))
        except BaseException:
            self.down()
            raise

    def down(self) -> int:
        """Ends the daemons and their containers, and returns how many processes that was. HDFS keeps its data."""
        daemons = [daemon for daemon in self.daemons().values() if daemon]
        processes = list({*daemons, *self.containers()})
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    stop(process)
            _wait_for_end(processes, limit_s=10)
        for unpacked in self.folder.glob("nodemanager-*/local"):
            _remove_read_only(unpacked)
        return len(processes)

    def containers(self, nodemanager: str = "nodemanager-") -> list[psutil.Process]:
        """Containers outlive a killed NodeManager, so they are known by the folder that they run in."""
        prefix = str(self.folder / nodemanager)
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if (process.info["cwd"] or "").startswith(prefix) and "/appcache/" in process.info["cwd"]
        ]

    def _start(self, name: str, jars: Path, main_class: str) -> None:
        process = psutil.Process(self._launch(name, jars, main_class).pid)
        state = self._state()
        state["daemons"][name] = (process.pid, process.create_time())
        self._save(state)

    def _launch(self, name: str, jars: Path, *main: str) -> subprocess.Popen[bytes]:
        conf = self.folder / name / "conf" if name.startswith("nodemanager") else self.conf_dir
        java_home = _java_home()
        command = [
            str(java_home / "bin" / "java"),
            "-Xmx256m",
            *LIGHT_JVM.split(),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
            "-Djava.net.preferIPv4Stack=true",
            # Without Hadoop's native library, a NodeManager starts a `chmod` for each file that it unpacks.
            *(["-Djdk.lang.Process.launchMechanism=VFORK"] if sys.platform == "linux" else []),
            f"-Dlog4j.configuration={(self.folder / 'log4j.properties').as_uri()}",
            f"-Dhadoop.log.dir={self._log(name).parent}",
            *("-cp", f"{conf}{os.pathsep}{jars / '*'}"),
            *main,
        ]
        # Containers inherit from their NodeManager. With this little, they cannot lean on our Python.
        environment = {
            "PATH": os.defpath,
            "JAVA_HOME": str(java_home),
            "HADOOP_HOME": str(self.folder),
            "SPARK_LOCAL_IP": HOST,
        }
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
        if self._launch("format", jars, NAMENODE, "-format", "-force").wait():
            raise FadecastError(f"HDFS could not be formatted. The cause is in {self._log('format')}.")

    def _wait_until_usable(self, nodes: int) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not self._is_usable(nodes):
            for name, process in self.daemons().items():
                if process is None:
                    raise FadecastError(f"The {name} stopped while starting. The cause is in {self._log(name)}.")
            if time.monotonic() > deadline:
                raise FadecastError(f"The cluster did not start in {START_LIMIT_S} s. See {self.folder / 'logs'}.")
            time.sleep(0.5)

    def _is_usable(self, nodes: int) -> bool:
        namenode = f"http://{HOST}:{self.ports.namenode_web}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        try:
            beans = _get(namenode)["beans"]
            if not beans or beans[0]["FSState"] != "Operational" or not beans[0]["NumLiveDataNodes"]:
                return False
            metrics = _get(f"{self.resourcemanager_url}/ws/v1/cluster/metrics")["clusterMetrics"]
        except (OSError, ValueError):
            return False
        return bool(metrics["activeNodes"] >= nodes)

    def _log(self, name: str) -> Path:
        (self.folder / "logs").mkdir(exist_ok=True)
        return self.folder / "logs" / f"{name}.log"

    def _state(self) -> dict[str, Any]:
        path = self.folder / "cluster.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}

    def _save(self, state: dict[str, Any]) -> None:
        (self.folder / "cluster.json").write_text(json.dumps(state))


def _get(url: str) -> Any:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as reply:
        return json.load(reply)


def _same_process(pid: int, created: float) -> psutil.Process | None:
    """The process, unless it has ended or its id has since gone to another."""
    try:
        process = psutil.Process(pid)
        alive = abs(process.create_time() - created) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return None
    return process if alive else None


def _wait_for_end(processes: Sequence[psutil.Process], limit_s: float) -> None:
    deadline = time.monotonic() + limit_s
    while time.monotonic() < deadline and any(_same_process(p.pid, p.create_time()) for p in processes):
        time.sleep(0.1)


def _remove_read_only(tree: Path) -> None:
    for folder, _, _ in os.walk(tree):
        Path(folder).chmod(0o700)
    shutil.rmtree(tree)


def _java_home() -> Path:
    """Asked of Java itself, because the `java` on the PATH may be a link or a shim."""
    answer = subprocess.run([find_java(), "-XshowSettings:properties", "-version"], capture_output=True, text=True)
    return Path(answer.stderr.split("java.home = ")[1].splitlines()[0])
