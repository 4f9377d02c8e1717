"""Shares work out into tasks, and runs them in this process or on Spark.

`SparkWorkers.needs_spark` is the one place that decides whether work is small enough to stay in one process.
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

    def needs_spark(self, size: float, most_in_process: float) -> bool:
        """Return whether work of this size is to run on Spark. Both sizes are in a unit of the caller's choice."""
        return False

    def split(
        self, items: Sequence[Item], weights: Sequence[float], max_task_weight: float, max_tasks_in_process: int = 1
    ) -> list[list[Item]]:
        """Splits the items, in order, into tasks of equal weight: enough for every slot.

        Up to `few` such tasks are not worth starting Spark for. They should come to some ten seconds of work.
        """
        if not items:
            return []
        sizes = np.maximum(weights, 1)
        ends = np.cumsum(sizes)
        fewest = math.ceil(ends[-1] / max_task_weight)
        slots = self._spark_slots() if self.needs_spark(fewest, max_tasks_in_process) else 1
        bounds = np.linspace(0, ends[-1], math.ceil(fewest / slots) * slots + 1)
        cuts = np.unique(np.searchsorted(ends - sizes / 2, bounds))
        return [list(items[start:stop]) for start, stop in pairwise(cuts)]

    def map(self, task: Callable[[Item], Result], shares: Sequence[Item], doing: str) -> list[Result]:
        """Returns the task's result for each of the shares that `split` has made. `doing` names it in progress."""
        return [task(share) for share in shares]

    def flat_map(
        self,
        task: Callable[[list[Item]], list[Result]],
        items: Sequence[Item],
        doing: str,
        max_task_weight: float,
        weight: Callable[[Item], float] = lambda _: 1,
    ) -> list[Result]:
        """Splits the items, and returns the results of all tasks end to end."""
        shares = self.split(items, [weight(item) for item in items], max_task_weight)
        return [result for results in self.map(task, shares, doing) for result in results]

    def _spark_slots(self) -> int:
        return 1


class SparkWorkers(Workers):
    """Runs tasks on Spark.

    A step that spark-submit has started, as the DAGs and YARN do, uses Spark for any work. A step that was started
    from a shell stays in its own process until it meets enough work, and uses Spark from then on.
    """

    def __init__(self, start_spark: Callable[[], Any], say: Callable[[str], None], submitted: bool) -> None:
        self._start_spark, self._say, self._uses_spark = start_spark, say, submitted

    def needs_spark(self, size: float, most_in_process: float) -> bool:
        self._uses_spark |= size > most_in_process
        return self._uses_spark

    def map(self, task: Callable[[Item], Result], shares: Sequence[Item], doing: str) -> list[Result]:
        if not shares or not self._uses_spark:
            return super().map(task, shares, doing)
        spark, done = self._start_spark(), threading.Event()
        reporter = threading.Thread(target=self._report, args=(spark.statusTracker(), doing, done), daemon=True)
        reporter.start()
        try:
            results: list[Result] = spark.parallelize(shares, len(shares)).map(partial(_on_one_core, task)).collect()
        finally:
            done.set()
            reporter.join()
        if failure := next((result for result in results if isinstance(result, OSError | FadecastError)), None):
            raise failure
        return results

    def _spark_slots(self) -> int:
        return int(self._start_spark().defaultParallelism)

    def _report(self, tracker: Any, doing: str, done: threading.Event) -> None:
        while not done.wait(PROGRESS_EVERY_S):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                self._say(f"{doing}, {stage.numCompletedTasks} of {stage.numTasks} tasks done")


def _on_one_core(task: Callable[[Item], Result], share: Item) -> Result | Exception:
    """Runs a task in a worker. A full disk or a damaged file is returned, to give a sentence and not Java's stack."""
    gc.freeze()  # PySpark collects garbage after every task, and would search all the imported modules each time.
    pa.set_cpu_count(1)
    pa.enable_signal_handlers(False)  # They cost a thread for every file parsed.
    try:
        return task(share)
    except (OSError, FadecastError) as error:
        return error
