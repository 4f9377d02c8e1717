"""The local cluster's Hadoop configuration files. Every address is on loopback."""

import shutil
import socket
from pathlib import Path
from typing import NamedTuple

from fadecast.infra.local_cluster.security import HOST_NAME, ClusterSecurity
from fadecast.infra.yarn.hadoop_conf import write_site_file
from fadecast.schemas.errors import FadecastError

HOST = "127.0.0.1"
ANY_PORT = f"{HOST}:0"
FIRST_PORT = 18020  # Below the range from which the system hands out ports by itself.
PORTS_SEARCHED = 1000
PORT_BLOCK_STEP = 10

LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=WARN
log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode.clienttrace=WARN
"""


class NodeSize(NamedTuple):
    """The cores and memory that one NodeManager offers."""

    cores: int
    memory_mb: int


class Ports(NamedTuple):
    """The local cluster's fixed ports, which are consecutive numbers in the order of these fields.

    `applications`, `scheduler` and `tracker` are the ResourceManager's RPC ports, for clients, application masters and
    NodeManagers. `kdc` is that of the Kerberos server.
    """

    namenode: int
    namenode_web: int
    applications: int
    scheduler: int
    tracker: int
    resourcemanager_web: int
    kdc: int


class ClusterOptions(NamedTuple):
    """The options of `fadecast cluster up`.

    Attributes:
        nodes: The size of each NodeManager.
        secure: Whether to use Kerberos and HTTPS.
        overrides: The names and values of Hadoop properties that replace ours.
    """

    nodes: tuple[NodeSize, ...]
    secure: bool = False
    overrides: tuple[tuple[str, str], ...] = ()

    @property
    def host(self) -> str:
        """The host in the cluster's addresses: a name under Kerberos, and otherwise the loopback address."""
        return HOST_NAME if self.secure else HOST


def free_ports(preferred: Ports | None) -> Ports:
    """Return the `preferred` ports if all are free, and otherwise the first free block from FIRST_PORT on.

    Reusing the ports of the last start keeps `hdfs://` addresses valid.
    """
    count = len(Ports._fields)
    candidates = [preferred] if preferred else []
    for first in range(FIRST_PORT, FIRST_PORT + PORTS_SEARCHED, PORT_BLOCK_STEP):
        candidates.append(Ports(*range(first, first + count)))
    for ports in candidates:
        if all(map(_is_free, ports)):
            return ports
    raise FadecastError(f"No {count} ports in a row are free from {FIRST_PORT} on. Stop another local cluster.")


def write_configuration(folder: Path, ports: Ports, options: ClusterOptions) -> None:
    """Write a `conf` folder for each NodeManager, and one that the clients and the other daemons share."""
    core = {"fs.defaultFS": f"hdfs://{options.host}:{ports.namenode}", "hadoop.tmp.dir": folder / "tmp"}
    security = ClusterSecurity(folder).site_properties() if options.secure else {}
    yarn = _yarn_site(ports, options)
    overrides = dict(options.overrides)
    core |= {name: value for name, value in overrides.items() if name.startswith("hadoop.")}
    yarn_sites = {folder: yarn}
    for number, node in enumerate(options.nodes, start=1):
        node_folder = folder / f"nodemanager-{number}"
        yarn_sites[node_folder] = yarn | _node_site(node_folder, node)
    for path, yarn_site in yarn_sites.items():
        conf = path / "conf"
        shutil.rmtree(conf, ignore_errors=True)
        conf.mkdir(parents=True)
        write_site_file(conf / "core-site.xml", core | security)
        write_site_file(conf / "hdfs-site.xml", _hdfs_site(folder, ports) | security)
        write_site_file(conf / "yarn-site.xml", yarn_site | security | overrides)
        write_site_file(conf / "capacity-scheduler.xml", _scheduler_site() | overrides)
    # HDFS will not start without folders for its web pages, which Maven's jars leave out.
    for application in ("hdfs", "datanode"):
        (folder / "conf" / "webapps" / application).mkdir(parents=True, exist_ok=True)
    (folder / "log4j.properties").write_text(LOG4J)


