"""Shares a fleet's cells out among Spark tasks."""

from collections.abc import Callable
from typing import TypeVar

from jobs.context import StepContext
from jobs.fade.fleet import Fleet

Result = TypeVar("Result")


def for_each_group(step: StepContext, fleet: Fleet, work: Callable[[list[str]], list[Result]]) -> list[Result]:
    """The results of all groups, end to end, in the order of their cells."""
    if not fleet.cells.rows:
        return []
    context = step.spark.sparkContext
    groups = fleet.groups(context.defaultParallelism)
    return context.parallelize(groups, len(groups)).flatMap(work).collect()
