"""The TF_CONFIG variable, by which MirroredStrategyRunner or a person says where the workers are."""

import json
from dataclasses import dataclass

from fadecast.infra.launch.sockets import Address
from fadecast.schemas.errors import UsageError

EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class TfConfig:
    """The addresses of all workers, in order of rank, and the rank of this one."""

    addresses: list[Address]
    rank: int

    @classmethod
    def parse(cls, text: str) -> "TfConfig":
        """Parse the value of TF_CONFIG.

        Raises:
            UsageError: Unless it lists only workers, each at its own address, and names one of them as this task.
        """
        try:
            config = json.loads(text)
            addresses = [_parse_address(entry) for entry in config["cluster"]["worker"]]
            rank = config["task"]["index"]
            has_only_workers = set(config["cluster"]) == {config["task"]["type"]}
            are_distinct = len(set(addresses)) == len(addresses)
            if has_only_workers and are_distinct and isinstance(rank, int) and 0 <= rank < len(addresses):
                return cls(addresses, rank)
        except (ValueError, KeyError, TypeError):
            pass
        raise UsageError(f"TF_CONFIG must list only workers and say which this is, as in {EXAMPLE}.")

    @property
    def local_rank(self) -> int:
        """This worker's index among the workers on its host."""
        return self._ranks_on_this_host().index(self.rank)

    @property
    def local_workers(self) -> int:
        """The number of workers on this worker's host."""
        return len(self._ranks_on_this_host())

    def _ranks_on_this_host(self) -> list[int]:
        """Return the ranks of the workers whose host name is the same as this worker's."""
        this_host, _ = self.addresses[self.rank]
        return [rank for rank, (host, _) in enumerate(self.addresses) if host == this_host]


def _parse_address(entry: object) -> Address:
    """Return the host and port of "host:port", or of "[IPv6 address]:port"."""
    host, port = str(entry).rsplit(":", 1)
    return host.strip("[]"), int(port)
