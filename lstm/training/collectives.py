"""Sums, gathers and broadcasts of NumPy arrays among workers, all built on their group's all-reduce."""

import hashlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.training.compiled import FixedShapeFunction
from fadecast.schemas.arrays import Floats
from fadecast.schemas.workers import WorkerGroup

# A float32 is exact only up to 2**24, so a length is sent as two digits in this base.
LENGTH_BASE = 2**16


class SingleWorkerGroup:
    """A `WorkerGroup` of one worker, for training in the calling process, on its CPU."""

    rank = 0
    size = 1
    devices: Sequence[str] = ("/device:CPU:0",)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Return the tensor, which is its own sum over one worker."""
        return tensor

    def send(self, peer: int, values: Floats) -> None:
        """Raise `ValueError`, because there is no other worker to send to."""
        raise ValueError(f"A group of one has no worker {peer}.")

    def receive(self, peer: int, length: int) -> Floats:
        """Raise `ValueError`, because there is no other worker to receive from."""
        raise ValueError(f"A group of one has no worker {peer}.")

    def heartbeat(self, message: str = "") -> None:
        """Do nothing, because no watchdog is listening."""

    def leave(self) -> None:
        """Do nothing, because there is no connection to close."""


class Collectives:
    """Operations in which all workers of a group take part. Every worker must make the same calls in the same order."""

    def __init__(self, group: WorkerGroup) -> None:
        """Act as this worker of `group`."""
        self._group = group
        self._all_reduce_by_length: dict[int, FixedShapeFunction] = {}

    def sum(self, values: ArrayLike) -> Floats:
        """Return the element-wise sum of every worker's `values`, in float32."""
        array = np.asarray(values, np.float32)
        if self._group.size == 1:
            return array
        if array.size not in self._all_reduce_by_length:
            self._all_reduce_by_length[array.size] = FixedShapeFunction(
                lambda flat: self._group.all_reduce(tf.identity(flat)), with_xla=False
            )
        all_reduce = self._all_reduce_by_length[array.size]
        return np.asarray(all_reduce(array.ravel())).reshape(array.shape)

    def gather(self, values: Sequence[float]) -> Floats:
        """Return every worker's `values` as a table, [workers, values]."""
        table = np.zeros((self._group.size, len(values)), np.float32)
        table[self._group.rank] = values
        return self.sum(table)

    def all_equal(self, content: bytes) -> bool:
        """Return whether every worker has passed the same content."""
        digests = self.gather(list(hashlib.sha256(content).digest()))
        return bool((digests == digests[0]).all())

    def broadcast(self, content: bytes) -> bytes:
        """Return worker 0's content on every worker.

        Each byte travels as a float32, to which the other workers add zero, so it stays exact.
        """
        if self._group.rank != 0:
            content = b""
        high_digit, low_digit = self.sum(divmod(len(content), LENGTH_BASE)).astype(int)
        length = high_digit * LENGTH_BASE + low_digit
        if length == 0:
            return b""
        values = np.frombuffer(content, np.uint8) if content else np.zeros(length)
        return self.sum(values).astype(np.uint8).tobytes()
