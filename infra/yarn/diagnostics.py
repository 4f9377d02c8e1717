"""Finding the cause of a failure in what YARN and Spark print."""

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
# Errors that only wrap another, and name no cause.
WRAPPERS = ("Py4JJavaError", "PythonException", "Job aborted", "finished with failed status", "User application exited")
MAX_ERROR_CHARACTERS = 600


class StepFailure(NamedTuple):
    """Why a Spark step failed.

    Attributes:
        kind: A short code, such as `executor_out_of_memory` or `node_lost`, by which the retry is planned.
        message: The cause and the fix, for the user.
    """

    kind: str
    message: str


def container_failure(text: str, role: str) -> StepFailure | None:
    """Return the failure if `text` says that YARN killed a container for memory or lost its node, else None.

    `role` says what ran in the container: "driver" or "executor". `text` must include YARN's own report, because Python
    sees only a broken pipe or a crashed worker.
    """
    if MEMORY_KILL.search(text):
        use = MEMORY_USE.search(text)
        article = "the" if role == "driver" else "an"
        amount = f" ({use[0]})" if use else ""
        message = (
            f"YARN killed {article} {role} for using too much memory{amount}. "
            f"A retry asks for more, unless `spark.{role}_overhead_mb` is set."
        )
        return StepFailure(f"{role}_out_of_memory", message)
    if LOST_NODE.search(text):
        return StepFailure("node_lost", "YARN lost a node that the step ran on. A retry plans for those that remain.")
    return None


def first_error(text: str) -> str:
    """Return the first exception in a log that names a cause, else its first exception, else its last line."""
    errors = [match.strip() for match in ERROR_LINE.findall(text)]
    causes = [error for error in errors if not any(wrapper in error for wrapper in WRAPPERS)]
    last_line = text.strip().splitlines()[-1:]
    candidates = [*causes, *errors, *last_line, "It printed no error."]
    return str(candidates[0][:MAX_ERROR_CHARACTERS])
