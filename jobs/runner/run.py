"""A run, and its transaction."""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import STEPS
from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.lake import Lake, Snapshot, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.nights import is_backfill, published_days
from fadecast.jobs.runner.task_errors import fail_if_a_task_has
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


@dataclass(frozen=True)
class Run:
    run_id: str
    run_date: date
    inbox: Location
    settings: Settings
    say: Callable[[str], None]
    submitted: bool = False
    """Whether spark-submit started this process, in which case the step has been planned already."""
    defer_audit: bool = False
    """Whether a later task runs the audit. If not, it follows its step at once."""


def one_line(error: BaseException) -> str:
    if isinstance(error, FadecastError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@contextlib.contextmanager
def manual_run(settings: Settings, action: str, ledger: Ledger | None = None) -> Iterator[Transaction]:
    """Yields a writer for a command such as `forget`, which is recorded as a run of its own."""
    now = datetime.now(UTC)
    run_id = f"{action}-{now:%Y%m%dT%H%M%S.%f}"
    with _claimed(Lake.of(settings), run_id, now.date(), ledger, step=action) as writer:
        yield writer
        writer.run["state"] = "finished"


@contextlib.contextmanager
def _claimed(lake: Lake, run_id: str, run_date: date, ledger: Ledger | None, **changes: Any) -> Iterator[Transaction]:
    writer = lake.begin(run_id, run_date, ledger, **changes)
    try:
        yield writer
        fail_if_a_task_has(writer.run)
        writer.commit(release=True)
    except BaseException as error:
        if not isinstance(error, AuditFailedError):
            writer.roll_back()
        writer.run.update(state="failed", error=one_line(error))
        # The cause may be a full disk or a lost claim, and then that is the error to show.
        with contextlib.suppress(FadecastError, OSError):
            writer.commit(release=True)
        raise


def reason_to_skip(run: Run, name: str, lake: Snapshot | None = None) -> str | None:
    """Why the step has nothing to do, where that is known without starting Spark."""
    step = STEPS[name]
    if not step.backfills and step.skip_if is None:
        return None
    lake = lake or Lake.of(run.settings).snapshot()
    if step.backfills and is_backfill(lake, run.run_date) and run.run_date in published_days(lake):
        return f"{run.run_date} has been published, and a backfill replaces no night that is not voided first"
    reason: str | None = step.skip_if and pkgutil.resolve_name(step.skip_if)(run.settings, lake)
    return reason
