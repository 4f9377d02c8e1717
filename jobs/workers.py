"""Splits a step's work into tasks, and runs them in this process or on Spark.

`SparkWorkers.needs_spark` is the one place that decides whether work is large enough to be worth Spark.
"""

import gc
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fadecast.schemas.errors import FadecastError

Item = TypeVar("Item")
Result = TypeVar("Result")

PROGRESS_EVERY_S = 20


class Workers:
    """Runs every task in this process, one after another."""

    def needs_spark(self, size: float, max_size_in_process: float) -> bool:
        """Return whether work of this size is to run on Spark, which here it never is. The caller chooses the unit."""
        return False

    def split(
        self, items: Sequence[Item], weights: Sequence[float], max_task_weight: float, max_tasks_in_process: int = 1
    ) -> list[list[Item]]:
        """Split the items, in order, into batches of about equal weight, one for each task.

        Args:
            items: What is to be worked on.
            weights: How much work each item is. It counts as at least 1.
            max_task_weight: About the most work for one task. On Spark tasks may be smaller, to fill every slot.
            max_tasks_in_process: Spark is used if the work needs more tasks than this. Choose it to be about ten
                seconds of work.
        """
        if not items:
            return []
        item_weights = np.maximum(weights, 1)
        cumulative_weights = np.cumsum(item_weights)
        total_weight = cumulative_weights[-1]
        min_tasks = math.ceil(total_weight / max_task_weight)
        slots = self._slot_count() if self.needs_spark(min_tasks, max_tasks_in_process) else 1
        task_count = math.ceil(min_tasks / slots) * slots
        # An item goes to the task within whose share of the total weight its midpoint lies.
        midpoints = cumulative_weights - item_weights / 2
        cuts = np.unique(np.searchsorted(midpoints, np.linspace(0, total_weight, task_count + 1)))
        return [list(items[start:stop]) for start, stop in pairwise(cuts)]

    def map(self, task: Callable[[Item], Result], batches: Sequence[Item], activity: str) -> list[Result]:
        """Run the task on each of the batches from `split`, one after another, and return the results in order.

        `activity` is unused here. `SparkWorkers` logs its progress under that name.
        """
        return [task(batch) for batch in batches]

    def flat_map(
        self,
        task: Callable[[list[Item]], list[Result]],
        items: Sequence[Item],
        activity: str,
        max_task_weight: float,
        weight: Callable[[Item], float] = lambda _: 1,
    ) -> list[Result]:
        """Split the items into batches, run the task on each, and return all of their results as one list."""
        batches = self.split(items, [weight(item) for item in items], max_task_weight)
        return [result for results in self.map(task, batches, activity) for result in results]

    def _slot_count(self) -> int:
        """Return how many tasks can run at once."""
        return 1


class SparkWorkers(Workers):
    """Runs tasks on Spark where that is worth it.

    A step that spark-submit has started, as the DAGs and YARN do, uses Spark for any work. A step that was started
    from a shell stays in its own process until it meets enough work, and uses Spark from then on.
    """

    def __init__(self, start_spark: Callable[[], Any], log: Callable[[str], None], submitted: bool) -> None:
        """Keep a function that returns the SparkContext and one that logs progress.

        `submitted` says whether spark-submit started the step, in which case all its work runs on Spark.
        """
        self._start_spark = start_spark
        self._log = log
        self._uses_spark = submitted

    def needs_spark(self, size: float, max_size_in_process: float) -> bool:
        """Return whether to use Spark: yes if `size` is over the limit, and from then on for all of the step's work."""
        if size > max_size_in_process:
            self._uses_spark = True
        return self._uses_spark

    def map(self, task: Callable[[Item], Result], batches: Sequence[Item], activity: str) -> list[Result]:
        """Return the task's result for each of the batches from `split`, on Spark if `needs_spark` has chosen it."""
        if not batches or not self._uses_spark:
            return super().map(task, batches, activity)
        spark = self._start_spark()
        done = threading.Event()
        reporter = threading.Thread(
            target=self._log_progress, args=(spark.statusTracker(), activity, done), daemon=True
        )
        reporter.start()
        try:
            results: list[Result] = spark.parallelize(batches, len(batches)).map(partial(_run_task, task)).collect()
        finally:
            done.set()
            reporter.join()
        for result in results:
            if isinstance(result, OSError | FadecastError):
                raise result
        return results

    def _slot_count(self) -> int:
        """Start Spark, and return how many tasks it can run at once."""
        return int(self._start_spark().defaultParallelism)

    def _log_progress(self, tracker: Any, activity: str, done: threading.Event) -> None:
        """Log at intervals how many tasks have ended, according to Spark's status tracker, until `done` is set."""
        while not done.wait(PROGRESS_EVERY_S):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                self._log(f"{activity}, {stage.numCompletedTasks} of {stage.numTasks} tasks done")


def _run_task(task: Callable[[Item], Result], batch: Item) -> Result | Exception:
    """Run the task on one core of a Spark executor, and return its result.

    An error such as a full disk or a damaged file is returned too, so that the user sees a sentence, not Java's stack.
    """
    gc.freeze()  # PySpark collects garbage after every task, and would search all the imported modules each time.
    pa.set_cpu_count(1)
    pa.enable_signal_handlers(False)  # They cost a thread for every file parsed.
    try:
        return task(batch)
    except (OSError, FadecastError) as error:
        return error
