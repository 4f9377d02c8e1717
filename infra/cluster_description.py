"""Describes the machines that a step could run on."""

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


class _NodeGroup(Node):
    count: int = Field(1, ge=1, le=10_000)


class _WhatIf(Section):
    node: list[_NodeGroup] = Field(min_length=1)
    queue_cores: int = Field(UNLIMITED.cores, ge=1)
    queue_memory_mb: int = Field(UNLIMITED.memory_mb, ge=1)


def describe_cluster(settings: Settings) -> Cluster:
    """Describes YARN or this machine as it is now. Raises ResourceManagerUnavailableError if YARN is silent."""
    cluster = _yarn(settings) if settings.spark.on_yarn else _this_machine()
    known = {"watts": settings.plan.node_watts, "price_per_hour": settings.plan.node_price_per_hour}
    return cluster.model_copy(update={"nodes": tuple(node.model_copy(update=known) for node in cluster.nodes)})


def read_cluster_file(path: Path) -> Cluster:
    try:
        described = _WhatIf.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read as TOML: {error}. Give one [[node]] for each kind of node.") from None
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"{path} is wrong: {faults}. Each [[node]] needs `cores` and `memory_mb`.") from None
    nodes = [Node(**group.model_dump(exclude={"count"})) for group in described.node for _ in range(group.count)]
    limit = Resources(described.queue_cores, described.queue_memory_mb, UNLIMITED.gpus)
    return Cluster(source=str(path), nodes=tuple(nodes), queue_limit=limit, queue_free=limit)


def measure_core_speed() -> float:
    """Times one core, in LSTM-sized layers per second of processor time, so that a busy neighbour does not count."""
    import numpy as np

    state, weights, layers = np.ones((64, 128), np.float32), np.full((128, 128), 0.01, np.float32), 3000
    started = time.thread_time()
    for _ in range(layers):
        state = np.tanh(state @ weights)
    return layers / (time.thread_time() - started)


def record_node_speeds(settings: Settings, speed_by_host: dict[str, float]) -> None:
    _speeds_file(settings).write_bytes(json.dumps(_recorded_speeds(settings) | speed_by_host).encode())


def _this_machine() -> Cluster:
    memory_mb = total_memory_mb()
    used_mb = memory_mb - free_memory_mb()
    node = Node(name=socket.gethostname(), cores=usable_cores(), memory_mb=memory_mb, used_memory_mb=used_mb)
    return Cluster(source="this machine", nodes=(node,))


def _yarn(settings: Settings) -> Cluster:
    from fadecast.infra.yarn.capacity import describe_yarn_cluster
    from fadecast.infra.yarn.hadoop_conf import read_hadoop_conf
    from fadecast.infra.yarn.resourcemanager import ResourceManager

    cluster = describe_yarn_cluster(ResourceManager.from_settings(settings), settings.spark, read_hadoop_conf(settings))
    speeds = _recorded_speeds(settings)
    typical = statistics.median(speeds.values()) if speeds else 1
    nodes = [
        node.model_copy(update={"speed": speeds.get(node.name.rpartition(":")[0], typical) / typical})
        for node in cluster.nodes
    ]
    return cluster.model_copy(update={"nodes": tuple(nodes)})


def _recorded_speeds(settings: Settings) -> dict[str, float]:
    file = _speeds_file(settings)
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _speeds_file(settings: Settings) -> Location:
    return Location(settings.storage_uri("node-speeds.json"))
