"""Fitting TensorFlow to the cores and GPUs that a worker has been given. This must precede its first operation."""

import socket

import tensorflow as tf

from fadecast.schemas.errors import FadecastError


def limit_threads(cores: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(cores)
    # A collective that is waiting must not hold the only thread, and each GPU needs one to feed it.
    tf.config.threading.set_inter_op_parallelism_threads(2 + len(tf.config.list_physical_devices("GPU")))


def take_gpus(place: int = 0, workers: int = 1) -> None:
    """Keeps this worker to its share of the visible GPUs, as number `place` of the `workers` that see them.

    It takes their memory as it needs it. TensorFlow would take all at once, and leave none for a worker that shares.
    """
    if gpus := tf.config.list_physical_devices("GPU"):
        own = gpus[place % len(gpus) :: workers]
        tf.config.set_visible_devices(own, "GPU")
        for gpu in own:
            tf.config.experimental.set_memory_growth(gpu, True)


def require_gpus(assigned: int) -> None:
    """Refuses to train on the CPU while GPUs that were asked for stand idle."""
    if (seen := len(tf.config.list_physical_devices("GPU"))) < assigned:
        raise FadecastError(
            f"Spark assigned it {assigned} GPU(s), but TensorFlow sees {seen} on {socket.gethostname()}. Install "
            "fadecast for GPUs as docs/deploying.md says, check the driver with nvidia-smi, or set "
            "`spark.executor_gpus` to 0."
        )


def compute_devices() -> list[str]:
    """Every visible GPU, or else the CPU."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in devices]
