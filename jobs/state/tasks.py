"""Shares work out among Spark tasks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fadecast.jobs.context import StepContext

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_ITEMS_IN_A_TASK = 200


def in_tasks(context: StepContext, items: Sequence[Item], work: Callable[[list[Item]], list[Result]]) -> list[Result]:
    """The results of all tasks, end to end. Each task is given a run of neighbouring items."""
    if not items:
        return []
    spark = context.spark.sparkContext
    tasks = max(min(spark.defaultParallelism, len(items)), len(items) // MOST_ITEMS_IN_A_TASK)
    runs = [list(items[task * len(items) // tasks : (task + 1) * len(items) // tasks]) for task in range(tasks)]
    return spark.parallelize(runs, tasks).flatMap(work).collect()
