"""Checkpoints that prove they are whole, and that they belong to this problem and these settings."""

import hashlib
import re
from collections.abc import Callable

from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import SHARING, TrainSettings
from fadecast.schemas.workers import Folder

__all__ = ["SHARING", "Checkpoints", "identity"]

# Two, so that a torn newest one leaves another to fall back on.
KEPT = 2
DIGEST_BYTES = 32


def identity(problem: Problem, settings: TrainSettings) -> bytes:
    """What is being learnt and how, whoever does the work."""
    return f"{problem.network} {sorted(problem.folds.items())} {settings.model_dump_json(exclude=SHARING)}".encode()


class Checkpoints:
    def __init__(self, folder: Folder, problem: Problem, settings: TrainSettings) -> None:
        self._folder = folder
        self._prefix = hashlib.sha256(identity(problem, settings)).hexdigest()[:12]

    def save(self, step: int, content: bytes) -> None:
        newest = f"{self._prefix}-{step:09d}.checkpoint"
        self._folder.write(newest, hashlib.sha256(content).digest() + content)
        for name in [name for name in self._names() if name <= newest][:-KEPT]:
            self._folder.remove(name)

    def newest(self, say: Callable[[str], None]) -> bytes:
        """The newest whole checkpoint, or nothing."""
        for name in reversed(self._names()):
            stored = self._folder.read(name)
            if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
                return stored[DIGEST_BYTES:]
            say(f"Checkpoint {name} is damaged, so it is passed over.")
        return b""

    def _names(self) -> list[str]:
        return sorted(name for name in self._folder.names() if re.fullmatch(rf"{self._prefix}-\d+\.checkpoint", name))