def _hdfs_site(folder: Path, ports: Ports) -> dict[str, object]:
    """Return the properties of hdfs-site.xml, for one NameNode and one DataNode that keep their data in `folder`."""
    return {
        "dfs.replication": 1,
        "dfs.namenode.name.dir": (folder / "namenode").as_uri(),
        "dfs.namenode.http-address": f"{HOST}:{ports.namenode_web}",
        "dfs.namenode.https-address": f"{HOST}:{ports.namenode_web}",
        "dfs.namenode.safemode.extension": 0,
        "dfs.namenode.safemode.min.datanodes": 1,
        "dfs.datanode.data.dir": (folder / "datanode").as_uri(),
        "dfs.datanode.hostname": HOST,
        "dfs.datanode.address": ANY_PORT,
        "dfs.datanode.http.address": ANY_PORT,
        "dfs.datanode.https.address": ANY_PORT,
        "dfs.datanode.ipc.address": ANY_PORT,
    }


def _yarn_site(ports: Ports, options: ClusterOptions) -> dict[str, object]:
    """Return the properties of yarn-site.xml that all daemons and clients share."""
    return {
        "yarn.resourcemanager.hostname": HOST,
        "yarn.resourcemanager.address": f"{HOST}:{ports.applications}",
        "yarn.resourcemanager.scheduler.address": f"{HOST}:{ports.scheduler}",
        "yarn.resourcemanager.resource-tracker.address": f"{HOST}:{ports.tracker}",
        "yarn.resourcemanager.webapp.address": f"{HOST}:{ports.resourcemanager_web}",
        "yarn.resourcemanager.webapp.https.address": f"{options.host}:{ports.resourcemanager_web}",
        "yarn.resourcemanager.admin.address": ANY_PORT,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 500,
        "yarn.resourcemanager.connect.max-wait.ms": 20_000,
        "yarn.resourcemanager.connect.retry-interval.ms": 500,
        # Hadoop waits ten minutes before it gives a node up, which suits a network but not one machine.
        "yarn.nm.liveness-monitor.expiry-interval-ms": 20_000,
        "yarn.scheduler.include-port-in-node-name": "true",
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": max(node.memory_mb for node in options.nodes),
        "yarn.scheduler.maximum-allocation-vcores": max(node.cores for node in options.nodes),
    }


def _node_site(folder: Path, node: NodeSize) -> dict[str, object]:
    """Return the extra properties of yarn-site.xml for one NodeManager that works in `folder`."""
    return {
        "yarn.nodemanager.hostname": HOST,
        "yarn.nodemanager.bind-host": HOST,
        "yarn.nodemanager.address": ANY_PORT,
        "yarn.nodemanager.localizer.address": ANY_PORT,
        "yarn.nodemanager.webapp.address": ANY_PORT,
        "yarn.nodemanager.webapp.https.address": ANY_PORT,
        "yarn.nodemanager.local-dirs": folder / "local",
        "yarn.nodemanager.log-dirs": folder / "containers",
        "yarn.nodemanager.resource.cpu-vcores": node.cores,
        "yarn.nodemanager.resource.memory-mb": node.memory_mb,
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,SPARK_LOCAL_IP,JAVA_TOOL_OPTIONS",
        # If true, this hands memory limits to cgroups, which are not set up here, and nothing enforces them.
        "yarn.nodemanager.resource.memory.enforced": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    }


def _scheduler_site() -> dict[str, object]:
    """Return the properties of capacity-scheduler.xml: a single queue, which counts cores as well as memory."""
    properties = {
        "root.queues": "default",
        "root.default.capacity": 100,
        "maximum-am-resource-percent": 1.0,
        "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "node-locality-delay": -1,
        # One container for each heartbeat spreads an application over the nodes.
        "per-node-heartbeat.multiple-assignments-enabled": "false",
        "schedule-asynchronously.enable": "false",
    }
    return {f"yarn.scheduler.capacity.{name}": value for name, value in properties.items()}


def _is_free(port: int) -> bool:
    """Return whether a port on loopback can be bound."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True
