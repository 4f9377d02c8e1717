"""What a step asks of the cluster, and whether the cluster has room for it."""

import math
from dataclasses import dataclass

from fadecast.schemas.cluster import Cluster, Resources

# In client mode the only container besides the executors is YARN's application master, which does next to nothing.
APPLICATION_MASTER_HEAP_MB = 256
APPLICATION_MASTER_OVERHEAD_MB = 384


@dataclass(frozen=True)
class Request:
    """The containers that a step asks for. On one machine, `executors` counts the tasks that run at once."""

    mode: str
    """`process`, `local`, `yarn-client` or `yarn-cluster`."""
    executors: int
    cores: int
    """Of each executor, as are `gpus`, `heap_mb` and `overhead_mb`."""
    gpus: int
    heap_mb: int
    overhead_mb: int
    """The memory outside the Java heap, which includes Python's."""
    driver_heap_mb: int
    driver_overhead_mb: int

    @property
    def on_yarn(self) -> bool:
        """Whether the request goes to YARN, and not to this machine."""
        return self.mode.startswith("yarn")

    def executor(self, cluster: Cluster) -> Resources:
        """Return the resources that one executor takes on this cluster."""
        heap_mb = self.heap_mb if self.on_yarn else 0
        return Resources(self.cores, _round_up(heap_mb + self.overhead_mb, cluster), self.gpus)

    def driver(self, cluster: Cluster) -> Resources:
        """Return the resources that the driver takes on this cluster, or in client mode the application master."""
        if self.mode == "yarn-client":
            return Resources(1, _round_up(APPLICATION_MASTER_HEAP_MB + APPLICATION_MASTER_OVERHEAD_MB, cluster))
        cores = 1 if self.on_yarn else 0
        return Resources(cores, _round_up(self.driver_heap_mb + self.driver_overhead_mb, cluster))

    def total(self, cluster: Cluster) -> Resources:
        """Return the resources that the driver and all executors take together."""
        parts = zip(self.driver(cluster), self.executor(cluster), strict=True)
        return Resources(*(driver + self.executors * executor for driver, executor in parts))

    def fits(self, cluster: Cluster) -> bool:
        """Return whether the cluster has room for the whole request now."""
        return self.executors <= self.max_executors(cluster)

    def max_executors(self, cluster: Cluster) -> int:
        """Return how many such executors fit beside the driver now, whichever node YARN picks for the driver."""
        driver, executor = self.driver(cluster), self.executor(cluster)
        if not all(map(cluster.largest_container.room_for, (driver, executor))):
            return 0
        free = [node.free for node in cluster.nodes]
        # For each node that could take the driver, how many executors that would cost.
        displaced = [
            node.room_for(executor) - node.minus(driver).room_for(executor) for node in free if node.room_for(driver)
        ]
        if not displaced or not cluster.queue_free.room_for(driver):
            return 0
        on_nodes = sum(node.room_for(executor) for node in free) - max(displaced)
        return min(on_nodes, cluster.queue_free.minus(driver).room_for(executor))


def _round_up(memory_mb: int, cluster: Cluster) -> int:
    """Return the memory rounded up to the multiple that the cluster grants."""
    return math.ceil(memory_mb / cluster.memory_step_mb) * cluster.memory_step_mb
