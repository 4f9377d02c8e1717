"""What a YARN cluster and one of its queues can hold, and what is free now."""

from collections.abc import Iterator
from functools import reduce

from infra.yarn.resourcemanager import Json, ResourceManager, hadoop_user, listed
from schemas.cluster import UNLIMITED, Cluster, Node, Resources, total_of
from schemas.errors import UsageError

GPU = "yarn.io/gpu"
Limit = tuple[Resources, Resources]  # The most that may be used, and what is in use.


def sense_yarn(resourcemanager: ResourceManager, queue_name: str, conf: dict[str, str]) -> Cluster:
    # A node with a label belongs to a partition that an unlabelled request does not reach.
    nodes = tuple(_node(node) for node in resourcemanager.nodes() if not node.get("nodeLabels"))
    total = total_of(nodes)
    scheduler = resourcemanager.scheduler()
    fair = scheduler.get("type") == "fairScheduler"
    lineage = _lineage(scheduler, queue_name)
    limits = [(total, Resources(0, 0)), *(_fair_limits(lineage) if fair else _capacity_limits(lineage, total))]
    largest = lineage and (lineage[-1].get("maximumAllocation") or lineage[-1].get("maxContainerAllocation"))
    step = "increment" if fair else "minimum"
    return Cluster(
        source=f"YARN queue {queue_name}",
        nodes=nodes,
        queue_limit=reduce(Resources.capped, (limit for limit, _ in limits)),
        queue_free=reduce(Resources.capped, (limit.less(used) for limit, used in limits)),
        largest_container=_configured_largest(conf).capped(_limit(largest)) if fair or not largest else _limit(largest),
        memory_step_mb=int(conf.get(f"yarn.scheduler.{step}-allocation-mb", 1024)),
    )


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


def _lineage(scheduler: Json, name: str) -> list[Json]:
    """The queue after its ancestors; nothing where the scheduler has no queues or would make this one on demand."""
    if scheduler.get("type") not in ("capacityScheduler", "fairScheduler"):
        return []
    leaves = dict(_leaves(scheduler.get("rootQueue", scheduler), "", []))
    for path, lineage in leaves.items():
        if name in (path, path.removeprefix("root."), path.rpartition(".")[2]):
            return lineage
    if scheduler["type"] == "fairScheduler":
        return []
    raise UsageError(f"YARN has no queue `{name}`. Set `spark.queue` to one of: {', '.join(leaves)}.")


def _leaves(queue: Json, parent: str, ancestors: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    path = f"{parent}.{queue['queueName'].rpartition('.')[2]}".lstrip(".")
    children = listed(queue.get("queues") or queue.get("childQueues"), "queue")
    if not children:
        yield path, [*ancestors, queue]
    for child in children:
        yield from _leaves(child, path, [*ancestors, queue])


def _fair_limits(lineage: list[Json]) -> list[Limit]:
    return [(_limit(queue.get("maxResources")), _used(queue.get("usedResources"))) for queue in lineage]


def _capacity_limits(lineage: list[Json], total: Resources) -> list[Limit]:
    limits = [(_share(total, q.get("absoluteMaxCapacity", 100)), _used(q.get("resourcesUsed"))) for q in lineage]
    leaf = lineage[-1] if lineage else {}
    # One user gets at most the guaranteed capacity times this factor, however idle the cluster is.
    if leaf.get("userLimitFactor", -1) > 0 and leaf.get("absoluteCapacity"):
        ours = [user for user in listed(leaf.get("users"), "user") if user["username"] == hadoop_user()]
        used = _used(ours[0].get("resourcesUsed") if ours else None)
        limits.append((_share(total, leaf["absoluteCapacity"] * leaf["userLimitFactor"]), used))
    return limits


def _configured_largest(conf: dict[str, str]) -> Resources:
    cores = int(conf.get("yarn.scheduler.maximum-allocation-vcores", 4))
    return Resources(cores, int(conf.get("yarn.scheduler.maximum-allocation-mb", 8192)), UNLIMITED.gpus)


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
