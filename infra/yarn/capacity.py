"""The limits and free resources of a YARN cluster and one of its queues, from the ResourceManager's REST API."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from fadecast.infra.yarn.hadoop_conf import HadoopConf, hadoop_user
from fadecast.infra.yarn.resourcemanager import Json, ResourceManager, unwrap_list
from fadecast.schemas.cluster import UNLIMITED, Cluster, Node, Resources, total_resources
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings.spark import SparkSettings

GPU = "yarn.io/gpu"
CAPACITY = "capacityScheduler"
FAIR = "fairScheduler"
NO_LABEL = ""
# Hadoop's defaults, for a cluster whose configuration does not give them.
DEFAULT_MEMORY_STEP_MB = 1024
DEFAULT_MAX_CONTAINER_CORES = 4
DEFAULT_MAX_CONTAINER_MEMORY_MB = 8192
# YARN's percentages are 32-bit floats, so a share that should be whole can come out just below it.
ROUNDING_MARGIN = 0.001


class ResourceLimit(NamedTuple):
    """The most resources that the cluster, a queue or a user may use, and how much of that is in use."""

    maximum: Resources
    used: Resources


class UnclearLimitsError(ResourceManagerUnavailableError):
    """The ResourceManager answers, but its answer does not tell where our containers may run."""


def describe_yarn_cluster(resourcemanager: ResourceManager, spark: SparkSettings, conf: HadoopConf) -> Cluster:
    """Return the nodes that `spark.queue` can use, with the queue's limits and what is free now.

    Raises:
        ResourceManagerUnavailableError: If the ResourceManager does not answer, or leaves the limits unclear.
        UsageError: If there is no such queue.
    """
    scheduler = resourcemanager.scheduler()
    queues = _queue_and_parents(scheduler, spark.queue)
    label = _node_label(spark, queues)
    nodes = _nodes_with_label(resourcemanager, label)
    total = total_resources(nodes)
    is_fair = scheduler.get("type") == FAIR
    counts_cores = is_fair or _capacity_counts_cores(scheduler)
    limits = [ResourceLimit(total, used=Resources(0, 0))]
    if is_fair:
        limits += _fair_limits(queues)
    else:
        limits += _capacity_limits(queues, total, label, _submitting_user(spark))
    if not counts_cores:
        limits = [ResourceLimit(limit.maximum._replace(cores=UNLIMITED.cores), limit.used) for limit in limits]
    # YARN rounds each container's memory up to a multiple of this property.
    memory_step_key = "yarn.scheduler.increment-allocation-mb" if is_fair else "yarn.scheduler.minimum-allocation-mb"
    return Cluster(
        source=f"YARN queue {spark.queue}" + (f" on the nodes labelled {label}" if label else ""),
        nodes=nodes,
        queue_limit=reduce(Resources.capped_at, (limit.maximum for limit in limits)),
        queue_free=reduce(Resources.capped_at, (limit.maximum.minus(limit.used) for limit in limits)),
        largest_container=_largest_container(queues[-1] if queues else {}, conf),
        memory_step_mb=int(conf.get(memory_step_key, DEFAULT_MEMORY_STEP_MB)),
        counts_cores=counts_cores,
    )


def running_nodes(resourcemanager: ResourceManager) -> list[Node]:
    """Return every running node of the cluster, whatever its label."""
    return [_parse_node(node) for node in resourcemanager.nodes()]


def _submitting_user(spark: SparkSettings) -> str:
    """Return the user name that YARN knows us by: the first part of the Kerberos principal, if there is one."""
    if spark.principal:
        return spark.principal.partition("@")[0].partition("/")[0]
    return hadoop_user()


def _nodes_with_label(resourcemanager: ResourceManager, label: str) -> tuple[Node, ...]:
    """Return the running nodes that have this label, or for an empty label those that have none."""
    running = resourcemanager.nodes()
    matching = [node for node in running if label in (node.get("nodeLabels") or [NO_LABEL])]
    if running and not matching:  # Labelled nodes may lend their idle resources to other containers.
        raise UnclearLimitsError(f"no node has the label `{label}`" if label else "every node has a label")
    return tuple(map(_parse_node, matching))


def _parse_node(node: Json) -> Node:
    """Return the size and current use of a node, from its entry in the REST API."""
    used_cores = node.get("usedVirtualCores", 0)
    used_memory_mb = node.get("usedMemoryMB", 0)
    used_gpus = _parse_gpus(node.get("usedResource")) or 0
    return Node(
        name=node["id"],
        cores=used_cores + node.get("availableVirtualCores", 0),
        memory_mb=used_memory_mb + node.get("availMemoryMB", 0),
        gpus=used_gpus + (_parse_gpus(node.get("availableResource")) or 0),
        used_cores=used_cores,
        used_memory_mb=used_memory_mb,
        used_gpus=used_gpus,
    )


def _node_label(spark: SparkSettings, queues: list[Json]) -> str:
    """Return the label of the nodes that our containers go to: the one in `spark.conf`, or else the queue's."""
    default = queues[-1].get("defaultNodeLabelExpression", NO_LABEL) if queues else NO_LABEL
    labels = {str(spark.conf.get(f"spark.yarn.{role}.nodeLabelExpression", default)) for role in ("am", "executor")}
    if len(labels) > 1:
        raise UnclearLimitsError("the driver and the executors go to nodes with different labels")
    return labels.pop().replace("<DEFAULT_PARTITION>", NO_LABEL)


