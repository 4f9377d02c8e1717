"""Workers that are the ranks of an MPI job."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.infra.launch.devices import compute_devices, take_gpus
from fadecast.schemas.arrays import Floats
from fadecast.schemas.errors import UsageError

# MPI waits by spinning, which in the parameter server's threads would take worker 0's core. So worker 0 polls.
POLL_SECONDS = 0.001


class MpiGroup:
    """A `WorkerGroup` whose workers exchange vectors through MPI."""

    def __init__(self, on_heartbeat: Callable[[str], None]) -> None:
        """Initialise MPI, and take this worker's share of its machine's GPUs."""
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise UsageError(
                f"MPI cannot be loaded ({str(error).splitlines()[0]}). Install the `mpi` extra, "
                "`pip install 'fadecast[mpi]'`, and load your site's MPI library."
            ) from error
        self._world = MPI.COMM_WORLD
        self._finalize = MPI.Finalize
        self._on_heartbeat = on_heartbeat
        self.rank = self._world.Get_rank()
        self.size = self._world.Get_size()
        same_machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        take_gpus(same_machine.Get_rank(), same_machine.Get_size())
        self.devices: Sequence[str] = compute_devices()

    def all_reduce(self, tensor: Any) -> Any:
        """Return the sum of a float32 tensor over all workers, as a TensorFlow operation."""
        return tf.ensure_shape(tf.numpy_function(self._sum, [tensor], tf.float32), tensor.shape)

    def send(self, peer: int, values: Floats) -> None:
        """Send a vector to the worker of rank `peer`."""
        self._world.Send(np.ascontiguousarray(values), peer)

    def receive(self, peer: int, length: int) -> Floats:
        """Wait for the next vector from the worker of rank `peer`, and return it."""
        while self.rank == 0 and not self._world.Iprobe(peer):
            time.sleep(POLL_SECONDS)
        values = np.empty(length, np.float32)
        self._world.Recv(values, peer)
        return values

    def heartbeat(self, message: str = "") -> None:
        """Tell the watchdog that this worker is making progress, and pass on any message for the user."""
        self._on_heartbeat(message)

    def leave(self) -> None:
        """Finalise MPI."""
        self._finalize()

    def _sum(self, values: Floats) -> Floats:
        """Return the sum of a NumPy array over all workers."""
        total = np.empty_like(values)
        self._world.Allreduce(values, total)
        return total
