"""Shares ingest's tasks out with Spark."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jobs.context import StepContext
from jobs.ingest.batch import Result

PROGRESS_EVERY_S = 20


class SparkWorkers:
    """Starts Spark only when there is a task for it."""

    def __init__(self, context: StepContext) -> None:
        self._context = context

    @property
    def slots(self) -> int:
        return int(self._context.spark.sparkContext.defaultParallelism)

    def map(self, task: Callable[[Any], Result], items: Sequence[Any], doing: str) -> list[Result]:
        if not items:
            return []
        spark, done = self._context.spark.sparkContext, threading.Event()
        reporter = threading.Thread(target=self._report, args=(spark.statusTracker(), doing, done), daemon=True)
        reporter.start()
        try:
            results = spark.parallelize(items, len(items)).map(partial(_on_one_core, task)).collect()
        finally:
            done.set()
            reporter.join()
        if failure := next((result for result in results if isinstance(result, OSError)), None):
            raise failure
        return results  # type: ignore[return-value]

    def _report(self, tracker: Any, doing: str, done: threading.Event) -> None:
        while not done.wait(PROGRESS_EVERY_S):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                self._context.say(f"{doing}, {stage.numCompletedTasks} of {stage.numTasks} tasks done")


def _on_one_core(task: Callable[[Any], Result], item: Any) -> Result | OSError:
    """A full disk comes back as itself, so that the user gets a sentence and not Java's stack."""
    import pyarrow as pa

    pa.set_cpu_count(1)
    pa.enable_signal_handlers(False)  # They cost a thread for every file parsed.
    try:
        return task(item)
    except OSError as error:
        return error
