"""Shares ingest's tasks out with Spark."""

import gc
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from fadecast.infra.spark import start_context
from fadecast.jobs.context import StepContext
from fadecast.jobs.ingest.batch import Result

PROGRESS_EVERY_S = 20


class SparkWorkers:
    """Starts Spark only when there is a task for it."""

    def __init__(self, context: StepContext) -> None:
        self._context = context

    @cached_property
    def _spark(self) -> Any:
        spark = start_context(self._context.settings, self._context.name)
        self._context.application_id = spark.applicationId
        return spark

    @property
    def slots(self) -> int:
        return int(self._spark.defaultParallelism)

    def map(self, task: Callable[[Any], Result], items: Sequence[Any], doing: str) -> list[Result]:
        if not items:
            return []
        spark, done = self._spark, threading.Event()
        reporter = threading.Thread(target=self._report, args=(spark.statusTracker(), doing, done), daemon=True)
        reporter.start()
        try:
            results: list[Result] = spark.parallelize(items, len(items)).map(partial(_on_one_core, task)).collect()
        finally:
            done.set()
            reporter.join()
        if failure := next((result for result in results if isinstance(result, OSError)), None):
            raise failure
        return results

    def _report(self, tracker: Any, doing: str, done: threading.Event) -> None:
        while not done.wait(PROGRESS_EVERY_S):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                self._context.say(f"{doing}, {stage.numCompletedTasks} of {stage.numTasks} tasks done")


def _on_one_core(task: Callable[[Any], Result], item: Any) -> Result | OSError:
    """Runs a task in a worker. An OSError is returned, so that a full disk gives a sentence, not Java's stack."""
    import pyarrow as pa

    gc.freeze()  # PySpark collects garbage after every task, and would search all the imported modules each time.
    pa.set_cpu_count(1)
    pa.enable_signal_handlers(False)  # They cost a thread for every file parsed.
    try:
        return task(item)
    except OSError as error:
        return error
