"""Sums, gathers and broadcasts of NumPy arrays, all built on a group's one all-reduce."""

import hashlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.training.compiled import Compiled
from fadecast.schemas.arrays import Floats
from fadecast.schemas.workers import WorkerGroup


class SingleWorkerGroup:
    """A group of one."""

    rank = 0
    size = 1
    devices: Sequence[str] = ("/device:CPU:0",)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        return tensor

    def send(self, peer: int, values: Floats) -> None:
        raise ValueError(f"A group of one has no worker {peer}.")

    def receive(self, peer: int, length: int) -> Floats:
        raise ValueError(f"A group of one has no worker {peer}.")

    def heartbeat(self, news: str = "") -> None:
        """Nobody is watching."""

    def leave(self) -> None:
        """There is nobody to part from."""


class Collectives:
    """Every worker must make the same calls in the same order."""

    def __init__(self, group: WorkerGroup) -> None:
        self._group = group
        self._reducers: dict[int, Compiled] = {}

    def sum(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, np.float32)
        if self._group.size == 1:
            return array
        if array.size not in self._reducers:
            self._reducers[array.size] = Compiled(
                lambda flat: self._group.all_reduce(tf.identity(flat)), with_xla=False
            )
        return np.asarray(self._reducers[array.size](array.ravel())).reshape(array.shape)

    def gather(self, values: Sequence[float]) -> Floats:
        """[workers, values]"""
        table = np.zeros((self._group.size, len(values)), np.float32)
        table[self._group.rank] = values
        return self.sum(table)

    def agree(self, content: bytes) -> bool:
        """Whether every worker has the same content."""
        digests = self.gather(list(hashlib.sha256(content).digest()))
        return bool((digests == digests[0]).all())

    def broadcast(self, content: bytes) -> bytes:
        """Worker 0's bytes. They travel as small whole numbers, which float32 sums leave exact."""
        mine = content if self._group.rank == 0 else b""
        high, low = self.sum(divmod(len(mine), 2**16)).astype(int)
        if not (length := high * 2**16 + low):
            return b""
        values = np.frombuffer(mine, np.uint8) if mine else np.zeros(length)
        return self.sum(values).astype(np.uint8).tobytes()
