"""The ranks of an MPI job."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.infra.launch.devices import compute_devices, take_gpus
from fadecast.schemas.errors import UsageError

# MPI waits by spinning, which in the parameter server's threads would take worker 0's core.
PROBE_SECONDS = 0.001


class MpiGroup:
    def __init__(self, heartbeat: Callable[[str], None]) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise UsageError(
                f"MPI cannot be loaded ({str(error).splitlines()[0]}). Install the `mpi` extra, "
                "`pip install 'fadecast[mpi]'`, and load your site's MPI library."
            ) from error
        self._world, self._finalize, self._heartbeat = MPI.COMM_WORLD, MPI.Finalize, heartbeat
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        take_gpus(machine.Get_rank(), machine.Get_size())
        self.devices: Sequence[str] = compute_devices()

    def all_reduce(self, tensor: Any) -> Any:
        return tf.ensure_shape(tf.numpy_function(self._sum, [tensor], tf.float32), tensor.shape)

    def send(self, peer: int, values: NDArray[np.float32]) -> None:
        self._world.Send(np.ascontiguousarray(values), peer)

    def receive(self, peer: int, length: int) -> NDArray[np.float32]:
        while self.rank == 0 and not self._world.Iprobe(peer):
            time.sleep(PROBE_SECONDS)
        values = np.empty(length, np.float32)
        self._world.Recv(values, peer)
        return values

    def heartbeat(self, news: str = "") -> None:
        self._heartbeat(news)

    def leave(self) -> None:
        self._finalize()

    def _sum(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        total = np.empty_like(values)
        self._world.Allreduce(values, total)
        return total
