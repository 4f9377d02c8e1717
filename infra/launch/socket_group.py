"""Workers that exchange vectors over fadecast's own authenticated sockets, which is the default transport."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.infra.launch.devices import compute_devices
from fadecast.infra.launch.sockets import PeerLostError, connect_workers, read_exactly
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.schemas.arrays import Floats


class SocketGroup:
    """A `WorkerGroup` in which each worker has one TCP connection to worker 0.

    Whatever is received is read as a vector of float32 and as nothing else, so a peer cannot make a worker run code.
    """

    def __init__(self, config: TfConfig, secret: bytes, on_heartbeat: Callable[[str], None]) -> None:
        """Connect to the workers that `config` lists, waiting until they have come and proved the secret."""
        self.rank = config.rank
        self.size = len(config.addresses)
        self.devices: Sequence[str] = compute_devices()
        self._on_heartbeat = on_heartbeat
        self._connections = connect_workers(config.addresses, config.rank, secret)

    def all_reduce(self, tensor: Any) -> Any:
        """Return the sum of a float32 tensor over all workers, as a TensorFlow operation."""
        return tf.ensure_shape(tf.numpy_function(self._sum, [tensor], tf.float32), tensor.shape)

    def send(self, peer: int, values: Floats) -> None:
        """Send a vector to the worker of rank `peer`, or raise `PeerLostError` if it has gone."""
        try:
            self._connections[peer].sendall(np.ascontiguousarray(values, np.float32).data)
        except OSError as error:
            raise PeerLostError(f"worker {peer} has gone") from error

    def receive(self, peer: int, length: int) -> Floats:
        """Wait for the next vector from the worker of rank `peer`, or raise `PeerLostError` if it has gone."""
        try:
            content = read_exactly(self._connections[peer], length * np.dtype(np.float32).itemsize)
        except OSError as error:
            raise PeerLostError(f"worker {peer} has gone") from error
        return np.frombuffer(content, np.float32)

    def heartbeat(self, message: str = "") -> None:
        """Tell the watchdog that this worker is making progress, and pass on any message for the user."""
        self._on_heartbeat(message)

    def leave(self) -> None:
        """Close the connections to the other workers."""
        for connection in self._connections.values():
            connection.close()

    def _sum(self, values: Floats) -> Floats:
        """Return the sum of a NumPy array over all workers.

        Worker 0 adds the arrays up and sends the total back. It adds in order of rank, so that the rounding is the
        same on every run.
        """
        if self.rank != 0:
            self.send(0, values)
            return self.receive(0, values.size).reshape(values.shape)
        total = values.copy()
        for peer in self._connections:
            total += self.receive(peer, values.size).reshape(values.shape)
        for peer in self._connections:
            self.send(peer, total)
        return total
