"""Fitting TensorFlow to the cores and GPUs that a worker has been given. This must precede its first operation."""

import tensorflow as tf


def limit_threads(cores: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(cores)
    # A collective that is waiting must not hold the only thread, and each GPU needs one to feed it.
    tf.config.threading.set_inter_op_parallelism_threads(2 + len(tf.config.list_physical_devices("GPU")))


def compute_devices() -> list[str]:
    """Every visible GPU, or else the CPU."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in devices]
