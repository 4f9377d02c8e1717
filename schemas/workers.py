"""What a launcher in `infra` hands to the training loop in `lstm`. Neither imports the other."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class WorkerGroup(Protocol):
    """One worker's view of the workers that train together."""

    rank: int
    size: int
    devices: Sequence[str]
    """TensorFlow's names for the devices on which this worker computes."""

    def all_reduce(self, tensor: Any) -> Any:
        """The sum of a float32 tensor over all workers. Called inside a `tf.function`, outside XLA."""

    def send(self, peer: int, values: NDArray[np.float32]) -> None:
        """Hand a vector to one worker. Either the sender or `peer` is worker 0."""

    def receive(self, peer: int, length: int) -> NDArray[np.float32]:
        """Wait for `peer`'s next vector. Threads may wait for different peers at once."""

    def heartbeat(self, news: str = "") -> None:
        """Show the watchdog that this worker is making progress, and pass any news to whoever is waiting."""

    def leave(self) -> None:
        """Part from the others, once the work is done."""


class Folder(Protocol):
    """A flat folder, for checkpoints or for TensorBoard's event files."""

    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, content: bytes) -> None: ...

    def remove(self, name: str) -> None: ...
