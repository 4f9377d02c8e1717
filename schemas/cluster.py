"""The nodes and queue limits of a cluster, as read from a ResourceManager, this machine or a what-if file."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from fadecast.schemas.settings.section import Section


class Resources(NamedTuple):
    """An amount of cores, memory and GPUs."""

    cores: int
    memory_mb: int
    gpus: int = 0

    def __str__(self) -> str:
        """Format the amounts for display, such as "4 cores, 8192 MB, 1 GPU"."""
        parts = ["1 core" if self.cores == 1 else f"{self.cores} cores", f"{self.memory_mb} MB"]
        if self.gpus:
            parts.append("1 GPU" if self.gpus == 1 else f"{self.gpus} GPUs")
        return ", ".join(parts)

    def minus(self, other: "Resources") -> "Resources":
        """Return what is left of each resource after subtracting `other`, but not less than zero."""
        return Resources(*(max(mine - theirs, 0) for mine, theirs in zip(self, other, strict=True)))

    def capped_at(self, other: "Resources") -> "Resources":
        """Return the smaller of the two amounts for each resource."""
        return Resources(*map(min, self, other))

    def room_for(self, container: "Resources") -> int:
        """Return how many containers of the given size fit in these resources."""
        return min(mine // needed for mine, needed in zip(self, container, strict=True) if needed)


UNLIMITED = Resources(2**31, 2**62, 2**31)


class Node(Section):
    """One machine of a cluster, with its capacity and how much of that is in use."""

    name: str = "node"
    cores: int = Field(ge=0)
    memory_mb: int = Field(ge=0)
    gpus: int = Field(default=0, ge=0)
    used_cores: int = Field(default=0, ge=0)
    used_memory_mb: int = Field(default=0, ge=0)
    used_gpus: int = Field(default=0, ge=0)
    speed: float = Field(default=1, gt=0)
    """The speed of one core, relative to the cluster's typical core."""
    watts: float | None = Field(default=None, gt=0)
    price_per_hour: float | None = Field(default=None, gt=0)

    @property
    def total(self) -> Resources:
        """The node's whole capacity."""
        return Resources(self.cores, self.memory_mb, self.gpus)

    @property
    def free(self) -> Resources:
        """The part of the node's capacity that is not in use."""
        return self.total.minus(Resources(self.used_cores, self.used_memory_mb, self.used_gpus))


class Cluster(Section):
    """The nodes that a job may run on, and the limits that the scheduler sets."""

    source: str
    """Where this description came from, for display."""
    nodes: tuple[Node, ...]
    queue_limit: Resources = UNLIMITED
    """The most that the YARN queue may use."""
    queue_free: Resources = UNLIMITED
    """The part of that limit that is not in use."""
    largest_container: Resources = UNLIMITED
    memory_step_mb: int = Field(default=1, ge=1)
    """YARN rounds each container's memory up to a multiple of this."""
    counts_cores: bool = True
    """False where YARN schedules by memory alone, and so may put more containers on a node than it has cores."""

    @property
    def total(self) -> Resources:
        """The combined capacity of all nodes."""
        return total_resources(self.nodes)

    def when_idle(self) -> "Cluster":
        """Return the cluster as it will be once every other application has ended."""
        unused = {"used_cores": 0, "used_memory_mb": 0, "used_gpus": 0}
        nodes = tuple(node.model_copy(update=unused) for node in self.nodes)
        return self.model_copy(update={"nodes": nodes, "queue_free": self.queue_limit})

    def ignoring_cores(self) -> "Cluster":
        """Return the cluster with unlimited cores on each node, as a memory-only scheduler sees it."""
        nodes = tuple(node.model_copy(update={"cores": UNLIMITED.cores}) for node in self.nodes)
        return self.model_copy(update={"nodes": nodes})


def total_resources(nodes: Sequence[Node]) -> Resources:
    """Return the combined capacity of the nodes."""
    return Resources(
        cores=sum(node.cores for node in nodes),
        memory_mb=sum(node.memory_mb for node in nodes),
        gpus=sum(node.gpus for node in nodes),
    )
