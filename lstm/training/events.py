"""Loss curves and each worker's throughput, as a file that TensorBoard reads."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from fadecast.lstm.training.job import CurvePoint
from fadecast.schemas.workers import Folder

FILE_NAME = "events.out.tfevents.0.fadecast"


def write_events(folder: Folder, curve: Sequence[CurvePoint]) -> None:
    """Write the loss curve to the folder as a TensorBoard event file, replacing any earlier one.

    The whole curve is written each time, so that steps that were repeated after losing a worker appear once.
    """
    # The file is made locally, because TensorFlow cannot open all of fadecast's kinds of storage, such as HDFS.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE_NAME)
        with tf.io.TFRecordWriter(str(path)) as writer:
            header = tf.compat.v1.Event(wall_time=curve[0].unix_time_second, file_version="brain.Event:2")
            writer.write(header.SerializeToString())
            for point in curve:
                writer.write(_serialise(point))
        folder.write(FILE_NAME, path.read_bytes())


def _serialise(point: CurvePoint) -> bytes:
    """Return a point's losses and throughputs as one serialised TensorBoard event."""
    scalars = {"loss/training": point.training_loss, "loss/held_out": point.held_out_loss}
    scalars |= {f"windows_per_second/worker_{rank}": speed for rank, speed in enumerate(point.windows_per_second)}
    event = tf.compat.v1.Event(wall_time=point.unix_time_second, step=point.step)
    for tag, value in scalars.items():
        event.summary.value.add(tag=tag, simple_value=value)
    return bytes(event.SerializeToString())
