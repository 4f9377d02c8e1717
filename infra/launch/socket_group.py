"""Workers that exchange flat vectors of float32 through worker 0. Nothing received is read as anything else."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.infra.launch.devices import compute_devices
from fadecast.infra.launch.sockets import PeerLostError, connect_workers, read_exactly
from fadecast.infra.launch.tf_config import TfConfig


class SocketGroup:
    """Waits until every worker has joined."""

    def __init__(self, config: TfConfig, secret: bytes, heartbeat: Callable[[str], None]) -> None:
        self.rank, self.size = config.rank, len(config.addresses)
        self.devices: Sequence[str] = compute_devices()
        self._heartbeat = heartbeat
        self._peers = connect_workers(config.addresses, config.rank, secret)

    def all_reduce(self, tensor: Any) -> Any:
        return tf.ensure_shape(tf.numpy_function(self._sum, [tensor], tf.float32), tensor.shape)

    def send(self, peer: int, values: NDArray[np.float32]) -> None:
        try:
            self._peers[peer].sendall(np.ascontiguousarray(values, np.float32).data)
        except OSError as error:
            raise PeerLostError(f"worker {peer} has gone") from error

    def receive(self, peer: int, length: int) -> NDArray[np.float32]:
        try:
            return np.frombuffer(read_exactly(self._peers[peer], length * np.float32().nbytes), np.float32)
        except OSError as error:
            raise PeerLostError(f"worker {peer} has gone") from error

    def heartbeat(self, news: str = "") -> None:
        self._heartbeat(news)

    def leave(self) -> None:
        for connection in self._peers.values():
            connection.close()

    def _sum(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Worker 0 adds in the order of the ranks, so that the rounding is the same on every run."""
        if self.rank:
            self.send(0, values)
            return self.receive(0, values.size).reshape(values.shape)
        total = values.copy()
        for peer in self._peers:
            total += self.receive(peer, values.size).reshape(values.shape)
        for peer in self._peers:
            self.send(peer, total)
        return total
