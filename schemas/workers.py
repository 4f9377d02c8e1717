"""The interfaces through which a launcher in `infra` serves the training loop in `lstm`.

They are declared here because neither package imports the other.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from fadecast.schemas.arrays import Floats


class WorkerGroup(Protocol):
    """One worker's view of the workers that train together."""

    rank: int
    size: int
    devices: Sequence[str]
    """TensorFlow's names for the devices on which this worker computes."""

    def all_reduce(self, tensor: Any) -> Any:
        """Return the sum of a float32 tensor over all workers. Call it in a `tf.function`, outside XLA."""

    def send(self, peer: int, values: Floats) -> None:
        """Send a vector to the worker of rank `peer`. Either the sender or `peer` must be worker 0."""

    def receive(self, peer: int, length: int) -> Floats:
        """Wait for and return `peer`'s next vector. Threads may wait for different peers at once."""

    def heartbeat(self, message: str = "") -> None:
        """Tell the watchdog that this worker is making progress. `message` is passed on to the launcher."""

    def leave(self) -> None:
        """Disconnect from the other workers once training is done."""


class Folder(Protocol):
    """A flat folder, for checkpoints or for TensorBoard's event files."""

    def names(self) -> list[str]:
        """Return the names of the files in the folder."""

    def read(self, name: str) -> bytes:
        """Return the content of a file."""

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file."""

    def remove(self, name: str) -> None:
        """Delete a file."""
