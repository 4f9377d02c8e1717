"""What a driver can learn of its executors from Spark's status store."""

import contextlib
import re
import sys
import time
from typing import Any

from fadecast.infra.machine import MB_BYTES
from fadecast.infra.yarn.diagnostics import StepFailure, container_failure

# YARN's report on a container reaches the driver a few heartbeats after the task that failed with it.
REPORT_WAIT_S = 8
POLL_S = 0.5
# Only an error with one of these words can come from a killed or lost executor.
EXECUTOR_ERROR_WORDS = re.compile("executor|worker|barrier", re.IGNORECASE)
PYTHON_MEMORY_METRICS = ("ProcessTreePythonRSSMemory", "ProcessTreeOtherRSSMemory")


def active_application_id() -> str | None:
    """Return the id of this process's Spark application, or None if Spark is not running."""
    context = _active_context()
    return str(context.applicationId) if context else None


def executor_peak_mb() -> int | None:
    """Return the most memory that any one executor's Python processes have held, or None if Spark has no figure.

    Spark updates its figure at each heartbeat and at the end of each task.
    """
    largest_mb = 0
    for summary in _executor_summaries():
        peak = summary.peakMemoryMetrics()
        if peak.isDefined():
            peak_bytes = sum(peak.get().getMetricValue(metric) for metric in PYTHON_MEMORY_METRICS)
            largest_mb = max(largest_mb, peak_bytes // MB_BYTES)
    return largest_mb or None


def executor_failure(error_text: str) -> StepFailure | None:
    """Return the failure behind a Spark error if YARN killed or lost an executor, and otherwise None.

    The error itself usually shows only a broken pipe or a crashed worker. So this waits up to REPORT_WAIT_S for YARN
    to tell the driver why it removed the executor.
    """
    if not EXECUTOR_ERROR_WORDS.search(error_text):
        return None
    deadline = time.monotonic() + REPORT_WAIT_S
    while True:
        optional_reasons = [summary.removeReason() for summary in _executor_summaries()]
        reasons = [reason.get() for reason in optional_reasons if reason.isDefined()]
        failure = container_failure("\n".join([error_text, *reasons]), "executor")
        if failure or time.monotonic() >= deadline:
            return failure
        time.sleep(POLL_S)


def _executor_summaries() -> list[Any]:
    """Return the JVM's ExecutorSummary of every executor, live or removed, or none if the JVM does not answer."""
    context = _active_context()
    with contextlib.suppress(Exception):  # The JVM may have gone down with the failure that is being explained.
        scala_list = context._jsc.sc().statusStore().executorList(False)  # False: not only the active ones.
        summaries = [scala_list.apply(index) for index in range(scala_list.size())]
        return [summary for summary in summaries if summary.id() != "driver"]
    return []


def _active_context() -> Any:
    """Return this process's SparkContext, or None. It never imports PySpark."""
    pyspark = sys.modules.get("pyspark")
    return pyspark and pyspark.SparkContext._active_spark_context
