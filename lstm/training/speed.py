"""How fast a worker is, measured before it is given any cells."""

import time

import tensorflow as tf

from schemas.team import Team

PROBE_SECONDS = 1.0


def measure_speed(team: Team) -> float:
    """Gate-sized products per second of wall-clock time, so that other load on the machine counts."""

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def gates(kernel: tf.Tensor, read: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.tanh(kernel @ read))

    with tf.device(team.devices[0]):
        kernel, read = tf.fill((32, 192, 64), 0.01), tf.fill((32, 64, 64), 0.01)
        float(gates(kernel, read))
        started, products = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < PROBE_SECONDS:
            float(gates(kernel, read))
            products += 1
    return len(team.devices) * products / elapsed
