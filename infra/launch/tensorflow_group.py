"""Workers that exchange vectors by TensorFlow's collectives, whose ports need no authentication."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.infra.launch.devices import compute_devices
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.schemas.arrays import Floats

# The keys of our collectives start here, far above those that the strategy gives out, which count up from 1.
FIRST_PAIR_KEY = 1 << 24


class TensorFlowGroup:
    """A `WorkerGroup` that MultiWorkerMirroredStrategy connects."""

    def __init__(self, config: TfConfig, on_heartbeat: Callable[[str], None]) -> None:
        """Start the strategy, which waits until every worker has joined. This must precede any other operation."""
        self.rank = config.rank
        self.size = len(config.addresses)
        self._on_heartbeat = on_heartbeat
        # gRPC would otherwise send the workers' traffic to a site's web proxy.
        os.environ["no_grpc_proxy"] = ",".join(host for host, _ in config.addresses)  # noqa: SIM112
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        device_prefix = f"/job:worker/replica:0/task:{self.rank}/"
        self._cpu = f"{device_prefix}device:CPU:0"
        self.devices: Sequence[str] = [name for name in compute_devices() if name.startswith(device_prefix)]

    def all_reduce(self, tensor: Any) -> Any:
        """Return the sum of a float32 tensor over all workers, as a TensorFlow operation."""
        # With several GPUs the strategy has several replicas on each worker, but the worker's tensor must count once.
        replicas_per_worker = self._strategy.num_replicas_in_sync // self.size

        def sum_over_replicas() -> Any:
            """Divide the tensor by the number of replicas on this worker, and return the sum over all replicas."""
            part = tensor / replicas_per_worker
            return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, part)

        return self._strategy.experimental_local_results(self._strategy.run(sum_over_replicas))[0]

    def send(self, peer: int, values: Floats) -> None:
        """Send a vector to the worker of rank `peer`."""
        with tf.device(self._cpu):
            tf.raw_ops.CollectiveBcastSendV2(input=values, **_pair_broadcast(self.rank, peer))

    def receive(self, peer: int, length: int) -> Floats:
        """Wait for the next vector from the worker of rank `peer`, and return it."""
        with tf.device(self._cpu):
            values = tf.raw_ops.CollectiveBcastRecvV2(T=tf.float32, shape=[length], **_pair_broadcast(peer, self.rank))
            return np.asarray(values)

    def heartbeat(self, message: str = "") -> None:
        """Tell the watchdog that this worker is making progress, and pass on any message for the user."""
        self._on_heartbeat(message)

    def leave(self) -> None:
        """Wait for the other workers, who may still need this worker's server to finish their last collective."""
        tf.function(lambda: self.all_reduce(tf.identity(tf.zeros(1))), autograph=False)()


def _pair_broadcast(sender: int, receiver: int) -> dict[str, int]:
    """Return the arguments of the collective that carries messages from `sender` to `receiver`, one of which is 0.

    TensorFlow cannot send to one worker, but a broadcast in a group of two does the same.
    """
    other_rank = max(sender, receiver)
    group_key = FIRST_PAIR_KEY + 2 * other_rank  # Each pair has two instance keys, one for each direction.
    direction = 1 if sender < receiver else 0
    return {"group_size": 2, "group_key": group_key, "instance_key": group_key + direction}
