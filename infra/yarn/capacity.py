"""What a YARN cluster and one of its queues can hold, and what is free now."""

from collections.abc import Iterator
from functools import reduce

from fadecast.infra.yarn.hadoop_conf import HadoopConf, hadoop_user
from fadecast.infra.yarn.resourcemanager import Json, ResourceManager, listed
from fadecast.schemas.cluster import UNLIMITED, Cluster, Node, Resources, total_resources
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings.spark import SparkSettings

GPU = "yarn.io/gpu"
CAPACITY, FAIR = "capacityScheduler", "fairScheduler"
NO_LABEL = ""
Limit = tuple[Resources, Resources]  # The most that may be used, and what is in use.


class UnclearLimitsError(ResourceManagerUnavailableError):
    """The ResourceManager answers, but its answer does not tell where our containers may run."""


def describe_yarn_cluster(resourcemanager: ResourceManager, spark: SparkSettings, conf: HadoopConf) -> Cluster:
    scheduler = resourcemanager.scheduler()
    queues = _queue_and_parents(scheduler, spark.queue)
    label = _node_label(spark, queues)
    nodes = _nodes_with_label(resourcemanager, label)
    total = total_resources(nodes)
    is_fair = scheduler.get("type") == FAIR
    counts_cores = is_fair or _capacity_counts_cores(scheduler)
    user = spark.principal.partition("@")[0].partition("/")[0] if spark.principal else hadoop_user()
    limits = [(total, Resources(0, 0))]
    limits += _fair_limits(queues) if is_fair else _capacity_limits(queues, total, label, user)
    if not counts_cores:
        limits = [(most._replace(cores=UNLIMITED.cores), used) for most, used in limits]
    rounding = "increment" if is_fair else "minimum"
    return Cluster(
        source=f"YARN queue {spark.queue}" + (f" on the nodes labelled {label}" if label else ""),
        nodes=nodes,
        queue_limit=reduce(Resources.capped_at, (most for most, _ in limits)),
        queue_free=reduce(Resources.capped_at, (most.minus(used) for most, used in limits)),
        largest_container=_largest_container(queues[-1] if queues else {}, conf),
        memory_step_mb=int(conf.get(f"yarn.scheduler.{rounding}-allocation-mb", 1024)),
        counts_cores=counts_cores,
    )


def running_nodes(resourcemanager: ResourceManager) -> list[Node]:
    return [_node(node) for node in resourcemanager.nodes()]


def _nodes_with_label(resourcemanager: ResourceManager, label: str) -> tuple[Node, ...]:
    running = resourcemanager.nodes()
    matching = [node for node in running if label in (node.get("nodeLabels") or [NO_LABEL])]
    if running and not matching:  # Labelled nodes may lend their room to others.
        raise UnclearLimitsError(f"no node has the label `{label}`" if label else "every node has a label")
    return tuple(map(_node, matching))


def _node(node: Json) -> Node:
    used_cores, used_memory_mb = node.get("usedVirtualCores", 0), node.get("usedMemoryMB", 0)
    used_gpus = _gpus(node.get("usedResource")) or 0
    return Node(
        name=node["id"],
        cores=used_cores + node.get("availableVirtualCores", 0),
        memory_mb=used_memory_mb + node.get("availMemoryMB", 0),
        gpus=used_gpus + (_gpus(node.get("availableResource")) or 0),
        used_cores=used_cores,
        used_memory_mb=used_memory_mb,
        used_gpus=used_gpus,
    )


def _node_label(spark: SparkSettings, queues: list[Json]) -> str:
    """The label of the nodes that our containers go to: the one that `spark.conf` asks for, else the queue's."""
    default = queues[-1].get("defaultNodeLabelExpression", NO_LABEL) if queues else NO_LABEL
    labels = {str(spark.conf.get(f"spark.yarn.{role}.nodeLabelExpression", default)) for role in ("am", "executor")}
    if len(labels) > 1:
        raise UnclearLimitsError("the driver and the executors go to nodes with different labels")
    return labels.pop().replace("<DEFAULT_PARTITION>", NO_LABEL)


