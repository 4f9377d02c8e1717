"""What a driver can learn of its executors from Spark's own status records."""

import contextlib
import re
import sys
import time
from typing import Any

from fadecast.infra.yarn.diagnostics import StepFailure, container_failure

# YARN's report on a container reaches the driver a few heartbeats after the task that failed with it.
REPORT_WAIT_S = 8
SIGNS_OF_A_KILL = re.compile("executor|worker|barrier", re.IGNORECASE)


def active_application_id() -> str | None:
    context = _active_context()
    return str(context.applicationId) if context else None


def executor_peak_mb() -> int | None:
    """The most memory that one executor's Python processes held, as of its last heartbeat or task."""
    peaks = [summary.peakMemoryMetrics() for summary in _executors()]
    kinds = ("ProcessTreePythonRSSMemory", "ProcessTreeOtherRSSMemory")
    sizes = [sum(peak.get().getMetricValue(kind) for kind in kinds) >> 20 for peak in peaks if peak.isDefined()]
    return max(sizes, default=0) or None


def executor_failure(error_text: str) -> StepFailure | None:
    """The failure of an executor that YARN killed or lost, if there is one. Python seldom reports it as such."""
    if not SIGNS_OF_A_KILL.search(error_text):
        return None
    deadline = time.monotonic() + REPORT_WAIT_S
    while True:
        reasons = [reason.get() for summary in _executors() if (reason := summary.removeReason()).isDefined()]
        failure = container_failure("\n".join([error_text, *reasons]), "executor")
        if failure or time.monotonic() >= deadline:
            return failure
        time.sleep(0.5)


def _executors() -> list[Any]:
    context = _active_context()
    with contextlib.suppress(Exception):  # The JVM may have gone down with the failure that is being explained.
        summaries = context._jsc.sc().statusStore().executorList(False)
        return [summary for n in range(summaries.size()) if (summary := summaries.apply(n)).id() != "driver"]
    return []


def _active_context() -> Any:
    pyspark = sys.modules.get("pyspark")
    return pyspark and pyspark.SparkContext._active_spark_context
