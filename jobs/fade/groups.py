"""Shares cells out among Spark tasks."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from fadecast.jobs.context import StepContext

MOST_CELLS_IN_A_GROUP = 500

Result = TypeVar("Result")


def split(cell_ids: Sequence[str], slots: int = 1) -> list[list[str]]:
    """Neighbouring cells, which share files, in as many groups as keep `slots` tasks evenly busy."""
    ordered = sorted(cell_ids)
    count = slots * math.ceil(len(ordered) / MOST_CELLS_IN_A_GROUP / slots)
    groups = (ordered[i * len(ordered) // count : (i + 1) * len(ordered) // count] for i in range(count))
    return [group for group in groups if group]


def for_each_group(
    context: StepContext | None, work: Callable[[list[str]], list[Result]], cell_ids: Sequence[str]
) -> list[Result]:
    """The results of all groups, end to end, in the order of their cells. With no context, in this process."""
    if context is None or not cell_ids:
        return [result for group in split(cell_ids) for result in work(group)]
    spark = context.spark.sparkContext
    groups = split(cell_ids, spark.defaultParallelism)
    return spark.parallelize(groups, len(groups)).flatMap(work).collect()
