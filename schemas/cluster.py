"""One description of the machines at hand, whether a ResourceManager, this machine or a what-if file gives it."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from fadecast.schemas.settings.section import Section


class Resources(NamedTuple):
    cores: int
    memory_mb: int
    gpus: int = 0

    def __str__(self) -> str:
        gpus = f", {self.gpus} GPU{'s' * (self.gpus != 1)}" if self.gpus else ""
        return f"{self.cores} core{'s' * (self.cores != 1)}, {self.memory_mb} MB{gpus}"

    def less(self, other: "Resources") -> "Resources":
        return Resources(*(max(mine - theirs, 0) for mine, theirs in zip(self, other, strict=True)))

    def capped(self, other: "Resources") -> "Resources":
        return Resources(*map(min, self, other))

    def room_for(self, container: "Resources") -> int:
        """How many such containers fit."""
        return min(mine // needed for mine, needed in zip(self, container, strict=True) if needed)


UNLIMITED = Resources(2**31, 2**62, 2**31)


class Node(Section):
    name: str = "node"
    cores: int = Field(ge=0)
    memory_mb: int = Field(ge=0)
    gpus: int = Field(default=0, ge=0)
    used_cores: int = Field(default=0, ge=0)
    used_memory_mb: int = Field(default=0, ge=0)
    used_gpus: int = Field(default=0, ge=0)
    speed: float = Field(default=1, gt=0)
    """A core's speed, where the cluster's typical core has 1."""
    watts: float | None = Field(default=None, gt=0)
    price_per_hour: float | None = Field(default=None, gt=0)

    @property
    def total(self) -> Resources:
        return Resources(self.cores, self.memory_mb, self.gpus)

    @property
    def free(self) -> Resources:
        return self.total.less(Resources(self.used_cores, self.used_memory_mb, self.used_gpus))


class Cluster(Section):
    source: str
    nodes: tuple[Node, ...]
    queue_limit: Resources = UNLIMITED
    queue_free: Resources = UNLIMITED
    largest_container: Resources = UNLIMITED
    memory_step_mb: int = Field(default=1, ge=1)
    """YARN rounds each container's memory up to a multiple of this."""
    counts_cores: bool = True
    """False where YARN schedules by memory alone, and so may put more containers on a node than it has cores."""

    @property
    def total(self) -> Resources:
        return total_of(self.nodes)

    def emptied(self) -> "Cluster":
        """The same cluster once every other application has ended."""
        unused = {"used_cores": 0, "used_memory_mb": 0, "used_gpus": 0}
        nodes = tuple(node.model_copy(update=unused) for node in self.nodes)
        return self.model_copy(update={"nodes": nodes, "queue_free": self.queue_limit})

    def by_memory_alone(self) -> "Cluster":
        """The same cluster as a scheduler sees it that does not count cores."""
        nodes = tuple(node.model_copy(update={"cores": UNLIMITED.cores}) for node in self.nodes)
        return self.model_copy(update={"nodes": nodes})


def total_of(nodes: Sequence[Node]) -> Resources:
    return Resources(sum(n.cores for n in nodes), sum(n.memory_mb for n in nodes), sum(n.gpus for n in nodes))
