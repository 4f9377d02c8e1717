"""Checkpoint files. Each holds a checksum, and its name begins with a hash of its problem and settings."""

import hashlib
import re
from collections.abc import Callable

from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import DISTRIBUTION_SETTINGS, TrainSettings
from fadecast.schemas.workers import Folder

# Two, so that there is another to fall back on if the newest is damaged.
CHECKPOINTS_KEPT = 2
# A file begins with the SHA-256 digest of the rest.
DIGEST_BYTES = 32
# The number of hexadecimal digits of the hash in a file's name.
PREFIX_LENGTH = 12


def training_identity(problem: Problem, settings: TrainSettings) -> bytes:
    """Return a description of the network, folds and settings, which two runs must share to resume each other.

    It leaves out the settings that only say how workers share the work.
    """
    settings_json = settings.model_dump_json(exclude=DISTRIBUTION_SETTINGS)
    return f"{problem.network} {sorted(problem.folds.items())} {settings_json}".encode()


class Checkpoints:
    """The checkpoints of one problem and its settings, in a folder that may hold others."""

    def __init__(self, folder: Folder, problem: Problem, settings: TrainSettings) -> None:
        """Derive the prefix of the file names from the problem and the settings."""
        self._folder = folder
        self._prefix = hashlib.sha256(training_identity(problem, settings)).hexdigest()[:PREFIX_LENGTH]

    def save(self, step: int, content: bytes) -> None:
        """Write the checkpoint of a step. Of the earlier checkpoints, keep the newest and delete the rest."""
        new_name = f"{self._prefix}-{step:09d}.checkpoint"
        self._folder.write(new_name, hashlib.sha256(content).digest() + content)
        names_up_to_step = [name for name in self._names() if name <= new_name]
        for name in names_up_to_step[:-CHECKPOINTS_KEPT]:
            self._folder.remove(name)

    def read_newest(self, log: Callable[[str], None]) -> bytes:
        """Return the content of the newest undamaged checkpoint, or b"" if there is none. Damaged ones are logged."""
        for name in reversed(self._names()):
            stored = self._folder.read(name)
            digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
            if hashlib.sha256(content).digest() == digest:
                return content
            log(f"Checkpoint {name} is damaged, so it is skipped.")
        return b""

    def _names(self) -> list[str]:
        """Return the names of this problem's checkpoint files, oldest first."""
        return sorted(name for name in self._folder.names() if re.fullmatch(rf"{self._prefix}-\d+\.checkpoint", name))
