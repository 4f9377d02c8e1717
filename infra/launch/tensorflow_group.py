"""The workers that TF_CONFIG lists, joined by MultiWorkerMirroredStrategy. Its ports ask for no secret."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from fadecast.infra.launch.devices import compute_devices
from fadecast.infra.launch.tf_config import TfConfig

# Far above the keys that the strategy gives out, which count up from 1.
PAIR_KEYS = 1 << 24


class TensorFlowGroup:
    """Must be made before any other use of TensorFlow in the process, and waits until every worker has joined."""

    def __init__(self, config: TfConfig, heartbeat: Callable[[str], None]) -> None:
        self.rank, self.size = config.rank, len(config.addresses)
        self._heartbeat = heartbeat
        # gRPC would otherwise send the workers' traffic to a site's web proxy.
        os.environ["no_grpc_proxy"] = ",".join(host for host, _ in config.addresses)  # noqa: SIM112
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        self._here = f"/job:worker/replica:0/task:{self.rank}"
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
