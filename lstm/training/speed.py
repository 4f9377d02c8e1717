"""Measuring how fast a worker is, before it is given any cells. `train.balance` shares the batch by it."""

import time

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.workers import WorkerGroup

PROBE_SECONDS = 1.0
# A batch of square matrices, of about the size of an LSTM's gates.
PROBE_SHAPE = (32, 64, 64)
# A call lasts about as long as a round of training. Short ones would measure how soon a busy machine wakes a thread.
PRODUCTS_PER_CALL = 200


def measure_speed(group: WorkerGroup) -> float:
    """Return how many small matrix products this worker's devices compute in a second.

    It goes by wall-clock time, so that other load on the machine counts.
    """

    @tf.function(jit_compile=True, autograph=False)  # type: ignore[untyped-decorator]
    def run_products(kernel: Tensor) -> Tensor:
        """Run a chain of `PRODUCTS_PER_CALL` products, as an LSTM would, and return a scalar that depends on all."""
        _, state = tf.while_loop(
            lambda done, _: done < PRODUCTS_PER_CALL,
            lambda done, state: (done + 1, tf.tanh(kernel @ state)),
            (0, kernel),
        )
        return tf.reduce_sum(state)

    with tf.device(group.devices[0]):
        kernel = tf.fill(PROBE_SHAPE, 0.1)
        float(run_products(kernel))  # The first call compiles. `float` waits for the device to finish.
        products = 0
        started = time.perf_counter()
        while (elapsed_seconds := time.perf_counter() - started) < PROBE_SECONDS:
            float(run_products(kernel))
            products += PRODUCTS_PER_CALL
    return len(group.devices) * products / elapsed_seconds
