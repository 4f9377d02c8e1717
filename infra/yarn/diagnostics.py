"""Finds, in what YARN and Spark print about a failure, its kind and its first real error."""

import re
from typing import NamedTuple

MEMORY_KILL = re.compile(
    r"beyond (?:the )?'?(?:physical|virtual)'? memory limit|exceeding (?:physical |virtual )?memory limits"
    r"|exitCode: -10[34]\b",
    re.IGNORECASE,
)
MEMORY_USE = re.compile(r"[\d.]+ ?[KMGT]?B of [\d.]+ ?[KMGT]?B physical memory used")
LOST_NODE = re.compile(r"released on a \*lost\* node|exitCode: -100\b", re.IGNORECASE)
# An exception is known by its class name, such as KeyError or io.UnsupportedOperation.
ERROR_LINE = re.compile(
    r"^(?:Caused by: |Exception in thread \"\w+\" )?((?:[\w$]+\.)*(?:\w*(?:Error|Exception)|(?:[A-Z][a-z]+){2,}): .+)$",
    re.M,
)
# These only say that something else went wrong.
WRAPPERS = ("Py4JJavaError", "PythonException", "Job aborted", "finished with failed status", "User application exited")
LONGEST_ERROR = 600


class StepFailure(NamedTuple):
    kind: str
    sentence: str


def container_failure(text: str, role: str) -> StepFailure | None:
    """What YARN did to the `driver` or an `executor`. Python sees only a broken pipe or a crashed worker."""
    if MEMORY_KILL.search(text):
        use = MEMORY_USE.search(text)
        sentence = (
            f"YARN killed {'the' if role == 'driver' else 'an'} {role} for using too much memory"
            f"{f' ({use[0]})' if use else ''}. A retry asks for more, unless `spark.{role}_overhead_mb` is set."
        )
        return StepFailure(f"{role}_out_of_memory", sentence)
    if LOST_NODE.search(text):
        return StepFailure("node_lost", "YARN lost a node that the step ran on. A retry plans for those that remain.")
    return None


def first_error(text: str) -> str:
    """The first exception in a log that names a cause, or else the log's last line."""
    errors = [match.strip() for match in ERROR_LINE.findall(text)]
    real = [error for error in errors if not any(wrapper in error for wrapper in WRAPPERS)]
    last_line = text.strip().splitlines()[-1:] or ["It printed no error."]
    return str((real or errors or last_line)[0][:LONGEST_ERROR])