def _queue_and_parents(scheduler: Json, name: str) -> list[Json]:
    """The queues from the root down to `name`; none for a scheduler without queues."""
    if scheduler.get("type") not in (CAPACITY, FAIR):
        return []
    branches = dict(_branches(scheduler.get("rootQueue", scheduler), "", []))
    leaves = {path: queues for path, queues in branches.items() if not _makes_queues(queues[-1])}
    for path, queues in leaves.items():
        if name in (path, path.removeprefix("root."), path.rpartition(".")[2]):
            return queues
    # A scheduler's placement rules may send `default` to any queue.
    may_make_it = any(_makes_queues(queue) for queues in branches.values() for queue in queues)
    if scheduler["type"] == FAIR or may_make_it or name == "default":
        raise UnclearLimitsError(f"YARN will pick or make the queue for `{name}`, so its limits are not known yet")
    raise UsageError(f"YARN has no queue `{name}`. Set `spark.queue` to one of: {', '.join(leaves)}.")


def _branches(queue: Json, parent_path: str, parents: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    """The path of each queue without children, with the queues from the root down to it."""
    path = f"{parent_path}.{queue['queueName'].rpartition('.')[2]}".lstrip(".")
    children = listed(queue.get("queues") or queue.get("childQueues"), "queue")
    if not children:
        yield path, [*parents, queue]
    for child in children:
        yield from _branches(child, path, [*parents, queue])


def _makes_queues(queue: Json) -> bool:
    return bool(queue.get("autoCreateChildQueueEnabled") or queue.get("autoCreationEligibility", "off") != "off")


def _capacity_counts_cores(scheduler: Json) -> bool:
    """The API does not name the resource calculator, but the default, memory-only one puts 1 core in every limit."""
    leaves = [queues[-1] for _, queues in _branches(scheduler, "", [])] if "queueName" in scheduler else []
    return any(_used(leaf.get("AMResourceLimit")).cores > 1 for leaf in leaves)


def _fair_limits(queues: list[Json]) -> list[Limit]:
    return [(_limit(queue.get("maxResources")), _used(queue.get("usedResources"))) for queue in queues]


def _capacity_limits(queues: list[Json], total: Resources, label: str, user: str) -> list[Limit]:
    limits = [(_share(total, _shares(q, label).get("absoluteMaxCapacity", 100)), _usage(q, label)) for q in queues]
    leaf = queues[-1] if queues else {}
    guaranteed, factor = _shares(leaf, label).get("absoluteCapacity"), leaf.get("userLimitFactor", -1)
    if guaranteed and factor > 0:  # One user gets at most this, however idle the cluster is.
        ours = next((entry for entry in listed(leaf.get("users"), "user") if entry["username"] == user), {})
        limits.append((_share(total, guaranteed * factor), _usage(ours, label)))
    return limits


def _shares(queue: Json, label: str) -> Json:
    """The queue's percentages of the nodes with this label."""
    return _for_label(listed(queue.get("capacities"), "queueCapacitiesByPartition"), label) if label else queue


def _usage(queue_or_user: Json, label: str) -> Resources:
    if not label:
        return _used(queue_or_user.get("resourcesUsed"))
    return _used(_for_label(listed(queue_or_user.get("resources"), "resourceUsagesByPartition"), label).get("used"))


def _for_label(entries: list[Json], label: str) -> Json:
    return next((entry for entry in entries if entry.get("partitionName") == label), {})


def _largest_container(queue: Json, conf: HadoopConf) -> Resources:
    if "maximumAllocation" in queue:
        return _limit(queue["maximumAllocation"])
    cores = int(conf.get("yarn.scheduler.maximum-allocation-vcores", 4))
    memory_mb = int(conf.get("yarn.scheduler.maximum-allocation-mb", 8192))
    return Resources(cores, memory_mb, UNLIMITED.gpus).capped_at(_limit(queue.get("maxContainerAllocation")))


def _share(total: Resources, percent: float) -> Resources:
    return Resources(*(int(amount * percent / 100 + 0.001) for amount in total))  # The percentages are 32-bit floats.


def _limit(resource: Json | list[Json] | None) -> Resources:
    if not isinstance(resource, dict):
        return UNLIMITED
    gpus = _gpus(resource)
    return Resources(resource["vCores"], resource["memory"], UNLIMITED.gpus if gpus is None else gpus)


def _used(resource: Json | None) -> Resources:
    return Resources(resource["vCores"], resource["memory"], _gpus(resource) or 0) if resource else Resources(0, 0)


def _gpus(resource: Json | None) -> int | None:
    kinds = listed((resource or {}).get("resourceInformations"), "resourceInformation")
    return next((kind["value"] for kind in kinds if kind["name"] == GPU), None)
