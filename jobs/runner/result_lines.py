"""The `result:` lines with which a process tells the DAG's operators how its work ended."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.run_rows import step_entries
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


def result_line(settings: Settings, run_id: str, step: str) -> str:
    """Return the `result:` line with the step's counts and the run's model version, for the operators' XCom."""
    run = Ledger(Lake.of(settings).root).runs.get(run_id)
    counts = step_entries(run, "counts").get(step, {}) if run else {}
    model_version = run["model_version"] if run else None
    return "result: " + json.dumps({"run_id": run_id, "model_version": model_version, **counts})


def failure_line(error: FadecastError) -> str:
    """Return the `result:` line with the exit code, and whether an audit failed, which the operators do not retry."""
    return "result: " + json.dumps({"exit_code": error.exit_code, "audit_failed": isinstance(error, AuditFailedError)})


@contextmanager
def log_audit_failure(log: Callable[[str], None]) -> Iterator[None]:
    """Log the failure line if an audit fails within the block, since the exit code alone would not tell that."""
    try:
        yield
    except AuditFailedError as error:
        log(failure_line(error))
        raise
