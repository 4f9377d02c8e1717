"""Loss curves and each worker's throughput, as a file that TensorBoard reads."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from fadecast.lstm.training.records import CurvePoint
from fadecast.schemas.workers import Folder

FILE_NAME = "events.out.tfevents.0.fadecast"


def write_events(folder: Folder, curve: Sequence[CurvePoint]) -> None:
    """The whole curve each time, so that steps redone after a lost worker appear once."""
    # TensorFlow cannot open every storage that we can, HDFS included.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE_NAME)
        with tf.io.TFRecordWriter(str(path)) as writer:
            opening = tf.compat.v1.Event(wall_time=curve[0].unix_time_second, file_version="brain.Event:2")
            writer.write(opening.SerializeToString())
            for point in curve:
                writer.write(_event(point))
        folder.write(FILE_NAME, path.read_bytes())


def _event(point: CurvePoint) -> bytes:
    scalars = {"loss/training": point.training_loss, "loss/held_out": point.held_out_loss}
    scalars |= {f"windows_per_second/worker_{rank}": speed for rank, speed in enumerate(point.windows_per_second)}
    event = tf.compat.v1.Event(wall_time=point.unix_time_second, step=point.step)
    for tag, value in scalars.items():
        event.summary.value.add(tag=tag, simple_value=value)
    return bytes(event.SerializeToString())
