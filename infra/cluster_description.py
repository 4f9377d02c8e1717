"""Descriptions, for the planner, of the machines that a step could run on."""

import json
import socket
import statistics
import time
import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from fadecast.infra.machine import free_memory_mb, total_memory_mb, usable_cores
from fadecast.infra.storage import Location
from fadecast.schemas.cluster import UNLIMITED, Cluster, Node, Resources
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.section import Section

# How many layers `measure_core_speed` times.
TIMED_LAYERS = 3000


class _NodeGroup(Node):
    """One [[node]] of a cluster file: `count` identical nodes."""

    count: int = Field(1, ge=1, le=10_000)


class _ClusterFile(Section):
    """The contents of the TOML file that describes a hypothetical cluster to `fadecast plan --nodes`."""

    node: list[_NodeGroup] = Field(min_length=1)
    queue_cores: int = Field(UNLIMITED.cores, ge=1)
    queue_memory_mb: int = Field(UNLIMITED.memory_mb, ge=1)


def describe_cluster(settings: Settings) -> Cluster:
    """Return the nodes, limits and free resources of YARN, or of this machine, as they are now.

    Each node is given the power and the price from the `[plan]` settings.

    Raises:
        ResourceManagerUnavailableError: If YARN's limits cannot be learned.
    """
    cluster = _describe_yarn(settings) if settings.spark.on_yarn else _describe_this_machine()
    running_costs = {"watts": settings.plan.node_watts, "price_per_hour": settings.plan.node_price_per_hour}
    return cluster.model_copy(update={"nodes": tuple(node.model_copy(update=running_costs) for node in cluster.nodes)})


def read_cluster_file(path: Path) -> Cluster:
    """Return the hypothetical cluster that a TOML file describes, or raise UsageError if the file is wrong."""
    try:
        described = _ClusterFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read as TOML: {error}. Give one [[node]] for each kind of node.") from None
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"{path} is wrong: {faults}. Each [[node]] needs `cores` and `memory_mb`.") from None
    nodes = []
    for group in described.node:
        nodes += [Node(**group.model_dump(exclude={"count"}))] * group.count
    limit = Resources(described.queue_cores, described.queue_memory_mb, UNLIMITED.gpus)
    return Cluster(source=str(path), nodes=tuple(nodes), queue_limit=limit, queue_free=limit)


def measure_core_speed() -> float:
    """Return how many times a second this core can compute a small dense layer, about the size of our LSTMs.

    It counts processor time, so that other busy processes do not lower the figure.
    """
    import numpy as np

    state = np.ones((64, 128), np.float32)  # (batch, units)
    weights = np.full((128, 128), 0.01, np.float32)  # (units, units)
    started = time.thread_time()
    for _ in range(TIMED_LAYERS):
        state = np.tanh(state @ weights)
    return TIMED_LAYERS / (time.thread_time() - started)


def record_node_speeds(settings: Settings, speed_by_host: dict[str, float]) -> None:
    """Store these hosts' measured core speeds for later plans, keeping those of other hosts."""
    _speeds_file(settings).write_bytes(json.dumps(_recorded_speeds(settings) | speed_by_host).encode())


def _describe_this_machine() -> Cluster:
    """Return this machine as a cluster of one node."""
    memory_mb = total_memory_mb()
    used_mb = memory_mb - free_memory_mb()
    node = Node(name=socket.gethostname(), cores=usable_cores(), memory_mb=memory_mb, used_memory_mb=used_mb)
    return Cluster(source="this machine", nodes=(node,))


def _describe_yarn(settings: Settings) -> Cluster:
    """Return the YARN cluster, with each node's recorded speed relative to the median (1 if it has none)."""
    from fadecast.infra.yarn.capacity import describe_yarn_cluster
    from fadecast.infra.yarn.hadoop_conf import read_hadoop_conf
    from fadecast.infra.yarn.resourcemanager import ResourceManager

    cluster = describe_yarn_cluster(ResourceManager.from_settings(settings), settings.spark, read_hadoop_conf(settings))
    speeds = _recorded_speeds(settings)
    median_speed = statistics.median(speeds.values()) if speeds else 1
    nodes = []
    for node in cluster.nodes:
        host = node.name.rpartition(":")[0]
        nodes.append(node.model_copy(update={"speed": speeds.get(host, median_speed) / median_speed}))
    return cluster.model_copy(update={"nodes": tuple(nodes)})


def _recorded_speeds(settings: Settings) -> dict[str, float]:
    """Return the stored core speed of each host that has been measured."""
    file = _speeds_file(settings)
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _speeds_file(settings: Settings) -> Location:
    """Return the location of the JSON file that stores the hosts' speeds."""
    return Location(settings.storage_uri("node-speeds.json"))
