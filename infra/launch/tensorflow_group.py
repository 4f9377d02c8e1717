"""The workers that TF_CONFIG lists, joined by MultiWorkerMirroredStrategy."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.infra.launch.devices import compute_devices, limit_threads

# What TensorFlow raises when a peer has gone, or when another process took this worker's port.
CONNECTION_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
    tf.errors.UnknownError,
)
# Far above the keys that the strategy gives out, which count up from 1.
PAIR_KEYS = 1 << 24


class TensorFlowGroup:
    """Must be made before any other use of TensorFlow in the process, and waits until every worker has joined."""

    def __init__(self, cores: int, heartbeat: Callable[[str], None]) -> None:
        config = json.loads(os.environ["TF_CONFIG"])
        addresses = config["cluster"]["worker"]
        self.rank: int = config["task"]["index"]
        self.size = len(addresses)
        self._heartbeat = heartbeat
        # gRPC would otherwise send the workers' traffic to a site's web proxy.
        os.environ["no_grpc_proxy"] = ",".join(address.rpartition(":")[0] for address in addresses)  # noqa: SIM112
        limit_threads(cores)
        # A lone worker has no need of an open port.
        resolver = (
            None if self.size > 1 else tf.distribute.cluster_resolver.SimpleClusterResolver(tf.train.ClusterSpec({}))
        )
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        self._here = f"/job:worker/replica:0/task:{self.rank}" if self.size > 1 else ""
        self.devices: Sequence[str] = [name for name in compute_devices() if name.startswith(f"{self._here}/")]

    def all_reduce(self, tensor: Any) -> Any:
        def summed() -> Any:
            # With several GPUs the strategy has several replicas here, and the worker's tensor must count once.
            part = tensor / (self._strategy.num_replicas_in_sync // self.size)
            return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, part)

        return self._strategy.experimental_local_results(self._strategy.run(summed))[0]

    def send(self, peer: int, values: NDArray[np.float32]) -> None:
        with tf.device(f"{self._here}/device:CPU:0"):
            tf.raw_ops.CollectiveBcastSendV2(input=values, **self._channel(self.rank, peer))

    def receive(self, peer: int, length: int) -> NDArray[np.float32]:
        with tf.device(f"{self._here}/device:CPU:0"):
            channel = self._channel(peer, self.rank)
            return np.asarray(tf.raw_ops.CollectiveBcastRecvV2(T=tf.float32, shape=[length], **channel))

    def heartbeat(self, news: str = "") -> None:
        self._heartbeat(news)

    def leave(self) -> None:
        """Wait for the others, who may still need this worker's server to finish their last collective."""
        tf.function(lambda: self.all_reduce(tf.identity(tf.zeros(1))), autograph=False)()

    def _channel(self, sender: int, receiver: int) -> dict[str, int]:
        """TensorFlow has no message from one worker to another, but a broadcast in a group of two is one."""
        pair = PAIR_KEYS + 2 * max(sender, receiver)
        return {"group_size": 2, "group_key": pair, "instance_key": pair + (sender < receiver)}
