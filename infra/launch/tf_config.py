"""The TF_CONFIG variable, by which MirroredStrategyRunner or a person says where the workers are."""

import json
from dataclasses import dataclass

from fadecast.infra.launch.sockets import Address
from fadecast.schemas.errors import UsageError

EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class TfConfig:
    addresses: list[Address]
    rank: int

    @classmethod
    def parse(cls, text: str) -> "TfConfig":
        try:
            config = json.loads(text)
            addresses, task = [_address(entry) for entry in config["cluster"]["worker"]], config["task"]
            is_only_workers = set(config["cluster"]) == {task["type"]} and len(set(addresses)) == len(addresses)
            if is_only_workers and isinstance(task["index"], int) and 0 <= task["index"] < len(addresses):
                return cls(addresses, task["index"])
        except (ValueError, KeyError, TypeError):
            pass
        raise UsageError(f"TF_CONFIG must list only workers and say which this is, as in {EXAMPLE}.")

    def place_on_machine(self) -> tuple[int, int]:
        """Returns this worker's place among those of its machine, and how many they are."""
        hosts = [host for host, _ in self.addresses]
        return hosts[: self.rank].count(hosts[self.rank]), hosts.count(hosts[self.rank])


def _address(entry: object) -> Address:
    host, port = str(entry).rsplit(":", 1)
    return host.strip("[]"), int(port)