def _queue_and_parents(scheduler: Json, name: str) -> list[Json]:
    """Return the queues from the root down to the one called `name`, or an empty list for a scheduler without queues.

    Raises:
        UnclearLimitsError: If there is no such queue, but YARN may choose or create one on submission.
        UsageError: If there is no such queue otherwise.
    """
    if scheduler.get("type") not in (CAPACITY, FAIR):
        return []
    branches = dict(_leaf_queues(scheduler.get("rootQueue", scheduler), "", []))
    leaves = {path: queues for path, queues in branches.items() if not _creates_child_queues(queues[-1])}
    for path, queues in leaves.items():
        if name in (path, path.removeprefix("root."), path.rpartition(".")[2]):
            return queues
    # A scheduler's placement rules may send `default` to any queue.
    may_be_created = any(_creates_child_queues(queue) for queues in branches.values() for queue in queues)
    if scheduler["type"] == FAIR or may_be_created or name == "default":
        raise UnclearLimitsError(f"YARN will pick or make the queue for `{name}`, so its limits are not known yet")
    raise UsageError(f"YARN has no queue `{name}`. Set `spark.queue` to one of: {', '.join(leaves)}.")


def _leaf_queues(queue: Json, parent_path: str, parents: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    """Yield the dotted path of each childless queue at or below `queue`, with the queues from the root down to it."""
    short_name = queue["queueName"].rpartition(".")[2]
    path = f"{parent_path}.{short_name}".lstrip(".")
    children = unwrap_list(queue.get("queues") or queue.get("childQueues"), "queue")
    if not children:
        yield path, [*parents, queue]
    for child in children:
        yield from _leaf_queues(child, path, [*parents, queue])


def _creates_child_queues(queue: Json) -> bool:
    """Return whether the scheduler creates queues under this one on demand."""
    return bool(queue.get("autoCreateChildQueueEnabled") or queue.get("autoCreationEligibility", "off") != "off")


def _capacity_counts_cores(scheduler: Json) -> bool:
    """Return whether the capacity scheduler limits cores as well as memory.

    The API does not name the resource calculator, but the default, memory-only one puts 1 core in every limit.
    """
    leaves = [queues[-1] for _, queues in _leaf_queues(scheduler, "", [])] if "queueName" in scheduler else []
    return any(_parse_resources(leaf.get("AMResourceLimit")).cores > 1 for leaf in leaves)


def _fair_limits(queues: list[Json]) -> list[ResourceLimit]:
    """Return the fair scheduler's limit for each of these queues."""
    return [
        ResourceLimit(_parse_limit(queue.get("maxResources")), _parse_resources(queue.get("usedResources")))
        for queue in queues
    ]


def _capacity_limits(queues: list[Json], total: Resources, label: str, user: str) -> list[ResourceLimit]:
    """Return the capacity scheduler's limit for each of these queues, and the last queue's limit for one user.

    `total` is the sum over the nodes with this label, of which the limits are percentages.
    """
    limits = []
    for queue in queues:
        max_percent = _queue_percentages(queue, label).get("absoluteMaxCapacity", 100)
        limits.append(ResourceLimit(_percent_of(total, max_percent), _resources_in_use(queue, label)))
    leaf = queues[-1] if queues else {}
    guaranteed_percent = _queue_percentages(leaf, label).get("absoluteCapacity")
    user_limit_factor = leaf.get("userLimitFactor", -1)
    if guaranteed_percent and user_limit_factor > 0:  # One user gets at most this, however idle the cluster is.
        users = unwrap_list(leaf.get("users"), "user")
        our_entry = next((entry for entry in users if entry["username"] == user), {})
        maximum = _percent_of(total, guaranteed_percent * user_limit_factor)
        limits.append(ResourceLimit(maximum, _resources_in_use(our_entry, label)))
    return limits


def _queue_percentages(queue: Json, label: str) -> Json:
    """Return the part of a queue's JSON that holds its capacities, as percentages of the nodes with this label."""
    if not label:
        return queue
    return _entry_for_label(unwrap_list(queue.get("capacities"), "queueCapacitiesByPartition"), label)


def _resources_in_use(queue_or_user: Json, label: str) -> Resources:
    """Return what a queue or a user is using now on the nodes with this label."""
    if not label:
        return _parse_resources(queue_or_user.get("resourcesUsed"))
    usages = unwrap_list(queue_or_user.get("resources"), "resourceUsagesByPartition")
    return _parse_resources(_entry_for_label(usages, label).get("used"))


def _entry_for_label(entries: list[Json], label: str) -> Json:
    """Return the entry whose partition is this node label, or an empty one."""
    return next((entry for entry in entries if entry.get("partitionName") == label), {})


def _largest_container(queue: Json, conf: HadoopConf) -> Resources:
    """Return the most resources that one container in this queue may ask for."""
    if "maximumAllocation" in queue:
        return _parse_limit(queue["maximumAllocation"])
    cores = int(conf.get("yarn.scheduler.maximum-allocation-vcores", DEFAULT_MAX_CONTAINER_CORES))
    memory_mb = int(conf.get("yarn.scheduler.maximum-allocation-mb", DEFAULT_MAX_CONTAINER_MEMORY_MB))
    return Resources(cores, memory_mb, UNLIMITED.gpus).capped_at(_parse_limit(queue.get("maxContainerAllocation")))


def _percent_of(total: Resources, percent: float) -> Resources:
    """Return a percentage of each resource, rounded down."""
    return Resources(*(int(amount * percent / 100 + ROUNDING_MARGIN) for amount in total))


def _parse_limit(resource: Json | list[Json] | None) -> Resources:
    """Return the limit in one of YARN's resource objects. What is missing counts as unlimited."""
    if not isinstance(resource, dict):
        return UNLIMITED
    gpus = _parse_gpus(resource)
    return Resources(resource["vCores"], resource["memory"], UNLIMITED.gpus if gpus is None else gpus)


def _parse_resources(resource: Json | None) -> Resources:
    """Return the cores, memory and GPUs in one of YARN's resource objects. What is missing counts as zero."""
    if not resource:
        return Resources(0, 0)
    return Resources(resource["vCores"], resource["memory"], _parse_gpus(resource) or 0)


def _parse_gpus(resource: Json | None) -> int | None:
    """Return the number of GPUs in one of YARN's resource objects, or None if it does not list them."""
    kinds = unwrap_list((resource or {}).get("resourceInformations"), "resourceInformation")
    return next((kind["value"] for kind in kinds if kind["name"] == GPU), None)
