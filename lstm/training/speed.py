"""How fast a worker is, measured before it is given any cells."""

import time

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.workers import WorkerGroup

PROBE_SECONDS = 1.0
# Calls as long as a round of training. Short ones would measure how soon a busy machine wakes a thread.
PRODUCTS_PER_CALL = 200


def measure_speed(group: WorkerGroup) -> float:
    """Gate-sized products per second of wall-clock time, so that other load on the machine counts."""

    @tf.function(jit_compile=True, autograph=False)  # type: ignore[untyped-decorator]
    def recur(kernel: Tensor) -> Tensor:
        def step(done: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            return done + 1, tf.tanh(kernel @ state)

        return tf.reduce_sum(tf.while_loop(lambda done, _: done < PRODUCTS_PER_CALL, step, (0, kernel))[1])

    with tf.device(group.devices[0]):
        kernel = tf.fill((32, 64, 64), 0.1)
        float(recur(kernel))
        started, products = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < PROBE_SECONDS:
            float(recur(kernel))
            products += PRODUCTS_PER_CALL
    return len(group.devices) * products / elapsed
