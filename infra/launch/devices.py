"""Fitting TensorFlow to the cores and GPUs that a worker has been given. This must precede its first operation."""

import socket

import tensorflow as tf

from fadecast.schemas.errors import FadecastError

# Operations that may run at once. With only one, a collective that is waiting would block all the others.
MIN_INTER_OP_THREADS = 2


def limit_threads(cores: int) -> None:
    """Size TensorFlow's thread pools for a worker with this many cores, and one more thread to feed each GPU."""
    gpus = len(tf.config.list_physical_devices("GPU"))
    tf.config.threading.set_intra_op_parallelism_threads(cores)
    tf.config.threading.set_inter_op_parallelism_threads(MIN_INTER_OP_THREADS + gpus)


def take_gpus(local_rank: int = 0, local_workers: int = 1) -> None:
    """Restrict TensorFlow to this worker's share of the visible GPUs, and have it take their memory only as needed.

    The worker is number `local_rank` of the `local_workers` that see these GPUs. By default TensorFlow would take all
    the memory at once, and leave none for a worker that shares the GPU.
    """
    if gpus := tf.config.list_physical_devices("GPU"):
        first_gpu = local_rank % len(gpus)  # With more workers than GPUs, several workers get the same one.
        share = gpus[first_gpu::local_workers]
        tf.config.set_visible_devices(share, "GPU")
        for gpu in share:
            tf.config.experimental.set_memory_growth(gpu, True)


def require_gpus(assigned: int) -> None:
    """Raise `FadecastError` if TensorFlow sees fewer GPUs than were assigned, rather than leave them idle."""
    visible = len(tf.config.list_physical_devices("GPU"))
    if visible < assigned:
        raise FadecastError(
            f"Spark assigned it {assigned} GPU(s), but TensorFlow sees {visible} on {socket.gethostname()}. Install "
            "fadecast for GPUs as docs/deploying.md says, check the driver with nvidia-smi, or set "
            "`spark.executor_gpus` to 0."
        )


def compute_devices() -> list[str]:
    """Return TensorFlow's names for the visible GPUs, or for the CPU if there are none."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in devices]
