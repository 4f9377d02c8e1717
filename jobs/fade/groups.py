"""Shares cells out among tasks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fadecast.jobs.context import StepContext
from fadecast.jobs.workers import Workers

CELLS_PER_TASK = 500

Result = TypeVar("Result")


def for_each_group(
    context: StepContext | None, work: Callable[[list[str]], list[Result]], cell_ids: Sequence[str]
) -> list[Result]:
    """The results of all groups of neighbouring cells, which share files. With no context, in this process."""
    workers = context.workers if context else Workers()
    return workers.flat_map(work, sorted(cell_ids), "working through the cells", max_task_weight=CELLS_PER_TASK)
