"""Runs work on groups of cells, one group to a task."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fadecast.jobs.context import StepContext
from fadecast.jobs.workers import Workers

CELLS_PER_TASK = 500

Result = TypeVar("Result")


def map_cell_groups(
    context: StepContext | None, work: Callable[[list[str]], list[Result]], cell_ids: Sequence[str]
) -> list[Result]:
    """Call `work` on groups of these cell ids in the step's tasks, and concatenate the results.

    A group holds neighbouring ids, which share files. With no `context`, the work is done in this process.
    """
    workers = context.workers if context else Workers()
    return workers.flat_map(work, sorted(cell_ids), "working through the cells", max_task_weight=CELLS_PER_TASK)
