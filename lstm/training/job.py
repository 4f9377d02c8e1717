"""A training run as a launcher sees it. Making one, and reading its result, needs no TensorFlow."""

from fadecast.lstm.training.records import Assignment, TrainingResult, WarmStart
from fadecast.schemas.workers import WorkerGroup

__all__ = ["TrainingJob", "TrainingResult", "WarmStart"]


class TrainingJob(Assignment):
    """Picklable. Every worker of a group calls it, and each gets the same result."""

    def __call__(self, group: WorkerGroup) -> TrainingResult:
        from fadecast.lstm.training.loop import Worker

        return Worker(self, group).train()
