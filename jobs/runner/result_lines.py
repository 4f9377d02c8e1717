"""The `result:` lines with which a process tells the DAG's operators how its work ended."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.ledger import Ledger
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


def result_line(settings: Settings, run_id: str, step: str) -> str:
    """Returns the line with the step's counts and model version, which the operators push to XCom."""
    run = Ledger(Lake.of(settings).root).runs.get(run_id, {})
    counts = json.loads(run.get("counts") or "{}").get(step, {})
    return "result: " + json.dumps({"run_id": run_id, "model_version": run.get("model_version"), **counts})


def failure_line(error: FadecastError) -> str:
    """Returns the line that says how a step failed. An audit that has failed would fail again, so it is not retried."""
    return "result: " + json.dumps({"exit_code": error.exit_code, "audit_failed": isinstance(error, AuditFailedError)})


@contextmanager
def log_audit_failure(say: Callable[[str], None]) -> Iterator[None]:
    """Says the failure line if an audit fails within the block, which its exit code alone would not tell."""
    try:
        yield
    except AuditFailedError as error:
        say(failure_line(error))
        raise
